//! One count of bytes for a whole job.
//!
//! Whoever holds memory has a fixed share, so that none can starve another: channels a quarter of
//! the budget, the batches in subtasks an eighth, and each source or sink an eighth. Records pile
//! up for a barrier's sake only while less than half of it is in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chainring_plan::{Plan, Settings, keys};

use super::machine::ALLOWED_BYTES;

/// How much memory a job may hold, and how much it does. Clones share the count.
///
/// A reservation is never refused, since a job must be able to move at least one record everywhere.
/// Whoever could wait instead, or hold less, looks at the budget first.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
    is_for_one_subtask: bool,
}

impl Budget {
    /// A budget of `limit` bytes, all free.
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default(), is_for_one_subtask: false }
    }

    /// The budget that a job's settings ask for.
    pub fn of(settings: &Settings) -> Self {
        Self::new(settings.get(&keys::MEMORY_BUDGET).unwrap_or_else(|| *ALLOWED_BYTES / 2))
    }

    /// The part of a job's budget for a subtask that has a process to itself, as on Flink.
    pub fn of_one_subtask(plan: &Plan) -> Self {
        let subtasks = plan.subtasks().count();
        let limit = match plan.settings.get(&keys::MEMORY_BUDGET) {
            Some(of_job) => of_job / subtasks,
            // The JVM takes most of a TaskManager. That has about a slot for each core, and a slot
            // runs one subtask of each task.
            None => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                *ALLOWED_BYTES / 4 / subtasks.min(cores * plan.tasks.len())
            }
        };
        Self { is_for_one_subtask: true, ..Self::new(limit) }
    }

    /// The bytes for the buffers of one subtask of a source or a sink that has `parallelism`.
    pub fn share(&self, parallelism: usize) -> usize {
        self.limit / 8 / if self.is_for_one_subtask { 1 } else { parallelism }
    }

    /// The bytes that the job may hold.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The bytes of all reservations.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether records may pile up further. They get half of the budget, because a snapshot
    /// makes an encoded copy of them.
    pub fn has_room_for_records(&self) -> bool {
        self.used() < self.limit / 2
    }

    /// Counts `bytes` as held until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.used.fetch_add(bytes, Relaxed);
        Reservation { used: self.used.clone(), bytes }
    }
}

/// Bytes that count against a [`Budget`].
#[derive(Debug)]
#[must_use = "the bytes are given back when it is dropped"]
pub struct Reservation {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Reservation {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes its size.
    pub fn resize(&mut self, bytes: usize) {
        // The addition wraps, which subtracts when it shrinks.
        self.used.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes)), Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use chainring_plan::Origin;

    use super::*;

    #[test]
    fn the_setting_beats_the_default_and_a_sink_divides_an_eighth() {
        let mut settings = Settings::default();
        assert_eq!(Budget::of(&settings).limit(), *ALLOWED_BYTES / 2);
        settings.define("chainring.memory.budget=64m", Origin::Flag("-D")).unwrap();
        let budget = Budget::of(&settings);
        assert_eq!((budget.limit(), budget.share(8)), (64 << 20, 1 << 20));
    }

    #[test]
    fn reservations_count_until_they_are_dropped() {
        let budget = Budget::new(100);
        let (mut first, second) = (budget.reserve(10), budget.clone().reserve(45));
        assert_eq!((budget.used(), budget.has_room_for_records()), (55, false));
        first.resize(3);
        assert_eq!((budget.used(), budget.has_room_for_records()), (48, true));
        drop((first, second));
        assert_eq!(budget.used(), 0);
    }
}
