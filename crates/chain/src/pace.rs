//! Batch sizes bounded by time and memory as well as count.

use std::time::Duration;

/// How long one batch should take. Barriers and cancellation wait for a few of these at most.
const TARGET_NANOS: u64 = 5_000_000;

/// The number of records to hand over at once: thousands for a fast taker, one for a slow one.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    size: usize,
    min: usize,
    max: usize,
    max_bytes: usize,
    /// The last batch: its nanoseconds, and its records.
    last: (u64, u64),
    /// Of one record. It follows a large sample at once, and forgets it slowly.
    record_bytes: usize,
    /// How many records fit into the bytes of a batch.
    fitting: usize,
}

impl Pace {
    /// Starts at one record, since nothing is known yet of what a record costs.
    pub fn up_to(max: usize, max_bytes: usize) -> Self {
        Self {
            size: 1,
            min: 1,
            max,
            max_bytes,
            last: (TARGET_NANOS, 1),
            record_bytes: 1,
            fitting: max,
        }
    }

    /// Ignores time and memory, so that runs repeat exactly.
    pub fn fixed(size: usize) -> Self {
        Self { size, min: size, last: (0, 1), ..Self::up_to(size, usize::MAX) }
    }

    /// The size for the next batch.
    pub fn size(&self) -> usize {
        self.size
    }

    /// What one record took, the last time that any came.
    pub fn cost(&self) -> Duration {
        Duration::from_nanos(self.last.0.div_ceil(self.last.1))
    }

    pub(crate) fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    pub(crate) fn fitting(&self) -> usize {
        self.fitting
    }

    /// Learns from the size of one record.
    pub(crate) fn observe_bytes(&mut self, bytes: usize) {
        if bytes != self.record_bytes {
            self.record_bytes = bytes.max(self.record_bytes - self.record_bytes.div_ceil(8)).max(1);
            self.fitting = (self.max_bytes / self.record_bytes).clamp(self.min, self.max);
            self.size = self.size.min(self.fitting);
        }
    }

    /// Learns from one batch. It shrinks at once, and grows only as far as experience supports.
    #[inline]
    pub fn observe(&mut self, records: usize, took: Duration) {
        if records == 0 {
            return;
        }
        let nanos = took.as_nanos() as u64;
        self.last = (nanos, records as u64);
        let supported = self.size.max(records * 2).min(self.fitting);
        // Most batches are quick, and then there is no need to divide.
        let allowed = TARGET_NANOS.saturating_mul(records as u64);
        let is_quick = nanos.saturating_mul(supported as u64) <= allowed;
        self.size = if is_quick { supported } else { (allowed / nanos) as usize }.max(self.min);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(pace: &mut Pace, per_record: Duration, batches: usize) -> usize {
        for _ in 0..batches {
            pace.observe(pace.size(), per_record * pace.size() as u32);
        }
        pace.size()
    }

    #[test]
    fn follows_the_cost_of_a_record() {
        let mut pace = Pace::up_to(1024, usize::MAX);
        assert_eq!(settle(&mut pace, Duration::from_nanos(10), 10), 1024);
        assert_eq!(settle(&mut pace, Duration::from_millis(5), 1), 1);
        assert_eq!(settle(&mut pace, Duration::from_micros(100), 10), 50);
    }

    #[test]
    fn large_records_make_small_batches_for_as_long_as_they_come() {
        let (mut pace, quick) = (Pace::up_to(1024, 1 << 20), Duration::from_nanos(10));
        assert_eq!(settle(&mut pace, quick, 10), 1024);
        pace.observe_bytes(1 << 18);
        assert_eq!((pace.size(), settle(&mut pace, quick, 10)), (4, 4));
        (0..50).for_each(|_| pace.observe_bytes(8));
        assert_eq!(settle(&mut pace, quick, 10), 1024);
    }
}
