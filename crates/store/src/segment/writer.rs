//! Writes sorted rows as segments.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::table::{SHEET, Table};
use super::{CHECKSUM_BYTES, Footer, LENGTH_BYTES, Segment, append_checksum, filter, prefix};
use crate::{DataFile, Error, PageFiles, Result, Row, Run, Slice, Spill, page};

/// A block is closed at this size. A lookup reads and checks a whole one.
const BLOCK_BYTES: usize = 1 << 10;

/// A file is written in aligned pieces of this size. Linux then caches it in pieces as large, among which
/// a read finds its own much sooner.
const PIECE_BYTES: usize = 1 << 20;

/// A segment is closed at this size, or once the writer holds so many words for its filter and wakes.
const SEGMENT_BYTES: u64 = 256 << 20;
const SEGMENT_WORDS: usize = 500_000;

const SMALL_RUN_ROWS: usize = 300_000;

/// Takes rows in order of position and then of key, and makes a [`Run`] of them.
pub struct RunWriter {
    spill: Arc<Spill>,
    segment_bytes: u64,
    open: Option<SegmentWriter>,
    slices: Vec<Slice>,
    /// In the segments that it has finished.
    rows: usize,
}

impl RunWriter {
    /// It makes no file before the first row.
    pub fn new(spill: Arc<Spill>) -> Self {
        let segment_bytes = SEGMENT_BYTES;
        Self { spill, segment_bytes, open: None, slices: Vec::new(), rows: 0 }
    }

    /// The same, with segments of at most about this size.
    pub(crate) fn with_segment_bytes(self, bytes: u64) -> Self {
        Self { segment_bytes: bytes.min(SEGMENT_BYTES), ..self }
    }

    /// Adds a row, whose pages lie in `files`.
    #[inline]
    pub fn add(&mut self, row: Row<'_>, files: &PageFiles) -> Result {
        if let Some(open) = &mut self.open
            && prefix(open.footer.last) != prefix(row.position)
            && open.out.len() - open.block_start >= BLOCK_BYTES
        {
            open.end_block()?;
            if open.is_full(self.segment_bytes) { self.end_segment()? } else { open.begin_block() }
        }
        self.open
            .get_or_insert_with(|| SegmentWriter::new(&self.spill, row.position))
            .add(row, files);
        Ok(())
    }

    /// Takes the segments that are full out of the run.
    pub(crate) fn take_finished(&mut self) -> Vec<Slice> {
        mem::take(&mut self.slices)
    }

    /// The run, which makes so many bytes of older runs obsolete.
    pub fn finish(mut self, obsoletes: u64) -> Result<Run> {
        self.open.as_mut().map(SegmentWriter::end_block).transpose()?;
        self.end_segment()?;
        Ok(Run { slices: self.slices, obsoletes })
    }

    fn end_segment(&mut self) -> Result {
        self.rows += self.open.as_ref().map_or(0, |open| open.positions.len());
        let bits =
            if self.rows < SMALL_RUN_ROWS { filter::BITS_IN_SMALL_RUNS } else { filter::BITS };
        let segment = self.open.take().map(|open| open.finish(bits)).transpose()?;
        self.slices
            .extend(segment.map(|segment| Slice { positions: segment.positions(), segment }));
        Ok(())
    }
}

struct SegmentWriter {
    file: Arc<DataFile>,
    /// What is not yet in the file. It begins at `written`.
    out: Vec<u8>,
    written: u64,
    /// Where in `out` the open block begins.
    block_start: usize,
    footer: Footer,
    positions: Vec<u64>,
    fences: Vec<u64>,
    wakes: [Vec<(i64, u64)>; 2],
    page_bytes: BTreeMap<u64, u64>,
    page_files: PageFiles,
}

impl SegmentWriter {
    fn new(spill: &Arc<Spill>, first: u64) -> Self {
        let mut writer = Self {
            file: DataFile::create(spill),
            out: Vec::new(),
            written: 0,
            block_start: 0,
            footer: Footer { first, ..Footer::default() },
            positions: Vec::new(),
            fences: Vec::new(),
            wakes: Default::default(),
            page_bytes: BTreeMap::new(),
            page_files: PageFiles::new(),
        };
        writer.begin_block();
        writer
    }

    fn is_full(&self, bytes: u64) -> bool {
        let words = self.positions.len() + 2 * self.wakes.iter().map(Vec::len).sum::<usize>();
        self.written + self.out.len() as u64 >= bytes || words >= SEGMENT_WORDS
    }

    #[inline]
    fn add(&mut self, row: Row<'_>, files: &PageFiles) {
        row.write(&mut self.out);
        self.positions.push(row.position);
        self.footer.last = row.position;
        self.footer.weight += row.weight();
        let Some(value) = row.value() else { return };
        for (wakes, time) in self.wakes.iter_mut().zip(value.times.wakes) {
            wakes.extend(time.map(|time| (time, row.position)));
        }
        for page in page::references(value.references) {
            *self.page_bytes.entry(page.file).or_default() += u64::from(page.len);
            self.page_files.entry(page.file).or_insert_with(|| files[&page.file].clone());
        }
    }

    fn begin_block(&mut self) {
        self.block_start = self.out.len();
        self.out.extend_from_slice(&[0; LENGTH_BYTES]);
    }

    fn end_block(&mut self) -> Result {
        let (start, offset) = (self.block_start, self.written + self.block_start as u64);
        let len = self.out.len() - start - LENGTH_BYTES;
        let end = offset + (LENGTH_BYTES + len + CHECKSUM_BYTES) as u64;
        let (end, len) = (u32::try_from(end).map_err(|_| Error::TooLarge(len))?, len as u32);
        self.out[start..start + LENGTH_BYTES].copy_from_slice(&len.to_le_bytes());
        append_checksum(&mut self.out, start, offset);
        self.fences.push(prefix(self.footer.last) << 32 | u64::from(end));
        self.write_pieces()
    }

    #[inline]
    fn write_pieces(&mut self) -> Result {
        match self.out.len() / PIECE_BYTES {
            0 => Ok(()),
            pieces => self.write(pieces * PIECE_BYTES),
        }
    }

    fn write(&mut self, bytes: usize) -> Result {
        self.file.append(&self.out[..bytes])?.expect("only this writer seals the file");
        self.written += bytes as u64;
        self.out.drain(..bytes);
        Ok(())
    }

    fn table(&mut self, words: &[u64]) -> Result<Table> {
        let table = Table::write(words, &mut self.out, self.written);
        self.write_pieces().map(|()| table)
    }

    fn finish(mut self, filter_bits: usize) -> Result<Arc<Segment>> {
        let (positions, fences) = (mem::take(&mut self.positions), mem::take(&mut self.fences));
        self.footer.filter = self.table(&filter::build(&positions, filter_bits))?;
        self.footer.fences = self.table(&fences)?;
        self.footer.summary = fences.chunks(SHEET).map(|sheet| sheet[sheet.len() - 1]).collect();
        for (clock, mut wakes) in mem::take(&mut self.wakes).into_iter().enumerate() {
            wakes.sort_unstable();
            self.footer.first_wakes[clock] = wakes.first().map(|(time, _)| *time);
            let words = Vec::from_iter(wakes.into_iter().flat_map(|(time, at)| [time as u64, at]));
            self.footer.wakes[clock] = self.table(&words)?;
        }
        self.footer.pages = mem::take(&mut self.page_bytes).into_iter().collect();

        let (start, offset) = (self.out.len(), self.written + self.out.len() as u64);
        chainring_codec::encode(&self.footer, &mut self.out).expect("a footer has only numbers");
        append_checksum(&mut self.out, start, offset);
        self.out.extend_from_slice(&offset.to_le_bytes());
        self.write(self.out.len())?;
        let Self { file, footer, page_files, .. } = self;
        page_files.values().chain([&file]).for_each(|file| _ = file.seal());
        Ok(Arc::new(Segment { file, footer, page_files }))
    }
}
