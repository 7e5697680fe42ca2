//! A job's memory budget, and the size of what draws on it.

mod budget;
mod machine;
mod size;
mod state_share;
mod throttle;

pub use budget::{Budget, Holder, Reservation};
pub use machine::ProcessUsage;
pub(crate) use size::{Weight, is_weighing};
pub use size::{bytes_of, heap_bytes_of};
pub(crate) use state_share::StateShare;
pub use throttle::{PAUSES_PER_LIMIT, pause_at};
