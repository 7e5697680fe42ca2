//! Since when a sink's output has waited for its commit.

use std::collections::VecDeque;

/// The time of the first record in each stretch of output between snapshots.
#[derive(Default)]
pub(super) struct Uncommitted {
    /// With the snapshot whose commit makes the stretch visible.
    prepared: VecDeque<(u64, i64)>,
    open: Option<i64>,
}

impl Uncommitted {
    pub fn note_records(&mut self, now: impl FnOnce() -> i64) {
        self.open.get_or_insert_with(now);
    }

    pub fn note_prepared(&mut self, snapshot: u64) {
        self.prepared.extend(self.open.take().map(|since| (snapshot, since)));
    }

    pub fn note_committed(&mut self, snapshot: u64) {
        self.prepared.retain(|(id, _)| *id > snapshot);
    }

    pub fn since(&self) -> Option<i64> {
        self.prepared.front().map(|(_, since)| *since).or(self.open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_record_counts_until_a_later_snapshot_is_committed() {
        let mut output = Uncommitted::default();
        for (snapshot, time) in [(1, 100), (2, 200)] {
            output.note_records(|| time);
            output.note_records(|| time + 1);
            output.note_prepared(snapshot);
        }
        output.note_records(|| 300);
        assert_eq!(output.since(), Some(100));
        output.note_committed(2);
        assert_eq!(output.since(), Some(300));
        output.note_prepared(3);
        output.note_committed(3);
        assert_eq!(output.since(), None);
    }
}
