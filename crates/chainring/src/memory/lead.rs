//! Keeps a job from running far ahead of a program that reads its results lazily.
//!
//! A writer's *lead* is its uncommitted records, plus its share of the committed but unread ones.
//!
//! - It may block on the reader for as long as it takes, provided that there is something to read.
//! - It must never block on a commit, because the barrier is queued behind its input. So it
//!   requests a checkpoint early. Past the limit it pauses after each chunk, and longer the further
//!   it is.

use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::memory::{PAUSES_PER_LIMIT, pause_at};
use parking_lot::{Condvar, Mutex};

use crate::Subtask;

/// Records go to the reader in chunks of at most this many.
const CHUNK_RECORDS: usize = 1024;

/// The limit of a lead in chunks, without and with checkpoints. A larger limit needs fewer
/// checkpoints.
const CHUNKS: [usize; 2] = [8, PAUSES_PER_LIMIT];

/// A chunk is large enough at this size, however few records that are.
const CHUNK_BYTES: usize = 1 << 20;

/// How soon a writer that waits notices a cancel.
const CANCEL_CHECK: Duration = Duration::from_millis(20);

/// The longest pause when only the number of records is over its limit. The channels can hold many
/// small records, and the barrier must still get past them.
const LONGEST_PAUSE_FOR_RECORDS: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub records: usize,
    pub bytes: usize,
}

impl Amount {
    pub fn reaches(self, limit: Self) -> bool {
        self.records >= limit.records || self.bytes >= limit.bytes
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { records: self.records + other.records, bytes: self.bytes + other.bytes };
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        *self = Self { records: self.records - other.records, bytes: self.bytes - other.bytes };
    }
}

/// How far the reader has got with what all writers have handed over.
#[derive(Default)]
pub(super) struct Progress {
    counts: Mutex<Counts>,
    advanced: Condvar,
}

#[derive(Default)]
struct Counts {
    unread: Amount,
    /// The records that the reader has taken in all.
    taken: usize,
}

/// Counts a chunk as unread until it is dropped, whether the reader takes it or goes away.
pub(super) struct Unread(Arc<Progress>, Amount);

impl Unread {
    pub fn new(progress: &Arc<Progress>, amount: Amount) -> Self {
        progress.counts.lock().unread += amount;
        Self(progress.clone(), amount)
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let mut counts = self.0.counts.lock();
        counts.unread -= self.1;
        counts.taken += self.1.records;
        self.0.advanced.notify_all();
    }
}

/// One writer's lead.
pub(super) struct Lead {
    pub uncommitted: Amount,
    /// A chunk is complete when it reaches this.
    pub chunk: Amount,
    limit: Amount,
    /// What the reader had taken at the last checkpoint.
    taken: usize,
    progress: Arc<Progress>,
    subtask: Subtask,
}

impl Lead {
    pub fn new(progress: Arc<Progress>, subtask: &Subtask) -> Self {
        let chunks = CHUNKS[usize::from(subtask.checkpointing)];
        let bytes = (subtask.memory_share() / chunks).clamp(1, CHUNK_BYTES);
        let taken = progress.counts.lock().taken;
        Self {
            uncommitted: Amount::default(),
            chunk: Amount { records: CHUNK_RECORDS, bytes },
            limit: Amount { records: chunks * CHUNK_RECORDS, bytes: chunks * bytes },
            taken,
            progress,
            subtask: subtask.clone(),
        }
    }

    /// Holds the writer back after it has made a chunk, if it is too far ahead.
    pub fn hold_back(&self, chunk: Amount) {
        // A few records must fit, however large they are.
        let limit = Amount { bytes: self.limit.bytes.max(4 * chunk.bytes), ..self.limit };
        let Amount { records, bytes } = self.uncommitted;
        // Request it after every chunk, since a request is ignored while a checkpoint is in
        // progress.
        if records >= limit.records / 2 || bytes >= limit.bytes / 2 {
            self.subtask.request_checkpoint();
        }
        self.wait_for_reader(chunk, limit);
        let for_records = pause_at(records, limit.records).min(LONGEST_PAUSE_FOR_RECORDS);
        let mut pause = for_records.max(pause_at(bytes, limit.bytes));
        while !pause.is_zero() && !self.subtask.is_cancelled() {
            std::thread::sleep(pause.min(CANCEL_CHECK));
            pause = pause.saturating_sub(CANCEL_CHECK);
        }
    }

    fn wait_for_reader(&self, chunk: Amount, limit: Amount) {
        let writers = self.subtask.parallelism;
        let is_too_far = |unread: Amount| {
            self.uncommitted.records + unread.records / writers > limit.records
                || self.uncommitted.bytes + unread.bytes / writers > limit.bytes
        };
        let mut counts = self.progress.counts.lock();
        // Wait only until the reader has taken two chunks for each new one, which shrinks the lead.
        // Waiting until it is within the limit could keep a barrier behind a slow reader for hours.
        let enough = counts.taken + 2 * writers * chunk.records;
        while is_too_far(counts.unread)
            && counts.unread.records > 0
            && counts.taken < enough
            && !self.subtask.is_cancelled()
        {
            self.progress.advanced.wait_for(&mut counts, CANCEL_CHECK);
        }
    }

    /// Raises the limit to twice the records that the reader took in the last interval, or slow
    /// checkpoints would cap the job's rate. The limit in bytes stays.
    pub fn checkpoint_complete(&mut self) {
        let before = std::mem::replace(&mut self.taken, self.progress.counts.lock().taken);
        self.limit.records = (2 * (self.taken - before)).max(CHUNKS[1] * CHUNK_RECORDS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_in_records_follows_what_the_reader_takes() {
        let (progress, mut subtask) = (Arc::<Progress>::default(), Subtask::new(0, 1));
        subtask.checkpointing = true;
        let mut lead = Lead::new(progress.clone(), &subtask);
        let limits = [1_000_000, 10].map(|records| {
            drop(Unread::new(&progress, Amount { records, bytes: 0 }));
            lead.checkpoint_complete();
            lead.limit.records
        });
        assert_eq!(limits, [2_000_000, 32_768]);
    }
}
