//! Parquet files, whose batches need little more than other labels.

use arrow::array::RecordBatch;
use chainring_connectors::{ArrowBatch, Compression, ParquetBatches};

use super::{reading, writing};
use crate::Result;
use crate::catalog::Table;
use crate::connectors::foreign::{adopt, convert, reading_schema, usual_schema};
use crate::connectors::formats::refuse_metadata;
use crate::connectors::{Scan, TableSink, TableSource};
use crate::data::Chunk;

pub(super) fn source(path: &str, Scan { table, columns, .. }: &Scan<'_>) -> Result<TableSource> {
    refuse_metadata(table, columns, &[])?;
    let fields = table.fields(columns);
    let files = reading!(ParquetBatches::new(path).schema(reading_schema(&fields)), table);
    Ok(TableSource::new("filesystem", files, 1, move |batches: Vec<ArrowBatch>| {
        let chunk = |batch: ArrowBatch| {
            let columns =
                batch.columns().iter().zip(&fields).map(|(column, field)| adopt(column, &field.ty));
            Ok(Chunk::new(columns.collect::<Result<_, _>>()?, batch.num_rows()))
        };
        batches.into_iter().map(chunk).collect::<chainring_chain::Fallible<_>>().map(Chunk::concat)
    }))
}

pub(super) fn sink(path: &str, table: &Table) -> Result<TableSink> {
    let (schema, mut files) = (
        usual_schema(&table.fields(&table.physical())),
        writing!(ParquetBatches::new(path), table),
    );
    let codecs = [
        ("SNAPPY", Compression::Snappy),
        ("GZIP", Compression::Gzip),
        ("ZSTD", Compression::Zstd),
        ("UNCOMPRESSED", Compression::None),
    ];
    let chosen = table.options.choice("parquet.compression", &codecs.map(|(name, _)| name))?;
    if let Some((_, codec)) = codecs.into_iter().find(|(name, _)| Some(*name) == chosen) {
        files = files.compression(codec);
    }
    Ok(TableSink::new("filesystem-sink", files, move |chunk, batches| {
        let columns = chunk
            .columns
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| convert(column, field.data_type()));
        batches.push(ArrowBatch(RecordBatch::try_new(
            schema.clone(),
            columns.collect::<Result<_, _>>()?,
        )?));
        Ok(())
    }))
}
