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
    /// The same, and one of its splits is part of a backlog that all others wait for.
    ReadingBacklog,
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

/// A source's enumerator as a host runs it. It is made at the first look, since that may block too.
pub struct LazyEnumerator {
    factory: EnumeratorFactory,
    /// The stored state and the time of its snapshot, until the first look takes them.
    restored: (Option<Vec<u8>>, Option<SystemTime>),
    droppable_fields: Vec<String>,
    enumerator: Option<Box<dyn Enumerator>>,
}

impl LazyEnumerator {
    /// `state` is none if the source has never been searched.
    pub fn new(
        factory: EnumeratorFactory,
        state: Option<Vec<u8>>,
        restored_from: Option<SystemTime>,
        droppable_fields: Vec<String>,
    ) -> Self {
        Self { factory, restored: (state, restored_from), droppable_fields, enumerator: None }
    }

    /// Looks once. It may block, and must not be called again after an error.
    pub fn look(&mut self, parallelism: usize) -> Fallible<Discovered> {
        let (state, restored_from) = std::mem::take(&mut self.restored);
        // Users' serde code runs here too, and a thread that died of it would be waited for in vain.
        catch_panic(|| {
            let enumerator = match self.enumerator.take() {
                Some(enumerator) => enumerator,
                None => (self.factory)(state.as_deref(), &self.droppable_fields)?,
            };
            self.enumerator.insert(enumerator).discover(parallelism, restored_from)
        })
        .flatten()
    }
}
