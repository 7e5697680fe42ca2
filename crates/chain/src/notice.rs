//! Tells whoever runs a job what they should know: through `tracing` in a program that has a
//! subscriber, and on standard error in any other.

use std::fmt::{self, Arguments};
use std::io::{self, Write};
use std::time::Duration;

pub use chainring_plan::printable;

/// Something that went as intended, but may come as a surprise.
pub fn info(message: Arguments<'_>) {
    if tracing::dispatcher::has_been_set() {
        tracing::info!(target: "chainring", "{message}");
    } else {
        print(message);
    }
}

/// Something that may be a mistake.
pub fn warn(message: Arguments<'_>) {
    if tracing::dispatcher::has_been_set() {
        tracing::warn!(target: "chainring", "{message}");
    } else {
        print(format_args!("warning: {message}"));
    }
}

fn print(message: Arguments<'_>) {
    let mut stderr = io::stderr().lock();
    for line in message.to_string().lines() {
        // A closed standard error is no reason to fail a job.
        let _ = writeln!(stderr, "{}", printable(line));
    }
}

/// Spaces the reports of something that keeps happening: the first at once, then at intervals.
#[derive(Default)]
pub struct Repeats {
    is_unreported: bool,
    quiet_until: Duration,
    reports: u32,
}

impl Repeats {
    /// The interval doubles within these bounds.
    const INTERVALS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

    /// It has happened again.
    pub fn note(&mut self) {
        self.is_unreported = true;
    }

    /// Whether to report now. If so, the next interval begins.
    pub fn take_due(&mut self, now: Duration) -> bool {
        let is_due = self.next_due(now) == Some(Duration::ZERO);
        if is_due {
            let (first, longest) = Self::INTERVALS;
            let interval = longest.min(first.saturating_mul(2u32.saturating_pow(self.reports)));
            *self = Self {
                is_unreported: false,
                quiet_until: now + interval,
                reports: self.reports + 1,
            };
        }
        is_due
    }

    /// How soon a report is due, if there is anything to report.
    pub fn next_due(&self, now: Duration) -> Option<Duration> {
        self.is_unreported.then(|| self.quiet_until.saturating_sub(now))
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_reported_at_once_and_then_ever_more_rarely() {
        let mut repeats = Repeats::default();
        let is_reported = |second: &u64| {
            repeats.note();
            repeats.take_due(Duration::from_secs(*second))
        };
        assert_eq!(Vec::from_iter((0..200).filter(is_reported)), [0, 5, 15, 35, 75, 135, 195]);
    }
}
