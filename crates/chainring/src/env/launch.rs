//! From a declared job to a running one.

use std::sync::Arc;

use chainring_chain::notice;
use chainring_flink::Worker;
use chainring_local::{Handle, Launch};
use chainring_monitor::{Options, Server};
use chainring_plan::{Notice, Plan, keys};

use super::terminal::StopOnSignal;
use super::{Env, explain, terminal, tune};
use crate::{Error, Job, Report, Result};

impl Env {
    /// Runs the job to its end.
    ///
    /// In an environment [from the command line](Self::from_args) it shows progress on a terminal
    /// and ends with a table of the operators. SIGTERM and Ctrl-C then [stop](crate::Control::stop)
    /// the job, and a second signal ends the process at once. With `--explain` it prints the plan
    /// and exits the process, and with `--tune` the best plan that it finds.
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
        let owns_process = self.flags.owns_process;
        let (job, launch) = self.prepare(name)?;
        // Before the start, or a signal that follows the job's first output could end the process.
        let _signals = owns_process.then(|| StopOnSignal::listen(job.control())).transpose()?;
        launch.start().map_err(Error::host)?;
        terminal::wait_for_job(job, owns_process)
    }

    /// Starts the job on threads of its own, and gives a handle to wait for it or steer it.
    pub fn start(self, name: &str) -> Result<Job> {
        let (job, launch) = self.prepare(name)?;
        launch.start().map_err(Error::host)?;
        Ok(job)
    }

    fn prepare(self, name: &str) -> Result<(Job, Launch)> {
        let flags = self.flags.clone();
        if flags.flink.is_wanted() && flags.explain.is_none() {
            return Err(Error::usage(
                "a job runs on Flink through `execute`, and this program calls `start`",
            ));
        }
        let (program, plan) = self.into_planned(name)?;
        report_settings(&plan);
        if let Some(format) = flags.explain {
            terminal::print_and_exit(&explain::render(&plan, format)?);
        }
        if let Some(consent) = flags.tune {
            terminal::print_and_exit(&tune::report(program, plan, consent)?);
        }
        chainring_flink::check_not_on_flink(&plan.settings).map_err(Error::flink)?;
        show_plan(&plan);
        #[cfg(feature = "failpoints")]
        if flags.owns_process {
            // Fail points stay set for as long as the process runs.
            static SET_UP: std::sync::Once = std::sync::Once::new();
            SET_UP.call_once(|| std::mem::forget(fail::FailScenario::setup()));
        }

        let (handle, launch) =
            chainring_local::prepare(program, plan, flags.ui.is_some()).map_err(Error::host)?;
        let server = flags.ui.map(|address| serve(&handle, address)).transpose()?;
        Ok((Job::new(handle, server), launch))
    }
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

fn serve(handle: &Handle, address: String) -> Result<Server> {
    let settings = &handle.plan().settings;
    let savepoint_dir = settings.get(&keys::SAVEPOINT_DIR).map(chainring_checkpoint::absolute);
    let options = Options {
        address,
        token: std::env::var_os("CHAINRING_TOKEN").map(|token| token.to_string_lossy().into()),
        savepoint_dir: savepoint_dir.transpose().map_err(Error::host)?,
        tap: settings.get(&keys::UI_TAP),
        key_values: settings.get(&keys::UI_KEY_VALUES),
    };
    let server =
        chainring_monitor::serve(Arc::new(handle.clone()), options).map_err(Error::usage)?;
    notice::info(format_args!("web page and REST at {}", server.url()));
    Ok(server)
}
