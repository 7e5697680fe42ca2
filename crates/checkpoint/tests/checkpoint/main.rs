//! Tests of storing, restoring and inspecting, through the public interface.

mod directory;
mod format;
mod incremental;
mod inspect;
mod keyed;
mod matching;
mod rescaling;
#[cfg(feature = "s3")]
mod s3;
mod savepoints;
mod support;
