//! An edge while its job is being declared, by the API or by SQL's planner.

use chainring_plan::{Partitioning, Stated};

use crate::{Batch, BoxBatch, Data, EdgeCode};

/// A stream that an operator is about to read: an edge that lacks its consumer.
#[derive(Clone)]
pub struct PendingEdge {
    /// The producer's index in the job.
    pub from: usize,
    /// The tag of the producer's side output; `None` for its main output.
    pub side_output: Option<&'static str>,
    /// None leaves it to the job's planner.
    pub partitioning: Option<Stated<Partitioning>>,
    /// Whether it has retractions, which must follow their rows.
    pub is_changelog: bool,
    /// Its batches, and the key by which it is or may be partitioned.
    pub code: EdgeCode,
}

impl PendingEdge {
    /// One that carries records of type `T`, with no partitioning yet.
    pub fn new<T: Data>(from: usize, side_output: Option<&'static str>) -> Self {
        let new_batch = || Box::new(Batch::<T>::default()) as BoxBatch;
        let code = EdgeCode { new_batch, router: None };
        Self { from, side_output, partitioning: None, is_changelog: false, code }
    }
}
