//! A job's memory budget, and the size of what draws on it.

mod budget;
mod size;

pub use budget::{Budget, Reservation};
pub use size::bytes_of;
