//! A point in time, as a field of a record.

mod calendar;
mod epoch;
#[cfg(test)]
mod tests;
pub(crate) mod zone;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::message::Excerpt;
use crate::notation::{self, EpochUnit};

/// A point in time, in milliseconds since the start of 1970 in UTC.
///
/// As a field of a record it reads the usual spellings. One without an offset is taken as UTC,
/// unless the source is given a `time_zone`.
///
/// | Spelling | Examples |
/// |---|---|
/// | RFC 3339, ISO 8601 | `2019-03-23T20:21:09.5+01:00`, `2019-03-23 20:21`, `2019/03/23` |
/// | With a month's name | `23 Mar 2019`, `March 23, 2019 8:21 PM`, `Sat, 23 Mar 2019 20:21:09 GMT` |
/// | With the year last | `23.03.2019 20:21`, `3/23/19 8:21 PM`; see [`DateOrder`](crate::DateOrder) |
/// | A number | `1553372469000`, `5ms` |
///
/// A source refuses a bare number that is no plausible time in milliseconds, such as one in
/// seconds, unless it is given an [`EpochUnit`].
///
/// It is written as RFC 3339 in text formats and as a number in binary ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The time `millis` milliseconds after the start of 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the start of 1970.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The same time, if its year has four digits.
    fn on_calendar(self) -> Option<jiff::Timestamp> {
        const YEAR_ZERO: i64 = -62_167_219_200_000;
        jiff::Timestamp::from_millisecond(self.0).ok().filter(|_| self.0 >= YEAR_ZERO)
    }
}

/// From milliseconds since the start of 1970, as in a window's `start` and `end`.
impl From<i64> for Timestamp {
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

impl From<Timestamp> for i64 {
    fn from(time: Timestamp) -> Self {
        time.0
    }
}

/// RFC 3339 in UTC, or the number of milliseconds if the year does not have four digits.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on_calendar() {
            Some(time) => time.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = ParseTimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let millis = match text.parse() {
            Ok(count) => epoch::from_count(count),
            Err(_) => calendar::parse(text).inspect(|_| notation::saw_time()).or_else(|flaw| {
                match text.strip_suffix("ms") {
                    Some(millis) => millis.parse().map_err(|_| flaw),
                    None if epoch::is_rounded(text) => Err(ParseError::Rounded),
                    None => text.parse().map_or(Err(flaw), epoch::from_fraction),
                }
            }),
        };
        millis.map(Self).map_err(|flaw| flaw.of(text))
    }
}

/// Why a text is not a [`Timestamp`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {flaw}", Excerpt(text))]
pub struct ParseTimestampError {
    text: String,
    flaw: ParseError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum ParseError {
    #[error("is not a time; write it like 2019-03-23 20:21:09, or as epoch milliseconds")]
    Unknown,
    #[error("is not a date and time that exists")]
    OutOfRange,
    #[error("names a time zone that is not known; use UTC or an offset such as -05:00")]
    Zone,
    #[error(
        "is not a whole number of epoch milliseconds; if it counts seconds, set the reader's \
         `epoch_unit`, and if it is a spreadsheet's serial date, save the column as dates"
    )]
    Fraction,
    #[error("has been rounded by a spreadsheet; save the column with all its digits")]
    Rounded,
    #[error(
        "is not plausible as epoch milliseconds; set the reader's `epoch_unit` to `{0:?}`, which \
         fits, or to `Millis` if that is what it counts"
    )]
    OtherUnit(EpochUnit),
    #[error(
        "is not plausible as epoch milliseconds; if it counts from 1970 all the same, set the \
         reader's `epoch_unit`, and if it is a date, write it like 2019-03-23"
    )]
    Implausible,
    #[error(
        "is ambiguous: the day or the month could come first; set the reader's `date_order` to \
         `DayFirst` or `MonthFirst`"
    )]
    Ambiguous,
    #[error("is not a date with the {0} first, which is the `date_order` of this input")]
    OtherOrder(&'static str),
}

impl ParseError {
    fn of(self, text: impl ToString) -> ParseTimestampError {
        ParseTimestampError { text: text.to_string(), flaw: self }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_i64(self.0);
        }
        match self.on_calendar() {
            Some(time) => serializer.collect_str(&time),
            // With its unit, since no reader would find the bare number plausible.
            None => serializer.collect_str(&format_args!("{}ms", self.0)),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(AnySpelling)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

struct AnySpelling;

/// Whether `V` makes a [`Timestamp`]. A format that knows the unit of its times can then give it
/// plain milliseconds as an `i128`.
#[inline]
pub(crate) fn is_visitor<V>() -> bool {
    typeid::of::<V>() == typeid::of::<AnySpelling>()
}

impl de::Visitor<'_> for AnySpelling {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time such as 2019-03-23 20:21:09, or epoch milliseconds")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        if text.is_empty() { self.visit_unit() } else { text.parse().map_err(E::custom) }
    }

    fn visit_unit<E: de::Error>(self) -> Result<Timestamp, E> {
        Err(E::custom("it has no value"))
    }

    fn visit_i64<E: de::Error>(self, count: i64) -> Result<Timestamp, E> {
        epoch::from_count(count).map(Timestamp).map_err(|flaw| E::custom(flaw.of(count)))
    }

    #[inline]
    fn visit_i128<E: de::Error>(self, millis: i128) -> Result<Timestamp, E> {
        millis.try_into().map(Timestamp).map_err(|_| E::custom(ParseError::OutOfRange.of(millis)))
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<Timestamp, E> {
        self.visit_i64(count.try_into().map_err(|_| E::custom(ParseError::OutOfRange.of(count)))?)
    }

    fn visit_f64<E: de::Error>(self, count: f64) -> Result<Timestamp, E> {
        epoch::from_fraction(count).map(Timestamp).map_err(|flaw| E::custom(flaw.of(count)))
    }
}
