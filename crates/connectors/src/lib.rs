//! Files, Kafka, PostgreSQL and the generator, written on the public source and sink traits.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! `store` knows disks and S3. `read` and `write` know files and no format. `csv`, `json`, `lines`,
//! `parquet`, `avro` and `debezium` know formats and no store; the last three go through `value`.
//! `endpoint` joins them into the public types. `kafka` and `postgres` share `delivery`, the protocol
//! that makes their output exactly once.

#[cfg(feature = "avro")]
mod avro;
mod cell;
mod change;
mod csv;
mod debezium;
#[cfg(any(feature = "kafka", feature = "postgres", test))]
#[cfg_attr(not(any(feature = "kafka", feature = "postgres")), allow(dead_code))]
mod delivery;
mod encoding;
mod endpoint;
mod generator;
mod hive;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod lines;
mod message;
mod notation;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "postgres")]
mod postgres;
mod rate;
mod read;
mod store;
#[doc(hidden)]
pub mod text_files;
mod timestamp;
mod value;
mod write;

pub use self::csv::{Csv, Quoting};
#[cfg(feature = "parquet")]
pub use self::parquet::{ArrowBatch, Conversion, Parquet, ParquetBatches};
#[cfg(feature = "avro")]
pub use avro::Avro;
pub use change::Change;
pub use debezium::{DebeziumColumns, DebeziumJson};
pub use generator::Generator;
pub use json::{JsonLines, from_json};
#[cfg(all(feature = "avro", feature = "kafka"))]
pub use kafka::{ConfluentAvro, SchemaRegistry};
#[cfg(feature = "kafka")]
pub use kafka::{Kafka, KafkaMessage, KafkaRecord, KafkaSink, KafkaSource, KafkaStart, OAuthToken};
pub use lines::TextLines;
pub use notation::{DateOrder, DecimalMark, EpochUnit};
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresChanges, PostgresLookup};
pub use rate::Rate;
#[cfg(feature = "parquet")]
pub use {arrow_array, arrow_schema};
// For tests, which cannot have an optional dependency of their own.
#[cfg(feature = "kafka")]
#[doc(hidden)]
pub use rdkafka;
pub use timestamp::{ParseTimestampError, Timestamp};
pub use write::{Compression, FAIL_POINTS, STAGED_FAIL_POINTS};
