//! Event time: how watermarks are made, merged and kept close to each other.
//!
//! **Records in order are never late.** A watermark passes an input only by that input's own
//! watermark, or on fresh proof that the input has nothing on its way: see `valve.rs`.

mod alignment;
mod generator;
mod late;
mod lineage;
mod restore;
mod valve;
mod watermarks;

pub use alignment::Seat;
pub(crate) use generator::{Levels, WatermarkGenerator, horizon};
pub(crate) use late::LateRecords;
pub use lineage::{Lineage, Origin};
pub(crate) use valve::{Progress, Valve};
pub(crate) use watermarks::MAX_AHEAD;
pub use watermarks::{EventTime, Watermarks};
