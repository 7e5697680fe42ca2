//! Runs a job on the caller's thread, one turn at a time. The harness and the simulation use it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::Step;
use chainring_chain::state::StateCount;
use chainring_checkpoint::Storage;
use chainring_plan::Plan;
use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::coordinator::{Answer, Event, Goal};
use crate::deployment::{Assignment, Deployment, Notification, SubtaskId};
use crate::discovery::Discovery;
use crate::exchange::BUDGET_POLL;
use crate::executor::{Command, Executor, Runtime};
use crate::recovery::Recovery;
use crate::status::Status;
use crate::subtask::{Adapter, Runner};
use crate::writer::{SnapshotWriter, WriteOrder};
use crate::{Error, Mode, Outcome, Program, Totals};

/// A job in which nothing happens unless it is given a turn.
///
/// From within a subtask's turn, all but that subtask can be given turns.
pub struct Stepper {
    pub(crate) status: Arc<Status>,
    executor: RefCell<Executor>,
    tasks: RefCell<Tasks>,
    adapter: Box<Adapter>,
    clock: Arc<Mutex<Duration>>,
}

#[derive(Default)]
struct Tasks {
    /// Of the latest generation, producers first.
    subtasks: Vec<(SubtaskId, Rc<RefCell<Subtask>>)>,
    /// Each with the time of its next look.
    discoveries: Vec<(Duration, Discovery)>,
    writer: Option<SnapshotWriter>,
    orders: VecDeque<WriteOrder>,
}

enum Subtask {
    Unopened(Assignment),
    /// With its last step, and when that ended.
    Open(Box<Runner>, Step, Duration),
    Exited,
}

impl Stepper {
    /// Deploys a job whose snapshots go to `storage`. The clock shows the time since the epoch.
    pub fn on_storage(
        (program, plan): (Program, Plan),
        storage: Arc<dyn Storage>,
        clock: Arc<Mutex<Duration>>,
        adapter: Box<Adapter>,
    ) -> Result<Self, Error> {
        let recovery = Recovery::on(storage, &plan.settings)?;
        Ok(Self::new((program, plan), recovery, Mode::Job, clock, adapter))
    }

    pub(crate) fn new(
        (program, plan): (Program, Plan),
        recovery: Recovery,
        mode: Mode,
        clock: Arc<Mutex<Duration>>,
        adapter: Box<Adapter>,
    ) -> Self {
        let mut executor =
            Executor::new(program, plan, recovery, Clock::Manual(clock.clone()), mode);
        let (mut tasks, status) = (Tasks::default(), executor.status.clone());
        executor.run_actions(&mut tasks);
        Self { status, executor: executor.into(), tasks: tasks.into(), adapter, clock }
    }

    /// Makes a request, as a job's handle does. One that ends the job gets no answer.
    pub fn request(&self, goal: Goal) -> Receiver<Result<Answer, Error>> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        let (command, tasks) = (Command::Request(goal, reply), &mut *self.tasks.borrow_mut());
        self.executor.borrow_mut().command(command, tasks);
        answer
    }

    /// Has the executor take one notification, and says whether there was any.
    pub fn coordinate(&self) -> bool {
        let notification = self.executor.borrow().notifications.try_recv();
        notification.map(|it| self.notify(it)).is_ok()
    }

    /// Lets the coordinator act on its deadline, if that has come.
    pub fn tick(&self) {
        self.notify(Event::Tick.into());
    }

    /// The coordinator's deadline.
    pub fn next_tick(&self) -> Option<Duration> {
        self.executor.borrow().next_deadline()
    }

    /// Has the snapshot's writer carry out one order, and says whether there was any.
    pub fn write(&self) -> bool {
        let Tasks { writer, orders, .. } = &mut *self.tasks.borrow_mut();
        orders.pop_front().zip(writer.as_mut()).map(|(order, it)| it.carry_out(order)).is_some()
    }

    /// Lets the enumerators look whose time has come.
    pub fn discover(&self) {
        let now = *self.clock.lock();
        self.tasks.borrow_mut().discoveries.retain_mut(|(due, discovery)| {
            let next = |pause: Duration| now.saturating_add(pause.max(Duration::from_millis(1)));
            *due > now || discovery.look().map(|pause| *due = next(pause)).is_some()
        });
    }

    /// When an enumerator wants its next look.
    pub fn next_look(&self) -> Option<Duration> {
        self.tasks.borrow().discoveries.iter().map(|(due, _)| *due).min()
    }

    /// How many subtasks the latest generation has. Producers have lower numbers.
    pub fn subtasks(&self) -> usize {
        self.tasks.borrow().subtasks.len()
    }

    /// When a subtask's thread would run next, unless something wakes it sooner. None during its turn.
    pub fn next_step(&self, subtask: usize) -> Option<Duration> {
        let (id, subtask) = self.tasks.borrow().subtasks[subtask].clone();
        let (step, ended) = match *subtask.try_borrow().ok()? {
            Subtask::Unopened(_) | Subtask::Open(_, Step::Busy, _) => return Some(Duration::ZERO),
            Subtask::Open(_, step, ended) => (step, ended),
            Subtask::Exited => return None,
        };
        match step {
            _ if !self.deployment().inbox(id).would_park(matches!(step, Step::Idle(_))) => {
                Some(Duration::ZERO)
            }
            Step::Idle(Some(timeout)) => Some(ended.saturating_add(timeout)),
            Step::Blocked => Some(ended + BUDGET_POLL),
            _ => None,
        }
    }

    /// Opens a subtask, or has it take a step. `after_mail` is called once it has read its mail.
    pub fn step(&self, subtask: usize, after_mail: &dyn Fn()) -> Step {
        let (id, subtask) = self.tasks.borrow().subtasks[subtask].clone();
        let subtask = &mut *subtask.borrow_mut();
        if let Subtask::Open(runner, step, ended) = subtask {
            if *step != Step::Busy {
                self.deployment().inbox(id).park(false, Some(Duration::ZERO));
            }
            (*step, *ended) = (runner.step(after_mail), *self.clock.lock());
            if *step != Step::Done {
                return *step;
            }
        }
        match std::mem::replace(subtask, Subtask::Exited) {
            Subtask::Unopened(assignment) => {
                if let Some(runner) = Runner::open(assignment, &self.adapter) {
                    *subtask = Subtask::Open(Box::new(runner), Step::Busy, Duration::ZERO);
                    return Step::Held;
                }
            }
            Subtask::Open(runner, ..) => runner.close(),
            Subtask::Exited => return Step::Done,
        }
        self.deployment().notify(Event::Exited(id));
        Step::Done
    }

    /// How the job has ended, once.
    pub fn take_result(&self) -> Option<Result<Outcome, Error>> {
        self.executor.borrow_mut().take_result()
    }

    /// The latest failures, whether or not the job has restarted after them.
    pub fn failures(&self) -> Vec<String> {
        self.status.failures()
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        Totals { elapsed: *self.clock.lock(), ..self.status.totals() }
    }

    pub(crate) fn count_state(&self) -> Vec<(usize, StateCount)> {
        let of = |(_, subtask): &(_, Rc<RefCell<Subtask>>)| match &mut *subtask.borrow_mut() {
            Subtask::Open(runner, ..) => runner.count_state(),
            _ => Vec::new(),
        };
        self.tasks.borrow().subtasks.iter().flat_map(of).collect()
    }

    pub(crate) fn deployment(&self) -> Arc<Deployment> {
        self.status.deployment().expect("there are subtasks")
    }

    fn notify(&self, notification: Notification) {
        self.executor.borrow_mut().handle(notification, &mut *self.tasks.borrow_mut());
    }
}

impl Runtime for Tasks {
    fn spawn_subtask(&mut self, assignment: Assignment) -> Result<(), Error> {
        self.subtasks.retain(|(_, earlier)| !matches!(*earlier.borrow(), Subtask::Exited));
        self.subtasks.push((assignment.id, Rc::new(Subtask::Unopened(assignment).into())));
        Ok(())
    }

    fn spawn_discovery(&mut self, discovery: Discovery) -> Result<(), Error> {
        self.discoveries.push((Duration::ZERO, discovery));
        Ok(())
    }

    fn spawn_writer(&mut self, writer: SnapshotWriter) -> Result<(), Error> {
        (self.writer, self.orders) = (Some(writer), VecDeque::new());
        Ok(())
    }

    fn write(&mut self, order: WriteOrder) {
        self.orders.push_back(order);
    }

    fn cancel(&mut self) {
        self.discoveries.clear();
        self.writer = None;
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        for (_, subtask) in &self.subtasks {
            if let Subtask::Open(runner, ..) = subtask.replace(Subtask::Exited) {
                runner.close();
            }
        }
    }
}
