//! State that is larger than the memory budget.

mod bad_days;
mod checkpoints;
mod large_values;
mod results;
mod space;

use std::path::{Path, PathBuf};

use chainring::prelude::*;
use tempfile::{TempDir, tempdir};

/// The directories of one job, through all its runs.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// An environment that spills here.
    fn env(&self, budget: &str) -> Env {
        let env = Env::new();
        env.set("chainring.memory.budget", budget).set("io.tmp.dirs", self.path("spill").display());
        env
    }

    /// The same, which checkpoints here when it is asked to.
    fn checkpointing_env(&self, budget: &str) -> Env {
        let env = self.env(budget);
        env.set("execution.checkpointing.dir", self.path("checkpoints").display());
        env.set("execution.checkpointing.interval", "1h");
        env
    }

    fn bytes_in(&self, name: &str) -> u64 {
        files_in(&self.path(name)).iter().map(|(_, bytes)| bytes).sum()
    }
}

/// Each file under a folder with its size, but for those that vanish meanwhile.
fn files_in(folder: &Path) -> Vec<(PathBuf, u64)> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let of_entry = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_file() => vec![(entry.path(), found.len())],
        _ => files_in(&entry.path()),
    };
    entries.flat_map(of_entry).collect()
}

/// Scatters numbers, so that they neither repeat nor have a short encoding.
fn mix(n: u64) -> u64 {
    fastrand::Rng::with_seed(n).u64(..)
}
