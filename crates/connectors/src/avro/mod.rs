//! Apache Avro: container files here, and messages in `kafka::registry`.
//!
//! `apache-avro` parses schemas. The binary encoding is read here, straight into a `Value` that
//! borrows from its block, because that crate allocates for whatever length the data claims.

mod container;
mod decode;
mod encode;
mod records;
mod resolve;
mod scan;
mod schema;

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::Sink;
pub(crate) use container::block;
pub(crate) use records::{Reading, Writing};
use scan::AvroFormat;
pub(crate) use schema::Schema;

use crate::Compression;
use crate::endpoint::{
    Endpoint, block_source, column_options, cut_options, field_options, file_options, time_options,
};
use crate::hive::append_folders_of;
use crate::message::permanent;
use crate::value::Choice;
use crate::write::staged::Packing;
use crate::write::{Encoder, FileWriter, RowFormat};

/// Avro container files: a source when a job reads them, a sink when it writes them.
///
/// Each file is read by the schema that it was written with, and its fields go to those of `T` by
/// name. A sink makes its schema from `T`. It compresses with Snappy unless it is told otherwise.
///
/// A record that is no `T` is rejected with its file, block and field. So is a damaged block, as one
/// record, and reading goes on after it.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct Avro<T> {
    endpoint: Endpoint<PhantomData<fn() -> T>>,
    format: AvroOptions,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AvroOptions {
    pub schema: Option<String>,
    pub choices: Vec<Choice>,
}

file_options!(Avro<T>);
field_options!(Avro<T>);
time_options!(Avro<T>);
cut_options!(Avro<T>);
column_options!(Avro<T>);
block_source!(Avro<T>, "avro", AvroFormat<T>, T);

impl<T> Avro<T> {
    /// Gives a schema, as the JSON of an `.avsc` file.
    ///
    /// A sink writes with it. A source resolves each file's schema against it, with its defaults and
    /// aliases, before it makes a `T`.
    pub fn schema(mut self, json: impl Into<String>) -> Self {
        self.format.schema = Some(json.into());
        self
    }

    fn block_format(&self) -> Fallible<AvroFormat<T>> {
        Ok(AvroFormat::new(self.format.reader_schema()?))
    }
}

impl AvroOptions {
    pub fn reader_schema(&self) -> Fallible<Option<Arc<Schema>>> {
        let parsed = self.schema.as_ref().map(|text| Schema::parse(text, &[]).map_err(permanent));
        Ok(parsed.transpose()?.map(Arc::new))
    }
}

impl<T: Data> Sink<T> for Avro<T> {
    type Writer = FileWriter<RowFormat<AvroEncoder>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let options = self.endpoint.write_options();
        let (compression, marker) =
            (options.compression.unwrap_or(Compression::Snappy), fastrand::u128(..).to_le_bytes());
        let writing = Writing::new::<T>(&self.format, &options.fields)?;
        let mut header = Vec::new();
        container::header(&writing.text, compression, &marker, &mut header);
        let format = RowFormat::new(
            AvroEncoder { writing, header, folders: options.fields.clone() },
            Packing::Avro { compression, marker },
        )?;
        self.endpoint.writer::<T, _>(format, subtask)
    }

    fn name(&self) -> &'static str {
        "write-avro"
    }
}

pub struct AvroEncoder {
    writing: Writing,
    header: Vec<u8>,
    folders: Vec<String>,
}

impl<T: Data> Encoder<T> for AvroEncoder {
    fn header(&mut self, _: &T, out: &mut Vec<u8>) -> Fallible {
        out.extend_from_slice(&self.header);
        Ok(())
    }

    fn extension(&self) -> String {
        ".avro".to_owned()
    }

    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.writing.append(record, out)
    }

    fn folders(&mut self, record: &T, path: &mut String) -> Fallible {
        append_folders_of(record, &self.folders, path)
    }
}
