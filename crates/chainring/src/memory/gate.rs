//! Keeps senders out of a channel while a stop drains it.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long senders wait to learn whether a stop succeeds. It must be limited, since a sender may
/// be a function of the job itself, which the stop is waiting for.
const STOP_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    phase: Phase,
    senders_inside: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// Closed at this time, until it is known whether the stop succeeds.
    Closed(Instant),
    Ended,
}

impl Gate {
    /// Calls `send` with the phase. With `waits`, it first waits a while for a pending stop's
    /// outcome.
    pub fn pass<R>(&self, waits: bool, send: impl FnOnce(Phase) -> R) -> R {
        let mut state = self.state.lock();
        while let Phase::Closed(since) = state.phase
            && waits
            && !self.changed.wait_until(&mut state, since + STOP_WAIT).timed_out()
        {}
        let phase = state.phase;
        if phase != Phase::Open {
            return send(phase);
        }
        state.senders_inside += 1;
        drop(state);
        let result = send(phase);
        self.state.lock().senders_inside -= 1;
        result
    }

    /// Closes the gate, and returns whether all senders that were let in have left.
    pub fn close(&self) -> bool {
        let mut state = self.state.lock();
        state.phase = Phase::Closed(Instant::now());
        state.senders_inside == 0
    }

    /// If it is closed, moves on to `outcome` and lets the waiting senders know.
    pub fn settle(&self, outcome: Phase) {
        let mut state = self.state.lock();
        if matches!(state.phase, Phase::Closed(_)) {
            state.phase = outcome;
            self.changed.notify_all();
        }
    }
}
