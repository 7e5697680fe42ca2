//! Times and dates that are counted from 1970.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use super::ValueError;
use crate::EpochUnit;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub(super) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Each is its length in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds = 1_000_000_000,
    Millis = 1_000_000,
    Micros = 1_000,
    Nanos = 1,
}

impl From<EpochUnit> for Unit {
    fn from(unit: EpochUnit) -> Self {
        match unit {
            EpochUnit::Seconds => Self::Seconds,
            EpochUnit::Millis => Self::Millis,
            EpochUnit::Micros => Self::Micros,
            EpochUnit::Nanos => Self::Nanos,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time {
    pub count: i64,
    pub unit: Unit,
    /// Otherwise it is what a clock showed, in a zone that is not known.
    pub is_utc: bool,
}

impl Time {
    pub fn nanos(self) -> i128 {
        i128::from(self.count) * self.unit as i128
    }

    /// Rounded down.
    #[inline]
    pub fn millis(self) -> i128 {
        match self.unit {
            Unit::Seconds => i128::from(self.count) * 1000,
            unit => self.count.div_euclid(Unit::Millis as i64 / unit as i64).into(),
        }
    }

    /// RFC 3339.
    pub fn text(self) -> Result<String, ValueError> {
        Ok(format!("{}{}", on_calendar(self.nanos())?, if self.is_utc { "Z" } else { "" }))
    }
}

pub(super) fn on_calendar(nanos: i128) -> Result<DateTime, ValueError> {
    let seconds = i64::try_from(nanos.div_euclid(Unit::Seconds as i128)).unwrap_or(i64::MAX);
    let since = SignedDuration::new(seconds, nanos.rem_euclid(Unit::Seconds as i128) as i32);
    EPOCH.checked_add(since).map_err(|_| ValueError::new("its year has more than four digits"))
}

/// The nanoseconds of a date or a time in ISO 8601. One without an offset is taken as UTC.
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) fn parse(text: &str) -> Option<i128> {
    let exact = text.parse().map(jiff::Timestamp::as_nanosecond);
    exact.or_else(|_| text.parse().map(|time| EPOCH.duration_until(time).as_nanos())).ok()
}
