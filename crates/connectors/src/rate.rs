//! Holding a source to a number of records a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chainring_chain::Fallible;
use chainring_operators::source::Poll;
use parking_lot::{Mutex, MutexGuard};

/// How much lost time is made up for: enough for a late wake-up, too little for a burst.
const CATCH_UP: Duration = Duration::from_millis(20);

/// A high rate is kept in small batches, since a wake-up for each record would fill a core.
const SHORTEST_WAIT: f64 = 0.001;

/// A limit on records a second. Sources that are given clones of one `Rate` share it.
///
/// A plain number converts to it, so only a job that paces several sources together names it.
#[derive(Clone, Debug)]
pub struct Rate(Arc<Mutex<Pacer>>);

impl Rate {
    /// A limit of `records` a second. The job fails at its start unless that is above zero.
    pub fn per_second(records: f64) -> Self {
        Self(Arc::new(Mutex::new(Pacer::new(records, 0.0))))
    }

    pub(crate) fn check(&self) -> Fallible {
        check(self.pacer().per_second)
    }

    fn pacer(&self) -> MutexGuard<'_, Pacer> {
        self.0.lock()
    }
}

impl From<u32> for Rate {
    fn from(records: u32) -> Self {
        Self::per_second(records.into())
    }
}

impl From<f64> for Rate {
    fn from(records: f64) -> Self {
        Self::per_second(records)
    }
}

/// Calls `read` with as much of `room` as the rate allows. It returns how many records it took.
pub(crate) fn paced(
    rate: Option<Rate>,
    room: usize,
    read: impl FnOnce(usize) -> Fallible<(Poll, usize)>,
) -> Fallible<Poll> {
    let due = rate.as_ref().map_or(room, |rate| rate.pacer().take(room, Instant::now()));
    let (poll, taken) = read(due)?;
    let Some(rate) = rate else { return Ok(poll) };
    let mut pacer = rate.pacer();
    pacer.give_back(due - taken);
    Ok(pacer.wait().filter(|_| poll == Poll::More).map_or(poll, Poll::Throttled))
}

pub(crate) fn check(per_second: f64) -> Fallible {
    if per_second > 0.0 && per_second.is_finite() {
        Ok(())
    } else {
        Err(format!("a rate must be a number of records a second above 0, not {per_second}").into())
    }
}

/// A token bucket whose clock starts at its first use.
#[derive(Debug)]
pub(crate) struct Pacer {
    per_second: f64,
    /// Records that are due, with the fraction of the next one.
    due: f64,
    refilled: Option<Instant>,
}

impl Pacer {
    /// The first record is due after `delay` intervals, so that parallel pacers can take turns.
    pub fn new(per_second: f64, delay: f64) -> Self {
        Self { per_second, due: 1.0 - delay, refilled: None }
    }

    /// Takes up to `most` of the records that are due.
    pub fn take(&mut self, most: usize, now: Instant) -> usize {
        let since = self.refilled.replace(now).unwrap_or(now);
        let earned = now.saturating_duration_since(since).as_secs_f64() * self.per_second;
        self.due = (self.due + earned).min(1.0 + CATCH_UP.as_secs_f64() * self.per_second);
        let taken = (self.due as usize).min(most);
        self.due -= taken as f64;
        taken
    }

    /// Returns what was taken and not used.
    pub fn give_back(&mut self, records: usize) {
        self.due += records as f64;
    }

    /// The time from the last `take` until a record is due, unless one is due already.
    pub fn wait(&self) -> Option<Duration> {
        let seconds = (1.0 - self.due) / self.per_second;
        (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.clamp(SHORTEST_WAIT, 3600.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_with_one_record_and_waits_for_the_next() {
        let mut pacer = Pacer::new(8.0, 0.0);
        assert_eq!(pacer.take(100, Instant::now()), 1);
        assert_eq!(pacer.wait(), Some(Duration::from_millis(125)));
    }

    #[test]
    fn late_wake_ups_do_not_lower_the_rate() {
        let (mut pacer, start) = (Pacer::new(100_000.0, 0.0), Instant::now());
        let ticks = (0..=1000).map(|tick| start + Duration::from_micros(tick * 1003));
        let taken: usize = ticks.map(|now| pacer.take(1024, now)).sum();
        assert!((100_300..=100_301).contains(&taken), "{taken}");
    }

    #[test]
    fn a_stall_is_not_made_up_for() {
        let (mut pacer, start) = (Pacer::new(1000.0, 0.0), Instant::now());
        pacer.take(1, start);
        assert_eq!(pacer.take(usize::MAX, start + Duration::from_secs(60)), 21);
    }
}
