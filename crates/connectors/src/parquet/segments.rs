//! The segments of a Parquet part, and the file that is made of them.
//!
//! A large segment is a Parquet file of its own, whose row groups are copied as they are. A small
//! one is in Arrow's stream format, and shares a row group with its neighbours.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use chainring_chain::Fallible;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::Compression;
use crate::write::staged::{Segment, Segments};

/// Rows that take this many bytes in memory are worth a row group.
const ROW_GROUP: usize = 8 << 20;

/// Encoders take about this much before they hold any row.
const LEAST_MEMORY: usize = 4 << 20;

/// A writer of one file in memory.
pub(super) fn writer(
    schema: SchemaRef,
    compression: Compression,
) -> Result<ArrowWriter<Vec<u8>>, ParquetError> {
    let codec = match compression {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Zstd => Codec::ZSTD(Default::default()),
        Compression::Snappy => Codec::SNAPPY,
    };
    // The indexes of pages would not survive the copy.
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))
}

pub(super) fn to_stream(batches: &[RecordBatch]) -> Result<Vec<u8>, ArrowError> {
    let options = IpcWriteOptions::try_new(8, false, arrow_ipc::MetadataVersion::V5)?;
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), batches[0].schema_ref(), options)?;
    batches.iter().try_for_each(|batch| stream.write(batch))?;
    stream.into_inner()
}

/// `batches` are not empty, and take about `size` bytes.
pub(super) fn seal(
    batches: &[RecordBatch],
    size: usize,
    compression: Compression,
) -> Fallible<Segment> {
    let (rows, is_packed) =
        (batches.iter().map(|it| it.num_rows() as u64).sum(), size >= ROW_GROUP);
    let bytes = if is_packed {
        let mut file = writer(batches[0].schema(), compression)?;
        batches.iter().try_for_each(|batch| file.write(batch))?;
        file.into_inner()?
    } else {
        to_stream(batches)?
    };
    Ok(Segment { bytes, rows, is_packed })
}

/// A row group that it makes of small segments takes about so much `memory`.
pub(crate) fn join(
    segments: Segments,
    compression: Compression,
    memory: usize,
    file: &mut (dyn Write + Send),
) -> Fallible {
    let (mut joined, mut small) =
        (Joined { file: Some(file), writer: None }, None::<ArrowWriter<Vec<u8>>>);
    for segment in segments {
        let Segment { bytes, is_packed, .. } = segment?;
        if let Some(small) = small.take_if(|it| {
            is_packed || it.memory_size() + it.bytes_written() >= memory.max(LEAST_MEMORY)
        }) {
            joined.append(small.into_inner()?.into())?;
        }
        if is_packed {
            joined.append(bytes.into())?;
            continue;
        }
        let mut batches = StreamReader::try_new(&bytes[..], None)?;
        let small = match &mut small {
            Some(small) => small,
            unset => unset.insert(writer(batches.schema(), compression)?),
        };
        batches.try_for_each(|batch| small.write(&batch?))?;
    }
    if let Some(small) = small {
        joined.append(small.into_inner()?.into())?;
    }
    joined.writer.map(SerializedFileWriter::close).transpose()?;
    Ok(())
}

/// It takes its schema from the first file that is appended.
struct Joined<W: Write> {
    file: Option<W>,
    writer: Option<SerializedFileWriter<W>>,
}

impl<W: Write + Send> Joined<W> {
    fn append(&mut self, other: Bytes) -> Result<(), ParquetError> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&other)?;
        if let Some(file) = self.file.take() {
            let about = footer.file_metadata();
            let properties = WriterProperties::builder()
                .set_key_value_metadata(about.key_value_metadata().cloned());
            let schema = about.schema_descr().root_schema_ptr();
            self.writer =
                Some(SerializedFileWriter::new(file, schema, Arc::new(properties.build()))?);
        }
        let writer = self.writer.as_mut().expect("it has just been made");
        for group in footer.row_groups() {
            let mut copy = writer.next_row_group()?;
            for column in group.columns() {
                let chunk = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: group.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                copy.append_column(&other, chunk)?;
            }
            copy.close()?;
        }
        Ok(())
    }
}
