//! Reads several runs as one.

use std::vec;

use crate::segment::Rows;
use crate::{Result, Row, Run, Segment, Slice};

/// The newest row of each key in some runs, in order. Tombstones are among them.
pub struct Scan {
    /// The oldest first. Those that have ended are removed.
    cursors: Vec<Cursor>,
    /// The cursor whose row was given last.
    given: Option<usize>,
    hidden: u64,
}

struct Cursor {
    /// Of the row at hand.
    position: u64,
    rows: Rows,
    later: vec::IntoIter<Slice>,
}

impl Cursor {
    /// Goes to the next row, and says whether there is one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(position) = self.rows.advance()? {
                self.position = position;
                return Ok(true);
            }
            let Some(slice) = self.later.next() else { return Ok(false) };
            self.rows = Rows::new(slice)?;
        }
    }
}

impl Scan {
    /// Of `runs`, the oldest first.
    pub fn new<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Result<Self> {
        let mut cursors = Vec::new();
        for run in runs {
            let mut later = run.slices.clone().into_iter();
            let Some(first) = later.next() else { continue };
            let mut cursor = Cursor { position: 0, rows: Rows::new(first)?, later };
            if cursor.advance()? {
                cursors.push(cursor);
            }
        }
        Ok(Self { cursors, given: None, hidden: 0 })
    }

    /// The next row, with the segment that knows its pages.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(Row<'_>, &Segment)>> {
        if let Some(given) = self.given.take() {
            self.advance(given)?;
        }
        while let Some((first, hidden)) = self.choose() {
            let Some(hidden) = hidden else {
                self.given = Some(first);
                let rows = &self.cursors[first].rows;
                return Ok(Some((rows.row(), &rows.segment)));
            };
            self.hidden += self.cursors[hidden].rows.row().weight();
            self.advance(hidden)?;
        }
        Ok(None)
    }

    /// The weight of the rows so far that a newer one has hidden.
    pub(crate) fn hidden(&self) -> u64 {
        self.hidden
    }

    /// The newest cursor at the first key, and an older one at the same key.
    #[inline]
    fn choose(&self) -> Option<(usize, Option<usize>)> {
        let (mut first, mut hidden) = (0, None);
        let mut lowest = self.cursors.first()?.position;
        for (index, cursor) in self.cursors.iter().enumerate().skip(1) {
            if cursor.position < lowest {
                (first, hidden, lowest) = (index, None, cursor.position);
            } else if cursor.position == lowest {
                match cursor.rows.row().key.cmp(self.cursors[first].rows.row().key) {
                    std::cmp::Ordering::Less => (first, hidden) = (index, None),
                    std::cmp::Ordering::Equal => (first, hidden) = (index, Some(first)),
                    std::cmp::Ordering::Greater => {}
                }
            }
        }
        Some((first, hidden))
    }

    #[inline]
    fn advance(&mut self, index: usize) -> Result {
        if !self.cursors[index].advance()? {
            self.cursors.remove(index);
        }
        Ok(())
    }
}
