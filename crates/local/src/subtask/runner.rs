//! Connects a subtask's driver to its inbox and to the supervisor.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use chainring_chain::source::SourceMail;
use chainring_chain::{
    Blueprint, BoxBatch, Driver, Failure, Halt, Host, Mail, Message, Pace, Report, Stage, Step,
};
use crossbeam_channel::Sender;

use super::Event;
use crate::deployment::{Assignment, Deployment, SubtaskId};
use crate::exchange::{Inbox, Sent};

type Result<T = ()> = std::result::Result<T, Halt<Failure>>;

/// Passes an operator's request for a checkpoint on to the supervisor.
struct CheckpointWaker(Sender<Event>);

impl Wake for CheckpointWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(Event::CheckpointWanted);
    }
}

pub(crate) struct Runner {
    id: SubtaskId,
    deployment: Arc<Deployment>,
    inbox: Arc<Inbox>,
    driver: Driver,
    host: Rc<dyn Host>,
    events: Sender<Event>,
    /// The last batch, to go back to its channel.
    used: Option<(usize, BoxBatch)>,
    /// None unless it is a source.
    probing: Option<Probing>,
}

struct Probing {
    /// The least time between two probes.
    interval: Duration,
    next: Duration,
    /// The number of the latest that it has sent.
    sent: u64,
}

impl Runner {
    pub fn open(
        deployment: Arc<Deployment>,
        blueprint: &Blueprint,
        assignment: Assignment,
        pace: Pace,
        probe_interval: Duration,
        host: Rc<dyn Host>,
        events: Sender<Event>,
    ) -> Result<Self> {
        let id = assignment.id;
        let mut placement = deployment.place(assignment, pace);
        placement.subtask.checkpoint_waker = Arc::new(CheckpointWaker(events.clone())).into();
        let probing = Probing { interval: probe_interval, next: Duration::ZERO, sent: 0 };
        let probing = placement.channels.is_empty().then_some(probing);
        let inbox = deployment.inbox(id).clone();
        inbox.set_pace(&pace);
        let driver = Driver::open(blueprint, placement, host.clone())?;
        Ok(Self { id, deployment, inbox, driver, host, events, used: None, probing })
    }

    /// See [`Driver::last_unrouted_stage`].
    pub fn last_unrouted_stage(&self) -> Stage {
        self.driver.last_unrouted_stage()
    }

    /// Gives the driver the mail and one message, and has it take a step.
    pub fn step(&mut self) -> Result<Step> {
        self.read_mail()?;
        let next_probe = self.probe()?;
        if self.probing.is_none() && self.driver.wants_input() {
            self.read_message()?;
        }
        let step = self.driver.step()?;
        self.inbox.set_pace(self.driver.pace());
        self.pass_on_reports();
        Ok(match step {
            Step::Idle(wait) => Step::Idle(wait.into_iter().chain(next_probe).min()),
            other => other,
        })
    }

    pub fn close(self) -> Result {
        self.inbox.discard();
        self.driver.close()
    }

    fn read_mail(&mut self) -> Result {
        self.inbox.take_mail().into_iter().try_for_each(|mail| self.driver.handle(mail))
    }

    /// Has a source send a probe if one is requested, or says how soon it may.
    fn probe(&mut self) -> Result<Option<Duration>> {
        let requested = self.deployment.requested_probe();
        let Some(probing) = self.probing.as_mut().filter(|it| it.sent < requested) else {
            return Ok(None);
        };
        let now = self.host.uptime();
        if now < probing.next {
            return Ok(Some(probing.next - now));
        }
        let number = self.deployment.begin_probe();
        (probing.sent, probing.next) = (number, now + probing.interval);
        // Splits that were dealt before the request must come first.
        self.read_mail()?;
        self.driver.handle(Mail::Source(SourceMail::Probe(number))).map(|()| None)
    }

    fn read_message(&mut self) -> Result {
        match self.inbox.next(self.used.take()) {
            Some((channel, Message::Batch(Sent { mut batch, origin, .. }))) => {
                if batch.records() > 0 {
                    self.deployment.thread(self.id).note_latency(origin.elapsed());
                }
                self.driver.receive(channel, &mut *batch, origin)?;
                self.used = Some((channel, batch));
                Ok(())
            }
            Some((channel, Message::Marker(marker))) => self.driver.receive_marker(channel, marker),
            None => Ok(()),
        }
    }

    fn pass_on_reports(&mut self) {
        while let Some(report) = self.driver.poll_report() {
            match report {
                Report::BarrierPassed => self.inbox.release(),
                Report::Acknowledged(part) => {
                    _ = self.events.send(Event::Acknowledged(self.id, part))
                }
                Report::Finished => {
                    self.deployment.thread(self.id).note_finished();
                    let _ = self.events.send(Event::Finished);
                }
            }
        }
    }
}
