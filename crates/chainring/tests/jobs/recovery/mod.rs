//! Checkpoints, savepoints, restarts and restores.

#[cfg(unix)]
mod bucket;
mod changes;
mod checkpoints;
#[cfg(unix)]
mod crashes;
#[cfg(unix)]
mod every_state;
#[cfg(unix)]
mod fail_points;
#[cfg(target_os = "linux")]
mod format_1;
#[cfg(target_os = "linux")]
mod format_1_file_sinks;
#[cfg(target_os = "linux")]
mod format_1_files;
mod handover;
mod keys;
#[cfg(all(unix, feature = "parquet"))]
mod lake;
#[cfg(unix)]
mod logs;
mod more_state;
mod numbers;
#[cfg(unix)]
pub mod process;
#[cfg(unix)]
mod rehearsal;
mod restarts;
#[cfg(unix)]
mod s3;
mod savepoints;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod standby;
mod state;
mod two_phase;
mod unfit;

use std::fmt::Display;
use std::fs;
use std::path::Path;

use chainring::prelude::*;
use chainring::{Job, Outcome, Results};

use crate::support::{env_in, env_with, eventually, sorted};

#[track_caller]
fn start_and_read(env: Env, records: u64) -> Job {
    let job = env.start("test").unwrap();
    eventually("the input is read", || job.has_ended() || job.report().records_read() >= records);
    if job.has_ended() {
        panic!("the job has ended early: {:?}", job.wait());
    }
    job
}

#[track_caller]
fn stop_after(env: Env, records: u64) {
    let job = start_and_read(env, records);
    job.stop().unwrap();
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Stopped));
}

const KEYS: u64 = 7;

/// A running count for each key, which shows any record that is lost or repeated.
fn count(numbers: DataStream<u64>) -> DataStream<(u64, u64)> {
    numbers.key_by(|n| n % KEYS).count()
}

/// What [`count`] gives for the numbers below `end`.
fn counts_below(end: u64) -> Vec<(u64, u64)> {
    sorted((0..end).map(|n| (n % KEYS, n / KEYS + 1)))
}

fn together<T: Ord>(runs: impl IntoIterator<Item = Results<T>>) -> Vec<T> {
    sorted(runs.into_iter().flatten())
}

/// The names in a folder that start with `prefix`. A folder that is not there yet has none.
fn names_in(folder: impl AsRef<Path>, prefix: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    sorted(names.filter(|name| name.starts_with(prefix)))
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names_in(from, "") {
        fs::copy(from.join(&name), to.join(name)).unwrap();
    }
}

#[track_caller]
fn assert_says(message: impl Display, phrases: &[&str]) {
    let message = message.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
    }
}
