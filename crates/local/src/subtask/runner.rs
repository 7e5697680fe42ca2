//! A subtask's event loop, one step at a time, so that any host can drive it.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};

use chainring_chain::source::SourceMail;
use chainring_chain::{Barrier, Blueprint, BoxBatch, Chain, Failure, Halt, Host, Pace};
use crossbeam_channel::Sender;

use super::{Acknowledgement, Event};
use crate::deployment::{Assignment, Deployment, SubtaskId};
use crate::exchange::{Inbox, Lane, Mail, Message};

type Result<T = ()> = std::result::Result<T, Halt<Failure>>;

/// Goes before all records and takes no snapshot. Aligning it brings every subtask the watermarks
/// of restored and empty inputs first, so that what is late does not depend on thread start-up.
const START: Barrier = Barrier { id: 0, last: false };

/// What to do after a step.
pub(crate) enum Step {
    /// Take another.
    Busy,
    /// Wait for a message, mail or the waker, and at most this long.
    Idle(Option<Duration>),
    /// Wait for mail.
    Held,
    /// Close the runner.
    Done,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Before the start, or after a snapshot that is meant to be the last.
    Held,
    Running,
    Done,
}

/// Passes an operator's request for a checkpoint on to the supervisor.
struct CheckpointBell(Sender<Event>);

impl Wake for CheckpointBell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(Event::CheckpointWanted);
    }
}

pub(crate) struct Runner {
    id: SubtaskId,
    deployment: Arc<Deployment>,
    inbox: Arc<Inbox>,
    chain: Chain,
    host: Rc<dyn Host>,
    lanes: Vec<Lane>,
    events: Sender<Event>,
    phase: Phase,
    channels: usize,
    /// On how many channels a barrier has come, and when on the first.
    aligning: Option<(usize, Instant)>,
    /// The id of the latest barrier.
    passed: u64,
    used: Option<(usize, BoxBatch)>,
    buffer_timeout: Option<Duration>,
    last_flush: Duration,
    end_sent: bool,
    /// The least time between two probes of a source.
    probe_interval: Duration,
    is_probe_requested: bool,
    next_probe: Duration,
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
        let (mut placement, lanes) = deployment.place(blueprint, assignment, pace);
        for member in &mut placement.members {
            member.subtask.outlives_its_input = true;
            member.subtask.checkpoint_waker = Arc::new(CheckpointBell(events.clone())).into();
        }
        let inbox = deployment.inbox(id).clone();
        inbox.set_pace(&pace);
        Ok(Self {
            id,
            inbox,
            channels: placement.channels.len(),
            chain: Chain::open(blueprint, placement, host.clone())?,
            lanes,
            events,
            phase: Phase::Held,
            aligning: None,
            passed: START.id,
            used: None,
            buffer_timeout: deployment.plan.settings.buffer_timeout(),
            last_flush: host.uptime(),
            end_sent: false,
            probe_interval,
            is_probe_requested: false,
            next_probe: Duration::ZERO,
            deployment,
            host,
        })
    }

    /// Handles the mail, one message and one tick.
    pub fn step(&mut self) -> Result<Step> {
        if self.host.cancelled() {
            return Err(Halt::Cancelled);
        }
        self.read_mail()?;
        let next_probe = self.probe()?;
        let had_message = self.phase == Phase::Running && self.read()?;
        match self.phase {
            Phase::Held => return Ok(Step::Held),
            Phase::Done => return Ok(Step::Done),
            Phase::Running => {}
        }

        let next_tick = self.chain.tick()?;
        self.announce_end();
        if had_message || next_tick == Some(Duration::ZERO) {
            let waited = |timeout| self.host.uptime() - self.last_flush >= timeout;
            if self.buffer_timeout.is_some_and(waited) {
                self.flush()?;
            }
            return Ok(Step::Busy);
        }
        // Input that the flush lets in may set timers, which only another tick reports.
        let wait = next_tick.into_iter().chain(next_probe).min();
        let step = if self.chain.holds_input() { Step::Busy } else { Step::Idle(wait) };
        self.flush().map(|()| step)
    }

    pub fn close(self) -> Result {
        self.inbox.discard();
        self.chain.close()
    }

    fn read_mail(&mut self) -> Result {
        self.inbox.take_mail().into_iter().try_for_each(|mail| self.on_mail(mail))
    }

    /// Has the source send a probe if one is requested, or says how soon it may.
    fn probe(&mut self) -> Result<Option<Duration>> {
        if !self.is_probe_requested {
            return Ok(None);
        }
        let now = self.host.uptime();
        if now >= self.next_probe {
            (self.is_probe_requested, self.next_probe) = (false, now + self.probe_interval);
            let number = self.deployment.begin_probe();
            // Splits that were dealt before the request must come first.
            self.read_mail()?;
            self.chain.tell_source(SourceMail::Probe(number))?;
        }
        Ok(self.is_probe_requested.then(|| self.next_probe - now))
    }

    fn on_mail(&mut self, mail: Mail) -> Result {
        match mail {
            Mail::Source(mail) => self.chain.tell_source(mail)?,
            Mail::ProbeRequested => self.is_probe_requested = true,
            Mail::Start => {
                self.phase = Phase::Running;
                self.chain.start()?;
                if self.channels == 0 {
                    self.pass_barrier(START, Instant::now())?;
                }
            }
            Mail::Trigger(barrier) => self.pass_barrier(barrier, Instant::now())?,
            Mail::Stop(barrier) => {
                self.chain.tell_source(SourceMail::Stopping)?;
                self.chain.tick()?;
                self.announce_end();
                self.pass_barrier(barrier, Instant::now())?;
            }
            Mail::Retake(barrier) => {
                let now = Instant::now();
                self.snapshot(barrier, now, now)?;
            }
            Mail::Commit(checkpoint) => self.chain.commit(checkpoint)?,
            Mail::Resume(id) if id == self.passed => self.phase = Phase::Running,
            // The next barrier has overtaken this mail, and may be the last.
            Mail::Resume(_) => {}
            Mail::Drain => self.chain.drain(),
            Mail::Close => self.phase = Phase::Done,
        }
        Ok(())
    }

    /// Handles one message, if there is one.
    fn read(&mut self) -> Result<bool> {
        if self.channels == 0 {
            return Ok(false);
        }
        let Some((channel, message)) = self.inbox.next(self.used.take()) else { return Ok(false) };
        match message {
            Message::Batch(mut batch, origin) => {
                if batch.records() > 0 {
                    self.deployment.thread(self.id).note_latency(origin.elapsed());
                }
                self.chain.receive(channel, &mut *batch, origin)?;
                self.inbox.set_pace(self.chain.pace());
                self.used = Some((channel, batch));
            }
            Message::Barrier(barrier) => {
                let (arrived, first) = self.aligning.take().unwrap_or((0, Instant::now()));
                if arrived + 1 < self.channels {
                    self.aligning = Some((arrived + 1, first));
                } else {
                    self.pass_barrier(barrier, first)?;
                    self.inbox.release();
                }
            }
            Message::End => self.chain.end(channel)?,
        }
        Ok(true)
    }

    fn pass_barrier(&mut self, barrier: Barrier, first_barrier: Instant) -> Result {
        let last_barrier = Instant::now();
        self.flush()?;
        // Before the snapshot, so that subtasks downstream take theirs meanwhile.
        self.send_to_all(|| Message::Barrier(barrier));
        self.snapshot(barrier, first_barrier, last_barrier)
    }

    fn snapshot(
        &mut self,
        barrier: Barrier,
        first_barrier: Instant,
        last_barrier: Instant,
    ) -> Result {
        if barrier != START {
            let (subtask, snapshots) = (self.id, self.chain.snapshot(barrier)?);
            let part = Acknowledgement { subtask, first_barrier, last_barrier, snapshots };
            let _ = self.events.send(Event::Acknowledged(part));
        }
        self.passed = barrier.id;
        if barrier.last {
            self.phase = Phase::Held;
        }
        Ok(())
    }

    fn announce_end(&mut self) {
        if self.chain.is_finished() && !std::mem::replace(&mut self.end_sent, true) {
            self.send_to_all(|| Message::End);
            self.deployment.thread(self.id).note_finished();
            let _ = self.events.send(Event::Finished);
        }
    }

    fn send_to_all(&self, message: impl Fn() -> Message) {
        self.lanes.iter().for_each(|lane| lane.inbox.send(lane.channel, message()));
    }

    fn flush(&mut self) -> Result {
        self.chain.flush()?;
        self.inbox.set_pace(self.chain.pace());
        self.last_flush = self.host.uptime();
        Ok(())
    }
}
