//! Where records go.

mod contract;
mod key;
mod operator;
mod uncommitted;

pub use chainring_chain::OutputClosed;
pub use contract::{Prepared, Sink, SinkWriter};
pub use key::{PartitionKey, SinkRouter};
pub use operator::{SinkOperator, commits};
