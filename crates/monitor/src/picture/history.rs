//! The minutes before a picture.

use serde::{Deserialize, Serialize};

/// The job in the span since the moment before.
///
/// It goes by operator and not by task, so that a history runs on through restarts and re-plans.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Moment {
    /// The end of the span, in milliseconds since the epoch.
    pub time_ms: i64,
    /// The job's generation then.
    pub generation: u64,
    /// How many cores the process kept busy.
    pub used_cores: Option<f32>,
    /// In the order of the picture's operators.
    pub operators: Vec<OperatorMoment>,
}

/// One operator in one moment, over all its subtasks unless a field says otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorMoment {
    /// Records taken in.
    pub records_in_per_s: f32,
    /// Records handed on.
    pub records_out_per_s: f32,
    /// Fraction of time that it was on a core.
    pub computing: Option<f32>,
    /// Fraction of time that it was blocked in a call.
    pub waiting: Option<f32>,
    /// Fraction of time that its task was busy.
    pub task_busy: Option<f32>,
    /// Fraction of time that its task was backpressured.
    pub task_backpressured: f32,
    /// `computing` in the subtask where it took the most time. A mean hides one that a hot key swamps.
    pub peak_computing: Option<f32>,
    /// `waiting` in that subtask.
    pub peak_waiting: Option<f32>,
    /// `task_busy` in its task's busiest subtask.
    pub peak_task_busy: Option<f32>,
    /// `task_backpressured` in that subtask.
    pub peak_task_backpressured: f32,
    /// The 99th percentile of milliseconds from a source to its task.
    pub latency_p99_ms: Option<f32>,
    /// Its input watermark, or its output watermark where there is no input.
    pub watermark: Option<i64>,
    /// Keys that had state.
    pub keys: Option<u64>,
    /// Bytes of keyed state in memory.
    pub state_memory_bytes: Option<u64>,
    /// Bytes of keyed state on disk.
    pub state_disk_bytes: Option<u64>,
    /// The part of the reads of state that needed no disk.
    pub state_hit_rate: Option<f32>,
    /// Records that waited to be read, for a source that tells.
    pub pending_records: Option<u64>,
}
