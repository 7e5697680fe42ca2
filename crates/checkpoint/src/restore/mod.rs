//! From stored state to the subtasks of a job that may have changed.

mod dealing;
mod matching;
mod pairing;
mod refusal;

pub use dealing::{OperatorState, deal, deal_originals};
pub use matching::{Matching, Unclaimed, match_state};
pub use refusal::Refusal;
