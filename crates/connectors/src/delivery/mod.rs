//! Delivers records to a server that has transactions, at least once or exactly once.
//!
//! Exactly once works by writing ahead. Encoded records wait in the checkpoint. When that is
//! complete, one transaction writes them together with a [`BatchId`] that names their batch. After a
//! crash, the mark tells which of the restored batches have arrived.
//!
//! Marks are kept per *writer id*, a name that passes from a writer to its successor through the
//! checkpoint. What always holds:
//!
//! - A writer id has one owner: claiming it fences the last.
//! - A writer id belongs to one topic or table. A successor that writes elsewhere leaves it alone.
//! - Batches arrive in the order of their numbers, which go on rising from owner to owner.

mod held;
#[cfg(test)]
mod tests;
mod writer;

use std::time::{Duration, Instant};

use chainring_chain::{BoxError, Data, Fallible, Subtask};
pub(crate) use held::HeldBytes;
use serde::{Deserialize, Serialize};
pub use writer::WriteAheadWriter;

use crate::message::permanent;

/// How often a wait looks whether the job has been cancelled.
pub(crate) const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A topic or a table, and the batch that is being filled for it.
pub trait Destination: 'static {
    type Record;

    /// Encoded records, with the name that the job gave their topic or table.
    type Batch: Data;

    /// Tells it from the server's other topics or tables. Snapshots store it.
    fn identity(&self) -> &str;

    /// Whether a batch names it. The first release stored nothing else to go by.
    fn is_named_by(&self, batch: &Self::Batch) -> bool;

    /// Adds a record to the open batch, and gives the bytes that the batch has grown by.
    ///
    /// It should refuse what the server would: a batch in a checkpoint cannot be mended.
    fn encode(&mut self, record: Self::Record, time: Option<i64>) -> Fallible<usize>;

    /// Closes the open batch.
    fn take(&mut self) -> Self::Batch;

    /// Starts to write a batch at least once.
    fn send(&mut self, batch: &Self::Batch) -> Fallible;

    /// Waits until all that was sent is durable.
    fn settle(&mut self) -> Fallible {
        Ok(())
    }

    /// Takes over a writer id. Its last owner's transaction is over afterwards, and none can follow.
    fn claim(&mut self, writer_id: &str) -> Fallible;

    /// The last mark that was committed in the claimed writer id.
    fn last_committed(&mut self) -> Fallible<Option<BatchId>>;

    /// The same for the writer id of another destination, which `batch` names. It disturbs no owner.
    fn last_committed_elsewhere(
        &mut self,
        writer_id: &str,
        batch: &Self::Batch,
    ) -> Fallible<Option<BatchId>>;

    /// Fails if the last mark shows that the server has lost batches up to `delivered`.
    fn check_kept(&self, _delivered: &BatchId) -> Fallible {
        Ok(())
    }

    /// The same for the writer id of another destination, if this server has it, as one that was
    /// restored from a dump does.
    fn check_kept_by_copy(&mut self, _lane: &str, _delivered: &BatchId) -> Fallible {
        Ok(())
    }

    /// Writes a batch here, whatever it names, and notes in the claimed writer id what has arrived.
    fn transact(&mut self, batch: &Self::Batch, batch_id: &BatchId) -> Fallible;
}

/// Names a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    pub attempt: String,
    pub number: i64,
}

impl BatchId {
    /// Another attempt's numbers say nothing: it may have gone on from an older snapshot.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.attempt == other.attempt && self.number >= other.number
    }
}

/// The job must not restart after this, or two processes would take the writer id from each other.
pub(crate) fn fenced(writer_id: &str) -> BoxError {
    permanent(format!(
        "this writer is fenced: another process has restored a snapshot of this job, and has \
         taken over `{writer_id}`"
    ))
}

/// Ends a wait if the job has been cancelled.
pub(crate) fn unless_cancelled(subtask: &Subtask) -> Fallible {
    if subtask.is_cancelled() { Err("the job was cancelled".into()) } else { Ok(()) }
}

/// Sleeps, but not through a cancel.
pub(crate) fn pause(subtask: &Subtask, length: Duration) -> Fallible {
    let began = Instant::now();
    while let Some(left) = length.checked_sub(began.elapsed()) {
        unless_cancelled(subtask)?;
        std::thread::sleep(left.min(CANCEL_POLL_INTERVAL));
    }
    Ok(())
}

#[cfg_attr(not(feature = "failpoints"), expect(unused_variables))]
pub(crate) fn fail_point(name: &'static str) -> Fallible {
    #[cfg(feature = "failpoints")]
    fail::fail_point!(name, |_| Err(format!("fail point {name}").into()));
    Ok(())
}
