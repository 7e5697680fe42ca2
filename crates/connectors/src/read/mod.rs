//! Reading records, in any format, from files and pipes.
//!
//! - The enumerator is `discover`. It expands paths with `listing`, makes a `split` for each part
//!   of a file, and remembers the files in the `catalog`. Under `follow` it runs in repeated
//!   *rounds*.
//! - The `reader` reads a split through a `scan`, which feeds the bytes of an `input` to the
//!   format's [`Decoder`]. `records` emits the results, and `scan_cache` keeps recent scans open.

mod catalog;
mod decoder;
mod discover;
mod fault;
mod input;
mod known;
mod line_numbers;
mod listing;
mod loss;
mod pipe;
mod reader;
mod records;
mod restore;
mod scan;
mod scan_cache;
mod spill;
mod split;
mod text;

use std::time::Duration;

pub use decoder::{Decoder, HEADER_SAMPLE, Outcome, Rest, Step};
pub use discover::{SeenFiles, discover};
pub use listing::is_pipe;
pub use reader::{FileReader, FileSourceShared};
pub use scan::without_line_end;
pub use split::FileSplit;
pub use text::{Utf16, has_byte_order_mark, is_plain_text};

use crate::Rate;
use crate::notation::{EpochUnit, Notation};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub(crate) follow: Option<Duration>,
    pub(crate) rate: Option<Rate>,
    pub(crate) max_record_size: usize,
    pub(crate) split_size: u64,
    pub(crate) notation: Notation,
    pub(crate) epoch_unit: Option<EpochUnit>,
    pub(crate) utf16: Option<Utf16>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            follow: None,
            rate: None,
            max_record_size: 16 << 20,
            split_size: 32 << 20,
            notation: Notation::default(),
            epoch_unit: None,
            utf16: None,
        }
    }
}
