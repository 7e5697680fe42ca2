//! Facts that need no computation, and so are the same in a [`Sample`](crate::Sample) and in the
//! monitor's picture.
//!
//! Fields that end in `time_ms` are milliseconds since the epoch.

mod checkpoints;
mod job;
mod operator;

pub use checkpoints::{
    Checkpoint, CheckpointCounts, CheckpointKind, CheckpointSettings, CheckpointStatus,
    Checkpoints, OperatorCheckpoint, Restored, Savepoint, SubtaskCheckpoint,
};
pub use job::{Activity, End, Exception, JobInfo, JobState, MemoryUsers};
pub use operator::{LateDrop, OperatorTraits};
