//! When the next checkpoint is due, and how many may fail.

use std::time::Duration;

use chainring_plan::{Settings, keys};

/// With a directory and no interval, checkpoints come this often if they are cheap...
pub(crate) const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// ...and otherwise after a pause of this many times the last one's cost.
const DEFAULT_PAUSE_FACTOR: u32 = 9;
/// One checkpoint that is far slower than the one before, as during an outage, earns no more.
const PAUSE_AFTER_OUTLIER: Duration = Duration::from_secs(10);

/// The least pause between checkpoints while the sources wait for a stage.
const STAGE_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Schedule {
    interval: Option<Duration>,
    min_pause: Duration,
    pub timeout: Duration,
    tolerable_failures: usize,
    failures: usize,
    last_cost: Duration,
    due: Duration,
    /// When the minimum pause is over.
    rested: Duration,
    /// When to look whether the stage that runs is empty.
    pub stage_due: Duration,
    /// Whether an operator has asked for a checkpoint since the last one began.
    pub is_wanted: bool,
}

impl Schedule {
    pub fn new(settings: &Settings, now: Duration) -> Self {
        let interval = settings.get(&keys::CHECKPOINT_INTERVAL);
        Self {
            interval,
            min_pause: settings.get(&keys::CHECKPOINT_MIN_PAUSE),
            timeout: settings.get(&keys::CHECKPOINT_TIMEOUT),
            tolerable_failures: settings.get(&keys::TOLERABLE_FAILED_CHECKPOINTS),
            failures: 0,
            last_cost: Duration::ZERO,
            due: now.saturating_add(interval.unwrap_or(DEFAULT_INTERVAL)),
            rested: now,
            stage_due: now + STAGE_PAUSE,
            is_wanted: false,
        }
    }

    pub fn due(&self) -> Duration {
        if self.is_wanted { self.rested } else { self.due }
    }

    /// Most stages are short, and the sources wait, so the first look comes soon whatever it costs.
    pub fn begin_stage(&mut self, now: Duration) {
        self.stage_due = now + STAGE_PAUSE;
    }

    /// Notes the end of a checkpoint, and says whether the job may go on.
    pub fn settle(&mut self, triggered: Duration, now: Duration, cost: Duration, ok: bool) -> bool {
        let cost_before = std::mem::replace(&mut self.last_cost, cost);
        let earned = (cost * DEFAULT_PAUSE_FACTOR)
            .min(PAUSE_AFTER_OUTLIER.max(cost_before * DEFAULT_PAUSE_FACTOR));
        let (interval, pause) = match self.interval {
            Some(interval) => (interval, self.min_pause),
            None => (DEFAULT_INTERVAL, self.min_pause.max(earned)),
        };
        self.due = triggered.saturating_add(interval).max(now.saturating_add(pause));
        self.rested = now.saturating_add(self.min_pause);
        self.stage_due = now + STAGE_PAUSE.max(earned);
        self.failures = if ok { 0 } else { self.failures + 1 };
        self.failures <= self.tolerable_failures
    }
}
