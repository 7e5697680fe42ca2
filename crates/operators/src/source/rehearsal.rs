//! Loads a source's state for a job that must read nothing.

use chainring_chain::{Fallible, Setup, Silent, SourceOperator};

use super::Source;
use super::enumerator::Stored;
use super::reached::Reached;

/// Loads the stored splits, and opens no reader.
pub fn rehearse<S: Source>(setup: &Setup) -> Fallible<Box<dyn SourceOperator>> {
    setup.restored.items::<Stored<S::Split>>()?;
    Reached::restore(setup)?;
    Ok(Box::new(Silent))
}
