//! Makes watermarks from the event times of records.

mod assigner;
mod generator;
mod runs;
mod watermarks;

pub use assigner::Timestamps;
pub(crate) use generator::{Levels, WatermarkGenerator};
pub(crate) use runs::count_within;
pub(crate) use watermarks::MAX_AHEAD;
pub use watermarks::{EventTime, Watermarks};
