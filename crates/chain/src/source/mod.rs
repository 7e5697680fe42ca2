//! Where records come from.

mod contract;
mod enumerator;
mod lead;
mod operator;
mod output;
mod positions;
mod probes;
mod reached;
mod siblings;
mod splits;

pub use contract::{Discovery, Found, Poll, Source, SourceReader, SplitId};
pub use enumerator::{Discovered, Enumerator, EnumeratorFactory, enumerator_of, keep_looking};
pub use operator::SourceOperator;
pub use output::SourceOutput;
pub use siblings::Standing;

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
    Sibling(usize, Standing),
    /// Send this [probe](crate::Signal::Probe).
    Probe(u64),
    /// The job stops after the next tick.
    Stopping,
}
