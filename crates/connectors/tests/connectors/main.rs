//! The connectors, driven through the source and sink traits as an engine would drive them.

mod avro;
mod compressed;
mod csv;
mod debezium;
mod driver;
mod encodings;
mod files;
mod folders;
mod following;
mod generator;
mod json;
mod parquet;
mod peers;
#[cfg(unix)]
mod pipes;
mod quotes;
mod round_trip;
mod rows;
mod s3;
mod sink;
mod spectrum;
mod staged;
mod times;
