//! What the doctor reports.

use serde::{Deserialize, Serialize};

/// Something wrong with a job, and what to do about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// The name of the task at fault. For an edge, the task downstream of it.
    pub task: String,
    /// The name of the operator at fault, where the data can single one out.
    pub operator: Option<String>,
    /// The figures that show it, in sentences.
    pub evidence: String,
    /// What to change, in the job's own terms.
    pub fix: String,
}

/// The kinds of finding, most important first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// The job fails and restarts again and again.
    RestartLoop,
    /// Records are dropped for coming too late.
    LateRecords,
    /// Event time stands still while records flow.
    StalledWatermark,
    /// State is over its share of the memory budget, and cannot be spilled.
    PinnedState,
    /// One subtask gets far more than its share, and cannot keep up.
    Skew,
    /// A task cannot keep up.
    Bottleneck,
    /// A source falls ever further behind its input, and no task is seen to be the cause.
    GrowingBacklog,
    /// Checkpoints take too long or fail.
    SlowCheckpoint,
    /// An operator's state grows without end.
    GrowingState,
    /// Fewer records flow than did before.
    ThroughputDrop,
    /// A change of parallelism cuts a chain.
    ParallelismBreak,
    /// Operators that could be chained are not.
    ChainingDisabled,
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

impl FindingKind {
    /// The kind as a heading.
    pub fn title(self) -> &'static str {
        match self {
            Self::RestartLoop => "restart loop",
            Self::LateRecords => "late records",
            Self::StalledWatermark => "stalled watermark",
            Self::PinnedState => "pinned state",
            Self::Skew => "skew",
            Self::Bottleneck => "bottleneck",
            Self::GrowingBacklog => "growing backlog",
            Self::SlowCheckpoint => "slow checkpoint",
            Self::GrowingState => "growing state",
            Self::ThroughputDrop => "throughput drop",
            Self::ParallelismBreak => "parallelism break",
            Self::ChainingDisabled => "chaining disabled",
            Self::Unknown => "finding",
        }
    }
}
