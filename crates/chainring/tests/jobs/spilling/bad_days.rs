//! A spill disk that fails.

use std::fs;
use std::io::Write;

use super::checkpoints::{Running, swap};
use super::{Disk, files_in, mix};

/// Sends records until the job has failed, and gives its error.
fn failure(running: Running, keys: u64) -> String {
    let _ = (0..keys).try_for_each(|key| running.input.send((key, 1)));
    drop(running.input);
    let report = running.job.report();
    let error = running.job.wait().unwrap_err().to_string();
    assert_eq!(report.restarts, 0, "{error}");
    error
}

#[test]
fn a_directory_that_takes_nothing_fails_the_job_and_the_last_checkpoint_restores() {
    let disk = Disk::new();
    fs::write(disk.path("spill"), "a file is in the way").unwrap();
    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    running.send([(20_000, 5)]);
    let error = failure(running, 10_000);
    let parts = ["cannot spill ", " more bytes", "where the job has 0 bytes", "io.tmp.dirs"];
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    assert!(error.contains(&format!("{:?}", disk.path("spill"))), "{error}");

    fs::remove_file(disk.path("spill")).unwrap();
    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    assert_eq!(running.send([(20_000, 0), (0, 0)]), [5, 0]);
}

#[test]
fn a_damaged_spill_file_is_named_and_the_last_checkpoint_restores() {
    let disk = Disk::new();
    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    // Too few for a merge, which would replace the files meanwhile.
    running.send((0..1600).map(|key| (key, mix(key))));
    for (file, bytes) in files_in(&disk.path("spill")).into_iter().filter(|(_, bytes)| *bytes > 0) {
        let mut file = fs::File::options().write(true).open(file).unwrap();
        file.write_all(&vec![7; bytes as usize / 2]).unwrap();
    }
    let error = failure(running, 1600);
    assert!(error.contains("chainring-spill-") && error.contains("fails its checksum"), "{error}");

    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    assert_eq!(running.send([(7, 0)]), [mix(7)]);
}
