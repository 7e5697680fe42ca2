//! A subtask's event loop, one step at a time. Every host runs this one.
//!
//! The host gives the driver its mail, and a message if it [wants one](Driver::wants_input). Then
//! it has it take a [step](Driver::step), and passes on its reports.
//!
//! - A chain that is behind takes mail, but no messages. That is backpressure.
//! - A barrier waits until the chain has caught up, so most snapshots hold no records.
//! - Once a barrier is [overdue](Host::overdue_barrier), a chain that is behind takes in all that
//!   comes before it, and the snapshot holds what is not processed.

mod channels;
mod protocol;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use channels::{Channels, Message};
pub use protocol::{Acknowledgement, Mail, Report, Step};

use crate::chain::{Chain, InFlight, Outcome};
use crate::source::SourceMail;
use crate::state::StateCount;
use crate::{
    AnyBatch, Barrier, Blueprint, Flow, Halt, Host, Marker, Pace, Placement, Stage, notice,
};

/// Runs one subtask's chain. After any error, only [`close`](Self::close) may be called.
pub struct Driver {
    chain: Chain,
    host: Rc<dyn Host>,
    phase: Phase,
    channels: usize,
    arriving: Option<Arriving>,
    /// The id of the latest barrier that has passed. None before [`Barrier::START`].
    passed: Option<u64>,
    /// Mail that came after a barrier which has not passed. Its splits are not in that snapshot.
    deferred: Vec<SourceMail>,
    /// Whether a message has come since the last step.
    had_message: bool,
    has_reported_end: bool,
    buffer_timeout: Option<Duration>,
    last_flush: Duration,
    reports: VecDeque<Report>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Before the start, or after a snapshot that is meant to be the last.
    Held,
    Running,
    Done,
}

/// A barrier that has come on at least one channel, or by mail, and has not passed.
#[derive(Clone, Copy)]
struct Arriving {
    barrier: Barrier,
    channels: usize,
    first: Duration,
    last: Duration,
}

impl Driver {
    /// Restores and opens the operators. Nothing runs before [`Mail::Start`].
    pub fn open(blueprint: &Blueprint, placement: Placement, host: Rc<dyn Host>) -> Outcome<Self> {
        Ok(Self {
            channels: placement.channels.len(),
            buffer_timeout: placement.plan.settings.buffer_timeout(),
            chain: Chain::open(blueprint, placement, host.clone())?,
            phase: Phase::Held,
            arriving: None,
            passed: None,
            deferred: Vec::new(),
            had_message: false,
            has_reported_end: false,
            last_flush: host.uptime(),
            reports: VecDeque::new(),
            host,
        })
    }

    /// Takes one piece of mail. A step should follow.
    pub fn handle(&mut self, mail: Mail) -> Outcome {
        match mail {
            Mail::Source(mail) if self.arriving.is_some() => self.deferred.push(mail),
            Mail::Source(mail) => self.chain.tell_source(mail)?,
            Mail::RunFrom(stage) => self.chain.run_from(stage),
            Mail::Start => {
                self.phase = Phase::Running;
                self.chain.start()?;
                if self.channels == 0 {
                    self.on_barrier(Barrier::START)?;
                }
            }
            Mail::Trigger(barrier) => self.on_barrier(barrier)?,
            Mail::Stop(barrier) => {
                self.chain.tell_source(SourceMail::Stopping)?;
                self.chain.poll_source()?;
                self.on_barrier(barrier)?;
            }
            Mail::Snapshot(barrier) => {
                let (now, in_flight) = (self.host.uptime(), self.chain.in_flight(barrier)?);
                self.acknowledge(
                    Arriving { barrier, channels: 0, first: now, last: now },
                    in_flight,
                )?;
                self.passed = self.passed.map(|_| barrier.id);
            }
            Mail::Commit(checkpoint) => self.chain.commit(checkpoint, true)?,
            Mail::CommitOutput(checkpoint) => self.chain.commit(checkpoint, false)?,
            Mail::Resume(id) if Some(id) == self.passed => self.phase = Phase::Running,
            // The next barrier has overtaken this mail, and may be the last.
            Mail::Resume(_) => {}
            Mail::Close => self.phase = Phase::Done,
        }
        Ok(())
    }

    /// Whether it would take a message from a channel now.
    pub fn wants_input(&self) -> bool {
        self.phase == Phase::Running && (!self.chain.is_behind() || self.is_taking_in())
    }

    /// Takes everything out of a batch from a channel. Its oldest record left a source at `origin`.
    pub fn receive(
        &mut self,
        channel: usize,
        batch: &mut dyn AnyBatch,
        origin: Instant,
    ) -> Outcome {
        self.had_message = true;
        self.chain.receive(channel, batch, origin)
    }

    /// Takes a barrier or an end from a channel.
    pub fn receive_marker(&mut self, channel: usize, marker: Marker) -> Outcome {
        self.had_message = true;
        match marker {
            Marker::Barrier(barrier) => self.on_barrier(barrier),
            Marker::End => self.chain.end(channel),
        }
    }

    /// Does a bounded amount of work, and says what the host should do next.
    pub fn step(&mut self) -> Outcome<Step> {
        self.chain.check_cancelled()?;
        let had_message = std::mem::take(&mut self.had_message);
        if self.phase == Phase::Running {
            self.report_end()?;
            self.try_to_pass_barrier()?;
        }
        match self.phase {
            Phase::Held => return Ok(Step::Held),
            Phase::Done => return Ok(Step::Done),
            // Others wait for these, so they go out before any more work.
            Phase::Running if !self.reports.is_empty() => return Ok(Step::Busy),
            Phase::Running => {}
        }
        let wait = if !self.chain.is_behind() {
            self.chain.tick()?
        } else if had_message && self.is_taking_in() {
            return Ok(Step::Busy);
        } else if self.chain.catch_up()? == Flow::Blocked {
            self.flush()?;
            return Ok(if self.is_taking_in() { Step::Idle(None) } else { Step::Blocked });
        } else {
            Some(Duration::ZERO)
        };
        if had_message || wait == Some(Duration::ZERO) || self.chain.is_behind() {
            let waited = |timeout| self.host.uptime() - self.last_flush >= timeout;
            if self.buffer_timeout.is_some_and(waited) {
                self.flush()?;
            }
            return Ok(Step::Busy);
        }
        // Input that the flush lets in may set timers, which only another tick reports.
        let step = if self.chain.holds_input() { Step::Busy } else { Step::Idle(wait) };
        self.flush().map(|()| step)
    }

    /// The next thing that has happened, oldest first.
    pub fn poll_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    /// Pushes out every buffered record. A step should follow.
    pub fn flush(&mut self) -> Outcome {
        self.chain.flush()?;
        self.last_flush = self.host.uptime();
        Ok(())
    }

    /// Whether more steps are needed to deal with the input that it has taken in.
    pub fn has_unfinished_input(&self) -> bool {
        self.chain.is_behind()
            || self.chain.holds_input()
            || self.chain.is_finished() && !self.has_reported_end
    }

    /// How quickly the chain, and what follows it, gets through input.
    pub fn pace(&self) -> &Pace {
        self.chain.pace()
    }

    /// The last stage with records in flight that a restore cannot route by their keys.
    pub fn last_unrouted_stage(&self) -> Stage {
        self.chain.last_unrouted_stage()
    }

    /// The keyed state of the operators that have any, by their index in the graph.
    pub fn count_state(&mut self) -> Outcome<Vec<(usize, StateCount)>> {
        self.chain.count_state()
    }

    /// Closes all operators, tail first, and reports the first error.
    pub fn close(self) -> Outcome {
        self.chain.close()
    }

    /// Whether a chain that is behind takes input even so, to get at a barrier behind that.
    fn is_taking_in(&self) -> bool {
        if self.passed.is_none() { self.chain.has_room() } else { self.chain.may_hold() }
    }

    fn on_barrier(&mut self, barrier: Barrier) -> Outcome {
        let now = self.host.uptime();
        let arriving =
            self.arriving.get_or_insert(Arriving { barrier, channels: 0, first: now, last: now });
        (arriving.channels, arriving.last) = (arriving.channels + 1, now);
        self.try_to_pass_barrier()
    }

    fn try_to_pass_barrier(&mut self) -> Outcome {
        let Some(arriving) = self.arriving.filter(|it| it.channels >= self.channels) else {
            return Ok(());
        };
        let barrier = arriving.barrier;
        let must_wait = |chain: &Chain| {
            barrier != Barrier::START && chain.is_behind() && !chain.may_be_overtaken()
        };
        if must_wait(&self.chain) {
            return Ok(());
        }
        self.flush()?;
        // The flush lets in what the inlet had kept back.
        if must_wait(&self.chain) {
            return Ok(());
        }
        let in_flight = match (barrier != Barrier::START).then(|| self.chain.in_flight(barrier)) {
            Some(Err(Halt::Failed(failure))) if self.chain.is_behind() => {
                notice::warn_recurring(format_args!(
                    "snapshot {} waits for `{}` to catch up, since its records would not come back \
                     from a snapshot as they are",
                    barrier.id,
                    chainring_plan::printable(&failure.operator),
                ));
                self.chain.settle(barrier);
                return Ok(());
            }
            in_flight => in_flight.transpose()?,
        };
        // Before the snapshot, so that subtasks downstream take theirs meanwhile.
        self.chain.broadcast(Marker::Barrier(barrier));
        in_flight.map_or(Ok(()), |in_flight| self.acknowledge(arriving, in_flight))?;
        self.chain.settle(barrier);
        (self.arriving, self.passed) = (None, Some(barrier.id));
        if barrier.last {
            self.phase = Phase::Held;
        }
        self.reports.push_back(Report::BarrierPassed);
        std::mem::take(&mut self.deferred).into_iter().try_for_each(|it| self.chain.tell_source(it))
    }

    fn acknowledge(&mut self, arrived: Arriving, in_flight: Vec<InFlight>) -> Outcome {
        self.reports.push_back(Report::Acknowledged(Acknowledgement {
            first_barrier: arrived.first,
            last_barrier: arrived.last,
            snapshots: self.chain.snapshot(arrived.barrier, in_flight)?,
            has_overtaken: self.chain.has_work_left(),
            last_unrouted_stage: self.chain.last_unrouted_stage(),
        }));
        Ok(())
    }

    fn report_end(&mut self) -> Outcome {
        if !self.has_reported_end && self.chain.is_finished() {
            self.has_reported_end = true;
            self.flush()?;
            self.chain.broadcast(Marker::End);
            self.reports.push_back(Report::Finished);
        }
        Ok(())
    }
}
