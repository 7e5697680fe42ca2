//! The difference between two samples.

use std::time::Duration;

use crate::Sample;

/// The time from an earlier sample to a later one. If a generation began in between, it is the time since then.
pub(super) struct Span<'a> {
    earlier: Option<&'a Sample>,
    pub after: &'a Sample,
}

impl<'a> Span<'a> {
    pub fn new(earlier: Option<&'a Sample>, after: &'a Sample) -> Self {
        Self { earlier, after }
    }

    /// The counters at the start; absent if they were all zero then.
    fn before(&self) -> Option<&'a Sample> {
        self.earlier.filter(|earlier| earlier.job.generation == self.after.job.generation)
    }

    pub fn length(&self) -> Duration {
        self.after
            .elapsed
            .saturating_sub(self.before().map_or(Duration::ZERO, |before| before.elapsed))
    }

    /// Whether the earlier sample is at least this old. The wall clock bounds it across generations and after the end.
    pub fn reaches_back(&self, age: Duration) -> bool {
        self.length() >= age || self.wall_ms() >= age.as_millis() as f64
    }

    fn wall_ms(&self) -> f64 {
        self.earlier.map_or(0.0, |earlier| self.after.time_ms.abs_diff(earlier.time_ms) as f64)
    }

    pub fn used_cores(&self) -> f64 {
        let before = self.earlier.map_or(0, |earlier| earlier.process_cpu_nanos);
        ratio(self.after.process_cpu_nanos.saturating_sub(before) as f64, self.wall_ms() * 1e6)
    }

    /// The subtasks that `pick` finds in a sample.
    pub fn subtasks<T>(&self, pick: impl Fn(&'a Sample) -> Option<&'a Vec<T>>) -> Subtasks<'a, T> {
        Subtasks {
            before: self.before().and_then(&pick).map_or(&[], Vec::as_slice),
            after: pick(self.after).map_or(&[], Vec::as_slice),
            seconds: self.length().as_secs_f64(),
        }
    }
}

/// The counters of one subtask, or of several together, at both ends of a span.
pub(super) struct Subtasks<'a, T> {
    pub before: &'a [T],
    pub after: &'a [T],
    seconds: f64,
}

impl<'a, T> Subtasks<'a, T> {
    /// Each subtask on its own.
    pub fn each(&self) -> impl Iterator<Item = Self> + use<'a, T> {
        let Self { before, after, seconds } = *self;
        (0..after.len()).map(move |index| Self {
            before: before.get(index..=index).unwrap_or_default(),
            after: &after[index..=index],
            seconds,
        })
    }

    pub fn total(&self, counter: impl Fn(&T) -> u64) -> u64 {
        self.after.iter().map(counter).sum()
    }

    /// How much a counter rose.
    pub fn rise(&self, counter: impl Fn(&T) -> u64) -> f64 {
        self.total(&counter).saturating_sub(self.before.iter().map(counter).sum()) as f64
    }

    pub fn rate(&self, counter: impl Fn(&T) -> u64) -> f64 {
        ratio(self.rise(counter), self.seconds)
    }

    /// The part of the span that a clock ran, averaged over the subtasks.
    pub fn fraction(&self, nanos: impl Fn(&T) -> u64) -> f64 {
        ratio(self.rate(nanos), self.after.len() as f64 * 1e9).min(1.0)
    }
}

/// A quotient that is 0 when `whole` is, since JSON has no NaN.
pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
