//! Reading records, in any format, from files and pipes.
//!
//! `discover` turns a `listing` into `split`s, and remembers their files in a `catalog`. The
//! `reader` has `kept` a `scan` for the few splits that it has read lately. A scan feeds the bytes
//! of an `input` to the format's [`Decoder`], and `records` hands on what comes out.

mod catalog;
mod decoder;
mod discover;
mod fault;
mod input;
mod kept;
mod known;
mod line_numbers;
mod listing;
mod loss;
mod pipe;
mod reader;
mod records;
mod restore;
mod scan;
mod spill;
mod split;
mod text;

use std::time::Duration;

pub use decoder::{Decoder, HEADER_SAMPLE, Outcome, Rest, Step};
pub use discover::{SeenFiles, discover};
pub use listing::is_pipe;
pub use reader::{FileReader, FileSourceShared};
pub use scan::unended;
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
