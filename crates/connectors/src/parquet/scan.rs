//! Reads row groups, in batches of the columns that are wanted.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use chainring_chain::Data;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use super::file::{Chunks, guarded, read_footer};
use crate::hive::FolderFields;
use crate::read::blocks::{BlockFormat, BlockPosition, BlockScan, Emitter, Opening, Plan};
use crate::read::{Fault, KnownFile, ReadOptions};

const BATCH_ROWS: u64 = 2048;
const BATCH_BYTES: u64 = 1 << 20;

/// The bytes of earlier footers that a reader keeps.
const KEPT_FOOTERS: usize = 8 << 20;

fn size_of_footer(footer: &ArrowReaderMetadata) -> usize {
    (16 << 10) + 512 * footer.metadata().num_row_groups() * footer.parquet_schema().num_columns()
}

/// Makes records of batches.
pub trait Convert: 'static {
    type Record: Data;

    /// What the user has said.
    type Options: Clone + Send + Sync + 'static;

    /// One for a file, with the places of the columns that it needs, in rising order.
    fn new(
        options: &Self::Options,
        file: &Schema,
        folders: FolderFields,
    ) -> Result<(Self, Vec<usize>), String>
    where
        Self: Sized;

    fn load(&mut self, batch: RecordBatch) -> Result<(), String>;

    /// Gives the rows of that batch from `rows.start` on, as far as there is room, and says how many.
    /// `above` rows of the file come before the batch.
    fn give(&mut self, rows: Range<usize>, above: u64, to: &mut Emitter<Self::Record>) -> usize;
}

pub struct ParquetFormat<C: Convert> {
    options: C::Options,
    /// The latest comes first.
    footers: Vec<(KnownFile, ArrowReaderMetadata)>,
}

impl<C: Convert> ParquetFormat<C> {
    pub(super) fn new(options: C::Options) -> Self {
        Self { options, footers: Vec::new() }
    }

    /// The splits of a file share its footer, also if they take turns with those of others.
    fn footer(&mut self, file: &KnownFile, limit: u64) -> Result<ArrowReaderMetadata, Fault> {
        let kept = self
            .footers
            .iter()
            .position(|kept| kept.0 == *file)
            .map(|at| self.footers.remove(at).1);
        let footer = kept.map_or_else(|| read_footer(file, limit), Ok)?;
        let mut size = 0;
        self.footers.retain(|(_, footer)| {
            size += size_of_footer(footer);
            size <= KEPT_FOOTERS
        });
        self.footers.insert(0, (file.clone(), footer.clone()));
        Ok(footer)
    }
}

impl<C: Convert> BlockFormat for ParquetFormat<C> {
    type Record = C::Record;
    type Scan = ParquetScan<C>;

    const CAN_GROW: bool = false;

    fn plan(&self, file: &KnownFile, _: u64, options: &ReadOptions) -> Result<Plan, Fault> {
        let groups = read_footer(file, options.max_block_size)?.metadata().num_row_groups() as u64;
        Ok(Plan {
            pieces: (0..groups).map(|group| (group, Some(group + 1))).collect(),
            whole_until: file.length,
        })
    }

    fn open(&mut self, opening: Opening) -> Result<ParquetScan<C>, Fault> {
        let Opening { file, blocks, folders, max_block_size: limit, memory } = opening;
        let footer = self.footer(file, limit)?;
        let (convert, roots) =
            C::new(&self.options, footer.schema(), folders).map_err(Fault::Format)?;
        Ok(ParquetScan {
            end: blocks.end.min(footer.metadata().num_row_groups() as u64),
            columns: ProjectionMask::roots(footer.parquet_schema(), roots),
            file: file.clone(),
            footer,
            limit,
            memory,
            convert,
            group: None,
        })
    }
}

pub struct ParquetScan<C> {
    file: KnownFile,
    footer: ArrowReaderMetadata,
    /// The row group after the split's last.
    end: u64,
    columns: ProjectionMask,
    limit: u64,
    memory: usize,
    convert: C,
    group: Option<RowGroup>,
}

struct RowGroup {
    chunks: Chunks,
    batches: ParquetRecordBatchReader,
    /// The rows of the last batch that are not given yet, and its size in bytes.
    unread: (Range<usize>, usize),
}

impl<C: Convert> ParquetScan<C> {
    fn open_group(&self, position: BlockPosition) -> Result<RowGroup, Fault> {
        let group = self.footer.metadata().row_group(position.block as usize);
        let wanted =
            group.columns().iter().enumerate().filter(|(at, _)| self.columns.leaf_included(*at));
        let wanted = Vec::from_iter(wanted.map(|(_, column)| column));
        let chunks = Chunks::new(&self.file, &wanted, self.limit, self.memory)?;
        let bytes = wanted
            .iter()
            .fold(0_u64, |sum, it| sum.saturating_add(it.uncompressed_size().unsigned_abs()));
        let width = bytes / group.num_rows().max(1) as u64;
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), self.footer.clone())
                .with_row_groups(vec![position.block as usize])
                .with_projection(self.columns.clone())
                .with_batch_size((BATCH_BYTES / width.max(1)).clamp(1, BATCH_ROWS) as usize);
        let reader =
            if position.row > 0 { reader.with_offset(position.row as usize) } else { reader };
        let batches = guarded(|| reader.build()).map_err(|error| chunks.explain(error))?;
        Ok(RowGroup { chunks, batches, unread: (0..0, 0) })
    }

    /// Gives some rows of the row group at the position, of which `left` are unread.
    fn give(&mut self, above: u64, left: u64, to: &mut Emitter<C::Record>) -> Result<(), Fault> {
        let mut group = self.group.take().map_or_else(|| self.open_group(to.position), Ok)?;
        if group.unread.0.is_empty() {
            let batch = guarded(|| group.batches.next().transpose());
            let batch = batch.map_err(|error| group.chunks.explain(error))?;
            let batch = batch.filter(|batch| (1..=left).contains(&(batch.num_rows() as u64)));
            let batch = batch.ok_or_else(|| {
                Fault::Damaged("its columns have other rows than its footer says".to_owned())
            })?;
            group.unread = (0..batch.num_rows(), batch.get_array_memory_size());
            self.convert.load(batch).map_err(Fault::Format)?;
        }
        let unread = &mut group.unread.0;
        let given =
            self.convert.give(unread.clone(), above + to.position.row - unread.start as u64, to);
        unread.start += given;
        to.position.row += given as u64;
        self.group = Some(group);
        Ok(())
    }
}

impl<C: Convert> BlockScan for ParquetScan<C> {
    type Record = C::Record;

    fn read(&mut self, to: &mut Emitter<C::Record>) -> Result<bool, Fault> {
        let BlockPosition { block, row, .. } = to.position;
        if block >= self.end {
            return Ok(false);
        }
        let groups = self.footer.metadata().row_groups();
        let rows_of = |group: u64| groups[group as usize].num_rows().max(0) as u64;
        let (above, rows) = ((0..block).map(rows_of).fold(0, u64::saturating_add), rows_of(block));
        if row < rows
            && let Err(fault) = self.give(above, rows - row, to)
        {
            let (first, last) = (above.saturating_add(row + 1), above.saturating_add(rows));
            to.lose(&format!("its rows {first} to {last}"), fault)?;
            to.position.row = rows;
        }
        if to.position.row >= rows {
            (self.group, to.position) = (None, BlockPosition::at(block + 1));
        }
        Ok(to.position.block < self.end)
    }

    fn memory(&self) -> usize {
        // The other splits of the file may or may not share it.
        let footer = size_of_footer(&self.footer);
        footer + self.group.as_ref().map_or(0, |group| group.chunks.memory() + group.unread.1)
    }
}
