//! Where records go.

mod contract;
mod discard;
mod key;
mod operator;
mod uncommitted;

pub use chainring_chain::OutputClosed;
pub use contract::{Prepared, Sink, SinkWriter};
pub use discard::Discard;
pub use key::{PartitionKey, SinkRouter};
pub use operator::{SinkOperator, commits};
