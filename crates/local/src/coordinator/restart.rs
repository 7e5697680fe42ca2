//! Flink's restart strategies, as a function of when failures happen.

use std::collections::VecDeque;
use std::time::Duration;

use chainring_plan::{RestartStrategy, Settings, keys};

pub(super) enum Restarts {
    Backoff(Backoff),
    FailureRate(FailureRate),
}

pub(super) struct FailureRate {
    allowed: usize,
    interval: Duration,
    delay: Duration,
    /// The failures within the interval, the oldest first.
    recent: VecDeque<Duration>,
}

/// A fixed delay is a backoff that neither grows nor forgives.
pub(super) struct Backoff {
    attempts: usize,
    initial: Duration,
    max: Duration,
    multiplier: f64,
    jitter: f64,
    /// A run of this length forgives all earlier failures.
    reset_after: Duration,
    used: usize,
}

impl Restarts {
    pub fn new(settings: &Settings, checkpointing: bool) -> Self {
        let fixed = |attempts, delay| {
            Self::Backoff(Backoff {
                attempts,
                initial: delay,
                max: delay,
                multiplier: 1.0,
                jitter: 0.0,
                reset_after: Duration::MAX,
                used: 0,
            })
        };
        match (settings.get(&keys::RESTART_STRATEGY), checkpointing) {
            (Some(RestartStrategy::None), _) | (None, false) => fixed(0, Duration::ZERO),
            (Some(RestartStrategy::FixedDelay), _) => {
                fixed(settings.get(&keys::FIXED_DELAY_ATTEMPTS), settings.get(&keys::FIXED_DELAY))
            }
            (Some(RestartStrategy::FailureRate), _) => Self::FailureRate(FailureRate {
                allowed: settings.get(&keys::MAX_FAILURES_PER_INTERVAL),
                interval: settings.get(&keys::FAILURE_RATE_INTERVAL),
                delay: settings.get(&keys::FAILURE_RATE_DELAY),
                recent: VecDeque::new(),
            }),
            _ => Self::Backoff(Backoff {
                attempts: settings.get(&keys::ATTEMPTS_BEFORE_RESET_BACKOFF),
                initial: settings.get(&keys::INITIAL_BACKOFF),
                max: settings.get(&keys::MAX_BACKOFF),
                multiplier: settings.get(&keys::BACKOFF_MULTIPLIER),
                jitter: settings.get(&keys::JITTER_FACTOR),
                reset_after: settings.get(&keys::RESET_BACKOFF_THRESHOLD),
                used: 0,
            }),
        }
    }

    /// How long to wait after a run that failed `now`, or none to give up. `chance` is in -1..=1.
    pub fn after_failure(
        &mut self,
        began: Duration,
        now: Duration,
        chance: f64,
    ) -> Option<Duration> {
        match self {
            Self::Backoff(backoff) => backoff.after_failure(now - began, chance),
            Self::FailureRate(rate) => rate.after_failure(now),
        }
    }
}

impl FailureRate {
    fn after_failure(&mut self, now: Duration) -> Option<Duration> {
        while self.recent.pop_front_if(|failed| now - *failed > self.interval).is_some() {}
        self.recent.push_back(now);
        (self.recent.len() <= self.allowed).then_some(self.delay)
    }
}

impl Backoff {
    fn after_failure(&mut self, ran: Duration, chance: f64) -> Option<Duration> {
        if ran >= self.reset_after {
            self.used = 0;
        }
        if self.used >= self.attempts {
            return None;
        }
        let grown = self.initial.as_secs_f64() * self.multiplier.powf(self.used as f64);
        self.used += 1;
        let jittered = grown.min(self.max.as_secs_f64()) * (1.0 + self.jitter * chance);
        let delay = Duration::try_from_secs_f64(jittered).unwrap_or(self.max);
        Some(delay.max(self.initial).min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use chainring_plan::Origin;

    use super::*;

    /// The delays in milliseconds after runs of these lengths in seconds.
    fn delays(definitions: &[&str], checkpointing: bool, runs: &[u64]) -> Vec<Option<u128>> {
        let mut settings = Settings::default();
        for definition in definitions {
            settings.define(&format!("restart-strategy.{definition}"), Origin::Flag("-D")).unwrap();
        }
        let mut restarts = Restarts::new(&settings, checkpointing);
        let mut now = Duration::ZERO;
        let delay = |ran: &u64| {
            let began = now;
            now += Duration::from_secs(*ran);
            restarts.after_failure(began, now, 0.0)
        };
        runs.iter().map(delay).map(|delay| delay.map(|it| it.as_millis())).collect()
    }

    #[test]
    fn the_default_depends_on_checkpoints() {
        assert_eq!(delays(&[], false, &[0]), [None]);
        assert_eq!(delays(&[], true, &[0, 0, 0]), [Some(1000), Some(1500), Some(2250)]);
        assert_eq!(delays(&["type=none"], true, &[0]), [None]);
    }

    #[test]
    fn a_fixed_delay_never_forgives() {
        let fixed = ["type=fixed-delay", "fixed-delay.attempts=2", "fixed-delay.delay=3s"];
        assert_eq!(delays(&fixed, false, &[0, 99_999, 99_999]), [Some(3000), Some(3000), None]);
    }

    #[test]
    fn a_failure_rate_gives_up_at_one_failure_too_many_within_its_interval() {
        let second = Some(1000);
        assert_eq!(delays(&["type=failure-rate"], false, &[0, 61, 60]), [second, second, None]);
        let rate = [
            "type=failure-rate",
            "failure-rate.max-failures-per-interval=2",
            "failure-rate.failure-rate-interval=10s",
            "failure-rate.delay=5ms",
        ];
        let found = delays(&rate, true, &[0, 6, 6, 6, 1]);
        assert_eq!(found, [Some(5), Some(5), Some(5), Some(5), None]);
    }

    #[test]
    fn a_backoff_is_capped_and_reset_by_a_long_run() {
        let backoff = [
            "exponential-delay.max-backoff=2s",
            "exponential-delay.attempts-before-reset-backoff=3",
        ];
        let expected = [1000, 1500, 2000, 1000, 1500, 2000].map(Some);
        let found = delays(&backoff, true, &[0, 0, 0, 3600, 0, 0, 0]);
        assert_eq!((&found[..6], found[6]), (&expected[..], None));
    }
}
