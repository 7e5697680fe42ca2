//! Where records come from.

mod alignment;
mod backlog;
mod contract;
mod enumerator;
mod hybrid;
mod operator;
mod output;
mod positions;
mod probes;
mod reached;
mod rehearsal;
mod siblings;
mod splits;
mod whole;

pub use contract::{Discovery, Found, Poll, Source, SourceReader, SplitId};
pub use enumerator::enumerator_of;
pub use hybrid::Spliced;
pub use operator::ReaderOperator;
pub use output::SourceOutput;
pub use rehearsal::rehearse;
pub use whole::read_whole;
