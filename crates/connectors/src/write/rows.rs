//! Formats in which a record is a run of bytes: the text formats, and Avro.

use chainring_chain::Fallible;

use super::staged::{Buffer, Packing, Segment};
use super::{Format, Output};
use crate::message::permanent;

/// A format's way of writing records.
pub trait Encoder<T>: Send + 'static {
    /// Appends what goes before `first` at the start of an output.
    fn header(&mut self, _first: &T, _out: &mut Vec<u8>) -> Fallible {
        Ok(())
    }

    /// The end of a part file's name, from the dot on. It is asked after the header.
    fn extension(&self) -> String;

    /// Appends a record and its line end, or refuses one that would not be read back unchanged.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible;

    /// Appends the record's folders by field, each with its `/`.
    fn folders(&mut self, _record: &T, _path: &mut String) -> Fallible {
        Ok(())
    }
}

/// About how many bytes of rows are compressed together.
pub(super) const BLOCK: usize = 1 << 20;

pub struct RowFormat<E> {
    encoder: E,
    packing: Packing,
    has_header: bool,
    folders: String,
}

impl<E> RowFormat<E> {
    pub(crate) fn new(encoder: E, packing: Packing) -> Fallible<Self> {
        if matches!(packing, Packing::Text(super::Compression::Snappy)) {
            return Err(permanent(
                "text is compressed with `Gzip` or `Zstd`, and not with `Snappy`",
            ));
        }
        Ok(Self { encoder, packing, has_header: false, folders: String::new() })
    }
}

impl<T, E: Encoder<T>> Format<T> for RowFormat<E> {
    type Buffer = Rows;

    fn packing(&self) -> Packing {
        self.packing
    }

    #[inline]
    fn write(&mut self, record: T, time: Option<i64>, to: &mut Output<Rows>) -> Fallible {
        let Self { encoder, has_header, folders, .. } = self;
        let writer = match to {
            Output::InPlace(writer) => return writer.write(encoder, &record),
            Output::Stdout(writer) => return writer.write(encoder, &record),
            Output::Staged(writer) => writer,
        };
        folders.clear();
        encoder.folders(&record, folders)?;
        if !std::mem::replace(has_header, true) {
            let mut header = Vec::new();
            encoder.header(&record, &mut header)?;
            writer.describe_files(&encoder.extension(), header);
        }
        writer.append(folders, time, |rows| {
            rows.count += 1;
            encoder.encode(&record, &mut rows.bytes)
        })
    }
}

#[derive(Default)]
pub struct Rows {
    bytes: Vec<u8>,
    count: u64,
}

impl Buffer for Rows {
    const FULL: Option<usize> = Some(BLOCK);

    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn seal(self, packing: Packing) -> Fallible<Segment> {
        let raw = Segment { bytes: self.bytes, rows: self.count, is_packed: false };
        if raw.bytes.len() < BLOCK / 4 { Ok(raw) } else { packing.pack_rows(raw) }
    }
}
