//! Keyed state in immutable sorted files. The same files take what does not fit in memory, and make
//! up a checkpoint. `docs/checkpoint-format.md` specifies them.
//!
//! A key's state is a [`Row`], at the key's [`position`]. Rows are sorted into [`Segment`]s, and
//! segments that do not overlap form a [`Run`]. A [`Store`] is a list of runs, in which the newest
//! row of a key counts. A large value keeps most of itself in [`Page`]s, to which its row refers.
//!
//! Each store has one writer, and durability comes from checkpoints. So there is no log, there are
//! no versions, and no thread for merging: the owner lends its own.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod compaction;
mod error;
mod file;
mod keyed;
mod lookup;
mod manifest;
mod merge;
mod open_run;
mod page;
mod position;
mod program;
pub mod pulse;
mod row;
mod run;
mod scan;
mod segment;
mod sorter;
mod spill;
mod store;
mod subtask;
#[cfg(test)]
mod tests;
mod transfer;
mod varint;
mod wakes;

pub use error::{Error, Result};
pub use file::{DataFile, Descriptor, LocalFile, Source};
pub use keyed::{KeyedBlock, KeyedState, Schema};
pub use manifest::{FileCopies, Manifest};
pub use page::{Page, PageFiles, PageWriter};
pub use position::{Positions, group_at, position, positions_of};
pub use program::program_hash;
pub use row::{Clock, Row, Times, Value};
pub use run::{Run, Slice, StoredRun};
pub use scan::Scan;
pub use segment::{RunWriter, Segment};
pub use sorter::Sorter;
pub use spill::Spill;
pub use store::Store;
pub use subtask::{Original, Originals, SubtaskState};
pub use transfer::{Chunk, Import, export};
