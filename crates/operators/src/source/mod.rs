//! Where records come from.

mod alignment;
mod contract;
mod enumerator;
mod operator;
mod output;
mod positions;
mod probes;
mod reached;
mod siblings;
mod splits;

pub use contract::{Discovery, Found, Poll, Source, SourceReader, SplitId};
pub use enumerator::enumerator_of;
pub use operator::ReaderOperator;
pub use output::SourceOutput;
