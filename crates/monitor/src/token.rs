//! Tokens in files, for the server and its clients alike.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

/// The token in a file, without the line break or the byte order mark that an editor adds.
pub fn read_token(file: &Path) -> io::Result<String> {
    /// No longer one would fit a request's head.
    const MAX_BYTES: u64 = 32 << 10;
    let text = io::read_to_string(DecodeReaderBytes::new(File::open(file)?).take(MAX_BYTES))?;
    Ok(text.trim().to_owned())
}
