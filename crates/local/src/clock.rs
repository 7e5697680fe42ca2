//! The time as a job sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Clones show the same time.
#[derive(Clone)]
pub(crate) enum Clock {
    /// The machine's, counted from this moment.
    Real(Instant),
    /// The time since the epoch, which a test moves.
    Manual(Arc<Mutex<Duration>>),
}

impl Clock {
    pub fn now(&self) -> Duration {
        match self {
            Self::Real(start) => start.elapsed(),
            Self::Manual(now) => *now.lock(),
        }
    }

    pub fn wall_millis(&self) -> i64 {
        match self {
            Self::Real(_) => crate::wall_millis(),
            Self::Manual(now) => chainring_chain::millis_of(*now.lock()),
        }
    }
}
