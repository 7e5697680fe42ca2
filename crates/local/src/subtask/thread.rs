//! Runs a subtask on a thread of its own.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chainring_chain::source::Standing;
use chainring_chain::{Failure, Halt, Host, Pace, ThreadTimes, catch_panic};
use chainring_plan::printable;
use crossbeam_channel::Sender;

use super::{Event, Runner, Step};
use crate::deployment::{Assignment, Deployment, SubtaskId};
use crate::{Error, Program};

/// As much as a main thread has, and more for each operator, since each calls the next.
const STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_OPERATOR: usize = 16 << 10;

/// While an input is idle, watermarks wait for probes. So this delays them, and bounds the cost.
const PROBE_INTERVAL: Duration = Duration::from_millis(20);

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
    let waker = deployment.inbox(id).clone().into();
    let host = Rc::new(ThreadHost { deployment: deployment.clone(), id, waker });
    let pace = Pace::up_to(deployment.batch_size());
    let (shared, blueprint) = (deployment.clone(), &program.blueprint);
    match Runner::open(shared, blueprint, assignment, pace, PROBE_INTERVAL, host, events.clone()) {
        Ok(mut runner) => {
            let _ = events.send(Event::Opened);
            // Reported before the close, so that the rest of the job does not wait for that.
            report(work(&mut runner, deployment, id));
            report(runner.close());
        }
        Err(halt) => report(Err(halt)),
    }
}

fn work(runner: &mut Runner, deployment: &Deployment, id: SubtaskId) -> Result<(), Halt<Failure>> {
    let (inbox, meter) = (deployment.inbox(id), deployment.thread(id));
    loop {
        match runner.step()? {
            Step::Busy => {}
            Step::Idle(timeout) => meter.while_idle(|| inbox.park(true, timeout)),
            Step::Held => meter.while_idle(|| inbox.park(false, None)),
            Step::Done => return Ok(()),
        }
    }
}

struct ThreadHost {
    deployment: Arc<Deployment>,
    id: SubtaskId,
    waker: Waker,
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
        self.deployment.inbox(self.id).wait_for_waker();
    }

    fn cancelled(&self) -> bool {
        self.deployment.cancelled.load(Ordering::Relaxed)
    }

    fn request_probe(&self) -> u64 {
        self.deployment.request_probe()
    }

    fn tell_siblings(&self, standing: Standing) {
        self.deployment.tell_siblings(self.id, standing);
    }

    fn thread_times(&self) -> Option<ThreadTimes> {
        self.deployment.thread(self.id).exact_times()
    }
}
