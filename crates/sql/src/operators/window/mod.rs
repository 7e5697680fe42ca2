//! Windows: which a row is in, and operators that keep some [`Content`] for each until it closes.

mod assigner;
mod contents;
mod sessions;
mod slices;

pub use assigner::{Assign, Shape, Windows};
use chainring_chain::{Data, Fallible};
pub use contents::Buffer;
pub use sessions::Sessions;
pub use slices::{Slices, Slicing};

use super::keyed::{Output, Rows};
use crate::data::Value;

/// What is kept of the rows in one window of one key, and emitted when it closes.
pub trait Content: Send + Sync + 'static {
    /// Its stored form is fixed for ever.
    type Held: Data + Default;

    fn add(&self, held: &mut Self::Held, rows: Rows<'_>, out: &mut Output<'_, '_>) -> Fallible;

    /// It is needed only where windows share slices, or grow together.
    fn merge(&self, _held: &mut Self::Held, _later: &Self::Held) -> Fallible {
        unreachable!("its rows come with their windows")
    }

    /// `window` is `window_start`, `window_end` and `window_time`.
    fn emit(
        &self,
        held: &Self::Held,
        window: &[Value<'_>; 3],
        out: &mut Output<'_, '_>,
    ) -> Fallible;
}
