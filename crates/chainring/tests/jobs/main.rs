//! Whole jobs, run through the public API. Tests named `r1_...` or `c1_...` are the failures that
//! `docs/testing.md` lists.

mod async_calls;
mod command_line;
mod embedding;
mod equivalence;
mod exchanges;
mod files;
mod following;
mod functions;
mod handle;
mod lateness;
mod memory;
mod mistakes;
mod monitoring;
mod public_api;
mod recovery;
mod replanning;
mod sink_contract;
mod spilling;
#[cfg(feature = "sql")]
mod sql;
mod sums;
mod support;
mod topic;
mod two_stage;
mod watermarks;
mod windows;
mod yielding;
