//! Why a job, or a request to it, failed.

use std::io;
use std::time::Duration;

use chainring_chain::{Failure, Permanence};

/// Why a job, or a request to it, failed. Each message holds its cause.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Operator(#[from] Failure),

    #[error(transparent)]
    Settings(#[from] chainring_plan::SettingsError),

    #[error(transparent)]
    Plan(#[from] chainring_plan::PlanError),

    #[error(transparent)]
    Storage(#[from] chainring_checkpoint::Error),

    #[error(transparent)]
    Restore(#[from] chainring_checkpoint::Refusal),

    #[error("the checkpoint failed: {0}")]
    Checkpoint(String),

    /// Some state would not come back from a snapshot as it is. The job still has it.
    #[error("the snapshot is refused: {0}")]
    Unfit(String),

    #[error(
        "{subtasks} did not stop within {timeout:?} (task.cancellation.timeout); a function there \
         is blocked"
    )]
    Stuck { subtasks: String, timeout: Duration },

    #[error("cannot start a thread: {0}")]
    Thread(io::Error),

    #[error("a bug in chainring: {0}")]
    Bug(String),

    /// The job has turned a request down.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether starting the job again can help.
    pub fn permanence(&self) -> Permanence {
        use chainring_checkpoint::Error::{
            Damaged, Fenced, NewerFormat, NoSnapshot, NotLocal, S3Setup, Undecodable,
            WrittenByFlink,
        };
        match self {
            Self::Operator(failure) => failure.permanence,
            Self::Settings(_)
            | Self::Plan(_)
            | Self::Restore(_)
            | Self::Unfit(_)
            | Self::Storage(
                Damaged { .. }
                | NewerFormat { .. }
                | NoSnapshot { .. }
                | Undecodable { .. }
                | Fenced(_)
                | NotLocal(_)
                | S3Setup(_)
                | WrittenByFlink(_),
            ) => Permanence::Permanent,
            Self::Storage(_)
            | Self::Checkpoint(_)
            | Self::Stuck { .. }
            | Self::Thread(_)
            | Self::Bug(_)
            | Self::Refused(_) => Permanence::Transient,
        }
    }

    pub(crate) fn refused(why: impl ToString) -> Self {
        Self::Refused(why.to_string())
    }
}
