//! What a host reports about a running job, and what can be asked of it.
//!
//! A host implements [`Job`] and answers with [`Sample`]s of raw counters. The monitor reads them.
//! Both depend on this crate, so neither needs the other. Nothing here does I/O.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

pub mod facts;
mod job;
pub mod sample;

pub use job::Job;
pub use sample::Sample;
