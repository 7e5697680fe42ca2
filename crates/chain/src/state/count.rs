//! How much keyed state there is.

use std::iter::Sum;

/// What keyed operators hold. All is 0 once they have cleaned up after themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateCount {
    /// The keys that have state or a timer.
    pub keys: u64,
    /// The pending timers of process functions and triggers. A key that waits for a window to close, a
    /// join to expire or a pattern to time out counts as one more.
    pub timers: u64,
    /// The size of the keys' states and timers, encoded as in a checkpoint.
    pub bytes: u64,
}

impl Sum for StateCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |a, b| Self {
            keys: a.keys + b.keys,
            timers: a.timers + b.timers,
            bytes: a.bytes + b.bytes,
        })
    }
}
