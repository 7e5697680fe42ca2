//! An array of words in a segment, of which a part can be read and checked by itself.

use serde::{Deserialize, Serialize};

use super::{CHECKSUM_BYTES, append_checksum, checked};
use crate::{DataFile, Result};

/// A *sheet* is this many words and their checksum. The last may have fewer.
pub const SHEET: usize = 64;
const SHEET_BYTES: usize = SHEET * 8 + CHECKSUM_BYTES;

/// How many sheets one read takes at most.
const SHEETS_AT_ONCE: usize = 512;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    pub offset: u64,
    pub words: usize,
}

impl Table {
    /// Appends `words` to `out`, whose first byte lies at `base`.
    pub fn write(words: &[u64], out: &mut Vec<u8>, base: u64) -> Self {
        let offset = base + out.len() as u64;
        for sheet in words.chunks(SHEET) {
            let start = out.len();
            out.extend(sheet.iter().flat_map(|word| word.to_le_bytes()));
            append_checksum(out, start, base + start as u64);
        }
        Self { offset, words: words.len() }
    }

    pub fn sheets(&self) -> usize {
        self.words.div_ceil(SHEET)
    }

    /// The words of up to `count` sheets, from the `first`.
    pub fn read(&self, file: &DataFile, first: usize, count: usize) -> Result<Vec<u64>> {
        let end = self.sheets().min(first.saturating_add(count));
        let mut words =
            Vec::with_capacity(self.words.min(end * SHEET).saturating_sub(first * SHEET));
        let (all, mut bytes) = (self.words * 8 + self.sheets() * CHECKSUM_BYTES, Vec::new());
        for first in (first..end).step_by(SHEETS_AT_ONCE) {
            let (from, to) = (first * SHEET_BYTES, end.min(first + SHEETS_AT_ONCE) * SHEET_BYTES);
            let start = self.offset + from as u64;
            file.read(start, to.min(all) - from, &mut bytes)?;
            for (sheet, offset) in bytes.chunks(SHEET_BYTES).zip((start..).step_by(SHEET_BYTES)) {
                let (sheet, _) = checked(sheet, file, offset)?.as_chunks();
                words.extend(sheet.iter().map(|word| u64::from_le_bytes(*word)));
            }
        }
        Ok(words)
    }
}
