//! One chain's life in a worker: it is restored, opened, and then does as its task says.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainring_chain::memory::Budget;
use chainring_chain::source::SourceMail;
use chainring_chain::state::{CHECKED_BYTES, Snapshot, Unfit};
use chainring_chain::{
    Barrier, BoxBatch, BoxError, Driver, Encoding, Failure, Mail, Message, Pace, Permanent,
    Placement, Report, Step, Subtask, catch_panic,
};
use chainring_plan::keys;

use super::discovery;
use super::fault::{Fault, Result};
use super::figures::Figures;
use super::host::WorkerHost;
use super::inputs::Inputs;
use super::link::Link;
use super::outputs::Outputs;
use super::probes::Question;
use super::setting::Setting;
use crate::frame::{Frame, Kind, Next};
use crate::state;

/// How long a busy chain keeps its task from barriers and other mail.
const SLICE: Duration = Duration::from_millis(10);

/// The most that one batch should hold, whatever its number of records.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// A source does not have its first splits.
    Waiting,
    /// It starts at the next request.
    Ready,
    Running,
    Finished,
}

pub(super) struct Session<'a> {
    setting: Setting<'a>,
    driver: Driver,
    phase: Phase,
    inputs: Inputs,
    outputs: Rc<Outputs>,
    encoding: Encoding,
    /// One to decode into for each input edge.
    batches: HashMap<usize, BoxBatch>,
    /// A chain takes its snapshots all at once, and Flink fetches them one by one.
    snapshots: HashMap<usize, Snapshot>,
    /// The checkpoint that those are for.
    snapshot_id: Option<u64>,
    figures: Figures,
    host: Rc<WorkerHost>,
    /// Only a source asks it.
    probe: Question,
}

impl<'a> Session<'a> {
    /// Reads the state up to `Open`, and builds the chain from it.
    pub fn open(setting: Setting<'a>, requests: &mut impl Read) -> Result<Self> {
        let Setting { plan, blueprint, assignment, link } = setting;
        let mut states = setting.read_states(requests)?;
        let encoding = match plan.settings.get(&keys::FLINK_COMPACT_CODEC) {
            true => Encoding::Compact,
            false => Encoding::SelfDescribing,
        };
        let batch_size = plan.settings.get(&keys::BATCH_SIZE);
        let lanes = assignment.outputs.clone();
        let outputs = Outputs::new(link.clone(), assignment.subtask, lanes, encoding, batch_size);
        let (inputs, mut figures) = (Inputs::new(&assignment.inputs), Figures::default());
        let members = assignment.members.iter();
        let mut subtask = Subtask::new(assignment.subtask, assignment.parallelism);
        (subtask.checkpointing, subtask.cancelled) = (true, link.alarm.cancelled.clone());
        subtask.budget = Budget::of_one_subtask(plan);
        let pace = Pace::up_to(batch_size, BATCH_BYTES.min(subtask.budget.limit() / 64));
        let placement = Placement {
            plan: Arc::new(plan.clone()),
            subtask,
            members: members
                .map(|index| setting.place(*index, states.remove(index), &outputs, &mut figures))
                .collect(),
            channels: inputs.channels(),
            pace,
            alignment: None,
            resets_watermarks: plan.settings.get(&keys::RESET_WATERMARKS)
                && !assignment.has_own_checkpoint,
        };
        let host = Rc::new(WorkerHost::new(link.clone(), assignment.clock));
        let driver = Driver::open(blueprint, placement, host.clone())?;
        figures.clone().spawn(link)?;
        let (batches, snapshots, phase) = (HashMap::new(), HashMap::new(), Phase::Waiting);
        let probe = Question::for_probes(assignment.parallelism, Instant::now());
        Ok(Self {
            setting,
            driver,
            phase,
            inputs,
            outputs,
            encoding,
            batches,
            snapshots,
            snapshot_id: None,
            figures,
            host,
            probe,
        })
    }

    /// Answers `Open`, and all that follows it up to `Close`.
    pub fn serve(mut self, requests: &mut impl Read) -> Result {
        let served = self.answer_all(requests);
        let Self { setting: Setting { plan, link, .. }, driver, outputs, mut figures, .. } = self;
        let closed = driver.close();
        if let Some((edge, cause)) = outputs.take_failure() {
            let producer = plan.operator(plan.edges[edge].from);
            return Err(Failure::of_codec(producer, "its output cannot be sent", cause).into());
        }
        served.and(closed.map_err(Fault::from))?;
        figures.report(&mut *link.replies())?;
        done(link, Next::Ended)
    }

    fn answer_all(&mut self, requests: &mut impl Read) -> Result {
        if !self.setting.assignment.inputs.is_empty() {
            self.begin();
            self.work(Duration::ZERO)?;
        }
        done(self.setting.link, Next::More)?;
        loop {
            let frame = Frame::read(requests)?;
            let next = match frame.kind {
                Kind::Tick => self.tick()?,
                Kind::Flush => self.flush()?,
                Kind::Finish => self.finish()?,
                Kind::Snapshot => self.snapshot(&frame).map(|()| Next::Wait)?,
                Kind::Commit => {
                    self.driver.handle(Mail::Commit(frame.number)).map(|()| Next::Wait)?
                }
                Kind::Close => return Ok(()),
                _ => {
                    self.note(frame)?;
                    continue;
                }
            };
            done(self.setting.link, next)?;
        }
    }

    /// Takes a statement. Nothing may be emitted, as the task is not reading.
    fn note(&mut self, Frame { kind, subject, number, body }: Frame) -> Result {
        let Setting { plan, blueprint, assignment, link } = self.setting;
        match kind {
            Kind::Batch => self.inputs.add_batch(body)?,
            Kind::End => self.inputs.end_edge(number as usize),
            Kind::Split | Kind::LastSplit => {
                let last = kind == Kind::LastSplit;
                let splits = if last { Vec::new() } else { vec![body] };
                self.tell_source(SourceMail::Splits { splits, last })?;
            }
            Kind::Standing => {
                let status = chainring_codec::from_slice(&body).map_err(BoxError::from)?;
                self.tell_source(SourceMail::Sibling(subject, status))?;
            }
            Kind::Probe => {
                self.probe.answered(Instant::now());
                self.tell_source(SourceMail::Probe(number))?;
            }
            Kind::Clock => self.host.clock.borrow_mut().read(number, Instant::now()),
            Kind::Begin => self.begin(),
            Kind::Discover => {
                let factory = blueprint.operators[subject].enumerator().cloned();
                let factory = factory.ok_or_else(|| Fault::unexpected(kind))?;
                let (source, notices) = (plan.operator(subject).clone(), link.notices.clone());
                let droppable = plan.settings.get(&keys::DROP_FIELDS);
                discovery::spawn(
                    source,
                    factory,
                    body,
                    droppable,
                    assignment.parallelism,
                    notices,
                )?;
            }
            _ => return Err(Fault::unexpected(kind)),
        }
        Ok(())
    }

    fn begin(&mut self) {
        if self.phase == Phase::Waiting {
            self.phase = Phase::Ready;
        }
    }

    fn tell_source(&mut self, mail: SourceMail) -> Result {
        Ok(self.driver.handle(Mail::Source(mail))?)
    }

    fn tick(&mut self) -> Result<Next> {
        self.setting.link.alarm.clear();
        if self.phase != Phase::Waiting {
            self.ask_job_manager(Instant::now())?;
        }
        self.work(SLICE)
    }

    /// Works through all input, and on anything else for at most `slice`.
    ///
    /// Flink's barriers come between requests, and a request for a snapshot can emit nothing. So
    /// this ends caught up and flushed. A stop without drain relies on that too, as it closes the
    /// output without a word.
    fn work(&mut self, slice: Duration) -> Result<Next> {
        match self.phase {
            Phase::Waiting => return Ok(Next::Wait),
            Phase::Ready => {
                self.phase = Phase::Running;
                self.driver.handle(Mail::Start)?;
            }
            Phase::Running | Phase::Finished => {}
        }
        let (started, alarm) = (Instant::now(), &self.setting.link.alarm);
        let next = loop {
            self.read_message()?;
            let step = self.driver.step()?;
            self.take_reports();
            match step {
                Step::Blocked => alarm.wait(),
                _ if self.has_input() => {}
                Step::Busy if started.elapsed() < slice => {}
                Step::Busy => break Next::More,
                Step::Idle(delay) => {
                    delay.inspect(|delay| alarm.set(*delay));
                    break Next::Wait;
                }
                Step::Held | Step::Done => break Next::Wait,
            }
        };
        self.driver.flush()?;
        Ok(if self.phase == Phase::Finished { Next::Ended } else { next })
    }

    fn has_input(&self) -> bool {
        self.inputs.messages.is_readable() || self.driver.has_unfinished_input()
    }

    fn take_reports(&mut self) {
        while let Some(report) = self.driver.poll_report() {
            match report {
                Report::BarrierPassed => self.inputs.messages.release(),
                Report::Finished => self.phase = Phase::Finished,
                Report::Acknowledged(part) => {
                    let members = self.setting.assignment.members.iter().copied();
                    self.snapshots = members.zip(part.snapshots).collect();
                }
            }
        }
    }

    /// A source asks for its next probe, and any other task for the time, if that is due.
    fn ask_job_manager(&mut self, now: Instant) -> Result {
        let Setting { assignment, link, .. } = self.setting;
        let question = if assignment.inputs.is_empty() {
            self.probe.due().filter(|due| *due > now).inspect(|due| link.alarm.set(*due - now));
            self.probe.ask(now).then_some(Kind::Probe)
        } else {
            self.host.clock.borrow_mut().question.ask(now).then_some(Kind::Clock)
        };
        Ok(question.map_or(Ok(()), |kind| link.notices.send(|to| kind.write(to, 0, 0, &[])))?)
    }

    fn flush(&mut self) -> Result<Next> {
        self.inputs.release();
        // A step may run timers, and after a stop nothing may be emitted.
        if self.has_input() {
            self.work(Duration::ZERO)?;
        }
        Ok(Next::More)
    }

    fn finish(&mut self) -> Result<Next> {
        self.begin();
        self.tell_source(SourceMail::Drain)?;
        match self.work(Duration::MAX)? {
            Next::Ended => Ok(Next::Ended),
            _ => Err(Fault::unexpected(Kind::Finish)),
        }
    }

    fn read_message(&mut self) -> Result {
        let Setting { plan, blueprint, .. } = self.setting;
        match self.driver.wants_input().then(|| self.inputs.messages.pop()).flatten() {
            Some((channel, Message::Batch(encoded))) => {
                let (new_batch, to) =
                    (blueprint.edges[encoded.edge].new_batch, plan.edges[encoded.edge].to);
                let batch = self.batches.entry(encoded.edge).or_insert_with(new_batch);
                let decoded = catch_panic(|| batch.decode(self.encoding, encoded.contents()));
                decoded.flatten().map_err(|cause| {
                    Failure::of_codec(plan.operator(to), "its input cannot be read", cause)
                })?;
                Ok(self.driver.receive(channel, &mut **batch, Instant::now())?)
            }
            Some((channel, Message::Marker(it))) => Ok(self.driver.receive_marker(channel, it)?),
            None => Ok(()),
        }
    }

    fn snapshot(&mut self, request: &Frame) -> Result {
        let Setting { plan, assignment, link, .. } = self.setting;
        let barrier = Barrier { id: request.number, last: request.body == [1] };
        let checked_bytes = if request.body.is_empty() { CHECKED_BYTES } else { usize::MAX };
        if self.snapshot_id.replace(barrier.id) != Some(barrier.id) {
            self.driver.handle(Mail::Snapshot(barrier))?;
            self.take_reports();
        }
        let snapshot = self.snapshots.remove(&request.subject);
        let snapshot = snapshot.ok_or_else(|| Fault::unexpected(request.kind))?;
        let operator = plan.operator(request.subject);
        let store =
            |it| state::store(plan, operator, assignment.parallelism, it, &mut *link.replies());
        let stored = snapshot.into_state(checked_bytes).and_then(store);
        Ok(stored.map_err(|cause| match cause.is::<Unfit>() {
            true => Failure::new(operator, Permanent::new(cause).into()),
            false => Failure::of_codec(operator, "its state cannot be stored", cause),
        })?)
    }
}

fn done(link: &Link, next: Next) -> Result {
    let mut replies = link.replies();
    Kind::Done.write(&mut *replies, 0, next as u64, &[])?;
    Ok(replies.flush()?)
}
