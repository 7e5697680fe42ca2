//! Delivers records to a server that has transactions, at least once or exactly once.
//!
//! Exactly once uses a write-ahead log. Encoded records are stored in the checkpoint. When that
//! completes, one transaction writes them together with their [`BatchId`]. The last id that the
//! server has committed is the *commit mark*. After a crash, it shows which of the restored batches
//! were already written.
//!
//! The server keeps one commit mark per *writer id*, a name that a writer passes to its successor
//! through the checkpoint. Invariants:
//!
//! - A writer id has one owner. Claiming it fences the previous owner.
//! - A writer id belongs to one topic or table. A successor that writes elsewhere never claims it.
//! - Batches are committed in the order of their numbers, which keep rising from owner to owner.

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

    /// Distinguishes it from the server's other topics or tables. Snapshots store it.
    fn identity(&self) -> &str;

    /// Whether `batch` names this destination. Snapshots of release 5b73a32 have no identity.
    fn is_named_by(&self, batch: &Self::Batch) -> bool;

    /// Adds a record to the open batch, and returns the bytes that the batch has grown by.
    ///
    /// It should refuse any record that the server would, since a stored batch cannot be corrected.
    fn encode(&mut self, record: Self::Record, time: Option<i64>) -> Fallible<usize>;

    /// Closes the open batch.
    fn take(&mut self) -> Self::Batch;

    /// Starts to write a batch at least once.
    fn send(&mut self, batch: &Self::Batch) -> Fallible;

    /// Waits until all that was sent is durable.
    fn settle(&mut self) -> Fallible {
        Ok(())
    }

    /// Takes over a writer id. This ends the previous owner's transaction, and fences that owner.
    fn claim(&mut self, writer_id: &str) -> Fallible;

    /// The commit mark of the claimed writer id.
    fn last_committed(&mut self) -> Fallible<Option<BatchId>>;

    /// The commit mark of a writer id of another destination, which `batch` names. This fences
    /// nobody.
    fn last_committed_elsewhere(
        &mut self,
        writer_id: &str,
        batch: &Self::Batch,
    ) -> Fallible<Option<BatchId>>;

    /// Fails if the commit mark is older than `delivered`, which means that the server has lost
    /// data.
    fn check_kept(&self, _delivered: &BatchId) -> Fallible {
        Ok(())
    }

    /// Like [`check_kept`](Self::check_kept), for a writer id of another destination. This server
    /// has it if it was restored from a dump of the other.
    fn check_kept_by_copy(&mut self, _writer_id: &str, _delivered: &BatchId) -> Fallible {
        Ok(())
    }

    /// Writes a batch to this destination, even if it names another, and advances the commit mark
    /// of the claimed writer id in the same transaction.
    fn transact(&mut self, batch: &Self::Batch, batch_id: &BatchId) -> Fallible;
}

/// Identifies a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    pub attempt: String,
    pub number: i64,
}

impl BatchId {
    /// Whether `other` is this batch or an earlier one. Numbers of different attempts cannot be
    /// compared, since an attempt may have started from an older snapshot.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.attempt == other.attempt && self.number >= other.number
    }
}

/// The error of a fenced writer. It is permanent, or two processes would keep restarting and take
/// the writer id from each other.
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
