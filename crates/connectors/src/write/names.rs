//! The names of part files and of hidden files, and the removal of those that were left behind.
//!
//! A hidden file is `.JOB-ATTEMPT-part-…` at the top of the output. The name says whose it is, so
//! that a sweep spares other jobs' files.

use std::path::Path;

use chainring_chain::{BoxError, Fallible, Subtask};
use jiff::Timestamp;

use super::fail_point;
use crate::message::{Cannot, permanent, printable};
use crate::store::Store;

pub struct Names {
    job_prefix: String,
    attempt_prefix: String,
    /// Random, because two sinks of one job may share a directory and all else that names them.
    writer: u64,
    subtask: usize,
    parts: u64,
    /// The time in the last name. It does not go back with the clock.
    time: Timestamp,
}

impl Names {
    pub fn new(subtask: &Subtask) -> Self {
        Self {
            job_prefix: format!(".{}-", subtask.job),
            attempt_prefix: format!(".{}-{}-", subtask.job, subtask.attempt),
            writer: fastrand::u64(..),
            subtask: subtask.index,
            parts: 0,
            time: Timestamp::UNIX_EPOCH,
        }
    }

    /// Without its extension. One subtask's names sort in the order it wrote them. The time has
    /// microseconds, so that they also sort after those of a run that has just ended.
    pub fn next_part(&mut self) -> String {
        let Self { writer, subtask, parts, .. } = *self;
        self.parts += 1;
        self.time = self.time.max(Timestamp::now());
        let time = self.time.strftime("%Y%m%dT%H%M%SZ-%6f");
        format!("part-{time}-{subtask}-{parts:06}-{writer:016x}")
    }

    pub fn hidden(&self, part: &str) -> String {
        format!("{}{part}", self.attempt_prefix)
    }

    /// What the names of this writer's other hidden files start with.
    pub fn own_prefix(&self) -> String {
        self.hidden(&format!("part-{:016x}-", self.writer))
    }

    /// Checks now that the output is writable, since the first record may come days later.
    pub fn probe(&self, store: &mut dyn Store) -> Fallible {
        let name = self.own_prefix() + "probe";
        let written = store.put(&name, Vec::new()).and_then(|()| store.sync());
        written.and_then(|()| store.remove(&[name])).map_err(|error| {
            let output = printable(store.path().display());
            format!("cannot write to the output directory {output}: {error}").into()
        })
    }
}

/// Removes the hidden files of this job's earlier attempts, once.
pub enum Sweep {
    Due,
    Listed(Vec<String>),
    Done,
}

impl Sweep {
    pub fn new(subtask: &Subtask) -> Self {
        if subtask.checkpointing { Self::Due } else { Self::Done }
    }

    /// This comes before the checkpoint that allows the sweep, whose completion proves that no newer
    /// process had taken the job over. After it, another attempt's files may be a later one's.
    pub fn list(&mut self, names: &Names, store: &mut dyn Store) -> Fallible {
        if matches!(self, Self::Due) {
            let mut found = store.list(&names.job_prefix)?;
            found
                .retain(|name| !name.starts_with(&names.attempt_prefix) && name.contains("-part-"));
            *self = Self::Listed(found);
        }
        Ok(())
    }

    /// Every subtask sweeps, since they may not share a file system.
    pub fn remove(&mut self, names: &Names, store: &mut dyn Store) -> Fallible {
        self.list(names, store)?;
        if let Self::Listed(left_overs) = self {
            fail_point("file-sink-before-sweep")
                .cannot("remove left-over files from", store.path())?;
            store.remove(left_overs)?;
            *self = Self::Done;
        }
        Ok(())
    }
}

/// The file that a user creates to accept a loss. It is the same for all hidden files of one attempt.
pub fn waiver_of(hidden: &str) -> String {
    let attempt = hidden.split("-part-").next().unwrap_or_default();
    format!("{attempt}-part-loss-accepted")
}

pub fn refuse_loss(loss: &str, waiver: &Path) -> BoxError {
    permanent(format!(
        "records would be lost: {loss}. To go on without the records of all such parts, create the \
         empty file {}",
        printable(waiver.display())
    ))
}
