//! A job's identity and life.

use serde::{Deserialize, Serialize};

/// Which job this is and how it stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobInfo {
    /// 32 lowercase hexadecimal digits, as Flink's CLI demands.
    pub id: String,
    /// The name given to `execute`.
    pub name: String,
    /// Where the job is in its life.
    pub state: JobState,
    /// When the job first started.
    pub start_time_ms: i64,
    /// When the job ended, if it has.
    pub end_time_ms: Option<i64>,
    /// Restarts after a failure.
    pub restarts: u64,
    /// Rises whenever a restart or a re-plan resets the counters or changes the plan.
    pub generation: u64,
    /// Re-plans that have taken effect.
    #[serde(default)]
    pub replans: u64,
    /// What is under way that its state does not tell.
    pub activity: Option<Activity>,
    /// What has hung, if anything has for longer than `chainring.health.timeout`.
    pub stall: Option<String>,
    /// How it has ended, if it has.
    pub end: Option<End>,
}

/// Something that takes a while, and after which the job is not as before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It waits for another process to let go of the checkpoint directory.
    StandingBy,
    /// It takes its last snapshot.
    Stopping,
    /// It fires all windows, and then ends.
    Draining,
    /// It changes to another plan.
    Replanning,
}

/// How a job has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// `finished`, `already_finished`, `stopped`, `drained`, `cancelled`, `output_closed` or `failed`.
    pub outcome: String,
    /// Why it has failed.
    pub error: Option<String>,
    /// The folder of the savepoint that it was stopped with.
    pub savepoint: Option<String>,
}

/// Flink's job states. A job that is stopped ends as `Finished`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobState {
    /// Restoring state and opening operators.
    #[default]
    #[serde(alias = "CREATED", alias = "RECONCILING")]
    Initializing,
    /// Processing records.
    Running,
    /// Waiting to run again after a failure.
    #[serde(alias = "FAILING", alias = "SUSPENDED")]
    Restarting,
    /// Asked to cancel, and not yet ended.
    Cancelling,
    /// Ended by a cancel.
    Canceled,
    /// Ended by a failure.
    Failed,
    /// Ended by the end of its input or by a stop.
    Finished,
}

impl JobState {
    /// Whether the job will never run again.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Canceled | Self::Failed | Self::Finished)
    }

    /// Flink's word for the state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Initializing => "INITIALIZING",
            Self::Running => "RUNNING",
            Self::Restarting => "RESTARTING",
            Self::Cancelling => "CANCELLING",
            Self::Canceled => "CANCELED",
            Self::Failed => "FAILED",
            Self::Finished => "FINISHED",
        }
    }
}

/// A failure that restarted or ended the job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    /// When it happened.
    pub time_ms: i64,
    /// The error with its causes, possibly on several lines.
    pub message: String,
    /// The name of the task that failed.
    pub task: Option<String>,
    /// Which of its subtasks failed.
    pub subtask: Option<usize>,
    /// The name of the operator that failed.
    pub operator: Option<String>,
}

/// The bytes of the memory budget that are in use, by who uses them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryUsers {
    /// Keyed state.
    pub state: usize,
    /// Records on their way between operators.
    pub channels: usize,
    /// What sources have read ahead.
    pub sources: usize,
    /// Output that is buffered, or waits for its commit.
    pub sinks: usize,
}
