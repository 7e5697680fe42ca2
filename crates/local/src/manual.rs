//! The harness's host: it gives turns until a job has nothing left to do at the time on its clock.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::Step;
use chainring_chain::state::StateCount;
use chainring_plan::{Plan, Settings};
use parking_lot::Mutex;

use crate::coordinator::Goal;
use crate::recovery::Recovery;
use crate::replan::Definitions;
use crate::{Error, Mode, Outcome, Program, Stepper, Totals};

/// A job that moves only when it is told to. The same calls give the same results every time.
pub struct Manual {
    job: Stepper,
    /// Since the epoch.
    clock: Arc<Mutex<Duration>>,
}

impl Manual {
    /// Opens the job, with the clock at the epoch.
    pub fn new(program: Program, plan: Plan) -> Result<Self, Error> {
        let (clock, adapter) = (Arc::<Mutex<_>>::default(), Box::new(|_: &mut _, host| host));
        let recovery = Recovery::open(&Settings::default(), false)?;
        let job = Stepper::new((program, plan), recovery, Mode::Harness, clock.clone(), adapter);
        let manual = Self { job, clock };
        manual.open().map(|()| manual)
    }

    /// The plan that runs.
    pub fn plan(&self) -> Arc<Plan> {
        self.job.status.plan()
    }

    /// The counts so far, over all restores.
    pub fn totals(&self) -> Totals {
        Totals { checkpoints: 0, ..self.job.totals() }
    }

    /// The state of each subtask of each keyed operator, by the operator's index in the graph.
    pub fn count_state(&self) -> Result<Vec<(usize, StateCount)>, Error> {
        let counts = self.job.count_state();
        self.coordinate().map(|()| counts)
    }

    /// Moves the clock, stopping at each moment at which something is due.
    pub fn advance(&mut self, by: Duration) -> Result<(), Error> {
        let until = self.clock.lock().saturating_add(by);
        loop {
            self.discover()?;
            let wait = self.settle()?.unwrap_or(Duration::MAX);
            let mut now = self.clock.lock();
            if *now == until {
                return Ok(());
            }
            let next_look = self.job.next_look().unwrap_or(until);
            *now = until.min(next_look).min(now.saturating_add(wait));
        }
    }

    /// Moves the clock at once, and then takes a random number of steps in random subtasks.
    pub fn interleave(&mut self, seed: u64, clock_moves: Duration) -> Result<(), Error> {
        let now = self.clock.lock().saturating_add(clock_moves);
        *self.clock.lock() = now;
        self.discover()?;
        let mut random = fastrand::Rng::with_seed(seed);
        // Some get no turn at all, as a thread may wait long for a core.
        let awake: Vec<_> = (0..self.job.subtasks()).filter(|_| random.u8(..4) > 0).collect();
        for _ in 0..random.usize(..=awake.len() * 16) {
            self.step(awake[random.usize(..awake.len())])?;
        }
        Ok(())
    }

    /// Gives each subtask a turn, until the sources have read a batch. False if they have none now.
    pub fn read_batch(&mut self) -> Result<bool, Error> {
        /// A source takes its mail, and opens and closes splits, in turns of their own.
        const ROUNDS: usize = 16;
        let read =
            |this: &Self| this.totals().operators.values().map(|it| it.records_out).sum::<u64>();
        let before = read(self);
        for _ in 0..ROUNDS {
            self.discover()?;
            (0..self.job.subtasks()).try_for_each(|subtask| self.step(subtask).map(drop))?;
            if read(self) > before {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes a snapshot, throws the operators away, and restores it with these settings on top.
    pub fn restore(&mut self, definitions: &Definitions) -> Result<(), Error> {
        if let Ok(refusal) = self.job.request(Goal::Replan(definitions.clone())).try_recv() {
            return refusal.map(drop);
        }
        self.settle()?;
        self.open()
    }

    /// Ends the input after what is in it now, and closes the operators.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.advance(Duration::ZERO)?;
        self.job.request(Goal::Drain(None));
        self.settle().map(drop)
    }

    /// Opens a new generation, which reads nothing yet.
    fn open(&self) -> Result<(), Error> {
        (0..self.job.subtasks()).try_for_each(|subtask| self.step(subtask).map(drop))?;
        self.discover()
    }

    fn discover(&self) -> Result<(), Error> {
        self.job.discover();
        self.coordinate()
    }

    fn step(&self, subtask: usize) -> Result<Step, Error> {
        let step = self.job.step(subtask, &|| {});
        self.coordinate().map(|()| step)
    }

    /// Gives the executor and the writer all their turns, and sees a failing job to its end.
    fn coordinate(&self) -> Result<(), Error> {
        while self.job.coordinate() || self.job.write() {}
        if self.job.status.deployment().is_some_and(|deployment| deployment.is_cancelled()) {
            (0..self.job.subtasks()).for_each(|subtask| _ = self.job.step(subtask, &|| {}));
            while self.job.coordinate() {}
        }
        match self.job.take_result().transpose()? {
            Some(Outcome::OutputClosed) => Err(Error::refused("nobody reads the job's output")),
            _ => Ok(()),
        }
    }

    /// Works until the generation has nothing left to do now. Says how soon it will have.
    fn settle(&self) -> Result<Option<Duration>, Error> {
        let (deployment, mut was_quiet) = (self.job.deployment(), false);
        loop {
            let (mut quiet, mut wait, probe) = (true, None, deployment.requested_probe());
            // Producers come first, so a round carries a record as far as it goes.
            for (subtask, id) in deployment.subtasks().enumerate() {
                match self.step(subtask)? {
                    _ if deployment.is_cancelled() => return Ok(None),
                    // An async call takes real time, and the input behind it is part of this step.
                    Step::Blocked => {
                        deployment.inbox(id).wait_for_waker();
                        quiet = false;
                    }
                    Step::Busy => quiet = false,
                    Step::Idle(timeout) => wait = wait.into_iter().chain(timeout).min(),
                    Step::Held | Step::Done => {}
                }
            }
            // Subtasks mail each other, and a source that answers reports no work.
            quiet &= !deployment.subtasks().any(|id| deployment.inbox(id).has_mail());
            quiet &= probe == deployment.requested_probe();
            // A subtask that takes its last barrier reports no work, though more may follow from it.
            if quiet && was_quiet {
                return Ok(wait);
            }
            was_quiet = quiet;
        }
    }
}
