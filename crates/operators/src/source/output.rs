//! What a reader fills.

use std::task::Waker;

use chainring_chain::{AnyBatch, Batch, Data, NO_TIME, Rejected, Signal, render};

/// No window can be laid around a time beyond this, 146 million years from 1970.
const EXTREME_TIME: u64 = 1 << 62;

/// Takes the records of one [`poll`](super::SourceReader::poll).
#[derive(Debug)]
pub struct SourceOutput<T> {
    pub(super) batch: Batch<T>,
    pub(super) rejected: Vec<Rejected>,
    pub(super) limit: usize,
    waker: Waker,
}

impl<T: Data> SourceOutput<T> {
    /// An output with room for `limit` records, for testing a reader outside a job.
    pub fn new(limit: usize, waker: Waker) -> Self {
        Self { batch: Batch::default(), rejected: Vec::new(), limit, waker }
    }

    /// How many more records, good or rejected, this poll should give. At first it is at least 1.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.batch.records.len() + self.rejected.len())
    }

    /// Gives a record.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.batch.push(record, NO_TIME);
    }

    /// Gives a record with the event time that the input has for it, in epoch milliseconds.
    #[inline]
    pub fn emit_at(&mut self, record: T, time: i64) {
        self.batch.push(record, time);
    }

    /// Gives many records, faster than one by one.
    #[inline]
    pub fn extend(&mut self, records: impl IntoIterator<Item = T>) {
        self.batch.records.extend(records);
        self.batch.times.resize(self.batch.records.len(), NO_TIME);
    }

    /// Gives a watermark of the input's own. It is ignored if the job sets the source's event time.
    pub fn watermark(&mut self, time: i64) {
        self.batch.signal(Signal::exact_watermark(time));
    }

    /// Reports a record that cannot be read. The job fails unless it skips or collects such records.
    pub fn reject(&mut self, rejected: Rejected) {
        self.rejected.push(rejected);
    }

    /// Wakes the subtask after [`Poll::Pending`](super::Poll::Pending), from any thread.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Drops the records for which `keep` is false, and the input's own watermarks.
    pub(super) fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        let Batch { records, times, signals } = &mut self.batch;
        records.retain(keep);
        // The job sets the times of such a source.
        times.truncate(records.len());
        signals.clear();
    }

    /// Rejects the records whose event times would fail any window. The batch has no signals yet.
    pub(super) fn reject_extreme_times(&mut self) {
        let is_extreme = |time: &i64| time.unsigned_abs() > EXTREME_TIME;
        let Batch { records, times, .. } = &mut self.batch;
        if !times.iter().any(is_extreme) {
            return;
        }
        let mut each_time = times.iter();
        records.retain(|record| {
            let Some(time) = each_time.next().filter(|time| is_extreme(time)) else { return true };
            let reason = format!("the time {time} is too far from 1970");
            self.rejected.push(Rejected::new(reason, render(record)));
            false
        });
        times.retain(|time| !is_extreme(time));
    }

    /// Takes out the good and the rejected records, for testing a reader outside a job.
    pub fn take(&mut self) -> (Vec<T>, Vec<Rejected>) {
        let records = std::mem::take(&mut self.batch).records;
        (records, std::mem::take(&mut self.rejected))
    }
}
