//! Restores a snapshot into a job that may have changed: matches stored operators to the job's, and
//! redistributes their state over the new subtasks.

mod dealing;
mod matching;
mod pairing;
mod refusal;

pub use dealing::{OperatorState, deal, deal_originals};
pub use matching::{Matching, Unclaimed, match_state};
pub use refusal::Refusal;
