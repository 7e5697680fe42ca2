//! Tells one build of a job from another.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::LazyLock;

use xxhash_rust::xxh3::Xxh3;

/// A hash of the running program. State that it stored itself needs no check of its types.
///
/// If the program cannot be read, the hash is random, and no other process agrees with it.
pub fn program_hash() -> u64 {
    static HASH: LazyLock<u64> = LazyLock::new(|| hash().unwrap_or_else(|_| crate::file::new_id()));
    *HASH
}

fn hash() -> io::Result<u64> {
    // Its path names the next build once that is installed, and this link does not.
    let path =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let (mut program, mut hasher) =
        (BufReader::with_capacity(1 << 18, File::open(path)?), Xxh3::new());
    while let piece @ [_, ..] = program.fill_buf()? {
        let len = piece.len();
        hasher.update(piece);
        program.consume(len);
    }
    Ok(hasher.digest())
}
