//! Counts what keeps happening, so that the log does not fill with it.

use std::collections::BTreeMap;
use std::time::Duration;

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

/// Holds back the repeats of each kind of message, and gives their number at intervals.
pub(super) struct Tally<M> {
    kinds: BTreeMap<String, Kind<M>>,
}

struct Kind<M> {
    shown: usize,
    /// How many were held back, and the last of them.
    held: Option<(u64, M)>,
    repeats: Repeats,
    last_seen: Duration,
}

impl<M> Tally<M> {
    /// A kind that has been quiet for this long is news again.
    const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);
    /// Messages can quote records, so there is no end to their kinds.
    const MAX_KINDS: usize = 1000;

    pub const fn new() -> Self {
        Self { kinds: BTreeMap::new() }
    }

    /// Gives the message back if it is among the first `shown` of its kind.
    pub fn admit(&mut self, kind: String, shown: usize, message: M, now: Duration) -> Option<M> {
        if self.kinds.len() >= Self::MAX_KINDS && !self.kinds.contains_key(&kind) {
            return Some(message);
        }
        let kind = self.kinds.entry(kind).or_insert_with(|| {
            let mut repeats = Repeats::default();
            repeats.note();
            repeats.take_due(now);
            Kind { shown: 0, held: None, repeats, last_seen: now }
        });
        kind.last_seen = now;
        if kind.shown < shown {
            kind.shown += 1;
            return Some(message);
        }
        kind.held = Some((kind.held.take().map_or(1, |(count, _)| count + 1), message));
        kind.repeats.note();
        None
    }

    /// For each kind whose interval is over, how many were held back and the last of them.
    pub fn take_due(&mut self, now: Duration) -> Vec<(u64, M)> {
        let due = |kind: &mut Kind<M>| kind.held.take_if(|_| kind.repeats.take_due(now));
        let due = self.kinds.values_mut().filter_map(due).collect();
        self.kinds.retain(|_, it| it.held.is_some() || now < it.last_seen + Self::FORGOTTEN_AFTER);
        due
    }

    pub fn take_all(&mut self) -> Vec<(u64, M)> {
        std::mem::take(&mut self.kinds).into_values().filter_map(|kind| kind.held).collect()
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

    #[test]
    fn every_message_is_shown_or_counted() {
        let (mut tally, mut lines) = (Tally::new(), Vec::new());
        for second in 0..20 {
            let now = Duration::from_secs(second);
            lines.extend(tally.admit("down".into(), 2, second, now).map(|it| (1, it)));
            lines.extend(tally.take_due(now));
        }
        lines.extend(tally.take_all());
        assert_eq!(lines, [(1, 0), (1, 1), (4, 5), (10, 15), (4, 19)]);
    }

    #[test]
    fn a_message_is_news_again_after_a_quiet_time() {
        let (mut tally, later) = (Tally::new(), Duration::from_secs(600));
        assert_eq!(tally.admit("down".into(), 1, 1, Duration::ZERO), Some(1));
        assert_eq!(tally.admit("other".into(), 1, 2, Duration::ZERO), Some(2));
        assert_eq!(tally.take_due(later), []);
        assert_eq!(tally.admit("down".into(), 1, 3, later), Some(3));
    }
}
