//! Connects a subtask's driver to its inbox and to the executor.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use chainring_chain::source::SourceMail;
use chainring_chain::state::StateCount;
use chainring_chain::{
    BoxBatch, Driver, Failure, Halt, Host, Mail, Message, Placement, Report, Step,
};

use super::host::SubtaskHost;
use crate::Mode;
use crate::coordinator::Event;
use crate::deployment::{Assignment, Deployment, Notification};
use crate::exchange::Sent;

/// While an input is idle, watermarks wait for probes. So this delays them, and bounds the cost.
const PROBE_INTERVAL: Duration = Duration::from_millis(20);

type Result<T = ()> = std::result::Result<T, Halt<Failure>>;

/// Lets a test change a subtask's placement, and put a host of its own around the real one.
pub type Adapter = dyn Fn(&mut Placement, Rc<dyn Host>) -> Rc<dyn Host>;

/// Passes an operator's request for a checkpoint on to the coordinator.
struct CheckpointWaker(Arc<Deployment>);

impl Wake for CheckpointWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify(Event::CheckpointWanted);
    }
}

/// An open subtask. It reports its own failures.
pub(crate) struct Runner {
    host: Rc<SubtaskHost>,
    driver: Driver,
    /// The last batch, to go back to the inbox.
    used: Option<BoxBatch>,
    /// For a source: the number of the latest probe that it has sent, and when the next may follow.
    probing: Option<(u64, Duration)>,
}

impl Runner {
    pub fn open(assignment: Assignment, adapt: &Adapter) -> Option<Self> {
        let (id, deployment) = (assignment.id, assignment.deployment.clone());
        let (program, inbox) = (assignment.program.clone(), deployment.inbox(id).clone());
        let mut placement = deployment.place(assignment);
        placement.subtask.checkpoint_waker = Arc::new(CheckpointWaker(deployment.clone())).into();
        let (waker, slice_began) = (inbox.clone().into(), None.into());
        let host = Rc::new(SubtaskHost { deployment, id, inbox, waker, slice_began });
        let adapted = adapt(&mut placement, host.clone());
        let probing = placement.channels.is_empty().then_some((0, Duration::ZERO));
        host.inbox.set_pace(&placement.pace);
        let driver = report(&host, Driver::open(&program.blueprint, placement, adapted))?;
        host.deployment.thread(id).note_open();
        host.deployment.notify(Event::Opened(driver.last_unrouted_stage()));
        Some(Self { host, driver, used: None, probing })
    }

    /// Gives the driver the mail and one message, and has it take a step. `after_mail` stands for
    /// what other threads may do in between.
    pub fn step(&mut self, after_mail: &dyn Fn()) -> Step {
        let step = self.try_step(after_mail);
        report(&self.host, step).unwrap_or(Step::Done)
    }

    /// Nothing if that fails, which is reported.
    pub fn count_state(&mut self) -> Vec<(usize, StateCount)> {
        report(&self.host, self.driver.count_state()).unwrap_or_default()
    }

    pub fn close(self) {
        self.host.inbox.discard();
        report(&self.host, self.driver.close());
    }

    fn try_step(&mut self, after_mail: &dyn Fn()) -> Result<Step> {
        self.host.slice_began.set(None);
        self.read_mail()?;
        after_mail();
        let next_probe = self.probe()?;
        if self.probing.is_none() && self.driver.wants_input() {
            self.read_message()?;
        }
        let step = self.driver.step()?;
        self.host.inbox.set_pace(self.driver.pace());
        self.pass_on_reports();
        Ok(match step {
            Step::Idle(wait) => Step::Idle(wait.into_iter().chain(next_probe).min()),
            other => other,
        })
    }

    fn read_mail(&mut self) -> Result {
        self.host.inbox.take_mail().into_iter().try_for_each(|mail| self.driver.handle(mail))
    }

    /// Has a source send a probe if one is requested, or says how soon it may.
    fn probe(&mut self) -> Result<Option<Duration>> {
        let deployment = &self.host.deployment;
        let Some((_, next)) = self.probing.filter(|it| it.0 < deployment.requested_probe()) else {
            return Ok(None);
        };
        let now = self.host.uptime();
        // In the harness the clock may never move.
        if now < next && deployment.mode == Mode::Job {
            return Ok(Some(next - now));
        }
        let number = deployment.begin_probe();
        self.probing = Some((number, now.saturating_add(PROBE_INTERVAL)));
        // Splits that were dealt before the request must come first.
        self.read_mail()?;
        self.driver.handle(Mail::Source(SourceMail::Probe(number))).map(|()| None)
    }

    fn read_message(&mut self) -> Result {
        match self.host.inbox.next(self.used.take()) {
            Some((channel, Message::Batch(Sent { mut batch, origin, .. }))) => {
                if batch.records() > 0 {
                    self.host.deployment.thread(self.host.id).note_latency(origin.elapsed());
                }
                self.driver.receive(channel, &mut *batch, origin)?;
                self.used = Some(batch);
                Ok(())
            }
            Some((channel, Message::Marker(marker))) => self.driver.receive_marker(channel, marker),
            None => Ok(()),
        }
    }

    fn pass_on_reports(&mut self) {
        let SubtaskHost { deployment, id, inbox, .. } = &*self.host;
        while let Some(report) = self.driver.poll_report() {
            match report {
                Report::BarrierPassed => inbox.release(),
                Report::Acknowledged(part) => {
                    deployment.notify(Notification::Acknowledged(*id, part));
                }
                Report::Finished => {
                    deployment.thread(*id).note_finished();
                    deployment.notify(Event::Finished);
                }
            }
        }
    }
}

fn report<T>(host: &SubtaskHost, outcome: Result<T>) -> Option<T> {
    match outcome {
        Ok(value) => return Some(value),
        Err(Halt::Cancelled) => {}
        Err(Halt::OutputClosed) => host.deployment.notify(Event::OutputClosed),
        Err(Halt::Failed(failure)) => host.deployment.notify(Event::Failed(failure.into())),
    }
    None
}
