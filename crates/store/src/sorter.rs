//! Turns rows in any order into runs.

use std::mem;
use std::sync::Arc;

use crate::{Page, PageFiles, PageWriter, Result, Row, Run, RunWriter, Times, Value};

/// A buffer grows by doubling to this size, and then at once to its limit. Doubling on would leave as
/// much again with the allocator.
const GROWN_BYTES: usize = 256 << 10;

/// Where a row begins in the buffer fits in these bits.
const OFFSET_MASK: u64 = (64 << 20) - 1;

/// Gathers rows, each of another key, and writes a run whenever its buffer is full.
pub struct Sorter {
    pages: Arc<PageWriter>,
    limit: usize,
    rows: Vec<u8>,
    /// The high bits of each row's position, and where it is in `rows`. Single words sort fastest.
    order: Vec<u64>,
    files: PageFiles,
    obsoletes: u64,
    /// That of the row which was prepared last.
    body: Vec<u8>,
    runs: Vec<Run>,
}

impl Sorter {
    /// Its buffer takes about `limit` bytes, and at most 64 MiB.
    pub fn new(pages: Arc<PageWriter>, limit: usize) -> Self {
        Self {
            pages,
            limit: limit.min(OFFSET_MASK as usize),
            rows: Vec::new(),
            order: Vec::new(),
            files: PageFiles::new(),
            obsoletes: 0,
            body: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Makes the row of an encoded key and state, so that the caller can decide whether to
    /// [add](Self::add_prepared) it.
    #[inline]
    pub fn prepare<'a>(
        &'a mut self,
        (position, key): (u64, &'a [u8]),
        value: Option<(Times, &[Page], &[u8])>,
    ) -> Result<Row<'a>> {
        match value {
            Some(value) => Value::encode(value, &self.pages, &mut self.files, &mut self.body)?,
            None => self.body.clear(),
        }
        Ok(Row { position, key, body: &self.body })
    }

    /// Adds the row that was prepared last, in place of an older one of the weight `replaced`.
    #[inline]
    pub fn add_prepared(&mut self, (position, key): (u64, &[u8]), replaced: u64) -> Result {
        let row = Row { position, key, body: &self.body };
        self.obsoletes += replaced + if row.body.is_empty() { row.weight() } else { 0 };
        if self.rows.len() > GROWN_BYTES && self.rows.capacity() < self.limit {
            self.rows.reserve_exact(self.limit + GROWN_BYTES - self.rows.len());
        }
        self.order.push(position & !OFFSET_MASK | self.rows.len() as u64);
        row.write(&mut self.rows);
        if self.rows.len() + size_of_val(&self.order[..]) < self.limit {
            Ok(())
        } else {
            self.write_run()
        }
    }

    /// The runs of all rows.
    pub fn finish(mut self) -> Result<Vec<Run>> {
        if !self.order.is_empty() {
            self.write_run()?;
        }
        Ok(self.runs)
    }

    fn write_run(&mut self) -> Result {
        let rest = |entry: &u64| &self.rows[(entry & OFFSET_MASK) as usize..];
        let row = |entry: &u64| Row::read(&mut rest(entry)).expect("it was written here");
        self.order.sort_unstable();
        for alike in self.order.chunk_by_mut(|a, b| a ^ b <= OFFSET_MASK) {
            alike.sort_unstable_by_key(|entry| (row(entry).position, row(entry).key));
        }
        let mut writer = RunWriter::new(self.pages.spill().clone());
        for next in self.order.chunks(64) {
            // The rows lie all over the buffer. In a loop of their own, the cache misses overlap.
            let ends = |row: &[u8]| row[0] ^ row.get(64).unwrap_or(&0);
            std::hint::black_box(next.iter().fold(0, |all, entry| all ^ ends(rest(entry))));
            next.iter().try_for_each(|entry| writer.add(row(entry), &self.files))?;
        }
        self.runs.push(writer.finish(mem::take(&mut self.obsoletes))?);
        self.rows.clear();
        self.order.clear();
        self.files.clear();
        Ok(())
    }
}
