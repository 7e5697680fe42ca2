//! What the clocks of a place show.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{self, AmbiguousOffset, Offset};

/// A time zone. Instants and the *readings* of its clocks are both milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeZone {
    rules: tz::TimeZone,
    name: Arc<str>,
}

impl FromStr for TimeZone {
    type Err = String;

    /// Not `UTC+8`, which POSIX puts west of Greenwich and Java east.
    fn from_str(name: &str) -> Result<Self, String> {
        let rules = match name.starts_with(['+', '-']) {
            true => DateTimeParser::new().parse_time_zone(name),
            false => tz::TimeZone::get(name),
        };
        let rules = rules.ok().filter(|rules| !rules.is_unknown()).ok_or_else(|| {
            format!("there is no time zone {name:?}; give one such as Europe/Oslo, UTC or +05:30")
        })?;
        Ok(Self { name: rules.iana_name().unwrap_or(name).into(), rules })
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Clocks change on whole seconds, and the calendar's ends are as good as any time beyond them.
fn second_of(time: i64) -> Timestamp {
    let second =
        time.div_euclid(1000).clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(second).unwrap_or_default()
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

impl TimeZone {
    /// The zone of times that name none.
    pub fn utc() -> Self {
        Self { rules: tz::TimeZone::UTC, name: "UTC".into() }
    }

    /// How far its clocks are ahead of UTC, if that never changes.
    pub fn fixed_offset(&self) -> Option<i64> {
        self.rules.following(Timestamp::MIN).next().is_none().then(|| self.offset(0))
    }

    /// The same, if it has changed since 1970 only by multiples of `step`.
    pub fn offset_up_to(&self, step: i64) -> Option<i64> {
        /// Later changes repeat each year.
        const YEAR_2100: i64 = 4_102_444_800;
        let changes = self.rules.following(Timestamp::UNIX_EPOCH);
        let mut changes = changes.take_while(|it| it.timestamp().as_second() < YEAR_2100);
        let first = self.offset(0);
        changes.all(|it| (millis(it.offset()) - first) % step == 0).then_some(first)
    }

    /// How far its clocks are ahead of UTC at an instant.
    pub fn offset(&self, instant: i64) -> i64 {
        millis(self.rules.to_offset(second_of(instant)))
    }

    fn offsets(&self, reading: i64) -> AmbiguousOffset {
        self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(second_of(reading))).offset()
    }

    /// When its clocks show this. As in Java, a reading that is skipped or repeated goes by the offset
    /// before the change.
    pub fn instant(&self, reading: i64) -> i64 {
        use AmbiguousOffset::{Fold, Gap, Unambiguous};
        let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. }) =
            self.offsets(reading);
        reading.saturating_sub(millis(offset))
    }

    /// The first instant at which its clocks show this or more.
    pub(crate) fn first_instant(&self, reading: i64) -> i64 {
        match self.offsets(reading) {
            AmbiguousOffset::Gap { after, .. } => self.next_change(reading - millis(after)),
            _ => self.instant(reading),
        }
    }

    /// The instants before the next change whose readings come again after it. It ends at that change.
    pub(crate) fn repeated_after(&self, instant: i64) -> Range<i64> {
        let change = self.next_change(instant);
        change - (self.offset(instant) - self.offset(change)).max(0)..change
    }

    /// When its clocks next change after an instant.
    pub(crate) fn next_change(&self, instant: i64) -> i64 {
        let change = self.rules.following(second_of(instant)).next();
        change.map_or(i64::MAX, |change| change.timestamp().as_millisecond())
    }
}
