//! Whole jobs, run through the public API. Tests named `r1_...` or `c1_...` are the failures that
//! `docs/testing.md` lists.

mod async_calls;
mod calendar;
mod command_line;
mod dashboard;
mod embedding;
mod enrichment;
mod equivalence;
mod exchanges;
mod expiry;
mod files;
mod following;
mod functions;
mod generators;
mod handle;
mod hybrid;
mod lateness;
mod memory;
mod mistakes;
mod monitoring;
mod patterns;
mod probes;
mod public_api;
mod rankings;
mod recovery;
mod replanning;
mod savepoint_api;
mod sink_contract;
mod spilling;
#[cfg(feature = "sql")]
mod sql;
mod sums;
mod support;
mod topic;
mod triggers;
mod two_stage;
mod watermarks;
mod windows;
mod yielding;
