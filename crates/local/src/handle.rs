//! Starts a job, and steers it from any thread.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::notice;
use chainring_plan::{Explanation, Plan, StreamGraph};
use chainring_status::Sample;
use crossbeam_channel::{Receiver, Sender};

use crate::clock::Clock;
use crate::coordinator::{Answer, Goal};
use crate::executor::{Command, Executor};
use crate::recovery::Recovery;
use crate::replan::{Definitions, replanned};
use crate::status::Status;
use crate::{Error, Mode, Outcome, Program, Totals, threads};

/// How a job is run.
#[derive(Clone, Copy, Default)]
pub struct Hosting {
    /// A monitor samples it. It then also measures how much of each operator's time is computing
    /// and how much is waiting.
    pub is_watched: bool,
    /// It waits until no other process has the checkpoint directory.
    pub is_standby: bool,
}

/// Locks the checkpoint directory and readies the job.
pub fn prepare(program: Program, plan: Plan, hosting: Hosting) -> Result<(Handle, Launch), Error> {
    let Hosting { is_watched: watched, is_standby } = hosting;
    let recovery = Recovery::open(&plan.settings, is_standby)?;
    for source in plan.operators().filter(|it| recovery.checkpointing && it.declared.is_one_shot())
    {
        let source = &source.name;
        notice::warn(format_args!(
            "the source `{source}` cannot replay its input: a crash loses what it read after the \
             last checkpoint, and the job does not restart by itself"
        ));
    }
    let graph = Arc::new(program.graph.clone());
    let executor = Executor::new(program, plan, recovery, Clock::Real(Instant::now()), Mode::Job);
    if watched {
        executor.status.keep_last_samples();
    }
    let (sender, commands) = crossbeam_channel::unbounded();
    let handle = Handle { status: executor.status.clone(), commands: sender, graph };
    Ok((handle, Launch { executor, commands, watched }))
}

/// A job that has a handle already, and has read nothing yet.
pub struct Launch {
    executor: Executor,
    commands: Receiver<Command>,
    watched: bool,
}

impl Launch {
    /// Hands the job to a thread of its own.
    pub fn start(self) -> Result<(), Error> {
        let run = move || threads::run(self.executor, self.commands, self.watched);
        let thread = thread::Builder::new().name("chainring-coordinator".into()).spawn(run);
        thread.map(drop).map_err(Error::Thread)
    }
}

/// A job that runs or has run. It is cancelled when the last clone is dropped.
#[derive(Clone)]
pub struct Handle {
    status: Arc<Status>,
    commands: Sender<Command>,
    graph: Arc<StreamGraph>,
}

impl Handle {
    /// Whether the job has ended within `timeout`.
    pub fn wait_for_end(&self, timeout: Duration) -> bool {
        self.status.wait_for_end(timeout)
    }

    /// Gives the job's result, once.
    pub fn poll_result(&self, context: &Context<'_>) -> Poll<Result<Outcome, Error>> {
        self.status.poll_result(context)
    }

    /// The plan that runs.
    pub fn plan(&self) -> Arc<Plan> {
        self.status.plan()
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.status.totals()
    }

    /// Ends the job with no snapshot. It does not wait.
    pub fn cancel(&self) {
        let _ = self.commands.send(Command::Cancel);
    }

    /// Takes a checkpoint, and gives its id.
    pub fn checkpoint(&self) -> Result<u64, Error> {
        self.ask(Goal::Checkpoint).map(|answer| answer.checkpoint)
    }

    /// Writes a savepoint under `directory`, and gives its folder.
    pub fn savepoint(&self, directory: &Path) -> Result<PathBuf, Error> {
        let answer = self.ask(Goal::Savepoint(directory.to_owned()))?;
        Ok(answer.savepoint.expect("a savepoint has a folder"))
    }

    /// Takes a last snapshot, commits, and returns once the job has ended.
    pub fn stop(&self, directory: Option<&Path>, drain: bool) -> Result<Option<PathBuf>, Error> {
        let directory = directory.map(Path::to_owned);
        let goal = if drain { Goal::Drain(directory) } else { Goal::Stop(directory) };
        self.ask(goal).map(|answer| answer.savepoint)
    }

    /// Returns once the job runs with these settings on top of its own.
    pub fn replan(&self, definitions: Definitions) -> Result<Arc<Plan>, Error> {
        let answer = self.ask(Goal::Replan(definitions))?;
        Ok(answer.plan.expect("a re-plan gives a plan"))
    }

    /// The plan that [`replan`](Self::replan) would run.
    pub fn preview(&self, definitions: &Definitions) -> Result<Plan, Error> {
        replanned(&self.graph, &self.plan(), definitions)
    }

    fn ask(&self, goal: Goal) -> Result<Answer, Error> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        let _ = self.commands.send(Command::Request(goal, reply));
        answer.recv().unwrap_or_else(|_| Err(Error::Refused(self.status.why_unanswered())))
    }
}

impl chainring_status::Job for Handle {
    fn sample(&self) -> Sample {
        self.status.sample()
    }

    fn take_generations_before(&self, generation: u64) -> Vec<Sample> {
        self.status.take_generations_before(generation)
    }

    fn savepoint(&self, directory: &Path) -> Result<PathBuf, String> {
        self.savepoint(directory).map_err(|error| error.to_string())
    }

    fn stop(&self, directory: Option<&Path>, drain: bool) -> Result<Option<PathBuf>, String> {
        self.stop(directory, drain).map_err(|error| error.to_string())
    }

    fn checkpoint(&self) -> Result<u64, String> {
        self.checkpoint().map_err(|error| error.to_string())
    }

    fn cancel(&self) {
        self.cancel();
    }

    fn tap(
        &self,
        edge: usize,
        max_records: usize,
        timeout: Duration,
    ) -> Result<Vec<serde_json::Value>, String> {
        /// How soon a tap notices that the job has ended.
        const GLANCE: Duration = Duration::from_millis(100);
        let deployment = self.status.deployment().ok_or("the job has not started")?;
        let producers = deployment.edges.get(edge).ok_or("the job has no such edge")?;
        let (listener, heard) = mpsc::sync_channel(max_records);
        producers.iter().for_each(|meter| meter.tap.listen(listener.clone(), max_records));
        let (began, mut records) = (Instant::now(), Vec::new());
        while records.len() < max_records && began.elapsed() < timeout {
            match heard.recv_timeout(GLANCE.min(timeout.saturating_sub(began.elapsed()))) {
                Ok(json) => records.push(serde_json::from_str(&json).unwrap_or(json.into())),
                Err(_) if self.wait_for_end(Duration::ZERO) => break,
                Err(_) => {}
            }
        }
        Ok(records)
    }

    fn replan(&self, definitions: Definitions, dry_run: bool) -> Result<Explanation, String> {
        let plan = if dry_run {
            self.preview(&definitions).map(Arc::new)
        } else {
            self.replan(definitions)
        };
        plan.map(|plan| plan.explain()).map_err(|error| error.to_string())
    }
}
