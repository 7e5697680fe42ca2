//! From a declared job to a running one.

use std::convert::Infallible;
use std::sync::Arc;

use chainring_chain::notice::{self, Scope};
use chainring_flink::Worker;
use chainring_local::{Hosting, Program};
use chainring_monitor::Server;
use chainring_plan::{Notice, Plan, keys};

use super::serving::{self, Upcoming};
use super::terminal::StopOnSignal;
use super::{Env, explain, terminal, tune};
use crate::{Error, Job, Report, Result, exit};

impl Env {
    /// Runs the job to its end.
    ///
    /// In an environment [from the command line](Self::from_args) it shows progress on a terminal
    /// and ends with a table of the operators. SIGTERM and Ctrl-C then [stop](crate::Control::stop)
    /// the job, and a second signal ends the process at once. With `--explain` it prints the plan
    /// and exits the process, with `--tune` the best plan that it finds, and with `--rehearse` whether
    /// the newest checkpoint loads.
    ///
    /// With `--flink` the job runs on that cluster. There `main` runs again in every worker, and
    /// this call does not return. With `--flink-detach`, or `--flink-jar` alone, it exits the process.
    pub fn execute(self, name: &str) -> Result<Report> {
        if self.flags.owns_process
            && let Some(worker) = Worker::connect().map_err(Error::flink)?
        {
            return self.work_for_flink(name, worker);
        }
        if self.flags.flink.is_wanted() && self.flags.explain.is_none() {
            return self.execute_on_flink(name);
        }
        let (owns_process, is_standby) = (self.flags.owns_process, self.flags.standby);
        let (job, _signals) = self.launch(name, owns_process)?;
        let report = terminal::wait_for_job(job, owns_process);
        report.map_err(|error| if is_standby { error.of_standby() } else { error })
    }

    /// Starts the job on threads of its own, and gives a handle to wait for it or steer it.
    ///
    /// With `--standby` it first waits until no other process has the checkpoint directory.
    pub fn start(self, name: &str) -> Result<Job> {
        self.launch(name, false).map(|(job, _)| job)
    }

    fn launch(self, name: &str, handles_signals: bool) -> Result<(Job, Option<StopOnSignal>)> {
        let flags = self.flags.clone();
        if flags.flink.is_wanted() && flags.explain.is_none() {
            return Err(Error::usage(
                "a job runs on Flink through `execute`, and this program calls `start`",
            ));
        }
        let (program, plan) = self.into_planned(name)?;
        let scope = Scope::of_job(&plan.name);
        let _scope = scope.enter();
        report_settings(&plan);
        if let Some(format) = flags.explain {
            terminal::print_and_exit(&explain::render(&plan, format)?);
        }
        if let Some(consent) = flags.tune {
            terminal::print_and_exit(&tune::report(program, plan, consent)?);
        }
        chainring_flink::check_not_on_flink(&plan.settings).map_err(Error::usage)?;
        if flags.rehearse {
            match rehearse(&program, plan)? {}
        }
        if flags.standby && plan.settings.get(&keys::CHECKPOINT_DIR).is_none() {
            return Err(Error::usage(
                "--standby needs --checkpoint-dir, which is what it waits for",
            ));
        }
        if flags.owns_process {
            scope.cover_process();
            if flags.ui.is_some() || plan.settings.get(&keys::CHECKPOINT_DIR).is_some() {
                notice::note_long_running();
            }
        }
        show_plan(&plan);
        #[cfg(feature = "failpoints")]
        if flags.owns_process {
            // Fail points stay set for as long as the process runs.
            static SET_UP: std::sync::Once = std::sync::Once::new();
            SET_UP.call_once(|| std::mem::forget(fail::FailScenario::setup()));
        }

        let upcoming = Arc::new(match flags.ui {
            Some(_) => Upcoming::served(&plan, flags.standby),
            None => Upcoming::default(),
        });
        // Before the start, or a signal that follows the job's first output could end the process.
        let signals =
            handles_signals.then(|| StopOnSignal::listen(upcoming.clone())).transpose()?;
        // Before the checkpoint directory, so that a mistake here does not fence a running job.
        let server =
            flags.ui.map(|it| serving::serve(upcoming.clone(), &plan.settings, it)).transpose()?;
        let announce = |server: &Server| {
            server.refresh();
            notice::info(format_args!("web page and REST at {}", server.url()));
        };
        server.iter().filter(|_| flags.standby).for_each(announce);
        let hosting = Hosting { is_watched: server.is_some(), is_standby: flags.standby };
        let (handle, launch) =
            chainring_local::prepare(program, plan, hosting).map_err(Error::host)?;
        let handle = upcoming.handle.get_or_init(|| handle).clone();
        server.iter().filter(|_| !flags.standby).for_each(announce);
        launch.start().map_err(Error::host)?;
        Ok((Job::new(handle, server), signals))
    }
}

/// Prints what a start would come to, and exits.
fn rehearse(program: &Program, plan: Plan) -> Result<Infallible> {
    let Some(rehearsal) = chainring_local::rehearse(program, plan).map_err(Error::host)? else {
        return Err(Error::usage(
            "--rehearse finds no checkpoint, so a start would begin without state; give it the \
             job's --checkpoint-dir or --from-savepoint",
        ));
    };
    let code = if rehearsal.has_passed() { 0 } else { exit::PERMANENT_FAILURE };
    terminal::print_and_exit_with(&rehearsal.to_string(), code)
}

/// The plan if it is wanted, and else its warnings.
pub(super) fn show_plan(plan: &Plan) {
    if plan.settings.get(&keys::SHOW_PLAN) {
        notice::info(format_args!("{}\n", plan.explain()));
    } else {
        for warning in &plan.warnings {
            notice::warn(format_args!("{}; {}", warning.message, warning.fix));
        }
    }
}

fn report_settings(plan: &Plan) {
    for remark in plan.settings.notices() {
        match remark {
            Notice::Warning(message) => notice::warn(format_args!("{message}")),
            Notice::NotApplicable(_) => notice::info(format_args!("{remark}")),
        }
    }
}
