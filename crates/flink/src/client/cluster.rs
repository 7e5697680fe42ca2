//! A session cluster: checks that it can run a job, and submits the job.

use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::notice;
use chainring_plan::{Plan, counted, keys};
use serde::Deserialize;
use serde_json::Value;

use super::config::uri;
use super::rest::Rest;
use super::{Jar, Run, Toolchain, minor_version};
use crate::{Error, Result};

/// How long to wait for free slots, since a job that has just ended takes a moment to release its.
const SLOT_WAIT: Duration = Duration::from_secs(3);

/// The job parameter that holds a job's checkpoint directory. See `SubmissionTracker.java`.
const DIRECTORY_PARAMETER: &str = "chainring.checkpoint-dir";

/// What `Resumption.java` throws for a job that has nothing left to do.
const FINISHED: &str = "chainring.Resumption$Finished: ";

/// What became of a submission.
pub enum Submitted {
    /// Flink has taken it.
    Running(Run),
    /// Its checkpoint directory records that it has run to its end.
    AlreadyFinished,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Overview {
    flink_version: String,
    taskmanagers: usize,
    slots_total: usize,
    slots_available: usize,
}

#[derive(Deserialize)]
struct Entry {
    key: String,
    value: String,
}

/// A cluster that has answered.
pub struct Cluster {
    rest: Rest,
    overview: Overview,
}

impl Cluster {
    /// Fetches the overview of the cluster at this REST address.
    pub fn connect(address: &str) -> Result<Self> {
        let rest = Rest::new(address)?;
        Ok(Self { overview: rest.get("/overview")?, rest })
    }

    /// Refuses a job that the cluster would not run, or would leave waiting.
    pub fn check(&self, plan: &Plan, toolchain: &Toolchain) -> Result {
        let (url, version) = (&self.rest.url, &self.overview.flink_version);
        if minor_version(version, "the cluster", plan)? != toolchain.flink_version {
            let home = &toolchain.flink_version;
            return Err(Error(format!("the cluster is Flink {version}, but FLINK_HOME is {home}")));
        }
        let config: Vec<Entry> = self.rest.get("/jobmanager/config")?;
        let has = |key: &str, start: &str| {
            config.iter().any(|it| it.key == key && it.value.to_lowercase().starts_with(start))
        };
        if has("web.submit.enable", "false") {
            return Err(Error(format!(
                "the cluster at {url} takes no jars over REST (web.submit.enable); write a jar with \
                 --flink-jar, and submit that with `flink run`"
            )));
        }
        plan.settings
            .get(&keys::CHECKPOINT_DIR)
            .map_or(Ok(()), |it| self.check_unused(&uri(&it)))?;
        // Kubernetes and YARN start TaskManagers on demand, and the adaptive scheduler runs with
        // whatever slots there are.
        let is_elastic = has("execution.target", "kubernetes")
            || has("execution.target", "yarn")
            || has("jobmanager.scheduler", "adaptive");
        if is_elastic { Ok(()) } else { self.check_slots(plan.required_slots()) }
    }

    /// Refuses a directory that a running job uses. The new job would resume from that job's
    /// checkpoint, and both would write output.
    fn check_unused(&self, directory: &str) -> Result {
        #[derive(Deserialize)]
        struct Jobs {
            jobs: Vec<Job>,
        }
        #[derive(Deserialize)]
        struct Job {
            jid: String,
            state: String,
        }

        let Jobs { jobs } = self.rest.get("/jobs/overview")?;
        let has_ended = |job: &Job| ["FINISHED", "FAILED", "CANCELED"].contains(&&*job.state);
        for Job { jid, .. } in jobs.iter().filter(|job| !has_ended(job)) {
            let config: Value = self.rest.get(&format!("/jobs/{jid}/config"))?;
            let theirs = config["execution-config"]["user-config"][DIRECTORY_PARAMETER].as_str();
            if theirs.is_some_and(|it| it.trim_end_matches('/') == directory.trim_end_matches('/'))
            {
                return Err(Error(format!(
                    "the checkpoint directory {directory} is in use by job {jid}; stop or cancel \
                     that, or give this one a directory of its own"
                )));
            }
        }
        Ok(())
    }

    fn check_slots(&self, needed: usize) -> Result {
        let asked = Instant::now();
        loop {
            let Overview { taskmanagers, slots_total, slots_available, .. } =
                self.rest.get("/overview")?;
            if slots_available >= needed {
                return Ok(());
            }
            if slots_total < needed || asked.elapsed() > SLOT_WAIT {
                return Err(Error(format!(
                    "the job needs {}, and the cluster has {slots_available} free of {slots_total}, on \
                     {}; lower the parallelism or add TaskManagers",
                    counted(needed, "slot"),
                    counted(taskmanagers, "TaskManager"),
                )));
            }
            thread::sleep(SLOT_WAIT / 10);
        }
    }

    /// Starts the job.
    pub fn submit(self, jar: &Jar) -> Result<Submitted> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        #[derive(Deserialize)]
        struct Started {
            jobid: String,
        }

        let Uploaded { filename } = self.rest.upload_jar(&jar.path())?;
        let route = format!("/jars/{}", filename.rsplit(['/', '\\']).next().unwrap_or_default());
        let started = self.rest.post(&format!("{route}/run"));
        // Flink has its own copy of the jar by now. A failed delete must not fail a running job.
        let _ = self.rest.delete(&route);
        match started {
            Ok(Started { jobid }) => Ok(Submitted::Running(Run::new(self.rest, jobid))),
            Err(Error(refusal)) => {
                let Some((_, why)) = refusal.split_once(FINISHED) else {
                    return Err(Error(refusal));
                };
                notice::info(format_args!("{why}"));
                Ok(Submitted::AlreadyFinished)
            }
        }
    }
}
