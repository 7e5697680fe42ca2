//! The picture of a running job, its diagnosis, and the server that shows it.
//!
//! A host implements [`Job`] and answers with [`Sample`]s of raw counters. Successive samples make a
//! [`Picture`], which is all that the web page, the CLI and the doctor read.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

pub mod doctor;
pub mod figures;
#[cfg(feature = "flink")]
pub mod flink;
#[cfg(any(feature = "flink", feature = "server"))]
mod metric_id;
pub mod picture;
mod recorder;
pub mod requests;
#[cfg(feature = "server")]
mod server;
mod token;
pub mod tuner;

pub use chainring_status::{Job, Sample, facts, sample};
pub use picture::{Finding, FindingKind, Picture};
pub use recorder::Recorder;
#[cfg(feature = "server")]
pub use server::{Options, ServeError, Server, TlsFiles, serve};
pub use token::read_token;
