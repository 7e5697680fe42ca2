//! Makes watermarks from the event times of records.

mod assigner;
mod generator;
mod runs;
mod stamper;
mod watermarks;
mod zone;

pub use assigner::Timestamps;
pub use generator::{WatermarkGenerator, WatermarkStrategy};
pub(crate) use runs::count_within;
pub(crate) use stamper::{Levels, Stamper};
pub(crate) use watermarks::MAX_AHEAD;
pub use watermarks::{EventTime, Watermarks};
pub use zone::TimeZone;
