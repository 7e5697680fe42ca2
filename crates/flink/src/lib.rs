//! The cluster host: Flink schedules, shuffles, checkpoints and restarts, and chains do the work.
//!
//! The job's binary plays two parts. As the *client* it writes a [`Jar`], submits that to a
//! [`Cluster`] and follows the [`Run`]. The jar holds the binary itself, a description of the plan,
//! and the classes from `java/`, which declare one Flink operator for each of ours. Each Flink task
//! then starts the binary as a [`Worker`], which builds the same job and runs that task's chain.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod client;
mod description;
mod positions;
mod protocol;
mod state;
mod totals;
mod worker;

pub use client::{
    Cluster, Ending, Jar, Run, Start, Status, Submitted, Toolchain, check_not_on_flink,
    check_portable,
};
pub use worker::Worker;

/// Why a job could not be packaged or submitted, or why it failed. The message holds the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// For `map_err`: says what could not be done, and then why.
    fn cannot<E: std::fmt::Display>(action: impl std::fmt::Display) -> impl FnOnce(E) -> Self {
        move |cause| Self(format!("cannot {action}: {cause}"))
    }
}

type Result<T = ()> = std::result::Result<T, Error>;
