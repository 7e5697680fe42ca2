//! A job's code, from which any subtask of any plan can be built, any number of times.

use std::sync::Arc;

use crate::source::EnumeratorFactory;
use crate::{BoxBatch, Fallible, Operator, Router, Setup, SourceOperator};

/// Restores and opens one copy of an operator.
pub type Factory<O> = Arc<dyn Fn(Setup) -> Fallible<Box<O>> + Send + Sync>;

/// The code of a job. Operators and edges have the same indices as in its stream graph, which holds
/// everything else about them.
#[derive(Clone, Default)]
pub struct Blueprint {
    /// The code of each operator.
    pub operators: Vec<OperatorCode>,
    /// The code of each edge.
    pub edges: Vec<EdgeCode>,
}

/// The code of one operator.
#[derive(Clone)]
pub enum OperatorCode {
    /// It has no input.
    Source {
        /// Reads splits, in each subtask.
        reader: Factory<dyn SourceOperator>,
        /// Finds them, once for the job.
        enumerator: EnumeratorFactory,
    },
    /// It has one input or two.
    Operator(Factory<dyn Operator>),
}

impl OperatorCode {
    /// What finds its splits, if it is a source.
    pub fn enumerator(&self) -> Option<&EnumeratorFactory> {
        match self {
            Self::Source { enumerator, .. } => Some(enumerator),
            Self::Operator(_) => None,
        }
    }
}

/// The code of one edge.
#[derive(Clone)]
pub struct EdgeCode {
    /// Makes an empty batch of its record type.
    pub new_batch: fn() -> BoxBatch,
    /// Chooses a subtask for each record, on a keyed or custom edge.
    pub router: Option<Arc<dyn Router>>,
}
