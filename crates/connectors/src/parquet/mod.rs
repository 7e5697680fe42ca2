//! Apache Parquet, through the `parquet` crate and Arrow's batches.
//!
//! Reading: `file` gives checked bytes, `scan` makes batches of them, and `structs` or `batches`
//! makes records of those. Writing: `records` or `batches` fills buffers, which become `segments`.

mod batches;
mod cells;
mod column;
mod conversion;
mod file;
mod records;
mod scan;
mod segments;
mod structs;

use std::marker::PhantomData;

use arrow_schema::SchemaRef;
pub use batches::ArrowBatch;
use batches::{BatchFormat, Batches, HeldBatches};
use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::Sink;
pub use conversion::Conversion;
use records::{RecordFormat, TableRows};
use scan::ParquetFormat;
pub(crate) use segments::join;
use structs::Structs;

use crate::Compression;
use crate::endpoint::{
    CHOICE_AND_SCHEMA, Endpoint, block_source, column_options, field_options, file_options,
    time_options,
};
use crate::message::permanent;
use crate::value::Choice;
use crate::write::FileWriter;

/// Parquet files: a source when a job reads them, a sink when it writes them.
///
/// `T` is a struct whose fields name columns, a map, or a tuple. Only the columns that a struct
/// names are read, and each row group is a split. A row that is no `T` is rejected with its file,
/// number and field. So is a damaged row group, as one record.
///
/// A sink makes its schema from `T`. It compresses with Snappy unless it is told otherwise.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct Parquet<T> {
    endpoint: Endpoint<PhantomData<fn() -> T>>,
    format: ParquetOptions,
}

/// Parquet files as Arrow batches, with no conversion: a source or a sink of [`ArrowBatch`]es.
///
/// A batch is one record, with one event time. A sink's batches must all have the same columns.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct ParquetBatches {
    endpoint: Endpoint<()>,
    format: ParquetOptions,
}

#[derive(Debug, Default)]
struct ParquetOptions {
    schema: Option<SchemaRef>,
    choices: Vec<Choice>,
}

file_options!(Parquet<T>);
field_options!(Parquet<T>);
time_options!(Parquet<T>);
column_options!(Parquet<T>);
block_source!(Parquet<T>, "parquet", ParquetFormat<Structs<T>>, T);

file_options!(ParquetBatches);
field_options!(ParquetBatches);
block_source!(ParquetBatches, "parquet", ParquetFormat<Batches>, ArrowBatch);

impl<T> Parquet<T> {
    /// Writing: gives the columns, for a type that does not show them or to choose their types.
    /// Fields go to them by name.
    pub fn schema(mut self, schema: impl Into<SchemaRef>) -> Self {
        self.endpoint.writing("schema");
        self.format.schema = Some(schema.into());
        self
    }
}

impl<T: Data> Parquet<T> {
    fn block_format(&self) -> Fallible<ParquetFormat<Structs<T>>> {
        Ok(ParquetFormat::new(()))
    }
}

impl<T: Data> Sink<T> for Parquet<T> {
    type Writer = FileWriter<RecordFormat, TableRows>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let (options, ParquetOptions { schema, choices }) =
            (self.endpoint.write_options(), &self.format);
        let schema = match schema {
            Some(_) if !choices.is_empty() => return Err(permanent(CHOICE_AND_SCHEMA)),
            Some(schema) => schema.clone(),
            None => column::schema_of::<T>(choices, &options.fields)?,
        };
        let compression = options.compression.unwrap_or(Compression::Snappy);
        self.endpoint
            .writer::<T, _>(RecordFormat::new(&schema, compression, &options.fields)?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-parquet"
    }
}

impl ParquetBatches {
    /// Gives the columns of every batch.
    ///
    /// A source reads only these, by name, from files and from the names of their folders. One that
    /// a file lacks is null, and one of another type is converted if no value changes by that.
    /// Unset, a batch has the columns of its file, and those of its folders as text.
    pub fn schema(mut self, schema: impl Into<SchemaRef>) -> Self {
        self.format.schema = Some(schema.into());
        self
    }

    fn block_format(&self) -> Fallible<ParquetFormat<Batches>> {
        Ok(ParquetFormat::new(self.format.schema.clone()))
    }
}

impl Sink<ArrowBatch> for ParquetBatches {
    type Writer = FileWriter<BatchFormat, HeldBatches>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let options = self.endpoint.write_options();
        let compression = options.compression.unwrap_or(Compression::Snappy);
        self.endpoint.writer(
            BatchFormat::new(self.format.schema.clone(), compression, &options.fields),
            subtask,
        )
    }

    fn name(&self) -> &'static str {
        "write-parquet"
    }
}
