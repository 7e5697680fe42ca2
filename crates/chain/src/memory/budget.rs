//! One count of bytes for a whole job.
//!
//! Whoever holds memory has a fixed share, so that none can starve another: keyed state half of the
//! budget, channels a quarter, the batches in subtasks an eighth, and each source or sink an eighth.
//! Records pile up for a barrier's sake only in half of what keyed state leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use chainring_plan::{Plan, Settings, keys};
use chainring_store::Spill;

use super::StateShare;
use super::machine::ALLOWED_BYTES;
use super::state_share::StatePool;

/// Who holds a reservation.
#[derive(Clone, Copy, Debug)]
pub enum Holder {
    /// Records on their way between operators.
    Channels,
    /// What sources have read ahead.
    Sources,
    /// Output that is buffered, or waits for its commit.
    Sinks,
}

/// How much memory a job may hold, and how much it does. Clones share the count.
///
/// A reservation is never refused, since a job must be able to move at least one record everywhere.
/// Whoever could wait instead, or hold less, looks at the budget first.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    /// By holder.
    reserved: [Arc<AtomicUsize>; 3],
    state: Arc<StatePool>,
    spill: Arc<Spill>,
    spills_skipped_fields: bool,
    is_for_one_subtask: bool,
}

impl Budget {
    /// A budget of `limit` bytes, all free.
    pub fn new(limit: usize) -> Self {
        Self::with(limit, &Settings::default())
    }

    fn with(limit: usize, settings: &Settings) -> Self {
        let small_file_bytes = (limit / 1024).clamp(16 << 10, 4 << 20);
        Self {
            limit,
            reserved: Default::default(),
            state: Arc::default(),
            spill: Spill::new(settings.get(&keys::TMP_DIRS), small_file_bytes),
            spills_skipped_fields: settings.get(&keys::SPILL_SKIPPED_FIELDS),
            is_for_one_subtask: false,
        }
    }

    /// The budget that a job's settings ask for.
    pub fn of(settings: &Settings) -> Self {
        let limit = settings.get(&keys::MEMORY_BUDGET).unwrap_or_else(|| *ALLOWED_BYTES / 2);
        Self::with(limit, settings)
    }

    /// The part of a job's budget for a subtask that has a process to itself, as on Flink.
    ///
    /// Its TaskManager has so many `slots`, and has `reserved` so many bytes for workers, or none.
    pub fn of_one_subtask(plan: &Plan, slots: usize, reserved: usize) -> Self {
        let limit = match plan.settings.get(&keys::MEMORY_BUDGET) {
            Some(of_job) => of_job / plan.subtasks().count(),
            // The JVM takes most of a TaskManager. A slot runs at most one subtask of each task.
            None if reserved == 0 => *ALLOWED_BYTES / 4 / slots / plan.tasks.len(),
            None => reserved / slots / plan.tasks.len(),
        };
        Self { is_for_one_subtask: true, ..Self::with(limit, &plan.settings) }
    }

    /// The bytes for the buffers of one subtask of a source or a sink that has `parallelism`.
    pub fn share(&self, parallelism: usize) -> usize {
        self.limit / 8 / if self.is_for_one_subtask { 1 } else { parallelism }
    }

    /// The bytes that the job may hold.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The bytes of all reservations, and of keyed state.
    pub fn used(&self) -> usize {
        self.reserved() + self.state.used()
    }

    /// The part that is keyed state.
    pub fn used_by_state(&self) -> usize {
        self.state.used()
    }

    /// The part that these hold.
    pub fn used_by(&self, holder: Holder) -> usize {
        self.reserved[holder as usize].load(Relaxed)
    }

    fn reserved(&self) -> usize {
        self.reserved.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }

    /// Whether records may pile up further. They get only half of what is left, because a snapshot
    /// makes an encoded copy of them.
    pub fn has_room_for_records(&self) -> bool {
        self.reserved() < (self.limit - self.state.used().min(self.limit / 2)) / 2
    }

    /// Where keyed state goes that does not fit.
    pub fn spill(&self) -> &Arc<Spill> {
        &self.spill
    }

    /// Whether the user lets fields that serde skips be reset at any time.
    pub(crate) fn spills_skipped_fields(&self) -> bool {
        self.spills_skipped_fields
    }

    /// A share of the memory for keyed state. That is half of the budget, as a checkpoint may copy
    /// all of it for a moment. `waker` is woken when another needs what this one holds.
    pub(crate) fn share_for_state(&self, waker: Waker) -> StateShare {
        StateShare::join(self.state.clone(), self.limit / 2, waker)
    }

    /// Counts `bytes` as held until the reservation is dropped.
    pub fn reserve(&self, holder: Holder, bytes: usize) -> Reservation {
        let used = self.reserved[holder as usize].clone();
        used.fetch_add(bytes, Relaxed);
        Reservation { used, bytes }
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
        let (mut first, second) =
            (budget.reserve(Holder::Sinks, 10), budget.clone().reserve(Holder::Channels, 45));
        assert_eq!((budget.used(), budget.has_room_for_records()), (55, false));
        assert_eq!([Holder::Channels, Holder::Sinks].map(|it| budget.used_by(it)), [45, 10]);
        first.resize(3);
        assert_eq!((budget.used(), budget.has_room_for_records()), (48, true));
        drop((first, second));
        assert_eq!(budget.used(), 0);
    }
}
