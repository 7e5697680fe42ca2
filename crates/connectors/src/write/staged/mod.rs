//! Part files that are put together when they are committed.
//!
//! A part should span many checkpoints, or it would be too small to be of use. But a Parquet file
//! cannot be cut back to a checkpoint, an object cannot grow, and ten thousand files cannot be synced
//! at each checkpoint. So the rows of all parts go to one `log`, as *segments*:
//!
//! - A folder's rows wait in a [`Buffer`]. That is sealed into a segment when it is full, when
//!   memory is short, and at each checkpoint.
//! - A checkpoint stores where the last segment of each part is.
//! - The `commit` of a part joins its segments into a file, as its [`Packing`] says. The file's name
//!   is in the checkpoint, so doing that again changes nothing. A restore commits all parts.
//! - A chunk of the log is removed when all parts with a segment in it are committed.

mod commit;
mod log;
mod markers;
mod packing;
mod parts;
mod restored;
mod writer;

use chainring_chain::Fallible;
pub use commit::StagedCommit;
pub use packing::Packing;
pub use restored::Restored;
pub use writer::StagedWriter;

/// The rows of one part that are in memory.
pub trait Buffer: Default + 'static {
    /// The size at which it is sealed by itself. With `None`, the buffers of all parts are only ever
    /// sealed together, and so may share their memory.
    const FULL: Option<usize>;

    /// About the bytes that its rows take.
    fn size(&self) -> usize;

    fn seal(self, packing: Packing) -> Fallible<Segment>;
}

pub struct Segment {
    pub bytes: Vec<u8>,
    pub rows: u64,
    /// Whether it has the form that it will have in the file. A small segment has not, since it is
    /// compressed better together with its neighbours.
    pub is_packed: bool,
}

/// The segments of a part, in order.
pub(crate) type Segments<'a> = &'a mut dyn Iterator<Item = Fallible<Segment>>;
