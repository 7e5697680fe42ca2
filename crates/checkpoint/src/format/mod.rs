//! The snapshot format, as `docs/checkpoint-format.md` specifies it.

mod files;
mod keyed;
mod layout;
mod metadata;
mod parallel;
mod reader;
mod records;
mod writer;

pub use files::{HeldFiles, Pack, StoredFile};
pub(crate) use files::{SharedFiles, writer_of};
pub use layout::FORMAT_VERSION;
pub use metadata::{Header, Kind, Metadata, Size, StoredOperator};
pub use reader::Snapshot;
pub(crate) use reader::{Location, Part};
pub use writer::Pending;

pub(crate) const BUFFER_BYTES: usize = 64 * 1024;
