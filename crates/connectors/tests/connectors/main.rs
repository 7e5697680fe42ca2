//! The connectors, driven through the source and sink traits as an engine would drive them.

mod compressed;
mod csv;
mod driver;
mod encodings;
mod files;
mod generator;
mod json;
#[cfg(unix)]
mod pipes;
mod quotes;
mod round_trip;
mod sink;
mod spectrum;
mod times;
