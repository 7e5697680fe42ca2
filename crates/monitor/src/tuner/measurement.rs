//! What a plan did when it ran, and whether that beats another by more than the noise.

use serde::Serialize;

use super::advice::{Goal, LEAST_SPEED_UP, SAME_SPEED, saves_cpu, waits_for_input};
use crate::Picture;

/// A difference must be this many standard errors. With a handful of readings on each side, chance
/// alone gives that about once in forty times.
const STANDARD_ERRORS: f64 = 2.5;

/// One observation of a job: a second of it, or one run over a sample.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    /// Records read by all sources.
    pub records_per_s: f64,
    /// The cores that the process kept busy.
    pub cores: f64,
}

impl Reading {
    /// What a picture shows over its whole window.
    pub fn of(picture: &Picture) -> Self {
        let sources = picture.operators.iter().filter(|it| it.traits.source);
        Self {
            records_per_s: sources.map(|it| it.total.records_in_per_s).sum(),
            cores: picture.machine.map_or(0.0, |machine| machine.used_cores),
        }
    }
}

/// A job under one plan.
#[derive(Debug, Clone)]
pub struct Measurement {
    /// For the costs and the latency.
    pub picture: Picture,
    /// At least two, so that their spread shows the noise.
    pub readings: Vec<Reading>,
}

impl Measurement {
    /// Reads the last `seconds` of a picture's history, once it has so many of this generation. The
    /// first second after `since` does not count: queues fill in it, and caches are cold.
    pub fn of_history(picture: &Picture, since: i64, seconds: usize) -> Option<Self> {
        let moments = picture.history.iter().rev();
        let fresh =
            moments.take_while(|it| it.generation == picture.job.generation && it.time_ms > since);
        let readings = fresh.map(|moment| {
            let operators = picture.operators.iter().zip(&moment.operators);
            let sources = operators.filter(|(operator, _)| operator.traits.source);
            Reading {
                records_per_s: sources.map(|(_, it)| f64::from(it.records_in_per_s)).sum(),
                cores: moment.used_cores.map_or(0.0, f64::from),
            }
        });
        let mut readings: Vec<_> = readings.take(seconds + 1).collect();
        readings.pop();
        (readings.len() == seconds).then(|| Self { picture: picture.clone(), readings })
    }

    /// Its readings in a few numbers.
    pub fn figures(&self) -> Figures {
        let (records_per_s, records_per_s_error) = mean(&self.readings, |it| it.records_per_s);
        let (cores, cores_error) = mean(&self.readings, |it| it.cores);
        let latencies = self.picture.tasks.iter().filter_map(|task| task.total.latency_ms);
        Figures {
            records_per_s,
            records_per_s_error,
            cores,
            cores_error,
            latency_p99_ms: latencies.map(|it| it.p99).reduce(f64::max),
            waits_for_input: waits_for_input(&self.picture),
        }
    }
}

/// The mean, and its standard error.
fn mean(readings: &[Reading], value: impl Fn(&Reading) -> f64) -> (f64, f64) {
    let count = readings.len() as f64;
    let mean = readings.iter().map(&value).sum::<f64>() / count;
    let squares: f64 = readings.iter().map(|it| (value(it) - mean).powi(2)).sum();
    (mean, (squares / (count - 1.0) / count).sqrt())
}

/// What a plan did. Errors are standard errors of the mean.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Figures {
    /// Records read by all sources.
    pub records_per_s: f64,
    /// The error of `records_per_s`.
    pub records_per_s_error: f64,
    /// The cores that the process kept busy.
    pub cores: f64,
    /// The error of `cores`.
    pub cores_error: f64,
    /// From a source to the task that records reach last. A job of one task has no queue to measure.
    pub latency_p99_ms: Option<f64>,
    /// Whether the sources were idle for lack of input.
    pub waits_for_input: bool,
}

impl Figures {
    /// Whether this is better by more than the noise, and by enough to matter.
    pub(super) fn beats(&self, other: &Self, goal: Goal) -> bool {
        let speed = self.records_per_s / other.records_per_s;
        match goal {
            Goal::Throughput => {
                let noise = self.records_per_s_error.hypot(other.records_per_s_error);
                speed >= 1.0 + LEAST_SPEED_UP
                    && self.records_per_s - other.records_per_s > STANDARD_ERRORS * noise
            }
            Goal::LeastCpu => {
                let keeps_up =
                    self.waits_for_input && other.waits_for_input || speed >= 1.0 - SAME_SPEED;
                // Do not count CPU time that was saved only because less input arrived.
                let cores = self.cores / speed.min(1.0);
                keeps_up
                    && saves_cpu(other.cores, cores)
                    && other.cores - cores
                        > STANDARD_ERRORS * self.cores_error.hypot(other.cores_error)
            }
        }
    }
}
