//! One chain's life in a worker: it is restored, opened, and then answers its task's requests.
//!
//! - Output is a reply, so the chain emits only while it answers a request.
//! - Flink sends barriers between requests, and its snapshots have no place for records in flight.
//!   So every answer leaves the chain caught up and flushed. A stop without drain relies on that
//!   too, as it closes the output without a request.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use chainring_chain::memory::Budget;
use chainring_chain::source::{LazyEnumerator, SourceMail};
use chainring_chain::state::{CHECKED_BYTES, Snapshot, WriteOptions};
use chainring_chain::{
    Barrier, BoxBatch, BoxError, Driver, Failure, Mail, Message, Pace, Placement, Report, Step,
    Subtask, catch_panic,
};
use chainring_plan::keys;
use chainring_store::SubtaskState;

use super::context::TaskContext;
use super::fault::{Fault, Result};
use super::host::WorkerHost;
use super::inputs::Inputs;
use super::metrics::MetricsReporter;
use super::outputs::Outputs;
use super::probes::PeriodicQuery;
use super::upload::{Upload, cannot_store};
use super::{discovery, folders};
use crate::protocol::{Next, Notice, Purpose, Reply, Request, Statement, ToWorker};
use crate::{description, state};

/// How long a busy chain keeps its task from handling barriers and other mail.
const SLICE: Duration = Duration::from_millis(10);

/// The most that one batch should hold, whatever its number of records.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// A source does not have its first splits.
    Waiting,
    Running,
    Finished,
}

pub(super) struct Session<'a> {
    context: TaskContext<'a>,
    driver: Driver,
    phase: Phase,
    /// Whether the driver has had [`Mail::Start`].
    has_started: bool,
    inputs: Inputs,
    outputs: Rc<Outputs>,
    /// For each input edge, a batch to decode into.
    batches: HashMap<usize, BoxBatch>,
    /// A chain takes its snapshots all at once, and Flink fetches them one by one.
    snapshots: HashMap<usize, Snapshot>,
    /// The checkpoint that those are for.
    snapshot_id: Option<u64>,
    /// How much of their keyed state is checked in full.
    checked_bytes: usize,
    /// For each of their uploads, a channel that closes once it has flushed the changes.
    flushes: Vec<mpsc::Receiver<()>>,
    metrics: MetricsReporter,
    host: Rc<WorkerHost>,
    /// When to ask for the next probe. Only a source does.
    probe: PeriodicQuery,
}

impl<'a> Session<'a> {
    /// Reads the state up to `Open`, and builds the chain from it.
    pub fn open(context: TaskContext<'a>, requests: &mut impl Read) -> Result<Self> {
        let TaskContext { plan, blueprint, assignment, connection } = context;
        let budget = Budget::of_one_subtask(plan, assignment.slots, assignment.off_heap_bytes);
        folders::sweep();
        let mut states = context.read_states(requests, budget.spill())?;
        let may_be_compact = plan.settings.get(&keys::FLINK_COMPACT_CODEC);
        let batch_size = plan.settings.get(&keys::BATCH_SIZE);
        let widths = assignment.outputs.clone();
        let outputs = Outputs::new(
            connection.clone(),
            assignment.subtask,
            widths,
            may_be_compact,
            batch_size,
        );
        let (inputs, mut metrics) = (Inputs::new(&assignment.inputs), MetricsReporter::default());
        metrics.budget = budget.limit();
        let members = assignment.members.iter();
        let mut subtask = Subtask::new(assignment.subtask, assignment.parallelism);
        (subtask.checkpointing, subtask.cancelled) = (true, connection.ticks.cancelled.clone());
        subtask.budget = budget;
        let pace = Pace::up_to(batch_size, BATCH_BYTES.min(subtask.budget.limit() / 64));
        let placement = Placement {
            plan: Arc::new(plan.clone()),
            subtask,
            members: members
                .map(|index| context.place(*index, states.remove(index), &outputs, &mut metrics))
                .collect(),
            channels: inputs.channels(),
            pace,
            alignment: None,
            resets_watermarks: plan.settings.get(&keys::RESET_WATERMARKS)
                && !assignment.has_own_checkpoint,
        };
        let host = Rc::new(WorkerHost::new(connection.clone(), assignment.clock));
        let driver = Driver::open(blueprint, placement, host.clone())?;
        metrics.clone().spawn(connection)?;
        let (batches, snapshots, phase) = (HashMap::new(), HashMap::new(), Phase::Waiting);
        let probe = PeriodicQuery::for_probes(assignment.parallelism, Instant::now());
        Ok(Self {
            context,
            driver,
            phase,
            has_started: false,
            inputs,
            outputs,
            batches,
            snapshots,
            snapshot_id: None,
            checked_bytes: 0,
            flushes: Vec::new(),
            metrics,
            host,
            probe,
        })
    }

    /// Answers `Open`, and all that follows it up to `Close`.
    pub fn serve(mut self, requests: &mut impl Read) -> Result {
        let served = self.answer_all(requests);
        let Self {
            context: TaskContext { plan, connection, .. },
            driver,
            outputs,
            mut metrics,
            ..
        } = self;
        let closed = driver.close();
        if let Some((edge, cause)) = outputs.take_failure() {
            let producer = plan.operator(plan.edges[edge].from);
            return Err(Failure::of_codec(producer, "its output cannot be sent", cause).into());
        }
        served.and(closed.map_err(Fault::from))?;
        Reply::Metrics { json: &metrics.report() }.write(&mut *connection.replies())?;
        Ok(connection.send_last(Reply::Done(Next::Ended))?)
    }

    fn answer_all(&mut self, requests: &mut impl Read) -> Result {
        let mut next = self.answer_open()?;
        loop {
            self.context.connection.send_last(Reply::Done(next))?;
            next = match self.next_request(requests)? {
                Request::Tick => self.tick()?,
                Request::Flush => self.flush()?,
                Request::Finish => self.finish()?,
                Request::Snapshot { operator, checkpoint, purpose } => {
                    self.snapshot(operator, checkpoint, purpose).map(|()| Next::Wait)?
                }
                Request::Upload { operator, json } => {
                    self.upload(operator, &json).map(|()| Next::Wait)?
                }
                Request::Commit { checkpoint } => {
                    self.driver.handle(Mail::Commit(checkpoint)).map(|()| Next::Wait)?
                }
                Request::Close => return Ok(()),
                Request::Open => return Err(Fault::unexpected("a second `Open`")),
            };
        }
    }

    fn answer_open(&mut self) -> Result<Next> {
        if !self.context.assignment.inputs.is_empty() {
            self.begin();
            self.work(Duration::ZERO)?;
        } else if self.driver.has_unfinished_input() {
            // A checkpoint may come before the first splits, so restored records in flight cannot
            // wait for those. No step polls the source while the chain is behind.
            self.start()?;
            while self.driver.has_unfinished_input() {
                if self.step()? == Step::Blocked {
                    self.context.connection.ticks.wait();
                }
            }
            self.driver.flush()?;
        }
        Ok(Next::More)
    }

    /// Applies the statements that come before the next request.
    fn next_request(&mut self, requests: &mut impl Read) -> Result<Request> {
        loop {
            match ToWorker::read(requests)? {
                ToWorker::Statement(statement) => self.apply(statement)?,
                ToWorker::Request(request) => return Ok(request),
            }
        }
    }

    fn apply(&mut self, statement: Statement) -> Result {
        match statement {
            Statement::Input { batch } => self.inputs.add_batch(batch)?,
            Statement::EndOfEdge { edge } => self.inputs.end_edge(edge),
            Statement::AddSplit { split } => {
                self.tell_source(SourceMail::Splits { splits: vec![split], last: false })?
            }
            Statement::NoMoreSplits => {
                self.tell_source(SourceMail::Splits { splits: Vec::new(), last: true })?
            }
            Statement::SiblingStatus { subtask, status } => {
                let status = chainring_codec::from_slice(&status).map_err(BoxError::from)?;
                self.tell_source(SourceMail::Sibling(subtask, status))?;
            }
            Statement::Probe { number } => {
                self.probe.answered(Instant::now());
                self.tell_source(SourceMail::Probe(number))?;
            }
            Statement::Clock { millis } => {
                self.host.clock.borrow_mut().read(millis, Instant::now())
            }
            Statement::Begin => self.begin(),
            Statement::Discover { operator, state } => self.discover(operator, state)?,
            Statement::Assign { .. } | Statement::Restore { .. } => {
                return Err(Fault::unexpected("an assignment or state after `Open`"));
            }
        }
        Ok(())
    }

    fn discover(&self, operator: usize, state: Vec<u8>) -> Result {
        let TaskContext { plan, blueprint, assignment, connection } = self.context;
        let factory = blueprint.operators[operator].enumerator().cloned();
        let factory = factory.ok_or_else(|| Fault::unexpected("`Discover` without a source"))?;
        let (source, notices) = (plan.operator(operator).clone(), connection.notices.clone());
        let droppable = plan.settings.get(&keys::DROP_FIELDS);
        let state = Some(state).filter(|state| !state.is_empty());
        let enumerator = LazyEnumerator::new(factory, state, None, droppable);
        Ok(discovery::spawn(source, enumerator, assignment.parallelism, notices)?)
    }

    fn start(&mut self) -> Result {
        if !std::mem::replace(&mut self.has_started, true) {
            self.driver.handle(Mail::Start)?;
        }
        Ok(())
    }

    fn begin(&mut self) {
        if self.phase == Phase::Waiting {
            self.phase = Phase::Running;
        }
    }

    fn tell_source(&mut self, mail: SourceMail) -> Result {
        Ok(self.driver.handle(Mail::Source(mail))?)
    }

    fn tick(&mut self) -> Result<Next> {
        self.context.connection.ticks.clear();
        if self.phase != Phase::Waiting {
            self.ask_job_manager(Instant::now())?;
        }
        self.work(SLICE)
    }

    /// Works through all input, and on anything else for at most `slice`.
    fn work(&mut self, slice: Duration) -> Result<Next> {
        if self.phase == Phase::Waiting {
            return Ok(Next::Wait);
        }
        self.start()?;
        let (started, ticks) = (Instant::now(), &self.context.connection.ticks);
        let next = loop {
            self.read_message()?;
            match self.step()? {
                Step::Blocked => ticks.wait(),
                _ if self.has_input() => {}
                Step::Busy if started.elapsed() < slice => {}
                Step::Busy => break Next::More,
                Step::Idle(delay) => {
                    delay.inspect(|delay| ticks.set(*delay));
                    break Next::Wait;
                }
                Step::Held | Step::Done => break Next::Wait,
            }
        };
        self.driver.flush()?;
        Ok(if self.phase == Phase::Finished { Next::Ended } else { next })
    }

    fn step(&mut self) -> Result<Step> {
        let step = self.driver.step()?;
        self.take_reports();
        Ok(step)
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
                    let members = self.context.assignment.members.iter().copied();
                    self.snapshots = members.zip(part.snapshots).collect();
                }
            }
        }
    }

    /// A source asks for its next probe, and any other task for the time, if that is due.
    fn ask_job_manager(&mut self, now: Instant) -> Result {
        let TaskContext { assignment, connection, .. } = self.context;
        let notice = if assignment.inputs.is_empty() {
            self.probe
                .due()
                .filter(|due| *due > now)
                .inspect(|due| connection.ticks.set(*due - now));
            self.probe.ask(now).then_some(Notice::AskProbe)
        } else {
            self.host.clock.borrow_mut().query.ask(now).then_some(Notice::AskClock)
        };
        Ok(connection.notices.send(notice)?)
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
            _ => Err(Fault::unexpected("`Finish` before the end of its input")),
        }
    }

    fn read_message(&mut self) -> Result {
        let TaskContext { plan, blueprint, .. } = self.context;
        match self.driver.wants_input().then(|| self.inputs.messages.pop()).flatten() {
            Some((channel, Message::Batch(encoded))) => {
                let (new_batch, to) =
                    (blueprint.edges[encoded.edge].new_batch, plan.edges[encoded.edge].to);
                let batch = self.batches.entry(encoded.edge).or_insert_with(new_batch);
                let decoded = catch_panic(|| batch.decode(encoded.contents()));
                decoded.flatten().map_err(|cause| {
                    Failure::of_codec(plan.operator(to), "its input cannot be read", cause)
                })?;
                Ok(self.driver.receive(channel, &mut **batch, Instant::now())?)
            }
            Some((channel, Message::Marker(it))) => Ok(self.driver.receive_marker(channel, it)?),
            None => Ok(()),
        }
    }

    fn snapshot(&mut self, index: usize, checkpoint: u64, purpose: Purpose) -> Result {
        let TaskContext { plan, assignment, connection, .. } = self.context;
        let barrier = Barrier { id: checkpoint, last: purpose == Purpose::Stop, hands_over: false };
        if self.snapshot_id.replace(barrier.id) != Some(barrier.id) {
            // Snapshots may overlap, but the budget has room for only one frozen copy of the state.
            self.flushes.drain(..).for_each(|flush| _ = flush.recv());
            self.checked_bytes =
                if purpose == Purpose::Checkpoint { CHECKED_BYTES } else { usize::MAX };
            self.driver.handle(Mail::Snapshot(barrier))?;
            self.take_reports();
        }
        let snapshot = self.snapshots.get_mut(&index);
        let snapshot = snapshot.ok_or_else(|| Fault::unexpected("this `Snapshot`"))?;
        if !snapshot.in_flight.is_empty() {
            return Err(Fault::unexpected("a `Snapshot` with records in flight"));
        }
        let operator = plan.operator(index);
        if !description::has_keyed_state(operator) {
            // No upload follows, so this is where state that is unfit must be refused.
            let abandoned = &connection.ticks.cancelled;
            let options = WriteOptions { checked_bytes: 0, threads: 1, abandoned };
            if snapshot.write_keyed(options).map_err(|it| cannot_store(operator, it))?.is_some() {
                return Err(Fault::unexpected("keyed state in an operator without keys"));
            }
        }
        let (items, broadcast) = (std::mem::take(&mut snapshot.items), snapshot.broadcast.take());
        let state = SubtaskState { items, broadcast, ..SubtaskState::default() };
        state::store(plan, operator, assignment.parallelism, &state, &mut *connection.replies())
            .map_err(|cause| cannot_store(operator, cause).into())
    }

    fn upload(&mut self, index: usize, json: &[u8]) -> Result {
        let snapshot = self.snapshots.remove(&index);
        let (flushing, flush) = mpsc::channel();
        self.flushes.push(flush);
        let upload = Upload {
            operator: self.context.plan.operator(index).clone(),
            snapshot: snapshot.ok_or_else(|| Fault::unexpected("this `Upload`"))?,
            checked_bytes: self.checked_bytes,
            cancelled: self.context.connection.ticks.cancelled.clone(),
            flushing,
        };
        Ok(upload.spawn(serde_json::from_slice(json).map_err(BoxError::from)?)?)
    }
}
