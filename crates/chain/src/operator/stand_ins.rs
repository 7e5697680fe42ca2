//! What stands in for sinks and sources when a job must have no effect.

use super::{Downstream, Flow, Operator, SourceOperator, Tick};
use crate::source::SourceMail;
use crate::state::Snapshot;
use crate::{AnyBatch, Barrier, Result};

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

/// A source without records.
pub struct Silent;

impl SourceOperator for Silent {
    fn start(&mut self, _: &mut dyn Downstream) -> Result {
        Ok(())
    }

    fn poll(&mut self, _: &mut dyn Downstream) -> Result<Option<Tick>> {
        Ok(None)
    }

    fn tell(&mut self, _: SourceMail) -> Result {
        Ok(())
    }

    fn snapshot(&mut self, _: Barrier) -> Result<Snapshot> {
        Ok(Snapshot::default())
    }

    fn commit(&mut self, _: u64) -> Result {
        Ok(())
    }
}
