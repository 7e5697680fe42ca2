//! Divides the memory for keyed state among a job's operators.
//!
//! Any of them may take what the others leave. Once that is used up, each is entitled to an equal
//! part, and those that hold more are woken to give it back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(super) struct StatePool {
    used: AtomicUsize,
    holders: AtomicUsize,
    wakers: Mutex<Vec<Arc<Waker>>>,
}

impl StatePool {
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

/// The memory of one subtask's keyed state. Dropping it gives that back.
pub(crate) struct StateShare {
    pool: Arc<StatePool>,
    limit: usize,
    bytes: usize,
    waker: Arc<Waker>,
}

impl StateShare {
    pub(super) fn join(pool: Arc<StatePool>, limit: usize, waker: Waker) -> Self {
        let waker = Arc::new(waker);
        pool.wakers.lock().push(waker.clone());
        pool.holders.fetch_add(1, Relaxed);
        Self { pool, limit, bytes: 0, waker }
    }

    /// How much it may hold now.
    pub fn allowance(&self) -> usize {
        let others = self.pool.used().saturating_sub(self.bytes);
        self.limit.saturating_sub(others).max(self.equal_part())
    }

    /// How much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn equal_part(&self) -> usize {
        self.limit / self.pool.holders.load(Relaxed)
    }

    /// Says how much it holds.
    pub fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes == before {
            return;
        }
        // The addition wraps, which subtracts when it shrinks.
        self.pool.used.fetch_add(bytes.wrapping_sub(before), Relaxed);
        if bytes > before && bytes <= self.equal_part() && self.pool.used() > self.limit {
            let wakers = self.pool.wakers.lock();
            wakers
                .iter()
                .filter(|it| !Arc::ptr_eq(it, &self.waker))
                .for_each(|it| it.wake_by_ref());
        }
    }
}

impl Drop for StateShare {
    fn drop(&mut self) {
        self.resize(0);
        self.pool.wakers.lock().retain(|waker| !Arc::ptr_eq(waker, &self.waker));
        self.pool.holders.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn one_may_take_all_until_another_needs_its_half() {
        let (pool, wakes) = (Arc::<StatePool>::default(), Arc::<Wakes>::default());
        let mut first = StateShare::join(pool.clone(), 100, wakes.clone().into());
        let mut second = StateShare::join(pool.clone(), 100, Waker::noop().clone());
        first.resize(90);
        second.resize(10);
        assert_eq!((first.allowance(), second.allowance(), wakes.0.load(Relaxed)), (90, 50, 0));
        second.resize(40);
        assert_eq!((first.allowance(), wakes.0.load(Relaxed)), (60, 1));
        drop(second);
        assert_eq!((first.allowance(), pool.used()), (100, 90));
    }
}
