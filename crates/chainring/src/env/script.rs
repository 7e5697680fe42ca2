//! What `chainring sql` needs of an environment, as a script may run any number of jobs.

use std::ffi::OsString;

use chainring_plan::Settings;

use super::{Env, explain, flink};
use crate::Result;
use crate::builder::Builder;

#[doc(hidden)]
impl Env {
    /// The program's name and arguments, which a worker gets from Flink.
    pub fn command_line() -> Result<Vec<OsString>> {
        flink::command_line().map(Vec::from_iter)
    }

    /// An environment for another job, with the same flags and settings.
    pub fn another(&self) -> Self {
        Self { builder: Builder::new(self.settings()), flags: self.flags.clone() }
    }

    pub fn settings(&self) -> Settings {
        self.builder.job().settings.clone()
    }

    /// Gives Flink's workers these in place of the program's own arguments.
    pub fn set_worker_arguments(&mut self, arguments: Vec<OsString>) {
        self.flags.own_arguments = arguments;
    }

    /// Whether `--explain` was given.
    pub fn only_explains(&self) -> bool {
        self.flags.explain.is_some()
    }

    /// Whether the flags make the process end with its first job.
    pub fn runs_one_job(&self) -> bool {
        self.flags.flink.is_wanted() || self.flags.tune.is_some() || self.flags.rehearse
    }

    /// The plan, in the format of `--explain`.
    pub fn explained(self, name: &str) -> Result<String> {
        let format = self.flags.explain.unwrap_or(explain::Format::Text);
        explain::render(&self.into_planned(name)?.1, format)
    }
}
