//! Finds the rows of one position in a segment, or reads them all in order.

use std::ops::Range;
use std::sync::Arc;

use super::table::{SHEET, Table};
use super::{CHECKSUM_BYTES, LENGTH_BYTES, Probe, Segment, checked, prefix};
use crate::{Clock, Positions, Result, Row, Slice};

/// How much a scan reads at once.
const SCAN_BYTES: u64 = 128 << 10;

/// What one reader keeps in memory of a segment's filter and fences. The rest it reads as needed.
#[derive(Default)]
pub(crate) struct Index {
    filter: Option<Vec<u64>>,
    fences: Option<Vec<u64>>,
}

impl Index {
    pub fn bytes(&self) -> usize {
        [&self.filter, &self.fences].into_iter().flatten().map(|words| words.len() * 8).sum()
    }

    /// Has the filter in memory if it fits in `room`, and takes it from that.
    pub fn fit_filter(&mut self, segment: &Segment, room: &mut usize) -> Result {
        fit(&mut self.filter, segment, segment.footer.filter, room)
    }

    /// The same for the fences.
    pub fn fit_fences(&mut self, segment: &Segment, room: &mut usize) -> Result {
        fit(&mut self.fences, segment, segment.footer.fences, room)
    }

    /// False if it is certain, without a read, that the segment has no row at the position.
    #[inline]
    pub fn may_have(&self, probe: &Probe) -> bool {
        self.filter.as_ref().is_none_or(|filter| probe.passes(filter))
    }

    /// The same for many, in a loop in which nothing waits for an earlier answer.
    #[inline]
    pub fn may_have_each(&self, probes: impl Iterator<Item = Probe>, answers: &mut Vec<u8>) {
        answers.clear();
        match self.filter.as_deref() {
            Some(filter) => answers.extend(probes.map(|probe| u8::from(probe.passes(filter)))),
            None => answers.extend(probes.map(|_| 1)),
        }
    }

    /// One sheet of the fences, if they are in memory.
    #[inline]
    pub fn sheet_of_fences(&self, sheet: usize) -> Option<&[u64]> {
        Some(self.fences.as_ref()?.chunks(SHEET).nth(sheet).unwrap_or_default())
    }
}

fn fit(held: &mut Option<Vec<u64>>, segment: &Segment, table: Table, room: &mut usize) -> Result {
    match room.checked_sub(table.words * 8) {
        Some(left) if held.is_some() => *room = left,
        Some(left) => (*held, *room) = (Some(table.read(&segment.file, 0, usize::MAX)?), left),
        None => *held = None,
    }
    Ok(())
}

impl Segment {
    /// Reads the block that has any rows at `position` into `buffer`, and says where its rows are.
    /// The position has passed [`Index::may_have`].
    pub(crate) fn block(
        &self,
        index: &Index,
        position: u64,
        buffer: &mut Vec<u8>,
    ) -> Result<Range<usize>> {
        if index.filter.is_none() {
            let probe = Probe::of(position);
            let word = probe.word(self.footer.filter.words);
            let sheet = self.footer.filter.read(&self.file, word / SHEET, 1)?;
            if !probe.fits(sheet[word % SHEET]) {
                return Ok(0..0);
            }
        }
        let Some((offset, len)) = self.fence(index, position)? else { return Ok(0..0) };
        self.file.read(offset, len, buffer)?;
        Ok(LENGTH_BYTES..checked(buffer, &self.file, offset)?.len())
    }

    /// The first sheet of fences that reaches `position`.
    #[inline]
    pub(crate) fn sheet_at(&self, position: u64) -> usize {
        self.footer.summary.partition_point(|fence| prefix(*fence) < prefix(position))
    }

    /// The offset and the length of the first block that reaches `position`.
    fn fence(&self, index: &Index, position: u64) -> Result<Option<(u64, usize)>> {
        let sheet = self.sheet_at(position);
        let read;
        let words = match index.sheet_of_fences(sheet) {
            Some(words) => words,
            None => {
                read = self.footer.fences.read(&self.file, sheet, 1)?;
                &read
            }
        };
        let at = words.partition_point(|fence| prefix(*fence) < prefix(position));
        let previous = words[..at].last().or(self.footer.summary[..sheet].last());
        let start = previous.map_or(0, |fence| *fence as u32);
        Ok(words.get(at).map(|fence| (start.into(), (*fence as u32 - start) as usize)))
    }

    /// The time of its first wake.
    pub(crate) fn first_wake(&self, clock: Clock) -> Option<i64> {
        self.footer.first_wakes[clock as usize]
    }

    /// The times and positions in one sheet of wakes. None follow the last.
    pub(crate) fn wakes(&self, clock: Clock, sheet: usize) -> Result<Vec<(i64, u64)>> {
        let words = self.footer.wakes[clock as usize].read(&self.file, sheet, 1)?;
        Ok(words.as_chunks().0.iter().map(|[time, position]| (*time as i64, *position)).collect())
    }
}

/// The rows of a slice, in order.
pub(crate) struct Rows {
    pub segment: Arc<Segment>,
    positions: Positions,
    /// Whole blocks and the start of another, from `offset` in the file.
    buffer: Vec<u8>,
    offset: u64,
    /// In the buffer: the row at hand, the end of its block's rows, and the next block.
    row: Range<usize>,
    rows_end: usize,
    next_block: usize,
}

impl Rows {
    /// It stands before the first row.
    pub fn new(Slice { segment, positions }: Slice) -> Result<Self> {
        let first = segment.fence(&Index::default(), *positions.start())?;
        let offset = first.map_or(segment.footer.filter.offset, |(offset, _)| offset);
        Ok(Self {
            segment,
            positions,
            buffer: Vec::new(),
            offset,
            row: 0..0,
            rows_end: 0,
            next_block: 0,
        })
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        Row::read(&mut &self.buffer[self.row.clone()]).expect("it has been read before")
    }

    /// Goes to the next row, and gives its position.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<u64>> {
        loop {
            let mut rest = &self.buffer[self.row.end..self.rows_end];
            match Row::read(&mut rest) {
                Some(Row { position, .. }) => {
                    self.row = self.row.end..self.rows_end - rest.len();
                    if position >= *self.positions.start() {
                        return Ok(Some(position).filter(|it| it <= self.positions.end()));
                    }
                }
                None => {
                    if !self.enter_next_block()? {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn enter_next_block(&mut self) -> Result<bool> {
        let (file, offset) = (&self.segment.file, self.offset + self.next_block as u64);
        let left = self.segment.footer.filter.offset - offset;
        if left == 0 {
            return Ok(false);
        }
        let size = |rest: &[u8]| {
            let len = rest.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
            LENGTH_BYTES + len + CHECKSUM_BYTES
        };
        // A second round reads a block that is larger than the usual buffer.
        while let rest = &self.buffer[self.next_block..]
            && size(rest) > rest.len()
        {
            let wanted = size(rest) as u64;
            if wanted > left {
                return Err(file.fails_checksum(offset));
            }
            file.read(offset, wanted.max(SCAN_BYTES).min(left) as usize, &mut self.buffer)?;
            (self.offset, self.next_block) = (offset, 0);
        }
        let (start, size) = (self.next_block, size(&self.buffer[self.next_block..]));
        self.rows_end = start + checked(&self.buffer[start..start + size], file, offset)?.len();
        (self.row, self.next_block) = (start + LENGTH_BYTES..start + LENGTH_BYTES, start + size);
        Ok(true)
    }
}
