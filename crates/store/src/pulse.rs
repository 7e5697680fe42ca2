//! Shows that a thread which has not come back from a call is still getting somewhere.
//!
//! It lives here because this is the lowest layer that can be busy for minutes, as in a merge.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

thread_local! {
    static OWN: OnceCell<Pulse> = const { OnceCell::new() };
}

/// Counts one thread's signs of life. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Pulse(Arc<Beats>);

#[derive(Debug, Default)]
#[repr(align(128))] // Neighbours in memory belong to other threads.
struct Beats {
    count: AtomicU64,
    is_backpressured: AtomicBool,
}

impl Pulse {
    /// Has the calling thread's beats counted here, for as long as it lives.
    pub fn attach(&self) {
        OWN.with(|own| _ = own.set(self.clone()));
    }

    /// How many there have been.
    pub fn beats(&self) -> u64 {
        self.0.count.load(Relaxed)
    }

    /// Whether the thread is in [`under_backpressure`].
    pub fn is_backpressured(&self) -> bool {
        self.0.is_backpressured.load(Relaxed)
    }
}

/// The calling thread has made progress, or waits for something in a way that it can give up.
#[inline]
pub fn beat() {
    let _ = OWN.try_with(|own| own.get().map(|it| it.0.count.store(it.beats() + 1, Relaxed)));
}

/// Runs a write that blocks for as long as its reader likes, as one to a pipe does.
pub fn under_backpressure<T>(write: impl FnOnce() -> T) -> T {
    let set = |to| OWN.with(|own| own.get().map(|it| it.0.is_backpressured.store(to, Relaxed)));
    set(true);
    let written = write();
    set(false);
    written
}
