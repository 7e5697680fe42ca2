//! The host for tests: every subtask on the caller's thread, and a clock that the caller moves.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use std::time::Duration;

use chainring_chain::source::{Enumerator, ReaderStatus, SourceMail};
use chainring_chain::state::Encoded;
use chainring_chain::{Barrier, Failure, Halt, Host, Mail, Pace, Step, millis_of};
use chainring_checkpoint::{Header, Kind, MemoryStorage, OperatorState, Storage};
use chainring_plan::Plan;
use crossbeam_channel::Receiver;

use crate::deployment::{Deployment, SubtaskId, assign};
use crate::program::stored_operators;
use crate::store::{Checks, write_enumerator, write_part};
use crate::subtask::{Event, Runner};
use crate::supervisor::{Definitions, replanned};
use crate::{Error, Program, Totals, recovery};

/// A job that moves only when it is told to. The same calls give the same results every time.
pub struct Manual {
    program: Program,
    storage: MemoryStorage,
    /// Since the epoch.
    clock: Rc<Cell<Duration>>,
    earlier: Totals,
    run: Run,
}

/// One generation.
struct Run {
    deployment: Arc<Deployment>,
    runners: Vec<Runner>,
    sources: Vec<Source>,
    events: Receiver<Event>,
}

struct Source {
    operator: usize,
    enumerator: Box<dyn Enumerator>,
    state: Encoded,
    next_look: Option<Duration>,
}

impl Manual {
    /// Opens the job, with the clock at the epoch.
    pub fn new(program: Program, plan: Plan) -> Result<Self, Error> {
        let (storage, clock) = (MemoryStorage::default(), Rc::default());
        let run = Run::open(&program, Arc::new(plan), storage.job_id(), &clock, Vec::new())?;
        Ok(Self { program, storage, clock, earlier: Totals::default(), run })
    }

    /// The plan that runs.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.run.deployment.plan
    }

    /// The counts so far, over all restores.
    pub fn totals(&self) -> Totals {
        let mut totals = Totals { elapsed: self.clock.get(), ..self.earlier.clone() };
        totals.add(&self.run.deployment);
        totals
    }

    /// Works until nothing is left to do at this time. Says how soon something will be.
    pub fn settle(&mut self) -> Result<Option<Duration>, Error> {
        self.run.discover(self.clock.get())?;
        self.run.settle(self.clock.get())
    }

    /// Moves the clock, stopping at each moment at which something is due.
    pub fn advance(&mut self, by: Duration) -> Result<(), Error> {
        let until = self.clock.get().saturating_add(by);
        loop {
            let wait = self.settle()?.unwrap_or(Duration::MAX);
            if self.clock.get() == until {
                return Ok(());
            }
            self.clock.set(until.min(self.clock.get().saturating_add(wait)));
        }
    }

    /// Moves the clock at once, and then takes a random number of steps in random subtasks.
    pub fn interleave(&mut self, seed: u64, clock_moves: Duration) -> Result<(), Error> {
        self.clock.set(self.clock.get().saturating_add(clock_moves));
        self.run.discover(self.clock.get())?;
        let (runners, mut random) = (&mut self.run.runners, fastrand::Rng::with_seed(seed));
        // Some get no turn at all, as a thread may wait long for a core.
        let awake: Vec<_> = (0..runners.len()).filter(|_| random.u8(..4) > 0).collect();
        for _ in 0..random.usize(..=awake.len() * 16) {
            runners[awake[random.usize(..awake.len())]].step().map_err(error_of)?;
        }
        Ok(())
    }

    /// Takes a snapshot, throws the operators away, and restores it with these settings on top.
    pub fn restore(&mut self, definitions: &Definitions) -> Result<(), Error> {
        let next = Arc::new(replanned(&self.program.graph, self.plan(), definitions)?);
        let (plan, run) = (self.plan().clone(), &mut self.run);
        let (id, job_id) = (self.storage.next_id(0)?, self.storage.job_id());
        let header = Header::new(id, Kind::Checkpoint, &plan.name, job_id);
        let mut pending = self.storage.begin(header, &stored_operators(&plan))?;
        for source in &run.sources {
            write_enumerator(
                &mut pending,
                plan.operator(source.operator),
                &source.state,
                Checks::ALL,
            )?;
        }
        let triggered = self.clock.get();
        run.deployment.post_to_sources(&Mail::Trigger(Barrier { id, last: true }));
        run.settle(self.clock.get())?;
        for event in run.events.try_iter() {
            if let Event::Acknowledged(id, part) = event {
                write_part(
                    &mut pending,
                    &plan,
                    (id, part),
                    Checks::ALL,
                    triggered,
                    &AtomicBool::new(false),
                )?;
            }
        }
        let states = recovery::load(&pending.complete()?, &next)?;
        run.deployment.post_to_all(&Mail::Commit(id));
        run.settle(self.clock.get())?;
        run.close()?;
        self.earlier.add(&run.deployment);
        self.run = Run::open(&self.program, next, job_id, &self.clock, states)?;
        Ok(())
    }

    /// Ends the input after what is in it now, and closes the operators.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.run.deployment.post_to_sources(&Mail::Source(SourceMail::Drain));
        self.settle()?;
        self.run.close()
    }
}

impl Run {
    fn open(
        program: &Program,
        plan: Arc<Plan>,
        job_id: &str,
        clock: &Rc<Cell<Duration>>,
        mut restored: Vec<OperatorState>,
    ) -> Result<Self, Error> {
        // No other thread would make room in a full channel.
        let deployment = Arc::new(Deployment::new(plan.clone(), job_id, false, false));
        let (reporter, events) = crossbeam_channel::unbounded();
        let mut run = Self { deployment, runners: Vec::new(), sources: Vec::new(), events };
        for assignment in assign(&run.deployment, &mut restored, false) {
            let (deployment, id) = (run.deployment.clone(), assignment.id);
            let (waker, pace) =
                (deployment.inbox(id).clone().into(), Pace::fixed(deployment.batch_size()));
            let host =
                ManualHost { clock: clock.clone(), deployment: deployment.clone(), id, waker };
            let (blueprint, host, events) = (&program.blueprint, Rc::new(host), reporter.clone());
            // Probes have no interval, as the clock may not move.
            let runner =
                Runner::open(deployment, blueprint, assignment, pace, Duration::ZERO, host, events);
            run.runners.push(runner.map_err(error_of)?);
        }
        for source in plan.operators() {
            if let Some(factory) = program.blueprint.operators[source.index].enumerator() {
                let state = restored.get(source.index).and_then(|it| it.enumerator.as_deref());
                run.sources.push(Source {
                    operator: source.index,
                    enumerator: factory(state, &[]).map_err(|cause| Failure::new(source, cause))?,
                    state: Ok(Vec::new()),
                    next_look: Some(Duration::ZERO),
                });
            }
        }
        run.discover(clock.get())?;
        run.deployment.post_to_all(&Mail::Start);
        Ok(run)
    }

    fn discover(&mut self, now: Duration) -> Result<(), Error> {
        for source in &mut self.sources {
            if source.next_look.is_some_and(|due| due <= now) {
                let operator = self.deployment.plan.operator(source.operator);
                let found = source.enumerator.discover(operator.parallelism, None);
                let found = found.map_err(|cause| Failure::new(operator, cause))?;
                self.deployment.deal_splits(source.operator, found.splits, found.again.is_none());
                source.state = found.state;
                source.next_look =
                    found.again.map(|pause| now + pause.max(Duration::from_millis(1)));
            }
        }
        Ok(())
    }

    fn settle(&mut self, now: Duration) -> Result<Option<Duration>, Error> {
        let looks = self.sources.iter().filter_map(|source| source.next_look);
        let next_look = looks.min().map(|due| due.saturating_sub(now));
        let mut was_quiet = false;
        loop {
            let (mut quiet, mut wait) = (true, next_look);
            let probe = self.deployment.requested_probe();
            // Producers come first, so a round carries a record as far as it goes.
            for (runner, id) in self.runners.iter_mut().zip(self.deployment.subtasks()) {
                match runner.step().map_err(error_of)? {
                    // An async call takes real time, and the input behind it is part of this step.
                    Step::Blocked => {
                        self.deployment.inbox(id).wait_for_waker();
                        quiet = false;
                    }
                    Step::Busy => quiet = false,
                    Step::Idle(timeout) => wait = wait.into_iter().chain(timeout).min(),
                    Step::Held | Step::Done => {}
                }
            }
            // Subtasks mail each other, and a source that answers reports no work.
            quiet &= !self.deployment.subtasks().any(|id| self.deployment.inbox(id).has_mail());
            quiet &= probe == self.deployment.requested_probe();
            // A subtask that takes its last barrier reports no work, though more may follow from it.
            if quiet && was_quiet {
                return Ok(wait);
            }
            was_quiet = quiet;
        }
    }

    fn close(&mut self) -> Result<(), Error> {
        let closed = self.runners.drain(..).map(|runner| runner.close().map_err(error_of));
        closed.fold(Ok(()), Result::and)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn error_of(halt: Halt<Failure>) -> Error {
    match halt {
        Halt::Failed(failure) => failure.into(),
        Halt::Cancelled | Halt::OutputClosed => Error::refused("nobody reads the job's output"),
    }
}

struct ManualHost {
    clock: Rc<Cell<Duration>>,
    deployment: Arc<Deployment>,
    id: SubtaskId,
    waker: Waker,
}

impl Host for ManualHost {
    fn wall_millis(&self) -> i64 {
        millis_of(self.clock.get())
    }

    fn uptime(&self) -> Duration {
        self.clock.get()
    }

    fn waker(&self) -> &Waker {
        &self.waker
    }

    fn wait(&self) {
        self.deployment.inbox(self.id).wait_for_waker();
    }

    fn request_probe(&self) -> u64 {
        self.deployment.request_probe()
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        self.deployment.tell_siblings(self.id, status);
    }
}
