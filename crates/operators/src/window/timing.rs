//! When a time window fires and when it is forgotten.

use std::ops::Range;

use chainring_chain::state::Layout;
use chainring_chain::{BoxError, Data, END_OF_TIME, Fallible, Key, Permanent};

use super::{Firing, Grid};
use crate::keyed::{Clock, Scope};

/// The options that all time windows share.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The time that windows are in.
    pub clock: Clock,
    /// How long after it closes a window still takes records, in milliseconds.
    pub lateness: i64,
    /// Windows that closed by this time were forgotten under a shorter lateness. They stay so, or
    /// a late result would lack their earlier records.
    pub forgotten: i64,
    /// How often open windows that have changed give a result, in milliseconds of processing time.
    pub early: Option<i64>,
}

impl Timing {
    /// The time of the record at hand, and the last millisecond that has passed.
    #[inline]
    pub(super) fn place<K: Key, U: Data>(&self, scope: &Scope<'_, K, U>) -> Fallible<(i64, i64)> {
        Ok(match self.clock {
            Clock::Event => (scope.event_time()?, scope.watermark()),
            Clock::Processing => (scope.now, scope.now - 1),
        })
    }

    /// The reading of the clock at which a window closes.
    pub(super) fn closes(&self, end: i64) -> i64 {
        match self.clock {
            Clock::Event => end - 1,
            Clock::Processing => end,
        }
    }

    /// The reading of the clock at which a window is forgotten.
    pub(super) fn expires(&self, end: i64) -> i64 {
        let closes = self.closes(end);
        if closes <= self.forgotten { closes } else { closes.saturating_add(self.lateness) }
    }

    /// Whether a record behind the watermark is late, if the last of its windows ends at `last_end`.
    /// One that only fell between windows is not.
    pub(super) fn is_late(&self, time: i64, last_end: i64, watermark: i64) -> bool {
        self.expires(last_end) <= watermark
            && (time.saturating_add(self.lateness) <= watermark || time <= self.forgotten)
    }

    /// The same for the windows of a grid. A time that has none is not late, but an error.
    pub(super) fn is_late_in(&self, grid: &Grid, time: i64, watermark: i64) -> bool {
        is_in_range(time, grid.reach()) && self.is_late(time, grid.last_end(time), watermark)
    }

    /// The same for these windows, the newest first.
    pub(super) fn is_late_for(&self, windows: &[Range<i64>], time: i64, watermark: i64) -> bool {
        let last_end = windows.first().map_or(time.saturating_add(1), |window| window.end);
        self.is_late(time, last_end, watermark)
    }

    /// When a key that has just changed gives its next early results.
    pub(super) fn next_early(&self, now: i64) -> Option<i64> {
        self.early.map(|every| (now - now.rem_euclid(every)).saturating_add(every))
    }

    /// A key's next wake-up on `clock`, given that of its windows and that of its early results.
    pub(super) fn next_wake(
        &self,
        clock: Clock,
        windows: Option<i64>,
        early: Option<i64>,
    ) -> Option<i64> {
        let windows = windows.filter(|_| clock == self.clock);
        windows.into_iter().chain(early.filter(|_| clock == Clock::Processing)).min()
    }

    pub(super) fn layout(&self, windows: impl std::fmt::Display) -> Layout {
        let Self { lateness, forgotten, .. } = *self;
        match self.clock {
            Clock::Event => Layout::Windows {
                description: format!("{windows} in event time"),
                lateness,
                forgotten,
            },
            Clock::Processing => Layout::Plain(format!("{windows} in processing time")),
        }
    }

    /// Works out which windows the restored state no longer has.
    pub(super) fn resume(&mut self, stored: &Layout, watermark: i64) {
        if let Layout::Windows { lateness, forgotten, .. } = *stored {
            // A watermark that has been reset opens all windows again.
            self.forgotten = forgotten.min(watermark);
            if lateness < self.lateness {
                self.forgotten = self.forgotten.max(watermark.saturating_sub(lateness));
            }
        }
    }
}

/// The window `start..end`. Its results get the time of its last millisecond.
pub(super) fn begin_firing<K, U>(
    start: i64,
    end: i64,
    firing: Firing,
    scope: &mut Scope<'_, K, U>,
) -> super::Window {
    // As in Flink, a global window's last millisecond is the end of time itself.
    scope.context.time = if end == END_OF_TIME { end } else { end - 1 };
    super::Window { start, end, firing }
}

/// Refuses a time so extreme that its windows' bounds would overflow.
#[inline]
pub(super) fn check_range(time: i64, reach: i64) -> Result<(), BoxError> {
    if is_in_range(time, reach) { Ok(()) } else { Err(out_of_range(time)) }
}

#[cold]
pub(super) fn out_of_range(time: i64) -> BoxError {
    let why = format!(
        "the time {time} is too far from 1970 to be put into a window; a source with `event_time` \
         and `skip_errors` sets such records aside"
    );
    Permanent::new(why).into()
}

#[inline]
fn is_in_range(time: i64, reach: i64) -> bool {
    time.checked_add(reach).and(time.checked_sub(reach)).is_some()
}
