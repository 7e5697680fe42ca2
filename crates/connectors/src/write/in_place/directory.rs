//! One subtask's part files: when they start and end, and what becomes of those left behind.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chainring_chain::memory::{Holder, Reservation};
use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::Prepared;

use super::commit::PartCommit;
use super::part::Part;
use crate::message::Cannot;
use crate::store::{Directory, Store, sync_directory};
use crate::write::names::{Names, Sweep};
use crate::write::{Commit, Encoder, fail_point};

/// The most bytes that are buffered.
const BUFFER: usize = 256 << 10;

pub struct DirectoryWriter {
    store: Directory,
    names: Names,
    with_receipts: Arc<AtomicBool>,
    roll_size: u64,
    roll_after: Duration,
    open: Option<Part>,
    buffer: Reservation,
    /// Ended since the last `prepare`.
    ended: Vec<Part>,
    /// The parts that are prepared but not committed, by hidden name.
    promised: BTreeMap<String, PartCommit>,
    checkpointing: bool,
    sweep: Sweep,
    has_failed_to_sync: bool,
}

impl DirectoryWriter {
    pub fn open(
        directory: &Path,
        roll_size: u64,
        roll_after: Duration,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let (mut store, names) = (Directory::create(directory)?, Names::new(subtask));
        names.probe(&mut store)?;
        Ok(Self {
            store,
            names,
            with_receipts: Arc::default(),
            roll_size,
            roll_after,
            open: None,
            buffer: subtask.budget.reserve(Holder::Sinks, BUFFER.min(subtask.memory_share())),
            ended: Vec::new(),
            promised: BTreeMap::new(),
            checkpointing: subtask.checkpointing,
            sweep: Sweep::new(subtask),
            has_failed_to_sync: false,
        })
    }

    pub fn write<T>(&mut self, encoder: &mut impl Encoder<T>, record: &T) -> Fallible {
        let part = match &mut self.open {
            Some(part) => part,
            None => {
                let mut header = Vec::new();
                encoder.header(record, &mut header)?;
                let name = self.names.next_part() + &encoder.extension();
                let file = PartCommit {
                    directory: self.store.path().to_owned(),
                    hidden: self.names.hidden(&name),
                    visible: PathBuf::from(name),
                    length: 0,
                    with_receipt: Arc::clone(&self.with_receipts),
                };
                self.open.insert(Part::new(file, header))
            }
        };
        let whole = part.buffer.len();
        encoder.encode(record, &mut part.buffer).inspect_err(|_| part.buffer.truncate(whole))?;
        let is_full = part.len() >= self.roll_size;
        if is_full || part.buffer.len() >= self.buffer.bytes() {
            part.spill()?;
            self.ended.extend(self.open.take_if(|_| is_full));
        }
        Ok(())
    }

    /// Fails if an error during an earlier snapshot has damaged a part, even if that failure was
    /// tolerated.
    pub fn check(&self) -> Fallible {
        match self.has_failed_to_sync {
            true => self.ended.iter().chain(&self.open).try_for_each(Part::check),
            false => Ok(()),
        }
    }

    /// If it fails, the next checkpoint can try again, unless [`check`](Self::check) says otherwise.
    pub fn prepare(&mut self, prepared: &mut Prepared<Commit>) -> Fallible {
        self.sweep.list(&self.names, &mut self.store)?;
        let (last, age) = (prepared.is_last(), self.roll_after);
        self.with_receipts.store(self.checkpointing && !last, Ordering::Relaxed);
        self.ended.extend(self.open.take_if(|part| last || part.started.elapsed() >= age));

        let mut new_names = false;
        for part in self.ended.iter_mut().chain(&mut self.open) {
            part.sync().inspect_err(|_| self.has_failed_to_sync = true)?;
            new_names |= !self.promised.contains_key(&part.file.hidden);
        }
        if new_names {
            sync_directory(self.store.path()).cannot("sync", self.store.path())?;
        }
        fail_point("file-sink-after-prepare")?;

        let mut promise = |part: &Part| {
            self.promised.insert(part.file.hidden.clone(), part.file.clone());
            Commit::InPlace(part.file.clone())
        };
        let written = |part: &&Part| part.len() > 0;
        self.ended.iter().filter(written).for_each(|part| prepared.ready(promise(part)));
        self.open.iter().filter(written).for_each(|part| prepared.unfinished(promise(part)));
        self.ended.clear();
        Ok(())
    }

    /// Marks a part as committed, and returns whether this writer had prepared it.
    pub fn published(&mut self, commit: &PartCommit) -> bool {
        self.promised.remove(&commit.hidden).is_some()
    }

    /// Removes the hidden files of this job's earlier attempts.
    pub fn sweep(&mut self) -> Fallible {
        self.sweep.remove(&self.names, &mut self.store)
    }
}

/// Errors go unreported here: the subtask has ended, most likely with one of its own.
impl Drop for DirectoryWriter {
    fn drop(&mut self) {
        for part in self.ended.iter().chain(&self.open) {
            if !self.promised.contains_key(&part.file.hidden) {
                let _ = fs::remove_file(part.file.hidden_path());
            }
        }
        // With checkpoints, the restore commits or removes prepared parts. Without them there may
        // be no restore, and a savepoint may refer to these parts. So publish them now.
        if !self.checkpointing {
            for commit in self.promised.values() {
                let _ = commit.publish(true, false);
            }
        }
    }
}
