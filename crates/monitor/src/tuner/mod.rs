//! Finds a better plan for a job. `docs/tuning.md` states the rules.
//!
//! [`advise`] is a pure function of a [`Picture`](crate::Picture): it estimates the cost of each
//! operator and exchange, and predicts what other chains and parallelisms would do. Predictions
//! only choose which plans to try. [`tune`] runs those on a [`TunableJob`], and decides by
//! measurement.

mod advice;
mod candidates;
mod consent;
mod cost;
mod layout;
mod measurement;
mod report;
mod search;
mod settings;

pub use advice::{Advice, Goal, Limits, Proposal, advise};
pub use consent::{Concern, Consent, Risk, concerns_of};
pub use measurement::{Figures, Measurement, Reading};
pub use report::{Ending, Report, Trial, Verdict};
pub use search::{TunableJob, dry_run, tune};

/// Keys and values, as a re-plan takes them.
pub type Settings = Vec<(String, String)>;
