//! The time zone of the times that name none.
//!
//! Like the rest of the [notation](crate::notation), a reader puts it in a thread-local for the length
//! of a poll.

use std::cell::RefCell;

use chainring_chain::Fallible;
use chainring_operators::time::TimeZone;

use crate::message::permanent;

thread_local! {
    static ZONE: RefCell<Option<TimeZone>> = const { RefCell::new(None) };
}

/// A reader's option. Unset, such times are in UTC.
#[derive(Clone, Debug, Default)]
pub(crate) struct ZoneOption(Option<Result<TimeZone, String>>);

impl ZoneOption {
    pub fn named(name: &str) -> Self {
        Self(Some(name.parse()))
    }

    pub fn check(&self) -> Fallible {
        match &self.0 {
            Some(Err(why)) => Err(permanent(why)),
            _ => Ok(()),
        }
    }

    /// The zone, if its clocks change.
    pub fn changing(&self) -> Option<TimeZone> {
        self.0.clone()?.ok().filter(|zone| zone.fixed_offset().is_none())
    }

    pub fn enter(&self) -> Scope {
        Scope(ZONE.replace(self.0.clone().and_then(Result::ok)))
    }
}

/// Puts the earlier zone back when dropped.
pub(crate) struct Scope(Option<TimeZone>);

impl Drop for Scope {
    fn drop(&mut self) {
        ZONE.set(self.0.take());
    }
}

/// When the clocks show this, both in milliseconds since 1970.
#[inline]
pub(crate) fn instant(reading: i64) -> i64 {
    ZONE.with_borrow(|zone| zone.as_ref().map_or(reading, |zone| zone.instant(reading)))
}
