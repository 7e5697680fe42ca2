//! Runs a job on threads: one for the executor, and one for each subtask, enumerator and snapshot.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use chainring_chain::notice::{self, Scope};
use chainring_chain::{Step, catch_panic};
use chainring_plan::printable;
use chainring_store::pulse;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, after, never, select_biased};
use parking_lot::Mutex;

use crate::coordinator::Event;
use crate::deployment::{Assignment, Notification, SubtaskId};
use crate::discovery::Discovery;
use crate::exchange::BUDGET_POLL;
use crate::executor::{Command, Executor, Runtime};
use crate::huge_pages::HugePagesOff;
use crate::subtask::Runner;
use crate::writer::{SnapshotWriter, WriteOrder};
use crate::{Error, Outcome};

/// As much as a main thread has, and more for each operator, since each calls the next.
const STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_OPERATOR: usize = 16 << 10;

const STEPS_BETWEEN_SIZE_CHECKS: u64 = 1024;

/// How often the coordinator shows that it is alive, and reports the messages that were held back.
const HOUSEKEEPING: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Threads {
    /// Whether subtasks also read the kernel's clocks for their threads.
    watched: bool,
    subtasks: BTreeMap<SubtaskId, JoinHandle<()>>,
    /// Dropping a sender ends a search for splits.
    discoveries: Vec<Sender<Infallible>>,
    writer: Option<(Sender<WriteOrder>, JoinHandle<()>)>,
    huge_pages: Arc<Mutex<Option<HugePagesOff>>>,
}

/// Runs the job to its end on the calling thread, and publishes that.
pub(crate) fn run(mut executor: Executor, commands: Receiver<Command>, watched: bool) {
    let _scope = executor.status.scope.enter();
    executor.status.coordinator.pulse.attach();
    let result =
        catch_panic(|| Threads { watched, ..Threads::default() }.run(&mut executor, &commands));
    executor.publish(result.unwrap_or_else(|panic| Err(Error::Bug(panic.to_string()))));
}

impl Threads {
    fn run(
        mut self,
        executor: &mut Executor,
        commands: &Receiver<Command>,
    ) -> Result<Outcome, Error> {
        let mut commands = commands.clone();
        executor.run_actions(&mut self);
        loop {
            if let Some(result) = executor.take_result() {
                return result;
            }
            let wait = executor.next_deadline().map(|due| due.saturating_sub(executor.clock.now()));
            let notifications = executor.notifications.clone();
            pulse::beat();
            notice::report_repeats();
            select_biased! {
                recv(commands) -> command => {
                    // The last handle has been dropped.
                    let command = command.inspect_err(|_| commands = never());
                    executor.command(command.unwrap_or(Command::Cancel), &mut self);
                }
                recv(notifications) -> notification => {
                    let notification = notification.expect("the deployment has a sender");
                    match &notification {
                        Notification::Event(Event::Exited(id)) => {
                            self.subtasks.remove(id).map(JoinHandle::join);
                        }
                        Notification::Stored(..) => self.join_writer(),
                        _ => {}
                    }
                    executor.handle(notification, &mut self);
                }
                recv(wait.map_or_else(never, after)) -> _ => {
                    executor.handle(Event::Tick.into(), &mut self);
                }
                default(HOUSEKEEPING) => {}
            }
        }
    }

    fn join_writer(&mut self) {
        if let Some((orders, thread)) = self.writer.take() {
            drop(orders);
            let _ = thread.join();
        }
    }
}

impl Runtime for Threads {
    fn spawn_subtask(&mut self, assignment: Assignment) -> Result<(), Error> {
        let (id, deployment, watched) =
            (assignment.id, assignment.deployment.clone(), self.watched);
        if self.subtasks.is_empty() {
            let mut off = self.huge_pages.lock();
            *off = off.take().or_else(|| HugePagesOff::for_job(deployment.subtasks().count()));
        }
        let huge_pages = self.huge_pages.clone();
        let operators = deployment.plan.tasks[id.task].operators.len();
        let builder = Builder::new()
            .name(printable(&id.name(&deployment.plan)).into_owned())
            .stack_size(STACK_BYTES + operators * STACK_BYTES_PER_OPERATOR);
        let body = move || {
            deployment.thread(id).watchdog.pulse.attach();
            if watched {
                deployment.thread(id).watch_this_thread();
            }
            if let Err(panic) = catch_panic(|| run_subtask(assignment, &huge_pages)) {
                deployment.notify(Event::Failed(Error::Bug(panic.to_string())));
            }
            deployment.thread(id).note_exit();
            deployment.notify(Event::Exited(id));
        };
        self.subtasks.insert(id, builder.spawn(Scope::hand_on(body)).map_err(Error::Thread)?);
        Ok(())
    }

    /// Nobody waits for the thread, so an input that does not answer cannot hold up a cancel.
    fn spawn_discovery(&mut self, mut discovery: Discovery) -> Result<(), Error> {
        let (sender, keep_going) = crossbeam_channel::bounded(0);
        self.discoveries.push(sender);
        let has_waited =
            move |pause| keep_going.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let body = move || while discovery.look().is_some_and(&has_waited) {};
        let thread = Builder::new().name("chainring-discovery".into()).spawn(Scope::hand_on(body));
        thread.map(drop).map_err(Error::Thread)
    }

    fn spawn_writer(&mut self, mut writer: SnapshotWriter) -> Result<(), Error> {
        let (sender, orders) = crossbeam_channel::unbounded();
        let body = move || orders.iter().for_each(|order| writer.carry_out(order));
        let thread = Builder::new().name("chainring-checkpoint".into()).spawn(Scope::hand_on(body));
        self.writer = Some((sender, thread.map_err(Error::Thread)?));
        Ok(())
    }

    fn write(&mut self, order: WriteOrder) {
        self.writer.as_ref().map(|(orders, _)| orders.send(order));
    }

    fn cancel(&mut self) {
        self.discoveries.clear();
        self.join_writer();
    }
}

fn run_subtask(assignment: Assignment, huge_pages: &Mutex<Option<HugePagesOff>>) {
    let (id, deployment) = (assignment.id, assignment.deployment.clone());
    let (inbox, meter) = (deployment.inbox(id), deployment.thread(id));
    let Some(mut runner) = Runner::open(assignment, &|_, host| host) else { return };
    for steps in 1u64.. {
        // A job that does not work does not grow, so no thread has to wake for this.
        if steps.is_multiple_of(STEPS_BETWEEN_SIZE_CHECKS) {
            huge_pages.lock().take_if(|off| off.is_outgrown());
        }
        pulse::beat();
        match runner.step(&|| {}) {
            Step::Busy => {}
            Step::Idle(timeout) => meter.while_idle(|| inbox.park(true, timeout)),
            // Waiting for a call is part of an operator's work, so it is not idle time.
            Step::Blocked => inbox.park(false, Some(BUDGET_POLL)),
            Step::Held => meter.while_idle(|| inbox.park(false, None)),
            Step::Done => return runner.close(),
        }
    }
}
