//! What stands in for a source when a job must read nothing.

use chainring_chain::source::SourceMail;
use chainring_chain::state::Snapshot;
use chainring_chain::{Barrier, Downstream, Fallible, Result, Setup, SourceOperator, Tick};

use super::Source;
use super::enumerator::Stored;
use super::reached::Reached;

/// Loads the stored splits, and opens no reader.
pub fn rehearse<S: Source>(setup: &Setup) -> Fallible<Box<dyn SourceOperator>> {
    setup.restored.items::<Stored<S::Split>>()?;
    Reached::restore(setup)?;
    Ok(Box::new(Silent))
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
