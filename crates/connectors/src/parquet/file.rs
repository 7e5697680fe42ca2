//! A Parquet file's bytes, as the `parquet` crate asks for them.
//!
//! That crate allocates whatever size a footer or a page's header claims, so those are checked here
//! before it sees them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::{Buf, Bytes};
use chainring_chain::catch_panic;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use crate::read::blocks::too_large;
use crate::read::{Fault, KnownFile};

const MAGIC: &[u8] = b"PAR1";

/// Most footers are in this much of a file's end.
const TAIL: u64 = 64 << 10;

/// A page's header is within this many bytes, unless its statistics hold long values.
const PAGE_HEADER: u64 = 16 << 10;

/// Calls the `parquet` crate, which may also panic at a damaged file.
pub(super) fn guarded<T, E: ToString>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Fault> {
    let outcome = catch_panic(call).map_err(|panic| panic.to_string());
    outcome.and_then(|it| it.map_err(|error| error.to_string())).map_err(Fault::Damaged)
}

pub(super) fn read_footer(file: &KnownFile, limit: u64) -> Result<ArrowReaderMetadata, Fault> {
    let mut tail = file.read(file.length.saturating_sub(TAIL)..file.length)?;
    let Some((&size, end)) = tail.last_chunk::<8>().and_then(|it| it.split_first_chunk::<4>())
    else {
        return Err(Fault::CutOff);
    };
    if end == b"PARE" {
        return Err(Fault::Format("it is encrypted".to_owned()));
    } else if end != MAGIC {
        let is_parquet = file.read(0..4)? == MAGIC;
        return Err(if is_parquet {
            Fault::CutOff
        } else {
            Fault::Format("it is not a Parquet file".to_owned())
        });
    }
    let size = u64::from(u32::from_le_bytes(size));
    if size > limit {
        return Err(too_large("its footer", size, limit));
    } else if size + 12 > file.length {
        return Err(Fault::Damaged(format!(
            "its footer claims {size} of its {} bytes",
            file.length
        )));
    } else if size + 8 > tail.len() as u64 {
        tail = file.read(file.length - size - 8..file.length)?;
    }
    let footer = &tail[tail.len() - 8 - size as usize..tail.len() - 8];
    guarded(|| {
        // Without a writer's hints, equal columns have equal types in all files.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(footer)?);
        let plain = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;
        let mut leaves = plain.parquet_schema().columns().iter().map(|it| it.physical_type());
        let fields = plain.schema().fields().iter().map(|it| int96_as_micros(it, &mut leaves));
        let schema = Schema::new(Vec::from_iter(fields));
        if schema.fields() == plain.schema().fields() {
            return Ok(plain.clone());
        }
        ArrowReaderMetadata::try_new(metadata, options.with_schema(schema.into()))
    })
}

/// In nanoseconds, a year before 1677 or after 2262 would wrap, and 9999 often stands for "never".
fn int96_as_micros(field: &FieldRef, leaves: &mut dyn Iterator<Item = PhysicalType>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(int96_as_micros(item, leaves)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(int96_as_micros(entry, leaves), *is_sorted)
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| int96_as_micros(it, leaves)).collect())
        }
        _ if leaves.next() == Some(PhysicalType::INT96) => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The chunks of some columns in one row group. Clones share their state.
#[derive(Clone)]
pub(super) struct Chunks(Arc<Inner>);

struct Inner {
    file: KnownFile,
    /// Each chunk's range in the file, with the most that one of its pages can unpack to.
    chunks: Vec<(Range<u64>, u64)>,
    limit: u64,
    read_ahead: u64,
    /// For each chunk, the bytes that were last fetched, with their offset.
    windows: Mutex<Vec<(u64, Bytes)>>,
    /// The cause of an error, which the `parquet` crate would turn into text.
    fault: Mutex<Option<Fault>>,
}

impl Chunks {
    /// It holds about so much `memory`, or one page of each column.
    pub fn new(
        file: &KnownFile,
        columns: &[&ColumnChunkMetaData],
        limit: u64,
        memory: usize,
    ) -> Result<Self, Fault> {
        let chunk = |column: &&ColumnChunkMetaData| {
            let (start, length) = guarded(|| Ok::<_, String>(column.byte_range()))?;
            // Some writers get the total wrong, so a page of a usual size is not held to it.
            let largest_page = (column.uncompressed_size().max(16 << 20) as u64).min(limit);
            match start.checked_add(length).filter(|end| *end <= file.length) {
                Some(end) => Ok((start..end, largest_page)),
                None => Err(Fault::Damaged(format!(
                    "column {} ends beyond the file",
                    column.column_path()
                ))),
            }
        };
        let chunks: Vec<_> = columns.iter().map(chunk).collect::<Result<_, _>>()?;
        // A request to S3 costs about as much as a megabyte.
        let read_ahead = if file.is_on_s3() {
            (memory / 4 / chunks.len().max(1)).min(4 << 20) as u64
        } else {
            0
        };
        let mut windows = vec![Default::default(); chunks.len()];
        let start = chunks.iter().map(|it| it.0.start).min().unwrap_or(0);
        let end = chunks.iter().map(|it| it.0.end).max().unwrap_or(0);
        if end - start <= read_ahead.clamp(TAIL, 1 << 20) {
            windows.fill((start, Bytes::from(file.read(start..end)?)));
        }
        let (windows, fault) = (Mutex::new(windows), Mutex::default());
        Ok(Self(Arc::new(Inner { file: file.clone(), chunks, limit, read_ahead, windows, fault })))
    }

    /// What lies behind an error of the `parquet` crate, if that came from here.
    pub fn explain(&self, error: Fault) -> Fault {
        self.0.fault.lock().take().unwrap_or(error)
    }

    /// About what it and the decoders of its columns hold.
    pub fn memory(&self) -> usize {
        const PAGE_AND_DICTIONARY: u64 = 3 << 20;
        let of_chunk = |(range, _): &(Range<u64>, _)| {
            (4 * (range.end - range.start)).min(PAGE_AND_DICTIONARY + self.0.read_ahead)
        };
        self.0.chunks.iter().map(|chunk| of_chunk(chunk) as usize + (16 << 10)).sum()
    }

    fn fail(&self, fault: Fault) -> ParquetError {
        ParquetError::General(self.0.fault.lock().insert(fault).to_string())
    }
}

impl Inner {
    /// Up to `length` bytes from `start` on, within one chunk, and that chunk's largest page.
    fn fetch(&self, start: u64, length: u64) -> Result<(Bytes, u64), Fault> {
        // An empty page may stand at the very end of its chunk.
        let at = self.chunks.iter().position(|it| it.0.contains(&start) || length == 0);
        let at = at.ok_or_else(|| Fault::Damaged("a page lies outside its column".to_owned()))?;
        let (chunk, largest_page) = &self.chunks[at];
        if length == 0 {
            return Ok((Bytes::new(), *largest_page));
        }
        let (end, (offset, window)) = (chunk.end.min(start + length), &mut self.windows.lock()[at]);
        if start < *offset || end > *offset + window.len() as u64 {
            // The next header comes with it.
            let ahead = chunk.end.min((end + PAGE_HEADER).max(start + self.read_ahead));
            (*offset, *window) = (start, self.file.read(start..ahead)?.into());
        }
        Ok((window.slice((start - *offset) as usize..(end - *offset) as usize), *largest_page))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file.length
    }
}

impl ChunkReader for Chunks {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> ParquetResult<PageHeader> {
        Ok(PageHeader { chunks: self.clone(), start, offset: start, fetched: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self.0.fetch(start, length as u64) {
            Ok((bytes, _)) if bytes.len() == length => Ok(bytes),
            Ok(_) => Err(self.fail(Fault::Damaged("a page ends beyond its column".to_owned()))),
            Err(fault) => Err(self.fail(fault)),
        }
    }
}

/// The `parquet` crate reads only the headers of pages from this, though it asks for one elsewhere too.
pub(super) struct PageHeader {
    chunks: Chunks,
    start: u64,
    /// Where `fetched` ends.
    offset: u64,
    fetched: Bytes,
}

impl PageHeader {
    fn fetch(&mut self) -> Result<(), Fault> {
        let (bytes, largest_page) = self.chunks.0.fetch(self.offset, PAGE_HEADER)?;
        if self.offset == self.start {
            check_page(&bytes, largest_page, self.chunks.0.limit)?;
        }
        (self.offset, self.fetched) = (self.offset + bytes.len() as u64, bytes);
        Ok(())
    }
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() {
            self.fetch().map_err(|fault| self.chunks.fail(fault))?;
        }
        Buf::reader(&mut self.fetched).read(buffer)
    }
}

/// In Thrift's compact form, a header starts with its type, its size unpacked and packed, and
/// perhaps a checksum. For a dictionary, the number of its values follows.
fn check_page(mut header: &[u8], largest: u64, limit: u64) -> Result<(), Fault> {
    const NEXT_INTEGER: u8 = 0x15;
    const DICTIONARY_PAGE: u64 = 2;
    fn integer(rest: &mut &[u8]) -> Option<u64> {
        let digits = rest.strip_prefix(&[NEXT_INTEGER])?;
        let (digits, after) = digits.split_at(digits.iter().take(5).position(|it| *it < 0x80)? + 1);
        *rest = after;
        Some(digits.iter().rev().fold(0, |sum, digit| sum << 7 | u64::from(digit & 0x7F)) >> 1)
    }
    let [Some(kind), Some(unpacked), Some(packed), _checksum] =
        [(); 4].map(|()| integer(&mut header))
    else {
        return Err(Fault::Damaged("a page has no header".to_owned()));
    };
    let size = unpacked.max(packed);
    if size > limit {
        return Err(too_large("a page", size, limit));
    }
    let values =
        header.get(1..).filter(|_| kind == DICTIONARY_PAGE).and_then(|mut it| integer(&mut it));
    if unpacked > largest || values.is_some_and(|values| values > 8 * unpacked) {
        return Err(Fault::Damaged("a page claims more than its column has".to_owned()));
    }
    Ok(())
}
