//! What a host and a driver say to each other.

use std::time::Duration;

use crate::source::SourceMail;
use crate::state::Snapshot;
use crate::{Barrier, Stage};

/// What a subtask is told from outside. It overtakes all that is in the channels.
#[derive(Clone, Debug)]
pub enum Mail {
    /// For a source: splits to read, news of its siblings, a probe, or the order to end.
    Source(SourceMail),
    /// Pause all that comes before this stage, and run the rest. It may come before `Start`.
    RunFrom(Stage),
    /// Every subtask of the job is open.
    Start,
    /// For a source: take a snapshot.
    Trigger(Barrier),
    /// As `Trigger`, for a stop: a source first emits what no restore could read again.
    Stop(Barrier),
    /// Take a snapshot now, and send no barrier. For a subtask that is held after a last barrier,
    /// and for a host that has barriers of its own.
    Snapshot(Barrier),
    /// Recovery would now choose this snapshot.
    Commit(u64),
    /// As `Commit`, but sources are not told.
    CommitOutput(u64),
    /// This snapshot is not the last after all, so go on.
    Resume(u64),
    /// There will be no more work.
    Close,
}

/// What the host does after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It takes another.
    Busy,
    /// It waits for a message, mail or the waker, and at most this long.
    Idle(Option<Duration>),
    /// It waits for mail, the waker or an overdue barrier. An operator cannot go on until then.
    Blocked,
    /// It waits for mail. The subtask has not started, or has passed a last barrier.
    Held,
    /// It closes the driver.
    Done,
}

/// What has happened in a subtask.
pub enum Report {
    /// The channels that the barrier has held can be read again.
    BarrierPassed,
    /// It has taken its part of a snapshot.
    Acknowledged(Acknowledgement),
    /// It has reached the end of its input. It stays, for snapshots and commits.
    Finished,
}

/// One subtask's part of a snapshot.
pub struct Acknowledgement {
    /// The host's uptime when the barrier came on the first channel.
    pub first_barrier: Duration,
    /// The same for the last channel.
    pub last_barrier: Duration,
    /// For each operator of its chain.
    pub snapshots: Vec<Snapshot>,
    /// Whether the barrier has overtaken any work here.
    pub has_overtaken: bool,
    /// See [`Driver::last_unrouted_stage`](super::Driver::last_unrouted_stage).
    pub last_unrouted_stage: Stage,
}
