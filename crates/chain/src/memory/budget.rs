//! One count of bytes for a whole job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chainring_plan::{Settings, keys};

/// How much memory a job may hold, and how much it does. Clones share the count.
///
/// A reservation is never refused, since a job must be able to move at least one record everywhere.
/// Whoever could wait instead, or hold less, looks at the budget first.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    /// A budget of `limit` bytes, all free.
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    /// The budget that a job's settings ask for.
    pub fn of(settings: &Settings) -> Self {
        Self::new(settings.get(&keys::MEMORY_BUDGET).unwrap_or(4 << 30))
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
    use super::*;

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
