//! Records in bulk, with their event times and the watermarks between them.

mod encoding;
mod erased;
mod signal;
mod typed;

pub use encoding::{Decoder, Encoder};
pub use erased::{AnyBatch, BoxBatch};
pub use signal::{Origin, PlacedSignal, Signal, push_signal};
pub use typed::{Batch, Element};
