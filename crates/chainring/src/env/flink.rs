//! Submits a job to a Flink cluster, and runs a chain when Flink starts this program as a worker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use chainring_chain::notice;
use chainring_flink::{Cluster, Ending, Jar, Start, Status, Submitted, Toolchain, Worker};
use chainring_local::Totals;
use chainring_plan::{Origin, Plan, keys};

use super::terminal::{self, Progress};
use super::{Env, launch};
use crate::{Error, Outcome, Report, Result};

/// What the flags ask of Flink.
#[derive(Clone, Default)]
pub(super) struct FlinkFlags {
    pub url: Option<String>,
    pub jar: Option<PathBuf>,
    pub detach: bool,
}

impl FlinkFlags {
    pub fn is_wanted(&self) -> bool {
        self.url.is_some() || self.jar.is_some()
    }
}

/// The program's name and arguments, wherever it runs.
pub(super) fn command_line() -> Result<impl Iterator<Item = OsString>> {
    let from_flink = Worker::arguments().map_err(Error::flink)?;
    Ok(std::env::args_os().chain(from_flink.into_iter().map(OsString::from)))
}

impl Env {
    /// Runs one chain of the job. It returns only if that cannot be planned.
    pub(super) fn work_for_flink(self, name: &str, worker: Worker) -> Result<Report> {
        self.builder.job().settings = worker.settings().map_err(Error::flink)?;
        let (program, plan) = self.into_planned(name)?;
        notice::Scope::of_job(&plan.name).cover_process();
        worker.serve(&plan, &program.blueprint)
    }

    pub(super) fn execute_on_flink(self, name: &str) -> Result<Report> {
        static SUBMITTED: AtomicBool = AtomicBool::new(false);
        if SUBMITTED.load(Ordering::Relaxed) {
            return Err(Error::usage(
                "a program can run only one job on Flink, since a worker runs the first that \
                 `main` executes; start the program once for each job",
            ));
        }
        let flags = self.flags.clone();
        // In a cluster's config file this counts one TaskManager's slots, not all that there are.
        let slots =
            self.builder.job().settings.set(keys::TASK_SLOTS.name, "", Origin::Flag("--flink"));
        slots.map_err(Error::host)?;
        let (_, plan) = self.into_planned(name)?;
        notice::Scope::of_job(&plan.name).cover_process();
        launch::show_plan(&plan);
        if flags.ui.is_some() {
            notice::warn(format_args!("the job serves no page of its own on Flink; use Flink's"));
        }

        chainring_flink::check_portable(&plan).map_err(Error::flink)?;
        let cluster = flags.flink.url.as_deref().map(Cluster::connect);
        let cluster = cluster.transpose().map_err(Error::flink)?;
        let toolchain = Toolchain::find(&plan).map_err(Error::flink)?;
        cluster.iter().try_for_each(|it| it.check(&plan, &toolchain)).map_err(Error::flink)?;
        let start = Start::find(&plan.settings, |it| chainring_local::read_savepoint(it, &plan));
        let jar =
            Jar::package(&toolchain, &plan, &flags.own_arguments, start.map_err(Error::flink)?);
        let jar = jar.map_err(Error::flink)?;
        flags.flink.jar.iter().try_for_each(|path| jar.save(path)).map_err(Error::flink)?;
        let run = cluster.map(|it| it.submit(&jar)).transpose().map_err(Error::flink)?;
        drop(jar);

        let run = match run {
            None => std::process::exit(0),
            Some(Submitted::Running(run)) => run,
            Some(Submitted::AlreadyFinished) => {
                return Ok(Report::new(&plan, &Totals::default(), Some(Outcome::Finished)));
            }
        };
        SUBMITTED.store(true, Ordering::Relaxed);
        notice::info(format_args!("submitted to Flink: {}", run.page()));
        if flags.flink.detach {
            terminal::print_and_exit(run.id());
        }
        notice::info(format_args!(
            "what the job prints goes to the TaskManagers' output; Ctrl-C leaves it running"
        ));
        let mut progress = Progress::start(&plan.settings, true);
        let ended = run.follow(&plan, |status| {
            if let Some(progress) = &mut progress {
                progress.show(&report(&plan, status));
            }
        });
        drop(progress);
        let report = report(&plan, &ended.map_err(Error::flink)?);
        terminal::summarise(&report, &plan.settings, true);
        Ok(report)
    }
}

fn report(plan: &Plan, status: &Status) -> Report {
    let Status { ending, elapsed, restarts, checkpoints, .. } = *status;
    let operators = status.operators.clone();
    let totals = Totals { elapsed, restarts, checkpoints, operators, ..Totals::default() };
    let outcome = ending.map(|ending| match ending {
        Ending::Finished => Outcome::Finished,
        Ending::Stopped => Outcome::Stopped,
        Ending::Cancelled => Outcome::Cancelled,
    });
    Report::new(plan, &totals, outcome)
}
