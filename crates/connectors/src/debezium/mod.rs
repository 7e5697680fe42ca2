//! Debezium's change events in JSON, in files here and from Kafka in `kafka::source`.

mod decoder;
mod spelling;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::Sink;
pub(crate) use decoder::DebeziumDecoder;
use serde::Serialize;
pub use spelling::DebeziumColumns;

use crate::Change;
use crate::endpoint::{Endpoint, file_options, text_options, text_source, time_options};
use crate::json::JsonEncoder;
use crate::read::FileSourceShared;
use crate::write::{Encoder, FileWriter, RowFormat};

/// Files with one of Debezium's change events a line: a source or a sink of [`Change`]s.
///
/// An event may have its schema or not. Tombstones are passed over. The changes of one file stay in
/// order, but files are read in parallel. A sink writes `before`, `after` and `op`, with values as
/// [`JsonLines`](crate::JsonLines) has them.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct DebeziumJson<T, K = T> {
    endpoint: Endpoint<FileSourceShared<DebeziumDecoder<T, K>>>,
    format: DebeziumColumns,
}

file_options!(DebeziumJson<T, K>);
text_options!(DebeziumJson<T, K>);
time_options!(DebeziumJson<T, K>);
text_source!(DebeziumJson<T, K>, "debezium", DebeziumDecoder<T, K>, Change<T, K>);

impl<T: Data, K: Data> DebeziumJson<T, K> {
    /// Reading: gives the types of columns, for events without a schema.
    pub fn columns(mut self, columns: DebeziumColumns) -> Self {
        self.endpoint.reading("columns");
        self.format = columns;
        self
    }

    fn decoder(&self) -> Fallible<DebeziumDecoder<T, K>> {
        Ok(DebeziumDecoder::new(self.format.clone()))
    }
}

impl<T: Data, K: Data> Sink<Change<T, K>> for DebeziumJson<T, K> {
    type Writer = FileWriter<RowFormat<DebeziumEncoder>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        self.endpoint.writer::<Change<T, K>, _>(self.endpoint.text(DebeziumEncoder)?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-debezium"
    }
}

pub struct DebeziumEncoder;

#[derive(Serialize)]
struct Event<'a, T, K> {
    before: Option<&'a K>,
    after: Option<&'a T>,
    op: char,
}

impl<T: Serialize, K: Serialize> Encoder<Change<T, K>> for DebeziumEncoder {
    fn extension(&self) -> String {
        ".jsonl".to_owned()
    }

    fn encode(&mut self, change: &Change<T, K>, out: &mut Vec<u8>) -> Fallible {
        let op = match change {
            Change::Insert(_) => 'c',
            Change::Update { .. } => 'u',
            Change::Delete(_) => 'd',
        };
        JsonEncoder.encode(&Event { before: change.before(), after: change.after(), op }, out)
    }
}
