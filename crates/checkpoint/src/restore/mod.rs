//! Restores a snapshot into a job that may have changed: matches stored operators to the job's, and
//! redistributes their state over the new subtasks.

mod matching;
mod pairing;
mod refusal;
mod rescaling;

pub use matching::{Matching, Unclaimed, match_state};
pub use refusal::Refusal;
pub use rescaling::{OperatorState, redistribute, redistribute_originals};
