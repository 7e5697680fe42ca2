//! Reading records, in any format, from files and pipes.
//!
//! `discover` turns paths into `split`s. The `reader` has `kept` a `scan` for the few that it has
//! read lately. A scan feeds the bytes of an `input` to the format's [`Decoder`].

mod decoder;
mod discover;
mod input;
mod kept;
mod line_numbers;
mod pipe;
mod reader;
mod scan;
mod split;
mod text;

use std::time::Duration;

pub use decoder::{Decoder, HEADER_SAMPLE, Outcome, Rest, Step};
pub use discover::{SeenFiles, discover, is_pipe};
pub use reader::{FileReader, Shared};
pub use scan::unended;
pub use split::FileSplit;
pub use text::{has_byte_order_mark, is_plain_text};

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
        }
    }
}
