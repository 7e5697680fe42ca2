//! Streams without keys.

mod async_map;
mod broadcast;
mod calls;
mod connected;
mod inputs;
mod lookup;
mod nodes;
mod options;
mod outputs;
mod partition;
mod sinks;
mod transform;

use std::fmt;
use std::marker::PhantomData;

pub use broadcast::{BroadcastConnected, WithBroadcast};
pub(crate) use broadcast::{Broadcasting, Initial, node as broadcast_node};
pub use calls::Calls;
pub use connected::Connected;
pub(crate) use inputs::Inputs;
pub use lookup::Cache;
pub(crate) use nodes::{filter_node, flat_map_node, map_node};
pub(crate) use options::{Producer, operator_options};
pub use sinks::DataSink;

use crate::Data;
use crate::builder::{Builder, PendingEdge, StreamNode};

/// A stream of records of type `T`.
///
/// Most methods add an operator that reads it, and give that operator's output. Cloning a stream
/// forks it: every reader gets all its records.
///
/// Functions are `Fn + Send + Sync`, since the engine may run any number of copies, and a restart
/// keeps nothing but state. For what a subtask must own, see [`process_with`](Self::process_with).
/// A panic in a function fails the job, and names the operator.
///
/// ```
/// # use chainring::prelude::*;
/// fn odd_squares(numbers: DataStream<u32>) -> DataStream<u32> {
///     numbers.filter(|n| n % 2 == 1).map(|n| n * n).name("square")
/// }
///
/// let env = Env::new();
/// let squares = odd_squares(env.items(1..=5)).collect();
/// env.execute("squares")?;
/// assert_eq!(squares.into_vec(), [1, 9, 25]);
/// # Ok::<(), chainring::Error>(())
/// ```
#[must_use = "a stream's records are dropped unless something reads them"]
pub struct DataStream<T> {
    pub(crate) builder: Builder,
    /// Several after a union.
    pub(crate) edges: Vec<PendingEdge>,
    producer: Producer,
    record: PhantomData<fn() -> T>,
}

impl<T: Data> DataStream<T> {
    /// The main output of the operator with this index.
    pub(crate) fn of(operator: usize, builder: Builder) -> Self {
        let edges = vec![PendingEdge::new::<T>(operator, None)];
        Self { builder, edges, producer: Producer::Operator(operator), record: PhantomData }
    }

    /// Adds an operator, and gives its main output.
    fn then<U: Data>(self, node: StreamNode) -> DataStream<U> {
        DataStream::of(node.add_to(&self.builder, vec![self.edges]), self.builder)
    }

    /// The records of both streams, in any interleaving. Whatever reads a union starts a new chain.
    #[track_caller]
    pub fn union(mut self, other: Self) -> Self {
        self.edges.extend(self.builder.admit(&other.builder, other.edges));
        Self { producer: Producer::After("union"), ..self }
    }
}

impl<T> Clone for DataStream<T> {
    fn clone(&self) -> Self {
        Self { builder: self.builder.clone(), edges: self.edges.clone(), ..*self }
    }
}

impl<T> fmt::Debug for DataStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataStream<{}>", std::any::type_name::<T>())
    }
}
