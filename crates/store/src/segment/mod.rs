//! An immutable file of rows, in order of position and then of key.
//!
//! It is made for reading one key: a filter says whether the key may be there, a fence says in which
//! block, and a block is small. Filter and fences may be in memory or not. Every part has a checksum.

mod filter;
mod reader;
mod table;
mod writer;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use filter::Probe;
pub(crate) use reader::{Index, Rows};
use table::Table;
pub use writer::RunWriter;

use crate::{DataFile, Page, PageFiles, Positions, Result, Value, page, varint};

const CHECKSUM_BYTES: usize = 8;

/// A block begins with the length of its rows.
const LENGTH_BYTES: usize = 4;

/// A sorted file of rows, with the files of their pages.
#[derive(Debug)]
pub struct Segment {
    file: Arc<DataFile>,
    footer: Footer,
    page_files: PageFiles,
}

/// The end of a segment. These names are stored.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Footer {
    /// The positions of its first and last rows.
    first: u64,
    last: u64,
    /// The sum of its rows' weights.
    weight: u64,
    /// The blocks end where this begins.
    filter: Table,
    /// A word for each block: the [`prefix`] of its last row, and in the low half where it ends.
    fences: Table,
    /// The last word of each sheet of `fences`.
    summary: Vec<u64>,
    /// By clock, two words for each row that has a wake: its time and its position, in that order.
    wakes: [Table; 2],
    first_wakes: [Option<i64>; 2],
    /// The id of each file of pages, and the bytes in it that rows refer to.
    pages: Vec<(u64, u64)>,
}

/// The high half of a position. The rows of one lie in one block, so that a lookup reads no second.
#[inline]
fn prefix(position: u64) -> u64 {
    position >> 32
}

/// Appends the checksum of the bytes from `start`, which will lie at `offset`.
fn append_checksum(out: &mut Vec<u8>, start: usize, offset: u64) {
    let checksum = xxh3_64_with_seed(&out[start..], offset);
    out.extend_from_slice(&checksum.to_le_bytes());
}

/// The part before its checksum, if that is right for `offset` in `file`.
#[inline]
fn checked<'a>(part: &'a [u8], file: &DataFile, offset: u64) -> Result<&'a [u8]> {
    match part.split_last_chunk::<CHECKSUM_BYTES>() {
        Some((bytes, sum)) if xxh3_64_with_seed(bytes, offset) == u64::from_le_bytes(*sum) => {
            Ok(bytes)
        }
        _ => Err(file.fails_checksum(offset)),
    }
}

impl Segment {
    /// Reads its footer. `files` must have those of its pages.
    pub fn open(file: Arc<DataFile>, files: &PageFiles) -> Result<Arc<Self>> {
        let (end, mut bytes) = (file.bytes().saturating_sub(8), Vec::new());
        file.read(end, 8, &mut bytes)?;
        let start = varint::take_word(&mut &bytes[..]).unwrap_or(end).min(end);
        file.read(start, (end - start) as usize, &mut bytes)?;
        let footer: Footer = chainring_codec::from_slice(checked(&bytes, &file, start)?)
            .map_err(|error| file.damaged(error))?;
        let page_files = footer.pages.iter().map(|(id, _)| Some((*id, files.get(id)?.clone())));
        let page_files = page_files.collect::<Option<_>>();
        let page_files =
            page_files.ok_or_else(|| file.damaged("a file of its pages is missing"))?;
        Ok(Arc::new(Self { file, footer, page_files }))
    }

    /// Its own file.
    pub fn file(&self) -> &Arc<DataFile> {
        &self.file
    }

    /// Each file of its pages, and the bytes there that it refers to.
    pub fn page_files(&self) -> impl Iterator<Item = (&Arc<DataFile>, u64)> {
        self.footer.pages.iter().map(|(id, bytes)| (&self.page_files[id], *bytes))
    }

    /// The pages of one of its rows.
    #[inline]
    pub fn pages(&self, value: &Value<'_>) -> Result<Vec<Page>> {
        if value.references.is_empty() {
            return Ok(Vec::new());
        }
        let place =
            |it: &page::Reference| Some((self.page_files.get(&it.file)?.clone(), it.offset));
        page::pages(&mut page::references(value.references), u64::MAX, &place)
            .ok_or_else(|| self.file.damaged("a row names an unknown file of pages"))
    }

    /// From its first row to its last.
    pub fn positions(&self) -> Positions {
        self.footer.first..=self.footer.last
    }

    pub(crate) fn weight(&self) -> u64 {
        self.footer.weight
    }

    pub(crate) fn files_of_pages(&self) -> &PageFiles {
        &self.page_files
    }
}
