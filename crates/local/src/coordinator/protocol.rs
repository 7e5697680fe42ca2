//! What the coordinator is told, and what it orders.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Mail, Stage};
use chainring_plan::Plan;

use crate::deployment::SubtaskId;
use crate::replan::Definitions;
use crate::{Error, Outcome};

pub(crate) enum Event {
    /// The deadline has come.
    Tick,
    /// What the snapshot in flight waits for, in words. It comes before a tick.
    Awaiting(String),
    Requested(Request),
    CancelRequested,
    /// The answer to [`Action::Deploy`], unless that has failed.
    Deployed(Deployed),
    /// A subtask has opened its operators. It has records in flight up to this stage.
    Opened(Stage),
    /// A source's enumerator has had its first look.
    Discovered,
    /// The answer to [`Action::BeginSnapshot`], with the snapshot's id.
    SnapshotBegun(Result<u64, Error>),
    /// A subtask has taken its part of the snapshot.
    Acknowledged {
        /// Whether the barrier has overtaken any work there.
        has_overtaken: bool,
        /// The last stage at which a restore could not route the records in flight by key.
        stage: Stage,
    },
    /// The writer is done with the snapshot. Its cost is the operators' pause and the writing.
    Stored {
        result: Result<Savepoint, Error>,
        cost: Duration,
    },
    /// An operator wants a checkpoint before the next is due.
    CheckpointWanted,
    /// A subtask has reached the end of its input. It stays, for snapshots and commits.
    Finished,
    /// Nobody reads a sink's output any more.
    OutputClosed,
    /// The generation cannot go on.
    Failed(Error),
    Exited(SubtaskId),
}

/// The folder of the savepoint that was asked for, or why the snapshot could not be copied there.
pub(crate) type Savepoint = Option<Result<PathBuf, Error>>;

/// What a generation starts from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deployed {
    pub enumerators: usize,
    /// If so, a first look may need to know which splits the readers have restored.
    pub has_enumerator_state: bool,
    /// The id of the snapshot, if it records the end of the job.
    pub finished: Option<u64>,
    /// Whether the snapshot was taken during a drain.
    pub is_draining: bool,
}

pub(crate) enum Action {
    /// Restore the newest snapshot into the subtasks of a new generation.
    Deploy {
        plan: Arc<Plan>,
        resets_watermarks: bool,
    },
    /// Start the sources' enumerators.
    Discover,
    PostToAll(Mail),
    PostToSources(Mail),
    BeginSnapshot(SnapshotSpec),
    DeclareOverdue(u64),
    /// All parts have come. No savepoint is copied from a snapshot that is to be retaken.
    CompleteSnapshot {
        is_retaken: bool,
    },
    /// Count the snapshot as failed, and ask the writer not to complete it. That may be too late.
    AbandonSnapshot(String),
    /// Have every subtask and enumerator exit, and wait for the writer.
    Cancel,
    Answer(Asker, Result<Answer, Error>),
    Announce(Progress),
    /// With the delay after which the job restarts, if it does.
    RecordFailure(Error, Option<Duration>),
    Warn(String),
    /// The last action. Whoever asked for the end is answered once that is published.
    End(Result<Outcome, Error>, Option<(Asker, Answer)>),
}

#[derive(Debug)]
pub(crate) enum Progress {
    Running,
    Cancelling,
    WaitingToRestart,
    Restarted,
}

pub(crate) struct SnapshotSpec {
    pub goal: Goal,
    /// The plan that goes on from it.
    pub plan: Arc<Plan>,
    pub is_finished: bool,
    pub is_draining: bool,
}

/// Something that takes a snapshot. Requests are served one at a time, in order.
pub(crate) struct Request {
    pub goal: Goal,
    /// None if the job has asked itself, or the answer has been given.
    pub asker: Option<Asker>,
}

/// Stands for a caller who waits for an answer.
pub(crate) type Asker = u64;

/// What a snapshot is for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// In a job without checkpoints it is discarded, and only serves to move the stage on.
    Checkpoint,
    /// Under this directory.
    Savepoint(PathBuf),
    /// Perhaps with a savepoint under this directory.
    Stop(Option<PathBuf>),
    /// The same, after the end of event time. A job that reaches its end asks this of itself.
    Drain(Option<PathBuf>),
    /// Going on with these settings on top.
    Replan(Definitions),
}

impl Goal {
    /// Whether no record follows its snapshot in this generation.
    pub(super) fn is_last(&self) -> bool {
        !matches!(self, Self::Checkpoint | Self::Savepoint(_))
    }
}

/// What a request has brought about.
#[derive(Default)]
pub struct Answer {
    /// The id of its snapshot.
    pub checkpoint: u64,
    /// The folder of its savepoint.
    pub savepoint: Option<PathBuf>,
    /// The plan that runs after a re-plan.
    pub plan: Option<Arc<Plan>>,
}
