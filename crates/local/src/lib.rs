//! The embedded host: a thread for each subtask, exchanges between them, checkpoints and restarts.
//!
//! The `coordinator` decides, without I/O, and the `executor` carries its actions out. [`prepare`]
//! gives a [`Handle`] to a [`Program`], and [`Launch`] runs that on threads. [`Stepper`] runs the same
//! parts on the caller's thread, for the harness ([`Manual`]) and for the simulation.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod clock;
mod coordinator;
mod deployment;
mod discovery;
mod error;
mod exchange;
mod executor;
mod handle;
mod handover;
mod huge_pages;
mod manual;
mod program;
mod recovery;
mod rehearsal;
mod replan;
mod status;
mod stepper;
mod story;
mod subtask;
mod threads;
mod writer;

pub use coordinator::{Answer, Goal};
pub use error::Error;
pub use handle::{Handle, Hosting, Launch, prepare};
pub use manual::Manual;
pub use program::Program;
pub use recovery::{dry_run, read_savepoint};
pub use rehearsal::{Rehearsal, rehearse};
pub use status::{Outcome, Totals};
pub use stepper::Stepper;
pub use subtask::Adapter;

static CORES: std::sync::LazyLock<usize> =
    std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Who runs a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Job,
    /// Any failure ends the job, and the end of its input does not. A re-plan goes through bytes.
    /// Batches have one size, and channels no limit, as no other thread would make room.
    Harness,
}

/// The machine's time, in milliseconds since the epoch.
pub fn wall_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
