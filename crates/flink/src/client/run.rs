//! Follows a submitted job.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::meter::OperatorTotals;
use chainring_chain::notice;
use chainring_plan::Plan;
use serde::Deserialize;
use serde_json::Value;

use super::rest::{Rest, root_cause};
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(500);

/// How long the JobManager may be unreachable. It is long enough for another to take over.
const UNREACHABLE_LIMIT: Duration = Duration::from_secs(60);

/// A job on a cluster.
pub struct Run {
    rest: Rest,
    id: String,
    /// The timestamp of the last failure that has been reported to the user.
    last_reported: i64,
    restarts: u64,
}

/// How a job ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its input ended.
    Finished,
    /// It was stopped with a savepoint.
    Stopped,
    /// It was cancelled.
    Cancelled,
}

/// What a job has done. The counts are a few seconds old until it ends.
#[derive(Debug)]
pub struct Status {
    /// None while it runs.
    pub ending: Option<Ending>,
    /// Since it was submitted.
    pub elapsed: Duration,
    /// Restarts after a failure.
    pub restarts: u64,
    /// Checkpoints and savepoints completed.
    pub checkpoints: u64,
    /// By index in the graph.
    pub operators: BTreeMap<usize, OperatorTotals>,
}

#[derive(Deserialize)]
struct Details {
    state: String,
    duration: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exceptions {
    exception_history: History,
}

#[derive(Deserialize)]
struct History {
    /// The newest first.
    entries: Vec<Exception>,
}

#[derive(Deserialize)]
struct Exception {
    stacktrace: String,
    timestamp: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Accumulators {
    user_task_accumulators: Vec<Accumulator>,
}

#[derive(Deserialize)]
struct Accumulator {
    name: String,
    value: String,
}

impl Run {
    pub(super) fn new(rest: Rest, id: String) -> Self {
        Self { rest, id, last_reported: 0, restarts: 0 }
    }

    /// Flink's id for the job.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The job in Flink's web UI.
    pub fn page(&self) -> String {
        format!("{}/#/job/running/{}/overview", self.rest.url, self.id)
    }

    /// Waits for the job to end, and reports each restart. If the job fails, returns its cause.
    pub fn follow(mut self, plan: &Plan, mut show: impl FnMut(&Status)) -> Result<Status> {
        let mut last_answer = Instant::now();
        loop {
            match self.poll(plan) {
                Ok(Ok(status)) if status.ending.is_none() => {
                    show(&status);
                    last_answer = Instant::now();
                }
                Ok(ended) => return ended,
                Err(lost) if last_answer.elapsed() > UNREACHABLE_LIMIT => {
                    return Err(Error(format!("{lost}; job {} may still be running", self.id)));
                }
                Err(_) => {}
            }
            thread::sleep(POLL);
        }
    }

    /// Polls the job once. The outer error means that a request failed, the inner that the job did.
    fn poll(&mut self, plan: &Plan) -> Result<Result<Status>> {
        let route = format!("/jobs/{}", self.id);
        let Details { state, duration } = self.rest.get(&route)?;
        let exceptions: Exceptions = self.rest.get(&format!("{route}/exceptions"))?;
        let failures = exceptions.exception_history.entries;
        // This route fails until the job is scheduled.
        let checkpoints: Value = self.rest.get(&format!("{route}/checkpoints")).unwrap_or_default();
        // The newest failure of a job that is failing may be the one that ends it.
        let restarted = failures.iter().skip(matches!(&*state, "FAILING" | "FAILED").into());
        let last_reported = self.last_reported;
        for failure in restarted.rev().filter(|it| it.timestamp > last_reported) {
            (self.last_reported, self.restarts) = (failure.timestamp, self.restarts + 1);
            notice::warn(format_args!(
                "Flink restarts the job: {}",
                root_cause(&failure.stacktrace)
            ));
        }
        if state == "FAILED" {
            let cause = failures.first().map(|last| root_cause(&last.stacktrace));
            let cause = cause.as_deref().unwrap_or("the JobManager's log has the cause");
            let kept = kept(&checkpoints).map(|path| format!("\nits state is kept at {path}"));
            let (id, kept) = (&self.id, kept.unwrap_or_default());
            return Ok(Err(Error(format!("job {id} failed on Flink: {cause}{kept}"))));
        }

        let was_stopped = checkpoints["latest"]["savepoint"]["checkpoint_type"] == "SYNC_SAVEPOINT";
        Ok(Ok(Status {
            ending: match state.as_str() {
                "FINISHED" if was_stopped => Some(Ending::Stopped),
                "FINISHED" => Some(Ending::Finished),
                "CANCELED" => Some(Ending::Cancelled),
                _ => None,
            },
            elapsed: Duration::from_millis(duration.try_into().unwrap_or(0)),
            restarts: self.restarts,
            checkpoints: checkpoints["counts"]["completed"].as_u64().unwrap_or(0),
            operators: totals(plan, self.rest.get(&format!("{route}/accumulators"))?),
        }))
    }
}

/// Where the newest checkpoint is, unless it was only in the JobManager's memory.
fn kept(checkpoints: &Value) -> Option<&str> {
    let path = |which: &str| checkpoints["latest"][which]["external_path"].as_str();
    path("completed").or(path("restored")).filter(|path| !path.starts_with('<'))
}

fn totals(plan: &Plan, accumulators: Accumulators) -> BTreeMap<usize, OperatorTotals> {
    let all = accumulators.user_task_accumulators.into_iter();
    let values: HashMap<_, _> = all.map(|it| (it.name, it.value)).collect();
    let value = |name: &str| values.get(name).and_then(|it| it.parse().ok()).unwrap_or(0);
    plan.operators().map(|it| (it.index, crate::totals::read(&it.name, value))).collect()
}
