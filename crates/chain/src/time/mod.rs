//! Event time: how watermarks are merged, and how sources are kept close to each other.
//!
//! **Records in order are never late.** A watermark passes an input only by that input's own
//! watermark, or on fresh proof that the input has nothing on its way: see `valve.rs`.

mod alignment;
mod lineage;
mod valve;

use std::time::SystemTime;

pub use alignment::AlignmentHandle;
pub use lineage::Lineage;
pub(crate) use lineage::routing;
pub use valve::Progress;
pub(crate) use valve::Valve;

use crate::{Host, millis_of};

/// The latest time that is no more than `max_ahead` ahead of the clock.
pub fn horizon(host: &dyn Host, max_ahead: i64) -> i64 {
    // A test's manual clock starts at the epoch, and its records are of today.
    let machine = SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis_of);
    machine.max(host.wall_millis()).saturating_add(max_ahead)
}
