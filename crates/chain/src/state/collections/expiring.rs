//! State whose entries have a time-to-live each.
//!
//! A collection knows no clock. What a function writes is *fresh* until the engine sweeps the state
//! after the call, and gives it the call's time.

use serde::Serializer;

use crate::Data;

/// State that holds an [`ExpiringMap`](super::ExpiringMap) or an
/// [`ExpiringList`](super::ExpiringList), or is one.
#[diagnostic::on_unimplemented(
    message = "the entries of `{Self}` cannot expire",
    note = "use `ExpiringMap` or `ExpiringList`, or implement `Expiring` for a struct that holds some"
)]
pub trait Expiring: Data {
    /// Passes `sweep` on to each field that is `Expiring`.
    fn sweep(&mut self, sweep: &mut Sweep);

    /// Whether nothing is left that is worth keeping, so that the key's value can be cleared.
    fn is_spent(&self) -> bool;
}

/// One pass over a key's [`Expiring`] state.
#[derive(Debug)]
pub struct Sweep {
    /// The time of the fresh entries.
    pub(super) now: i64,
    /// Entries that were written by this time go.
    pub(super) expired: i64,
    oldest: Option<i64>,
}

impl Sweep {
    /// Sweeps `state`, and gives the time of the oldest entry that is left.
    #[doc(hidden)]
    pub fn run(state: &mut impl Expiring, now: i64, time_to_live: i64) -> Option<i64> {
        let expired = if now == i64::MAX { now } else { now.saturating_sub(time_to_live) };
        let mut sweep = Self { now, expired, oldest: None };
        state.sweep(&mut sweep);
        sweep.oldest
    }

    pub(super) fn note_oldest(&mut self, written: Option<i64>) {
        self.oldest = self.oldest.into_iter().chain(written).min();
    }
}

/// Entries that are still fresh when they are stored are never swept, and would be kept for ever.
pub(super) fn refuse_fresh<T, S: Serializer>(fresh: &[T], out: S) -> Result<S::Ok, S::Error> {
    if fresh.is_empty() {
        return out.collect_seq([(); 0]);
    }
    Err(serde::ser::Error::custom(
        "the entries of an `ExpiringMap` or `ExpiringList` would never expire; call `entry_ttl` \
         before `process`, and pass it the sweep in `Expiring::sweep`",
    ))
}

macro_rules! side_by_side {
    ($($part:ident $at:tt),*) => {
        impl<$($part: Expiring),*> Expiring for ($($part,)*) {
            fn sweep(&mut self, sweep: &mut Sweep) {
                $(self.$at.sweep(sweep);)*
            }

            fn is_spent(&self) -> bool {
                $(self.$at.is_spent())&&*
            }
        }
    };
}

side_by_side!(A 0, B 1);
side_by_side!(A 0, B 1, C 2);
