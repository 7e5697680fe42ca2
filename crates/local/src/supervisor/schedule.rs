//! When the next checkpoint is due, and how many may fail. It reads no clock.

use std::time::{Duration, Instant};

use chainring_plan::{Settings, keys};
use chainring_status::facts::CheckpointSettings;

/// With a directory and no interval, checkpoints come this often if they are quick...
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// ...and otherwise after a pause of this many times the last one's duration.
const DEFAULT_PAUSE_FACTOR: u32 = 9;

pub(super) struct Schedule {
    interval: Option<Duration>,
    min_pause: Duration,
    pub timeout: Duration,
    tolerable_failures: usize,
    failures: usize,
    /// None if it lies beyond the clock's range.
    due: Option<Instant>,
    /// When the minimum pause is over.
    rested: Option<Instant>,
}

impl Schedule {
    pub fn new(settings: &Settings, now: Instant) -> Self {
        let interval = settings.get(&keys::CHECKPOINT_INTERVAL);
        Self {
            interval,
            min_pause: settings.get(&keys::CHECKPOINT_MIN_PAUSE),
            timeout: settings.get(&keys::CHECKPOINT_TIMEOUT),
            tolerable_failures: settings.get(&keys::TOLERABLE_FAILED_CHECKPOINTS),
            failures: 0,
            due: now.checked_add(interval.unwrap_or(DEFAULT_INTERVAL)),
            rested: Some(now),
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Brings the next checkpoint as far forward as the minimum pause allows.
    pub fn hurry(&mut self) {
        self.due = self.rested;
    }

    /// Notes the end of a checkpoint, and says whether the job may go on.
    pub fn settle(&mut self, triggered: Instant, now: Instant, succeeded: bool) -> bool {
        let took = now - triggered;
        let (interval, pause) = match self.interval {
            Some(interval) => (interval, self.min_pause),
            None => (DEFAULT_INTERVAL, self.min_pause.max(took * DEFAULT_PAUSE_FACTOR)),
        };
        self.due = triggered.checked_add(interval.max(took.saturating_add(pause)));
        self.rested = now.checked_add(self.min_pause);
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        self.failures <= self.tolerable_failures
    }

    pub fn describe(&self) -> CheckpointSettings {
        CheckpointSettings {
            interval_ms: self.interval.unwrap_or(DEFAULT_INTERVAL).as_millis() as u64,
            timeout_ms: self.timeout.as_millis() as u64,
            min_pause_ms: self.min_pause.as_millis() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use chainring_plan::Origin;

    use super::*;

    fn schedule(definitions: &[&str], now: Instant) -> Schedule {
        let mut settings = Settings::default();
        for definition in definitions {
            let definition = format!("execution.checkpointing.{definition}");
            settings.define(&definition, Origin::Flag("-D")).unwrap();
        }
        Schedule::new(&settings, now)
    }

    fn seconds_to_next(definitions: &[&str], took: u64) -> u64 {
        let start = Instant::now();
        let mut schedule = schedule(definitions, start);
        schedule.settle(start, start + Duration::from_secs(took), true);
        (schedule.due().unwrap() - start).as_secs()
    }

    #[test]
    fn a_slow_checkpoint_delays_the_next() {
        assert_eq!(seconds_to_next(&["interval=10s", "min-pause=3s"], 1), 10);
        assert_eq!(seconds_to_next(&["interval=10s", "min-pause=3s"], 9), 12);
        assert_eq!(seconds_to_next(&[], 0), 1);
        assert_eq!(seconds_to_next(&[], 2), 20);
    }

    #[test]
    fn a_hurried_checkpoint_keeps_the_minimum_pause() {
        let now = Instant::now();
        let mut schedule = schedule(&["interval=1h", "min-pause=3s"], now);
        schedule.settle(now, now, true);
        schedule.hurry();
        assert_eq!(schedule.due(), Some(now + Duration::from_secs(3)));
    }

    #[test]
    fn only_failures_in_a_row_count() {
        let now = Instant::now();
        let mut schedule = schedule(&["tolerable-failed-checkpoints=1"], now);
        let goes_on = [false, true, false, false].map(|it| schedule.settle(now, now, it));
        assert_eq!(goes_on, [true, true, true, false]);
    }
}
