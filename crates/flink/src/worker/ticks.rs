//! The chain's waker, and the time of its next tick.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct TickScheduler {
    state: Mutex<State>,
    changed: Condvar,
    pub cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    /// When to ask the task for a tick.
    due: Option<Instant>,
    /// Whether the waker has been woken since the chain last waited for it.
    woken: bool,
}

impl TickScheduler {
    /// Called as a tick begins, which satisfies all earlier requests for one.
    pub fn clear(&self) {
        self.state.lock().due = None;
    }

    /// Asks for a tick within this time.
    pub fn set(&self, delay: Duration) {
        let Some(time) = Instant::now().checked_add(delay) else { return };
        let mut state = self.state.lock();
        state.due = Some(state.due.map_or(time, |due| due.min(time)));
        self.changed.notify_all();
    }

    /// Blocks until a tick is due or `limit` is reached. True if a tick is due.
    pub fn is_due_before(&self, limit: Instant) -> bool {
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            if state.due.take_if(|due| *due <= now).is_some() {
                return true;
            }
            if now >= limit {
                return false;
            }
            let until = state.due.map_or(limit, |due| due.min(limit));
            self.changed.wait_until(&mut state, until);
        }
    }

    /// Blocks until the waker is woken.
    pub fn wait(&self) {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.woken);
        state.woken = false;
    }

    pub fn cancel(self: &Arc<Self>) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.wake_by_ref();
    }
}

impl Wake for TickScheduler {
    fn wake(self: Arc<Self>) {
        *self.state.lock() = State { due: Some(Instant::now()), woken: true };
        self.changed.notify_all();
    }
}
