//! An operator, seen inside its chain.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{KeyedState, Quantiles, StateFloor};
use crate::facts::{LateDrop, OperatorTraits};

/// An operator, seen inside its chain.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operator {
    /// Unique in the job, and the same under every plan.
    pub id: String,
    /// The name that the user gave it, or its kind.
    pub name: String,
    /// The task that it runs in.
    pub task: usize,
    /// What kind of operator it is.
    pub traits: OperatorTraits,
    /// All subtasks together: counts and rates summed, fractions averaged, the lowest watermark that counts.
    pub total: OperatorFigures,
    /// Each subtask.
    pub subtasks: Vec<OperatorFigures>,
    /// How many unfinished splits a chainring source has. Subtasks beyond that have nothing to read.
    pub split_count: Option<u64>,
    /// A source's unfinished splits, lowest watermark first. The list is bounded.
    pub splits: Vec<Split>,
    /// The trend of its keyed state: equal periods of this generation's last days, oldest first.
    pub state_floors: Vec<StateFloor>,
}

impl Operator {
    /// Whether it has emitted a watermark without having got any.
    pub fn makes_watermarks(&self) -> bool {
        self.subtasks.iter().all(|it| it.input_watermark.is_none())
            && self.subtasks.iter().any(|it| it.output_watermark.is_some())
    }
}

/// What an operator does in one subtask, or in all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorFigures {
    /// Records taken in; for a source, read from outside.
    pub records_in: u64,
    /// Records handed on; for a sink, written outside.
    pub records_out: u64,
    /// The rate of `records_in`.
    pub records_in_per_s: f64,
    /// The rate of `records_out`.
    pub records_out_per_s: f64,
    /// Its own time. On Flink only a chainring job has it, and not divided into its three parts.
    pub time: Option<OwnTime>,
    /// Absent until the first watermark; `i64::MAX` after the end of the input.
    pub input_watermark: Option<i64>,
    /// Absent until the first watermark; `i64::MAX` after the end of the input.
    pub output_watermark: Option<i64>,
    /// The wall clock less the input watermark, or the output watermark where there is no input.
    pub watermark_lag_ms: Option<i64>,
    /// How long that watermark has stood still, or been missing.
    pub watermark_still_ms: Option<u64>,
    /// Records that wait to be read by a source, where it tells by a gauge named `pendingRecords`.
    pub pending_records: Option<u64>,
    /// It has declared itself idle, and holds no watermark back.
    pub idle: bool,
    /// A call to it is under way, perhaps by now in an operator that it feeds.
    pub in_call: bool,
    /// Records that came too late for their window or join, those before a restore included.
    pub late_records: u64,
    /// Those of them that no side output took.
    pub dropped_records: u64,
    /// The latest report of dropped records in this generation.
    pub last_drop: Option<LateDrop>,
    /// Records whose times were too far ahead of the clock to move the watermark.
    pub future_records: u64,
    /// Records that could not be read or processed, and were set aside.
    pub bad_records: u64,
    /// How long a sink's oldest output has waited for its commit.
    pub commit_delay_ms: Option<u64>,
    /// Keys that have state now.
    pub keys: Option<u64>,
    /// Where its keyed state lies now.
    pub state: Option<KeyedState>,
    /// The size of its state in the last completed checkpoint.
    pub state_bytes: Option<u64>,
    /// The user's own metrics. In a total, counters and gauges are summed and histograms merged.
    pub user_metrics: BTreeMap<String, UserMetric>,
}

/// Time in one operator, without downstream operators and blocked output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnTime {
    /// Fraction of wall time: the sum of the next three.
    pub busy: f64,
    /// Fraction of wall time on a core.
    pub computing: f64,
    /// Fraction of wall time blocked in a call: I/O, a lock, a sleep.
    pub waiting: f64,
    /// Fraction of wall time waiting for a core.
    pub run_queue: f64,
    /// Its part of the own time of all operators in its task.
    pub share: f64,
    /// Own time per record taken in; absent when none came.
    pub nanos_per_record: Option<f64>,
    /// All own time so far.
    pub total_ms: u64,
}

/// One split of a source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Split {
    /// What a user would call it: a file, a partition.
    pub name: String,
    /// The subtask that reads it.
    pub subtask: usize,
    /// Absent until its first watermark.
    pub watermark: Option<i64>,
    /// The wall clock less the watermark.
    pub watermark_lag_ms: Option<i64>,
    /// It has been silent past the idleness timeout.
    pub idle: bool,
}

/// A metric that the user's function keeps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum UserMetric {
    /// A count that only rises.
    Counter {
        /// The count.
        value: u64,
        /// Its rate.
        per_s: f64,
    },
    /// The last value set.
    Gauge {
        /// Absent when it is not a finite number, which JSON cannot carry.
        value: Option<f64>,
    },
    /// All values recorded.
    Histogram(Quantiles),
}

/// Milliseconds that a watermark is behind the wall clock. The end of time has no lag.
pub(crate) fn lag(watermark: Option<i64>, now: i64) -> Option<i64> {
    watermark.filter(|&mark| mark != i64::MAX).map(|mark| now.saturating_sub(mark))
}
