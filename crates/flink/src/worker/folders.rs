//! The folders that a worker spills to. `SpillFolders.java` names them, and removes them if the worker
//! is killed.

use std::path::PathBuf;
use std::{env, fs, process};

use chainring_store::Spill;

/// `WorkerProcess.java` sets it, in the form of `io.tmp.dirs`.
const VARIABLE: &str = "CHAINRING_FLINK_SPILL";

/// Of the name of any worker's folder.
const PREFIX: &str = "chainring-state-";

/// This worker's value of `io.tmp.dirs`.
pub(super) fn setting() -> String {
    env::var(VARIABLE).unwrap_or_default()
}

fn own() -> Vec<PathBuf> {
    env::split_paths(&setting()).collect()
}

/// Removes the files of workers that were killed together with their TaskManagers.
pub(super) fn sweep() {
    let parents = own().into_iter().filter_map(|folder| fs::read_dir(folder.parent()?).ok());
    for entry in parents.flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            Spill::new(vec![entry.path()], 0).sweep();
        }
    }
}

/// Ends the process. It removes its folders itself, as its TaskManager may have died.
pub(super) fn exit(status: i32) -> ! {
    own().iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    process::exit(status)
}
