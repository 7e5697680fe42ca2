//! One subtask: a chain between its inbox and its writers.

mod clocks;
mod runner;
mod thread;

use chainring_chain::source::Discovered;
use chainring_chain::{Acknowledgement, Stage};
pub(crate) use clocks::{ThreadMeter, process_cpu_time};
pub(crate) use runner::Runner;
pub(crate) use thread::spawn;

use crate::Error;
use crate::deployment::SubtaskId;
use crate::store::Stored;

/// What the threads of a generation tell its supervisor.
pub(crate) enum Event {
    /// A subtask has restored and opened its operators. It has records in flight up to this stage.
    Opened(Stage),
    /// A source's enumerator has looked for splits.
    Discovered(usize, Discovered),
    /// A subtask has taken its part of a snapshot.
    Acknowledged(SubtaskId, Acknowledgement),
    /// An operator wants a checkpoint before the next is due.
    CheckpointWanted,
    /// A snapshot has been written, or has failed to be.
    Stored(Result<Stored, Error>),
    /// A subtask has reached the end of its input. It stays, for snapshots and commits.
    Finished,
    /// Nobody reads a sink's output any more.
    OutputClosed,
    /// The generation cannot go on.
    Failed(Error),
    /// A subtask's thread is about to end.
    Exited(SubtaskId),
}
