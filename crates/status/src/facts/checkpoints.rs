//! Checkpoints, and each subtask's and operator's part in them.

use serde::{Deserialize, Serialize};

/// The job's checkpoints and savepoints, over all generations.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoints {
    /// Absent when the job takes no periodic checkpoints.
    pub settings: Option<CheckpointSettings>,
    /// How many there have been.
    pub counts: CheckpointCounts,
    /// The last few, newest first.
    pub recent: Vec<Checkpoint>,
    /// What the job last started from.
    pub restored: Option<Restored>,
    /// The newest savepoint that this process has written, a stop's included.
    pub last_savepoint: Option<Savepoint>,
    /// When this process last completed a checkpoint, which may be older than the recent ones.
    pub last_completed_time_ms: Option<i64>,
    /// Whether checkpoints outlast the process.
    #[serde(default)]
    pub durable: bool,
}

/// A savepoint that has been written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Savepoint {
    /// When it was complete.
    pub time_ms: i64,
    /// Its folder.
    pub path: String,
}

impl Checkpoints {
    /// The newest of the recent ones that completed, of either kind.
    pub fn last_completed(&self) -> Option<&Checkpoint> {
        self.recent.iter().find(|checkpoint| checkpoint.status == CheckpointStatus::Completed)
    }
}

/// When periodic checkpoints are taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointSettings {
    /// From one trigger to the next.
    pub interval_ms: u64,
    /// How long one may take before it fails.
    pub timeout_ms: u64,
    /// The least time from the end of one to the next trigger.
    pub min_pause_ms: u64,
}

/// Checkpoints and savepoints by outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointCounts {
    /// Triggered and not yet settled.
    pub in_progress: u64,
    /// Stored completely.
    pub completed: u64,
    /// Given up.
    pub failed: u64,
    /// Times the job started from one.
    pub restored: u64,
}

impl CheckpointCounts {
    /// All that were triggered.
    pub fn total(&self) -> u64 {
        self.in_progress + self.completed + self.failed
    }
}

/// One checkpoint or savepoint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Rises with each trigger. 0 for one that failed before it was triggered.
    pub id: u64,
    /// Who asked for it.
    pub kind: CheckpointKind,
    /// How it went.
    pub status: CheckpointStatus,
    /// Why it failed.
    pub cause: Option<String>,
    /// When it was triggered.
    pub trigger_time_ms: i64,
    /// From the trigger to its end, or to now while it is in progress.
    pub duration_ms: u64,
    /// Its full size in storage, with the files that it shares with earlier checkpoints.
    pub bytes: u64,
    /// What this checkpoint itself wrote.
    #[serde(default)]
    pub written_bytes: u64,
    /// Where it is stored.
    pub path: Option<String>,
    /// The subtasks that have taken their snapshot.
    pub subtasks: Vec<SubtaskCheckpoint>,
}

impl Checkpoint {
    /// When it completed or failed.
    pub fn end_time_ms(&self) -> i64 {
        self.trigger_time_ms.saturating_add_unsigned(self.duration_ms)
    }

    /// An operator's part in each subtask that ran it.
    pub fn parts_of<'a>(
        &'a self,
        id: &'a str,
    ) -> impl Iterator<Item = (&'a SubtaskCheckpoint, &'a OperatorCheckpoint)> {
        self.subtasks.iter().filter_map(move |subtask| {
            Some((subtask, subtask.operators.iter().find(|part| part.id.as_deref() == Some(id))?))
        })
    }
}

/// Who asked for a snapshot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointKind {
    /// The job, for its own recovery.
    #[default]
    Checkpoint,
    /// A user, who owns the result.
    Savepoint,
}

/// How a checkpoint went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CheckpointStatus {
    /// Not yet settled.
    #[default]
    InProgress,
    /// Stored completely.
    Completed,
    /// Given up.
    Failed,
}

/// One subtask's part in a checkpoint. It names its task, as the plan may have changed since.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SubtaskCheckpoint {
    /// The task's name.
    pub task: String,
    /// Which of its subtasks.
    pub subtask: usize,
    /// From the trigger to the arrival of the first barrier.
    pub start_delay_nanos: u64,
    /// From the first barrier to the last.
    pub alignment_nanos: u64,
    /// Each operator's part. Flink tells only the sum, which is one entry with no name.
    pub operators: Vec<OperatorCheckpoint>,
}

/// One operator's part in a subtask's snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OperatorCheckpoint {
    /// The operator's id.
    pub id: Option<String>,
    /// The operator's name.
    pub name: Option<String>,
    /// Time on the task's thread, while no record moved.
    pub sync_nanos: u64,
    /// Time writing in the background.
    pub async_nanos: u64,
    /// The full size of its state.
    pub bytes: u64,
    /// What this checkpoint wrote of it.
    #[serde(default)]
    pub written_bytes: u64,
}

/// The checkpoint or savepoint that a job started from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    /// Its id.
    pub id: u64,
    /// Its kind.
    pub kind: CheckpointKind,
    /// When it was restored.
    pub time_ms: i64,
    /// Where it is stored.
    pub path: String,
}
