//! Turns rows in any order into runs.

use std::mem;
use std::sync::Arc;

use crate::{Page, PageFiles, PageWriter, Result, Row, Run, RunWriter, Times, Value};

/// A buffer grows by doubling to the first size, and then at once to its limit or the second.
/// Doubling on would leave as much again with the allocator.
const GROWN_BYTES: usize = 256 << 10;
const RESERVED_BYTES: usize = 64 << 20;

/// Gathers rows, each of another key, and writes a run whenever its buffer is full.
pub struct Sorter {
    pages: Arc<PageWriter>,
    limit: usize,
    rows: Vec<u8>,
    /// The position of each row, and where it is in `rows`.
    order: Vec<(u64, usize)>,
    files: PageFiles,
    obsoletes: u64,
    /// That of the row which was prepared last.
    body: Vec<u8>,
    runs: Vec<Run>,
}

impl Sorter {
    /// Its buffer takes about `limit` bytes.
    pub fn new(pages: Arc<PageWriter>, limit: usize) -> Self {
        Self {
            pages,
            limit,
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
        let whole = self.limit.min(RESERVED_BYTES);
        if self.rows.len() > GROWN_BYTES && self.rows.capacity() < whole {
            self.rows.reserve_exact(whole + GROWN_BYTES - self.rows.len());
        }
        self.order.push((position, self.rows.len()));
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
        let row = |at: usize| Row::read(&mut &self.rows[at..]).expect("it was written here");
        self.order.sort_unstable_by_key(|(position, _)| *position);
        let mut writer = RunWriter::new(self.pages.spill().clone());
        for alike in self.order.chunk_by_mut(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            alike.sort_unstable_by_key(|(_, at)| row(*at).key);
        }
        for next in self.order.chunks(64) {
            // The rows lie all over the buffer. In a loop of their own, the cache misses overlap.
            let bytes =
                next.iter().flat_map(|(_, at)| [self.rows.get(*at), self.rows.get(at + 64)]);
            std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte.unwrap_or(&0)));
            next.iter().try_for_each(|(_, at)| writer.add(row(*at), &self.files))?;
        }
        self.runs.push(writer.finish(mem::take(&mut self.obsoletes))?);
        self.rows.clear();
        self.order.clear();
        self.files.clear();
        Ok(())
    }
}
