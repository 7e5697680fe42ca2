//! What stands in for a sink when a job must write nothing.

use chainring_chain::{AnyBatch, Downstream, Flow, Operator, Result};

/// Drops records of any type.
pub struct Discard;

impl Operator for Discard {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        _: &mut dyn Downstream,
    ) -> Result<Flow> {
        batch.clear();
        Ok(Flow::Done)
    }
}
