//! Reading records, in any format, from files, objects and pipes.
//!
//! - The enumerator is `discover`. It expands paths with `listing`, makes a `split` for each part
//!   of a file, and remembers the files. Under `follow` it runs in repeated *rounds*. Local text
//!   may grow and be rotated, which the `catalog` follows. All other files are `objects`.
//! - A `known` file is read by range or as a stream, from a disk or from S3.
//! - The `reader` reads a split of text through a `scan`, which feeds the bytes of an `input` to the
//!   format's [`Decoder`]. `records` emits the results, and `scan_cache` keeps recent scans open.
//! - Parquet and Avro are read in `blocks`.

mod absence;
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) mod blocks;
mod catalog;
mod decoder;
mod discover;
mod fault;
mod input;
mod known;
mod line_numbers;
mod listing;
mod loss;
mod objects;
mod order;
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
pub use fault::Fault;
pub use known::KnownFile;
pub use listing::{has_wildcard, is_pipe};
pub use reader::{FileReader, FileSourceShared};
pub use scan::without_line_end;
pub use split::FileSplit;
pub use text::{Utf16, has_byte_order_mark, is_plain_text};

use crate::Rate;
use crate::notation::{EpochUnit, Notation};
use crate::timestamp::zone::ZoneOption;

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub(crate) follow: Option<Duration>,
    pub(crate) rate: Option<Rate>,
    pub(crate) max_record_size: usize,
    #[cfg(any(feature = "avro", feature = "parquet"))]
    pub(crate) max_block_size: u64,
    pub(crate) split_size: u64,
    pub(crate) has_folder_fields: bool,
    pub(crate) notation: Notation,
    pub(crate) epoch_unit: Option<EpochUnit>,
    pub(crate) time_zone: ZoneOption,
    pub(crate) utf16: Option<Utf16>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            follow: None,
            rate: None,
            max_record_size: 16 << 20,
            #[cfg(any(feature = "avro", feature = "parquet"))]
            max_block_size: 256 << 20,
            split_size: 32 << 20,
            has_folder_fields: true,
            notation: Notation::default(),
            epoch_unit: None,
            time_zone: ZoneOption::default(),
            utf16: None,
        }
    }
}
