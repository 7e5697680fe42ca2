//! Where a job is declared, configured and started.

mod explain;
mod flags;
mod flink;
mod hybrid;
mod launch;
#[cfg(feature = "sql")]
mod script;
mod serving;
mod sources;
mod terminal;
mod tune;

use std::ffi::OsString;
use std::fmt;

use chainring_chain::notice;
use chainring_local::Program;
use chainring_plan::{Origin, Settings, Site, Stated};
use flags::Flags;
pub use hybrid::Hybrid;
pub use sources::{IntoSource, SourceExt, Timed};
pub(crate) use terminal::remark;

use crate::builder::{Builder, DeclaredJob};
use crate::{Error, Plan, Result};

/// A job that is being declared: its sources, and through them all its streams, with its settings.
///
/// Nothing runs until [`execute`](Self::execute) or [`start`](Self::start), which also report any
/// mistake made on the way, with its line.
///
/// Build the same graph every time for the same arguments. State finds its operator by name and
/// position, and on a cluster every worker builds the graph for itself.
///
/// ```
/// # use chainring::prelude::*;
/// let env = Env::new();
/// env.set("parallelism.default", 2);
/// env.source(Generator::new(100, |n| n)).for_each(drop);
/// assert_eq!(env.execute("numbers")?.records_read(), 100);
/// # Ok::<(), chainring::Error>(())
/// ```
#[must_use = "a job does nothing until it is executed or started"]
pub struct Env {
    pub(crate) builder: Builder,
    flags: Flags,
}

impl Env {
    /// An environment for a job inside a service or a test. It reads no arguments, prints no
    /// summary and leaves signals alone.
    pub fn new() -> Self {
        Self { builder: Builder::new(Settings::default()), flags: Flags::default() }
    }

    /// An environment for a job that is the whole program, set up by the job flags on its command
    /// line: `-p`, `-D`, `--config`, `--explain`, `--ui`, `--tune`, `--checkpoint-dir`,
    /// `--from-savepoint`, `--standby`, `--rehearse` and `--flink`.
    ///
    /// Any other argument is an error. `--help` prints the flags and exits.
    pub fn from_args() -> Result<Self> {
        Self::from_args_with(flags::no_other_arguments).map(|(env, ())| env)
    }

    /// Like [`from_args`](Self::from_args), for a program with arguments of its own.
    ///
    /// `parse` gets the program's name and all that is not a job flag. For `--help`, what it gives
    /// as its error is printed above the job flags.
    ///
    /// ```no_run
    /// # use chainring::Env;
    /// use clap::Parser;
    ///
    /// #[derive(Parser)]
    /// struct Args { input: String }
    ///
    /// let (env, args) = Env::from_args_with(Args::try_parse_from)?;
    /// # Ok::<(), chainring::Error>(())
    /// ```
    pub fn from_args_with<A, E: fmt::Display>(
        parse: impl FnOnce(Vec<OsString>) -> Result<A, E>,
    ) -> Result<(Self, A)> {
        let (flags, settings, rest) = Flags::take(flink::command_line()?)?;
        notice::configure(&settings, true);
        let parsed = parse(rest).map_err(|error| error.to_string());
        if flags.help {
            terminal::print_and_exit(&flags::help(parsed.err().as_deref()));
        }
        // Drop the prefix, as `main` prints "Error:" itself.
        let own = parsed.map_err(|text| Error::usage(text.trim_start_matches("error: ")))?;
        Ok((Self { builder: Builder::new(settings), flags }, own))
    }

    /// Sets a key, under Flink's name where it has one. `--config` and `-D` beat this.
    #[track_caller]
    pub fn set(&self, key: &str, value: impl fmt::Display) -> &Self {
        let mut job = self.builder.job();
        let origin = Origin::Code(Site::caller());
        if let Err(error) = job.settings.set(key, &value.to_string(), origin) {
            job.mistake.get_or_insert(Error::host(error));
        }
        self
    }

    /// Sets the parallelism of operators that have none of their own. As in Flink, this beats
    /// `-p`; to give a default that `-p` can change, [`set`](Self::set) `parallelism.default`.
    #[track_caller]
    pub fn parallelism(&self, subtasks: usize) -> &Self {
        self.builder.job().program.graph.parallelism = Some(Stated::here(subtasks));
        self
    }

    /// Gives every operator a task of its own, whatever the settings say.
    #[track_caller]
    pub fn disable_operator_chaining(&self) -> &Self {
        self.builder.job().program.graph.chaining_disabled = Some(Site::caller());
        self
    }

    /// Serves the web page and REST at `HOST:PORT` while the job runs, unless `--ui` gives another.
    pub fn ui(mut self, address: impl Into<String>) -> Self {
        self.flags.ui.get_or_insert(address.into());
        self
    }

    /// How the job declared so far would run.
    pub fn plan(&self) -> Result<Plan> {
        plan(&self.builder.job()).map(|plan| Plan(plan.explain()))
    }

    pub(crate) fn into_planned(self, name: &str) -> Result<(Program, chainring_plan::Plan)> {
        let mut job = self.builder.take();
        notice::configure(&job.settings, self.flags.owns_process);
        if let Some(mistake) = job.mistake.take() {
            return Err(mistake);
        }
        job.program.graph.name = Some(name.to_owned());
        plan(&job).map(|plan| (job.program, plan))
    }
}

fn plan(job: &DeclaredJob) -> Result<chainring_plan::Plan> {
    match &job.mistake {
        Some(mistake) => Err(Error::usage(mistake)),
        None => chainring_plan::plan(&job.program.graph, &job.settings).map_err(Error::host),
    }
}

impl Default for Env {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env").finish_non_exhaustive()
    }
}
