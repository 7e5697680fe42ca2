//! How much of a batch goes into one transaction.
//!
//! A transaction must end within its timeout, however slow a quota makes the producer. So the
//! first is small, and each one's time decides the size of the next.

use std::time::Duration;

use crate::kafka::KafkaRecord;

const FIRST_BYTES: usize = 128 << 10;
const MOST_BYTES: usize = 16 << 20;

pub(super) struct TransactionSizer {
    bytes: usize,
}

impl Default for TransactionSizer {
    fn default() -> Self {
        Self { bytes: FIRST_BYTES }
    }
}

impl TransactionSizer {
    /// How many of these records go next: at least one, if there are any.
    pub fn count(&self, records: &[KafkaRecord]) -> usize {
        let mut bytes = 0;
        let is_over = |record: &KafkaRecord| {
            bytes += record.size();
            bytes > self.bytes
        };
        records.iter().position(is_over).map_or(records.len(), |count| count.max(1))
    }

    /// Adjusts the size to the time that a transaction took. It at most doubles, because a quota
    /// lets a first burst through quickly.
    pub fn adapt(&mut self, was_full: bool, took: Duration, timeout: Duration) {
        if took > timeout / 4 {
            self.bytes = self.bytes.div_ceil(2);
        } else if was_full && took < timeout / 16 {
            self.bytes = MOST_BYTES.min(self.bytes * 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_transaction_outlasts_its_timeout_under_a_quota() {
        let timeout = Duration::from_secs(60);
        let records = vec![KafkaRecord::new([0; 1000]); 50_000];
        for records_a_second in [5.0, 100.0, 4000.0, 1e6] {
            let (mut sizer, mut rest) = (TransactionSizer::default(), &records[..]);
            // A broker averages over eleven seconds.
            let mut burst = 11.0 * records_a_second;
            while !rest.is_empty() {
                let count = sizer.count(rest);
                let free = f64::min(burst, count as f64);
                let took = Duration::from_secs_f64((count as f64 - free) / records_a_second);
                assert!(took < timeout / 2, "{took:?} at {records_a_second}");
                (burst, rest) = (burst - free, &rest[count..]);
                sizer.adapt(!rest.is_empty(), took, timeout);
            }
            assert_eq!(sizer.bytes == MOST_BYTES, records_a_second > 1000.0);
        }
    }
}
