//! Files, Kafka, PostgreSQL and the generator, written on the public source and sink traits.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! `read` and `write` know files and no format. `csv`, `json` and `lines` know formats and no
//! files. `endpoint` joins the two into the public types. `kafka` and `postgres` share `delivery`,
//! the protocol that makes their output exactly once.

mod cell;
mod csv;
#[cfg(any(feature = "kafka", feature = "postgres", test))]
#[cfg_attr(not(any(feature = "kafka", feature = "postgres")), allow(dead_code))]
mod delivery;
mod encoding;
mod endpoint;
mod generator;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod lines;
mod message;
mod notation;
#[cfg(feature = "postgres")]
mod postgres;
mod rate;
mod read;
mod timestamp;
mod write;

pub use self::csv::{Csv, Quoting};
pub use generator::Generator;
pub use json::JsonLines;
#[cfg(feature = "kafka")]
pub use kafka::{Kafka, KafkaMessage, KafkaRecord, KafkaSink, KafkaSource, KafkaStart};
pub use lines::TextLines;
pub use notation::{DateOrder, DecimalMark, EpochUnit};
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use rate::Rate;
// For tests, which cannot have an optional dependency of their own.
#[cfg(feature = "kafka")]
#[doc(hidden)]
pub use rdkafka;
pub use timestamp::{ParseTimestampError, Timestamp};
pub use write::FAIL_POINTS;
