//! How a job stands, for any thread to read without waiting for it.

mod checkpoints;
mod liveness;
mod sample;
mod totals;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use chainring_chain::notice::Scope;
use chainring_plan::{Explanation, Plan, keys};
use chainring_status::Sample;
use chainring_status::facts::{
    Activity, CheckpointSettings, Checkpoints, End, Exception, JobInfo, JobState,
};
pub(crate) use liveness::Watchdog;
use parking_lot::{Condvar, Mutex};
pub use totals::Totals;

use crate::coordinator::{DEFAULT_INTERVAL, Progress};
use crate::deployment::Deployment;
use crate::{Error, wall_millis};

/// How many checkpoints and failures are remembered.
const HISTORY: usize = 16;

/// How a job ended, if not by a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its input ended.
    Finished,
    /// Its checkpoint directory shows that an earlier run had finished.
    AlreadyFinished,
    /// It was stopped, and committed its output. Open windows did not fire.
    Stopped,
    /// It was drained: every window fired as if the input had ended.
    Drained,
    /// It was cancelled.
    Cancelled,
    /// It was cancelled because the reader of its output went away, as `head` does.
    OutputClosed,
}

impl Outcome {
    /// As REST gives it.
    fn word(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::AlreadyFinished => "already_finished",
            Self::Stopped => "stopped",
            Self::Drained => "drained",
            Self::Cancelled => "cancelled",
            Self::OutputClosed => "output_closed",
        }
    }
}

pub(crate) struct Status {
    /// Where its messages go.
    pub scope: Scope,
    pub coordinator: Watchdog,
    is_loading: AtomicBool,
    is_stalled: AtomicBool,
    facts: Mutex<Facts>,
    ended: Condvar,
    started: Instant,
}

struct Facts {
    info: JobInfo,
    plan: Arc<Plan>,
    /// Made when first asked for.
    explanation: Option<Arc<Explanation>>,
    deployment: Option<Arc<Deployment>>,
    /// The counts of the generations before.
    earlier: Totals,
    /// Their last samples, until the monitor takes them. None if there is no monitor.
    last_samples: Option<Vec<Sample>>,
    checkpoints: Checkpoints,
    exceptions: Vec<Exception>,
    ran: Option<Duration>,
    /// Until somebody takes it.
    result: Option<Result<Outcome, Error>>,
    awaiter: Option<Waker>,
}

impl Status {
    pub fn new(plan: Arc<Plan>, job_id: &str, durable: bool) -> Self {
        let scope = Scope::current_for_job(&plan.name);
        let (id, name) = (job_id.to_owned(), plan.name.clone());
        let facts = Facts {
            info: JobInfo { id, name, start_time_ms: wall_millis(), ..JobInfo::default() },
            plan,
            explanation: None,
            deployment: None,
            earlier: Totals::default(),
            last_samples: None,
            checkpoints: Checkpoints { durable, ..Checkpoints::default() },
            exceptions: Vec::new(),
            ran: None,
            result: None,
            awaiter: None,
        };
        Self {
            scope,
            coordinator: Watchdog::default(),
            is_loading: true.into(),
            is_stalled: false.into(),
            facts: Mutex::new(facts),
            ended: Condvar::new(),
            started: Instant::now(),
        }
    }

    pub fn keep_last_samples(&self) {
        self.facts.lock().last_samples = Some(Vec::new());
    }

    pub fn take_generations_before(&self, generation: u64) -> Vec<Sample> {
        let mut facts = self.facts.lock();
        let samples = facts.last_samples.iter_mut();
        samples.flat_map(|it| it.extract_if(.., |it| it.job.generation < generation)).collect()
    }

    /// Runs what the coordinator may take any time over.
    pub fn while_loading<T>(&self, load: impl FnOnce() -> T) -> T {
        self.is_loading.store(true, Relaxed);
        let loaded = load();
        self.is_loading.store(false, Relaxed);
        loaded
    }

    pub fn set_activity(&self, activity: Option<Activity>) {
        self.facts.lock().info.activity = activity;
    }

    pub fn count_replan(&self) {
        self.facts.lock().info.replans += 1;
    }

    pub fn begin_generation(&self, next: Arc<Deployment>) {
        let settings = &next.plan.settings;
        let interval = settings.get(&keys::CHECKPOINT_INTERVAL).unwrap_or(DEFAULT_INTERVAL);
        let periodic = next.checkpointing.then(|| CheckpointSettings {
            interval_ms: interval.as_millis() as u64,
            timeout_ms: settings.get(&keys::CHECKPOINT_TIMEOUT).as_millis() as u64,
            min_pause_ms: settings.get(&keys::CHECKPOINT_MIN_PAUSE).as_millis() as u64,
        });
        let is_watched = self.facts.lock().last_samples.is_some();
        let last = (is_watched && self.deployment().is_some()).then(|| self.sample());
        let mut facts = self.facts.lock();
        facts.last_samples.iter_mut().zip(last).for_each(|(samples, last)| samples.push(last));
        (facts.plan, facts.explanation) = (next.plan.clone(), None);
        facts.checkpoints.settings = periodic;
        if let Some(before) = facts.deployment.replace(next) {
            facts.earlier.add(&before);
            facts.info.generation += 1;
        }
    }

    pub fn note_progress(&self, progress: &Progress) {
        let info = &mut self.facts.lock().info;
        match progress {
            Progress::Running => info.state = JobState::Running,
            Progress::Cancelling => info.state = JobState::Cancelling,
            Progress::WaitingToRestart => info.state = JobState::Restarting,
            Progress::Restarted => info.restarts += 1,
        }
    }

    pub fn record_failure(&self, error: &Error) {
        let mut facts = self.facts.lock();
        let mut exception = Exception {
            time_ms: wall_millis(),
            message: error.to_string(),
            ..Exception::default()
        };
        if let Error::Operator(failure) = error {
            let operator = facts.plan.operators().find(|it| it.name == failure.operator);
            exception.task = operator.map(|it| facts.plan.tasks[it.task].name.clone());
            exception.subtask = failure.subtask.map(|(index, _)| index);
            exception.operator = Some(failure.operator.clone());
        }
        facts.exceptions.insert(0, exception);
        facts.exceptions.truncate(HISTORY);
    }

    /// The newest first.
    pub fn failures(&self) -> Vec<String> {
        self.facts.lock().exceptions.iter().map(|it| it.message.clone()).collect()
    }

    pub fn end(&self, result: Result<Outcome, Error>, savepoint: Option<&PathBuf>) {
        let mut facts = self.facts.lock();
        facts.info.activity = None;
        facts.info.end = Some(End {
            outcome: result.as_ref().map_or("failed", |it| it.word()).to_owned(),
            error: result.as_ref().err().map(Error::to_string),
            savepoint: savepoint.map(|folder| folder.display().to_string()),
        });
        facts.info.state = match result {
            Ok(Outcome::Cancelled | Outcome::OutputClosed) => JobState::Canceled,
            Ok(_) => JobState::Finished,
            Err(_) => JobState::Failed,
        };
        facts.info.end_time_ms = Some(wall_millis());
        (facts.ran, facts.result) = (Some(self.started.elapsed()), Some(result));
        let awaiter = facts.awaiter.take();
        drop(facts);
        self.ended.notify_all();
        awaiter.into_iter().for_each(Waker::wake);
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.facts.lock().plan.clone()
    }

    pub fn deployment(&self) -> Option<Arc<Deployment>> {
        self.facts.lock().deployment.clone()
    }

    /// Whether the job has ended within `timeout`.
    pub fn wait_for_end(&self, timeout: Duration) -> bool {
        let mut facts = self.facts.lock();
        self.ended.wait_while_for(&mut facts, |facts| facts.ran.is_none(), timeout);
        facts.ran.is_some()
    }

    pub fn poll_result(&self, context: &Context<'_>) -> Poll<Result<Outcome, Error>> {
        let mut facts = self.facts.lock();
        facts.awaiter = Some(context.waker().clone());
        facts.result.take().map_or(Poll::Pending, Poll::Ready)
    }

    /// Why a request got no answer.
    pub fn why_unanswered(&self) -> String {
        let facts = self.facts.lock();
        match (facts.info.state, facts.exceptions.first()) {
            (JobState::Finished | JobState::Canceled | JobState::Cancelling, _) | (_, None) => {
                "the job has ended".to_owned()
            }
            (_, Some(last)) => format!("the job has failed: {}", last.message),
        }
    }

    pub fn totals(&self) -> Totals {
        let facts = self.facts.lock();
        let mut totals = facts.earlier.clone();
        facts.deployment.as_ref().inspect(|deployment| totals.add(deployment));
        totals.elapsed = facts.ran.unwrap_or_else(|| self.started.elapsed());
        totals.restarts = facts.info.restarts;
        totals.checkpoints = facts.checkpoints.counts.completed;
        totals
    }
}
