//! One chain's life in a worker: it is restored, opened, and then does as its task says.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use chainring_chain::source::SourceMail;
use chainring_chain::state::{CHECKED_BYTES, Snapshot, Unfit};
use chainring_chain::{
    Barrier, BoxBatch, BoxError, Chain, Encoding, Pace, Permanent, Placement, catch_panic,
};
use chainring_plan::keys;

use super::discovery;
use super::fault::{Fault, Result};
use super::figures::Figures;
use super::host::WorkerHost;
use super::inputs::{Arrival, Inputs};
use super::link::Link;
use super::outputs::Outputs;
use super::probes::Question;
use super::setting::Setting;
use crate::frame::{Frame, Kind, Next};
use crate::state;

/// How long a busy chain keeps its task from barriers and other mail.
const SLICE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// A source does not have its first splits.
    Waiting,
    /// It has them, and starts at the next tick.
    Ready,
    Running,
}

pub(super) struct Session<'a> {
    setting: Setting<'a>,
    chain: Chain,
    phase: Phase,
    inputs: Inputs,
    outputs: Rc<Outputs>,
    encoding: Encoding,
    /// One to decode into for each input edge.
    batches: HashMap<usize, BoxBatch>,
    /// A chain takes its snapshots all at once, and Flink fetches them one by one.
    snapshots: Option<(u64, HashMap<usize, Snapshot>)>,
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
        let placement = Placement {
            members: members
                .map(|index| setting.place(*index, states.remove(index), &outputs, &mut figures))
                .collect(),
            channels: inputs.channels(),
            pace: Pace::up_to(batch_size),
            seat: None,
            cancelled: link.alarm.cancelled.clone(),
            resets_watermarks: plan.settings.get(&keys::RESET_WATERMARKS)
                && !assignment.has_own_checkpoint,
        };
        let host = Rc::new(WorkerHost::new(link.clone(), assignment.clock));
        let chain = Chain::open(blueprint, placement, host.clone())?;
        figures.clone().spawn(link)?;
        let (batches, snapshots, phase) = (HashMap::new(), None, Phase::Waiting);
        let probe = Question::for_probes(assignment.parallelism, Instant::now());
        Ok(Self {
            setting,
            chain,
            phase,
            inputs,
            outputs,
            encoding,
            batches,
            snapshots,
            figures,
            host,
            probe,
        })
    }

    /// Answers `Open`, and all that follows it up to `Close`.
    pub fn serve(mut self, requests: &mut impl Read) -> Result {
        let served = self.answer_all(requests);
        let Self { setting: Setting { plan, link, .. }, chain, outputs, mut figures, .. } = self;
        let closed = chain.close();
        if let Some((edge, cause)) = outputs.take_failure() {
            let producer = plan.operator(plan.edges[edge].from);
            return Err(Fault::of_codec(producer, "its output cannot be sent", cause));
        }
        served.and(closed.map_err(Fault::from))?;
        figures.report(&mut *link.replies())?;
        done(link, Next::Ended)
    }

    fn answer_all(&mut self, requests: &mut impl Read) -> Result {
        if !self.setting.assignment.inputs.is_empty() {
            self.chain.start()?;
            self.phase = Phase::Running;
        }
        self.chain.flush()?;
        done(self.setting.link, Next::More)?;
        loop {
            let frame = Frame::read(requests)?;
            let next = match frame.kind {
                Kind::Tick => self.tick()?,
                Kind::Flush => self.flush()?,
                Kind::Finish => self.finish()?,
                Kind::Snapshot => self.snapshot(&frame).map(|()| Next::Wait)?,
                Kind::Commit => self.chain.commit(frame.number).map(|()| Next::Wait)?,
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
                self.chain.tell_source(SourceMail::Splits { splits, last })?;
            }
            Kind::Standing => {
                let standing = chainring_codec::from_slice(&body).map_err(BoxError::from)?;
                self.chain.tell_source(SourceMail::Sibling(subject, standing))?;
            }
            Kind::Probe => {
                self.probe.answered(Instant::now());
                self.chain.tell_source(SourceMail::Probe(number))?;
            }
            Kind::Clock => self.host.clock.borrow_mut().read(number, Instant::now()),
            Kind::Begin => self.begin(),
            Kind::Discover => {
                let factory = blueprint.operators[subject].enumerator.clone();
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

    /// Always ends flushed, since a stop without drain closes the output without a word.
    fn tick(&mut self) -> Result<Next> {
        let alarm = &self.setting.link.alarm;
        alarm.clear();
        match self.phase {
            Phase::Waiting => return Ok(Next::Wait),
            Phase::Ready => {
                self.phase = Phase::Running;
                self.chain.start()?;
                self.mark_start()?;
            }
            Phase::Running => self.deliver()?,
        }
        // Input that the flush lets in may set timers.
        if self.chain.holds_input() {
            self.chain.flush()?;
        }
        let started = Instant::now();
        self.ask_job_manager(started)?;
        let mut delay = self.chain.tick()?;
        while delay == Some(Duration::ZERO) && started.elapsed() < SLICE {
            delay = self.chain.tick()?;
        }
        self.chain.flush()?;
        Ok(match delay {
            _ if self.chain.is_finished() => Next::Ended,
            Some(Duration::ZERO) => Next::More,
            _ => {
                delay.inspect(|delay| alarm.set(*delay));
                Next::Wait
            }
        })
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
        self.deliver()?;
        self.chain.flush()?;
        Ok(Next::More)
    }

    fn finish(&mut self) -> Result<Next> {
        self.begin();
        self.chain.drain();
        match self.tick()? {
            Next::Ended => Ok(Next::Ended),
            _ => Err(Fault::unexpected(Kind::Finish)),
        }
    }

    fn deliver(&mut self) -> Result {
        let Setting { plan, blueprint, .. } = self.setting;
        for arrival in self.inputs.take_ready() {
            match arrival {
                Arrival::Start => self.mark_start()?,
                Arrival::End { channel } => self.chain.end(channel)?,
                Arrival::Batch { edge, channel, bytes } => {
                    let spec = &blueprint.edges[edge];
                    let batch = self.batches.entry(edge).or_insert_with(spec.new_batch);
                    let decoded = catch_panic(|| batch.decode(self.encoding, bytes.contents()));
                    decoded.flatten().map_err(|cause| {
                        Fault::of_codec(plan.operator(spec.to), "its input cannot be read", cause)
                    })?;
                    self.chain.receive(channel, &mut **batch, Instant::now())?;
                }
            }
        }
        Ok(())
    }

    fn mark_start(&mut self) -> Result {
        self.chain.flush()?;
        Ok(self.outputs.mark_start()?)
    }

    fn snapshot(&mut self, request: &Frame) -> Result {
        let Setting { plan, assignment, link, .. } = self.setting;
        let barrier = Barrier { id: request.number, last: request.body == [1] };
        let checked_bytes = if request.body.is_empty() { CHECKED_BYTES } else { usize::MAX };
        let (_, snapshots) = match &mut self.snapshots {
            Some(taken) if taken.0 == barrier.id => taken,
            stale => {
                let members = assignment.members.iter().copied();
                stale.insert((barrier.id, members.zip(self.chain.snapshot(barrier)?).collect()))
            }
        };
        let snapshot = snapshots.remove(&request.subject);
        let snapshot = snapshot.ok_or_else(|| Fault::unexpected(request.kind))?;
        let operator = plan.operator(request.subject);
        let store =
            |it| state::store(plan, operator, assignment.parallelism, it, &mut *link.replies());
        let stored = snapshot.into_state(checked_bytes).and_then(store);
        stored.map_err(|cause| match cause.is::<Unfit>() {
            true => Fault::of(operator, Permanent::new(cause).into()),
            false => Fault::of_codec(operator, "its state cannot be stored", cause),
        })
    }
}

fn done(link: &Link, next: Next) -> Result {
    let mut replies = link.replies();
    Kind::Done.write(&mut *replies, 0, next as u64, &[])?;
    Ok(replies.flush()?)
}
