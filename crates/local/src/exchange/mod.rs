//! How batches travel between threads: whole, unserialised, and with bounded room.

mod inbox;
mod lanes;

use std::time::Instant;

use chainring_chain::source::SourceMail;
use chainring_chain::{Barrier, BoxBatch};
pub(crate) use inbox::Inbox;
pub(crate) use lanes::{Lane, Lanes};

/// What a channel carries, in order.
pub(crate) enum Message {
    /// Records, and when the oldest left its source.
    Batch(BoxBatch, Instant),
    /// Nothing more is read from the channel until the barrier has come on all others.
    Barrier(Barrier),
    /// No more records. Barriers still follow, so that checkpoints go on.
    End,
}

/// What a subtask is told from outside. It overtakes all messages.
#[derive(Clone)]
pub(crate) enum Mail {
    /// For a source: splits to read, or news of its siblings.
    Source(SourceMail),
    /// For a source: a watermark waits to pass an idle input.
    ProbeRequested,
    /// Every subtask of the job is open.
    Start,
    /// For a source: take a snapshot.
    Trigger(Barrier),
    /// As `Trigger`, for a stop: a source first emits what no restore could read again.
    Stop(Barrier),
    /// Take another snapshot while holding still after a last one. No barrier need travel for it.
    Retake(Barrier),
    /// Recovery would now choose this snapshot.
    Commit(u64),
    /// This snapshot is not the last after all, so go on.
    Resume(u64),
    /// For a source: end as if the input had.
    Drain,
    /// Close the operators and exit.
    Close,
}
