//! What a host knows of sources: it runs their enumerators, and carries their mail.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::state::Encoded;
use crate::{Fallible, catch_panic};

/// What a host tells a source's subtask.
///
/// All subtasks of a source get their mail in one order: none gets a message that was caused by a
/// look's splits before it has its own part of that look.
#[derive(Clone, Debug)]
pub enum SourceMail {
    /// Its part of what one look has found.
    Splits {
        /// New splits, and revisions of old ones.
        splits: Vec<Vec<u8>>,
        /// Whether there will be no more.
        last: bool,
    },
    /// What the subtask with this index has [told its siblings](crate::Host::tell_siblings).
    Sibling(usize, ReaderStatus),
    /// Send this [probe](crate::Signal::Probe).
    Probe(u64),
    /// The job stops after the next poll.
    Stopping,
    /// End at the next poll, as if the input had.
    Drain,
}

/// What one subtask of a source is doing, while more splits may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReaderStatus {
    /// It has a split that holds the watermark.
    Reading,
    /// It has none. The fields are the watermark that it had reached, and the highest number of
    /// its splits. That number ranks the subtasks when the times are assigned in another task.
    OutOfSplits(i64, Option<usize>),
    /// It has had nothing to read for `idle_after`.
    Idle,
}

/// Makes a source's enumerator, from its stored state if there is one, and the fields that may be
/// dropped from that.
pub type EnumeratorFactory =
    Arc<dyn Fn(Option<&[u8]>, &[String]) -> Fallible<Box<dyn Enumerator>> + Send + Sync>;

/// The one place in a job that looks for a source's splits.
pub trait Enumerator: Send {
    /// Looks once. It may block. The first look after a restore gets the time of the snapshot.
    fn discover(
        &mut self,
        parallelism: usize,
        restored_from: Option<SystemTime>,
    ) -> Fallible<Discovered>;
}

/// The outcome of one look.
pub struct Discovered {
    /// The new splits of each subtask.
    pub splits: Vec<Vec<Vec<u8>>>,
    /// What to store with any checkpoint that the subtasks take after getting them.
    pub state: Encoded,
    /// When to look again, or none if these were the last.
    pub again: Option<Duration>,
}

/// Looks again and again until `report`, which also waits out each pause, answers false.
pub fn keep_looking(
    factory: &EnumeratorFactory,
    state: Option<&[u8]>,
    mut restored_from: Option<SystemTime>,
    droppable_fields: &[String],
    parallelism: usize,
    mut report: impl FnMut(Discovered) -> Fallible<bool>,
) -> Fallible {
    // Users' serde code runs here too, and a thread that died of it would be waited for in vain.
    catch_panic(|| {
        let mut enumerator = factory(state, droppable_fields)?;
        while report(enumerator.discover(parallelism, restored_from.take())?)? {}
        Ok(())
    })
    .flatten()
}
