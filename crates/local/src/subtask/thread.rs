//! Runs a subtask on a thread of its own.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainring_chain::source::ReaderStatus;
use chainring_chain::{Failure, Halt, Host, Step, ThreadTimes, catch_panic};
use chainring_plan::printable;
use crossbeam_channel::Sender;

use super::{Event, Runner};
use crate::deployment::{Assignment, Deployment, SubtaskId};
use crate::exchange::Inbox;
use crate::{Error, Program};

/// As much as a main thread has, and more for each operator, since each calls the next.
const STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_OPERATOR: usize = 16 << 10;

/// While an input is idle, watermarks wait for probes. So this delays them, and bounds the cost.
const PROBE_INTERVAL: Duration = Duration::from_millis(20);

/// A step may go on for this long though there is mail. Yielding costs a little, and most end sooner.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Starts the subtask. If it is `watched`, it also reads the kernel's clocks for its thread.
pub(crate) fn spawn(
    deployment: Arc<Deployment>,
    program: Arc<Program>,
    assignment: Assignment,
    watched: bool,
    events: Sender<Event>,
) -> Result<JoinHandle<()>, Error> {
    let id = assignment.id;
    let operators = deployment.plan.tasks[id.task].operators.len();
    let builder = thread::Builder::new()
        .name(printable(&deployment.name_of(id)).into_owned())
        .stack_size(STACK_BYTES + operators * STACK_BYTES_PER_OPERATOR);
    let body = move || {
        if watched {
            deployment.thread(id).watch_this_thread();
        }
        if let Err(panic) = catch_panic(|| run(&deployment, &program, assignment, &events)) {
            let _ = events.send(Event::Failed(Error::Bug(panic.to_string())));
        }
        deployment.thread(id).note_exit();
        let _ = events.send(Event::Exited(id));
    };
    builder.spawn(body).map_err(Error::Thread)
}

fn run(
    deployment: &Arc<Deployment>,
    program: &Program,
    assignment: Assignment,
    events: &Sender<Event>,
) {
    let report = |outcome: Result<(), Halt<Failure>>| match outcome {
        Ok(()) | Err(Halt::Cancelled) => {}
        Err(Halt::OutputClosed) => _ = events.send(Event::OutputClosed),
        Err(Halt::Failed(failure)) => _ = events.send(Event::Failed(failure.into())),
    };
    let id = assignment.id;
    let inbox = deployment.inbox(id).clone();
    let (waker, step_began) = (inbox.clone().into(), Cell::new(Instant::now()));
    let host = Rc::new(ThreadHost { deployment: deployment.clone(), id, inbox, waker, step_began });
    let (blueprint, pace) = (&program.blueprint, deployment.pace());
    match Runner::open(
        deployment.clone(),
        blueprint,
        assignment,
        pace,
        PROBE_INTERVAL,
        host.clone(),
        events.clone(),
    ) {
        Ok(mut runner) => {
            let _ = events.send(Event::Opened(runner.last_unrouted_stage()));
            // Reported before the close, so that the rest of the job does not wait for that.
            report(work(&mut runner, &host));
            report(runner.close());
        }
        Err(halt) => report(Err(halt)),
    }
}

fn work(runner: &mut Runner, host: &ThreadHost) -> Result<(), Halt<Failure>> {
    let (inbox, meter) = (&host.inbox, host.deployment.thread(host.id));
    loop {
        host.step_began.set(Instant::now());
        match runner.step()? {
            Step::Busy => {}
            Step::Idle(timeout) => meter.while_idle(|| inbox.park(true, timeout)),
            // Waiting for a call is part of an operator's work, so it is not idle time.
            Step::Blocked => inbox.park(false, None),
            Step::Held => meter.while_idle(|| inbox.park(false, None)),
            Step::Done => return Ok(()),
        }
    }
}

struct ThreadHost {
    deployment: Arc<Deployment>,
    id: SubtaskId,
    inbox: Arc<Inbox>,
    waker: Waker,
    step_began: Cell<Instant>,
}

impl Host for ThreadHost {
    fn wall_millis(&self) -> i64 {
        crate::wall_millis()
    }

    fn uptime(&self) -> Duration {
        self.deployment.started.elapsed()
    }

    fn waker(&self) -> &Waker {
        &self.waker
    }

    fn wait(&self) {
        self.inbox.wait_for_waker();
    }

    fn has_mail(&self) -> bool {
        self.inbox.has_mail()
    }

    fn is_slice_over(&self) -> bool {
        self.step_began.get().elapsed() >= TIME_SLICE
    }

    fn overdue_barrier(&self) -> u64 {
        self.deployment.overdue_barrier()
    }

    fn request_probe(&self) -> u64 {
        self.deployment.request_probe()
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        self.deployment.tell_siblings(self.id, status);
    }

    fn thread_times(&self) -> Option<ThreadTimes> {
        self.deployment.thread(self.id).exact_times()
    }
}
