//! Streaming SQL in Flink's dialect, as operators of an ordinary job.
//!
//! ```text
//! script → syntax → bind → logical → planner → operators and connectors
//! ```
//!
//! `sqlparser` reads the text, and DataFusion optimises the plan and evaluates its expressions.
//! Flink's types and names, and all that keeps state, are ours. Start reading at [`Session`].
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod bind;
mod catalog;
mod connectors;
mod data;
mod error;
mod functions;
mod logical;
mod operators;
mod planner;
mod reference;
mod secrets;
mod session;
mod settings;
mod syntax;

pub use arrow;
pub use catalog::{ScalarBody, Table, UserFunction};
pub use connectors::{
    Accepts, ChunkHandler, Connector, OptionSpec, Options, Scan, TableLookup, TableSink,
    TableSource, Writing, records_of,
};
pub use data::{Chunk, ChunkBuilder, Column, Fault, Field, Packed, RowKind, Type, Value};
pub use error::{Error, Result, Script};
pub use operators::aggregate::UserAggregate;
pub use operators::join::Lookup;
pub use planner::{Ending, Graph, Vertex};
pub use reference::page as reference;
pub use secrets::has_secret;
pub use session::{Answer, Job, Listing, Query, RowText, Session, Statement};
pub use syntax::{MAX_SCRIPT_BYTES, is_complete};
