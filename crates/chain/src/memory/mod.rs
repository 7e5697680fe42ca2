//! A job's memory budget, and the size of what draws on it.

mod budget;
mod machine;
mod size;
mod throttle;

pub use budget::{Budget, Reservation};
pub use size::bytes_of;
pub use throttle::{PAUSES_PER_LIMIT, pause_at};
