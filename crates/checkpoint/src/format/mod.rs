//! The snapshot file format, as `docs/checkpoint-format.md` specifies it.

mod layout;
mod metadata;
mod reader;
mod writer;

pub use layout::FORMAT_VERSION;
pub(crate) use layout::Part;
pub use metadata::{Header, Kind, Metadata, Size, StoredOperator};
pub(crate) use reader::Location;
pub use reader::Snapshot;
pub use writer::Pending;

pub(crate) const BUFFER_BYTES: usize = 64 * 1024;
