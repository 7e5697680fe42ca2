//! A job as factories, from which any subtask of any plan can be built, any number of times.

use std::panic::Location;
use std::sync::Arc;

use crate::source::EnumeratorFactory;
use crate::{BoxBatch, Fallible, Instance, OnError, Router, Setup};

/// Restores and opens one copy of an operator.
pub type Factory = Arc<dyn Fn(Setup) -> Fallible<Instance> + Send + Sync>;

/// The code of a job. Operators and edges have the same indices as in its stream graph.
#[derive(Clone, Default)]
pub struct Blueprint {
    /// In declaration order, so each comes after all that it reads.
    pub operators: Vec<OperatorSpec>,
    /// In the order of their consumers.
    pub edges: Vec<EdgeSpec>,
}

/// The code of one operator.
#[derive(Clone)]
pub struct OperatorSpec {
    /// The line that created it.
    pub location: &'static Location<'static>,
    /// Builds it.
    pub factory: Factory,
    /// Finds its splits, if it is a source.
    pub enumerator: Option<EnumeratorFactory>,
    /// False for a source that cannot read its input again.
    pub replays: bool,
    /// Whether it hands records to the program around the job, which a cluster cannot reach.
    pub in_process: bool,
    /// Whether it holds records or timers until the watermark passes them.
    pub waits_for_watermarks: bool,
    /// How far ahead of the clock its watermarks can be, if it is an assigner or a source with
    /// event time.
    pub max_ahead: Option<i64>,
    /// What becomes of records that it rejects.
    pub on_error: OnError,
}

/// The code of one edge.
#[derive(Clone)]
pub struct EdgeSpec {
    /// The producing operator.
    pub from: usize,
    /// The side output that it reads, or none for the main one.
    pub side: Option<&'static str>,
    /// The consuming operator.
    pub to: usize,
    /// Which of the consumer's inputs it feeds.
    pub input: usize,
    /// Makes an empty batch of its record type.
    pub new_batch: fn() -> BoxBatch,
    /// Chooses a subtask for each record, on a keyed or custom edge.
    pub router: Option<Arc<dyn Router>>,
}
