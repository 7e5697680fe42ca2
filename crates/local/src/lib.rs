//! The embedded host: a thread for each subtask, exchanges between them, checkpoints and restarts.
//!
//! [`prepare`] gives a [`Handle`] to a [`Program`], and [`Launch`] starts its supervisor thread. That
//! runs one *generation* of subtasks after another: a restart or a re-plan begins the next.
//! [`Manual`] runs the same subtasks on the caller's thread, with a clock that the caller moves.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod deployment;
mod error;
mod exchange;
mod handle;
mod handover;
mod manual;
mod program;
mod recovery;
mod status;
mod store;
mod subtask;
mod supervisor;

pub use error::Error;
pub use handle::{Handle, Launch, prepare};
pub use manual::Manual;
pub use program::Program;
pub use recovery::{dry_run, read_savepoint};
pub use status::{Outcome, Totals};

fn wall_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
