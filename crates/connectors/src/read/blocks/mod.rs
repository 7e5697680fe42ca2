//! Reads formats that store rows in blocks: the row groups of Parquet, and the blocks of Avro.
//!
//! A split is a range of blocks, and its position is a block and a row in that. A fault in a file
//! costs the rows that it touches, and is one bad record.

mod reader;

use std::ops::Range;
use std::path::PathBuf;

use chainring_chain::{Data, Fallible, Rejected};
use chainring_operators::source::{Discovery, Found, SourceOutput};
pub use reader::BlockReader;

use super::discover::wall_clock;
pub use super::objects::Plan;
use super::objects::Round;
use super::{Fault, FileSplit, KnownFile, ReadOptions, SeenFiles, loss};
use crate::hive::FolderFields;
use crate::message::printable;

pub trait BlockFormat: Send + Sync + 'static {
    type Record: Data;
    type Scan: BlockScan<Record = Self::Record>;

    /// Whether blocks can be appended to a finished file.
    const CAN_GROW: bool;

    /// Divides what a file has after `from` bytes.
    fn plan(&self, file: &KnownFile, from: u64, options: &ReadOptions) -> Result<Plan, Fault>;

    fn open(&mut self, opening: Opening) -> Result<Self::Scan, Fault>;
}

/// What a scan is to read.
pub struct Opening<'a> {
    pub file: &'a KnownFile,
    pub blocks: Range<u64>,
    pub folders: FolderFields,
    pub max_block_size: u64,
    /// About what the scan may hold.
    pub memory: usize,
}

pub trait BlockScan: 'static {
    type Record: Data;

    /// Gives some rows from `to.position` on, and moves that. Returns whether there may be more.
    fn read(&mut self, to: &mut Emitter<Self::Record>) -> Result<bool, Fault>;

    /// About the bytes that it holds.
    fn memory(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockPosition {
    /// The index of a row group, or the offset of a block.
    pub block: u64,
    /// The rows of it that have been given.
    pub row: u64,
    /// Otherwise the position is the next block that starts at or after `block`.
    pub is_exact: bool,
}

impl BlockPosition {
    pub fn at(block: u64) -> Self {
        Self { block, row: 0, is_exact: true }
    }
}

/// Takes the rows of one poll.
pub struct Emitter<'a, T> {
    pub position: BlockPosition,
    split: &'a FileSplit,
    out: &'a mut SourceOutput<T>,
    spare: usize,
}

impl<T: Data> Emitter<'_, T> {
    #[inline]
    pub fn room(&self) -> usize {
        self.out.room().saturating_sub(self.spare)
    }

    #[inline]
    pub fn emit(&mut self, record: T) {
        self.out.emit(record);
    }

    /// `place` says where in the file the record is.
    #[cold]
    pub fn reject(&mut self, place: &str, reason: impl std::fmt::Display, record: String) {
        let origin = format!("{}{place}", self.split.name);
        self.out.reject(Rejected::new(printable(reason), record).at(origin));
    }

    /// Reports `amount` as lost, unless the fault is not in the file's bytes.
    pub fn lose(&mut self, amount: &str, fault: Fault) -> Result<(), Fault> {
        if matches!(fault, Fault::System(..) | Fault::Unavailable(_)) {
            return Err(fault);
        }
        loss::report_blocks(self.split, &fault, amount, self.out);
        Ok(())
    }
}

pub fn discover<F: BlockFormat>(
    inputs: &[PathBuf],
    options: &ReadOptions,
    format: &F,
    seen: &mut SeenFiles,
    found: &mut Discovery<FileSplit>,
) -> Fallible<Found> {
    seen.check_kind(true)?;
    let plan = |file: &mut KnownFile, from| format.plan(file, from, options);
    let round = Round { inputs, options, now: wall_clock(), can_grow: F::CAN_GROW, plan: &plan };
    seen.objects.get_or_insert_default().run_round(&round, found)?;
    Ok(options.follow.map_or(Found::All, Found::SoFar))
}

/// The fault of a size that is refused before anything is allocated for it.
pub fn too_large(what: &str, size: impl std::fmt::Display, limit: u64) -> Fault {
    Fault::Damaged(format!(
        "{what} claims {size} bytes, and the reader's `max_block_size` is {limit}"
    ))
}
