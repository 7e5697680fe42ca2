//! Watermarks, event times, and short ways to write a duration.

use std::time::{Duration, SystemTime};

use chainring_chain::millis_of;
pub use chainring_connectors::{ParseTimestampError, Timestamp};
use chainring_operators::time::EventTime;
pub use chainring_operators::time::{WatermarkGenerator, WatermarkStrategy, Watermarks};
pub use chainring_plan::{ParseDurationError, parse_duration};

/// So many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// So many minutes.
pub const fn minutes(count: u64) -> Duration {
    seconds(count.saturating_mul(60))
}

/// So many hours.
pub const fn hours(count: u64) -> Duration {
    minutes(count.saturating_mul(60))
}

/// So many days of 24 hours.
pub const fn days(count: u64) -> Duration {
    hours(count.saturating_mul(24))
}

/// What can serve as an event time. An integer is taken as milliseconds since the epoch.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event time",
    note = "give a `Timestamp`, a `SystemTime`, or epoch milliseconds as an `i64` or a `u64`"
)]
pub trait EpochMillis {
    /// Milliseconds since the epoch.
    fn epoch_millis(self) -> i64;
}

impl EpochMillis for i64 {
    #[inline]
    fn epoch_millis(self) -> i64 {
        self
    }
}

impl EpochMillis for u64 {
    #[inline]
    fn epoch_millis(self) -> i64 {
        self.try_into().unwrap_or(i64::MAX)
    }
}

impl EpochMillis for Timestamp {
    #[inline]
    fn epoch_millis(self) -> i64 {
        self.into()
    }
}

impl EpochMillis for SystemTime {
    fn epoch_millis(self) -> i64 {
        self.duration_since(Self::UNIX_EPOCH)
            .map_or_else(|early| -millis_of(early.duration()), millis_of)
    }
}

pub(crate) fn event_time<T, M: EpochMillis>(
    time_of: impl Fn(&T) -> M + Send + Sync + 'static,
    watermarks: impl Into<WatermarkStrategy<T>>,
) -> EventTime<T> {
    EventTime::new(move |record| time_of(record).epoch_millis(), watermarks)
}
