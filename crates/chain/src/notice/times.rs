//! Times and spans as messages show them.

use std::fmt;

/// Shows an event time as a date, if it is one.
pub struct Time(pub i64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(date) => date.fmt(f),
            Err(_) if self.0 == crate::END_OF_TIME => f.write_str("the end of time"),
            Err(_) => write!(f, "{} ms", self.0),
        }
    }
}

/// Shows milliseconds as `1h 30m`.
pub struct Span(pub u64);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = i64::try_from(self.0).unwrap_or(i64::MAX);
        write!(f, "{:#}", jiff::SignedDuration::from_millis(millis))
    }
}
