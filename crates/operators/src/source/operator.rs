//! Runs a source's reader at the head of a chain.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use chainring_chain::source::{ReaderStatus, SourceMail};
use chainring_chain::state::{Snapshot, load};
use chainring_chain::time::Progress;
use chainring_chain::{
    AnyBatch, Barrier, Downstream, END_OF_TIME, Fallible, Host, NO_TIME, OnError, Origin, Pace,
    PlacedSignal, Result, Setup, Signal, SourceOperator, Tick,
};

use super::alignment::Alignment;
use super::backlog::Backlog;
use super::contract::Side;
use super::enumerator::Stored;
use super::positions::Positions;
use super::probes::Probes;
use super::reached::Reached;
use super::siblings::Siblings;
use super::splits::{Holder, Next, Polled, Splits};
use super::{Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::outputs::SideOutputs;
use crate::time::{EventTime, Levels, Stamper};

/// How often, and for how many splits, watermarks are copied to the meter.
const REPORT: (Duration, usize) = (Duration::from_millis(250), 32);

/// Remembers that the reader's waker was woken, as opposed to another in the chain.
struct ReaderWaker {
    was_woken: AtomicBool,
    subtask: Waker,
}

impl Wake for ReaderWaker {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::Release);
        self.subtask.wake_by_ref();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    /// More splits may come.
    Open,
    /// The source ends with the splits it has.
    Complete,
    /// The source ends now.
    Drained,
}

/// Reads one split at each poll, makes the watermarks, and stores the positions.
pub struct ReaderOperator<S: Source> {
    reader: S::Reader,
    stamper: Option<Stamper<S::Record>>,
    positions: Positions<S::Split>,
    splits: Splits,
    supply: Supply,
    replays: bool,
    /// Whether the next poll is the last before a stop. It emits only what no restore would read.
    is_stopping: bool,
    output: SourceOutput<S::Record>,
    sides: SideOutputs,
    sent: Progress,
    origin: Origin,
    /// Follows the time that the reader takes.
    pace: Pace,
    alignment: Alignment,
    siblings: Siblings,
    backlog: Backlog,
    /// Whether siblings are heard after the last split has been dealt. On Flink they may have ended.
    siblings_stay: bool,
    /// Whether an assigner makes watermarks from the records.
    is_timed_later: bool,
    out_of_splits_since: Option<Duration>,
    probes: Probes,
    throttled_until: Duration,
    next_report: Duration,
    waker: Arc<ReaderWaker>,
    host: Rc<dyn Host>,
}

impl<S: Source> ReaderOperator<S> {
    /// Makes the reader, and has it check the restored splits.
    pub fn open(
        mut setup: Setup,
        source: &S,
        event_time: Option<EventTime<S::Record>>,
    ) -> Fallible<Self> {
        let mut restored: Vec<Stored<S::Split>> = setup.restored.items()?;
        setup.reset_spoilt_watermarks(restored.iter_mut().flat_map(|it| &mut it.watermark));
        let mut reached = Reached::restore(&setup)?;
        setup.reset_spoilt_watermarks([&mut reached].into_iter());
        let subtask = setup.host.waker().clone();
        let waker = Arc::new(ReaderWaker { was_woken: AtomicBool::new(false), subtask });
        let watermarks = event_time.as_ref().map(EventTime::watermarks);
        let mut operator = Self {
            reader: source.reader(&setup.subtask)?,
            stamper: event_time.map(|time| Stamper::new(&setup, time)),
            positions: Positions::new(setup.subtask.checkpointing),
            splits: Splits::new(source.sequential(), watermarks.and_then(|it| it.idle_after)),
            supply: Supply::Open,
            replays: source.replays(),
            is_stopping: false,
            output: SourceOutput::new(0, waker.clone().into()),
            sides: SideOutputs::new(&mut setup),
            sent: Progress::START,
            origin: setup.origin,
            pace: setup.pace,
            alignment: Alignment::new(setup.alignment, watermarks, setup.chain_watermark),
            siblings: Siblings::new(setup.subtask.index, setup.subtask.parallelism),
            backlog: Backlog::new(S::SIDE_OF.is_some()),
            siblings_stay: setup.subtask.outlives_its_input,
            is_timed_later: setup.lineage.is_timed_later,
            out_of_splits_since: None,
            probes: Probes::new(setup.lineage.is_timed_later),
            throttled_until: Duration::ZERO,
            next_report: Duration::ZERO,
            waker,
            host: setup.host,
        };
        operator.splits.highest = reached;
        operator.stamper.iter_mut().for_each(|stamper| stamper.zone = source.local_zone());
        for stored in restored {
            operator.reader.restored(&stored.split)?;
            operator.add(stored);
        }
        Ok(operator)
    }

    fn add(&mut self, Stored { number, watermark, split, .. }: Stored<S::Split>) {
        let mut watermark = watermark.unwrap_or(NO_TIME);
        match S::SIDE_OF.map(|side_of| side_of(&split)) {
            Some(Side::Backlog) => self.backlog.add(number),
            Some(Side::LiveFrom(seam)) => watermark = watermark.max(seam.saturating_sub(1)),
            None => {}
        }
        self.positions.open.insert(number, split);
        self.splits.add(number, watermark);
    }

    /// Takes what one look has found for this subtask. All subtasks get every revision.
    fn take_splits(&mut self, splits: Vec<Vec<u8>>) -> Fallible {
        let mut revised = BTreeSet::new();
        for bytes in splits {
            let stored: Stored<S::Split> = load(&bytes)?;
            if !stored.revises {
                self.add(stored);
            } else if let Some(split) = self.positions.open.get_mut(&stored.number) {
                self.reader.revise(SplitId(stored.number), split, stored.split)?;
                revised.insert(stored.number);
            }
        }
        self.splits.revise(&revised);
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.supply == Supply::Drained || self.supply == Supply::Complete && self.splits.len() == 0
    }

    fn is_timed(&self) -> bool {
        self.stamper.is_some() || self.sent.watermark != NO_TIME
    }

    /// Reads one batch from the split that is furthest behind, and says whether it held anything.
    fn read(&mut self, number: usize, limit: usize, now: Duration) -> Result<bool> {
        let mut watermark = self.splits.watermark_of(number);
        // One record tells where a split stands, and a batch from each of thousands would pile up.
        let is_first =
            self.stamper.is_some() && self.splits.is_unread(number) && self.splits.len() > 1;
        self.output.limit = if is_first { 1 } else { limit };
        let since = self.splits.checked_since(Instant::now);
        let is_current = since.is_none_or(|since| self.reader.is_current(since));
        let position = self.positions.open.get_mut(&number).expect("each split has a position");
        let poll = match self.backlog.holds_back(number) {
            true => Poll::Fetching,
            false => self.reader.poll(SplitId(number), position, &mut self.output)?,
        };
        let mut next = match poll {
            Poll::More => Next::Ready,
            Poll::Pending => Next::Wait(None),
            Poll::Fetching => Next::Fetching,
            Poll::Sleep(pause) => Next::Wait(Some(pause)),
            Poll::Throttled(pause) => {
                self.throttled_until = self.host.uptime().saturating_add(pause);
                Next::Ready
            }
            Poll::Dormant => Next::Dormant,
            Poll::Done | Poll::DoneForNow => Next::Done,
        };
        let had_input = self.place_signals(number, &mut watermark, self.splits.cap());
        if let (Next::Wait(pause), Some(stamper)) = (&mut next, &mut self.stamper)
            && let Some(interval) = stamper.silence_interval()
        {
            *pause = Some(pause.map_or(interval, |pause| pause.min(interval)));
            if !had_input {
                stamper.on_silence(number, &mut watermark);
            }
        }
        if matches!(next, Next::Done) {
            self.backlog.remove(number);
            self.stamper.iter_mut().for_each(|stamper| stamper.forget(number));
            let split = self.positions.open.remove(&number).filter(|_| poll == Poll::DoneForNow);
            self.positions.kept.extend(split.map(|split| Stored::at(number, watermark, split)));
        }
        self.splits.put_back(number, Polled { watermark, had_input, is_current, next }, now);
        Ok(had_input)
    }

    /// Raises the watermark of the split just read, and adds the subtask's to the batch, up to
    /// `cap`. Says whether anything was read.
    fn place_signals(&mut self, number: usize, own: &mut i64, cap: i64) -> bool {
        if self.output.batch.is_empty() && self.output.rejected.is_empty() {
            return false;
        }
        let (sent, origin) = (&mut self.sent.watermark, self.origin);
        if let Some(stamper) = &mut self.stamper {
            self.output.batch.signals.clear();
            stamper.stamp(&mut self.output.batch);
            if self.sides.on_error == OnError::Skip {
                self.output.reject_extreme_times();
            }
            stamper.mark(number, &mut self.output.batch, Levels { own, cap, sent });
        } else {
            (&mut self.output.batch as &mut dyn AnyBatch).rewrite_signals(|signal| {
                let Signal::Watermark { time, exact, .. } = signal else { return None };
                // The end of time is for the operator to announce, once all splits have ended.
                *own = time.clamp(*own, END_OF_TIME - 1);
                let time = cap.min(*own);
                (time > *sent).then(|| {
                    *sent = time;
                    Signal::Watermark { time, exact, origin }
                })
            });
        }
        if std::mem::take(&mut self.sent.idle) {
            self.output.batch.signals.insert(0, PlacedSignal { at: 0, signal: Signal::Active });
        }
        true
    }

    /// When a subtask that is out of splits will have been silent for `idle_after`.
    fn idle_at(&self) -> Option<Duration> {
        let idle_after = self.stamper.as_ref()?.watermarks().idle_after?;
        Some(self.out_of_splits_since?.saturating_add(idle_after))
    }

    fn status(&mut self, now: Duration) -> ReaderStatus {
        let holder = self.splits.holder();
        let since = self.out_of_splits_since.unwrap_or(now);
        self.out_of_splits_since = (holder == Holder::NoSplit).then_some(since);
        match holder {
            _ if self.backlog.is_reading() => ReaderStatus::ReadingBacklog,
            Holder::Split => ReaderStatus::Reading,
            Holder::AllIdle => ReaderStatus::Idle,
            // Without event time there is nothing to wait for, as for rules that are broadcast.
            Holder::NoSplit if !self.is_timed() && !self.is_timed_later => ReaderStatus::Idle,
            Holder::NoSplit if self.idle_at().is_some_and(|at| at <= now) => ReaderStatus::Idle,
            Holder::NoSplit => {
                ReaderStatus::OutOfSplits(self.alignment.reached(&self.splits), self.splits.newest)
            }
        }
    }

    /// Emits what has been read.
    fn emit(&mut self, out: &mut dyn Downstream) -> Result {
        let SourceOutput { batch, rejected, .. } = &mut self.output;
        self.sides.meter.records_in.add((batch.records.len() + rejected.len()) as u64);
        rejected.drain(..).try_for_each(|rejected| self.sides.reject(rejected, NO_TIME, out))?;
        batch.signals.iter().for_each(|mark| self.sides.signal(mark.signal));
        out.emit(0, batch)?;
        self.sides.flush(out)
    }

    /// Emits any news about time, and tells the peers and siblings.
    fn announce(&mut self, now: Duration, may_probe: bool, out: &mut dyn Downstream) -> Result {
        let progress = if self.has_ended() {
            self.alignment.withdraw();
            if S::SIDE_OF.is_some() {
                self.tell_siblings(ReaderStatus::Idle);
            }
            Progress::END
        } else {
            self.alignment.publish(&self.splits, self.is_timed());
            let status = self.status(now);
            self.tell_siblings(status);
            let is_relieved =
                matches!(status, ReaderStatus::OutOfSplits(..)) && self.siblings.is_relieved();
            Progress {
                watermark: self.splits.watermark(),
                origin: self.origin,
                idle: is_relieved || status == ReaderStatus::Idle,
                provisional: is_relieved.then_some(NO_TIME),
            }
        };
        let probe = may_probe.then(|| self.probes.take()).flatten();
        let signals = self.sent.advance(progress, false).chain(probe);
        signals.for_each(|signal| self.output.batch.signal(signal));
        if self.output.batch.is_empty() { Ok(()) } else { self.emit(out) }
    }

    /// Whether statuses matter: to agree who holds the watermark, or when a backlog has been read.
    fn talks_to_siblings(&self) -> bool {
        self.supply == Supply::Open || S::SIDE_OF.is_some() && self.siblings_stay
    }

    fn tell_siblings(&mut self, status: ReaderStatus) {
        if self.talks_to_siblings() && self.siblings.set_status(status) {
            self.host.tell_siblings(status);
        }
    }

    fn report_splits(&self) {
        let named = self.splits.report(REPORT.1).into_iter().map(|(number, watermark, idle)| {
            let name = self.reader.describe(&self.positions.open[&number]);
            (name.unwrap_or_else(|| number.to_string()), watermark, idle)
        });
        *self.sides.meter.splits.lock() = named.collect();
        self.sides.meter.split_count.set(self.splits.len() as u64);
    }

    /// Says whether a probe may follow.
    fn read_and_emit(&mut self, now: Duration, out: &mut dyn Downstream) -> Result<bool> {
        let started = Instant::now();
        let backlog = self.alignment.backlog(&self.splits);
        let Some(number) = self.splits.take_next() else { return Ok(true) };
        let had_input = self.read(number, self.pace.size().min(out.batch_size(0)), now)?;
        let records = self.output.batch.records.len() + self.output.rejected.len();
        self.pace.observe(records, started.elapsed());
        self.emit(out)?;
        self.alignment.note(backlog, records);
        Ok(had_input && self.probes.may_precede_backlog(now)
            || self.splits.next_watermark().is_none())
    }

    /// Emits what the reader has held back, which moves no watermark.
    fn emit_held_back(&mut self, out: &mut dyn Downstream) -> Result {
        for number in Vec::from_iter(self.positions.open.keys().copied()) {
            if self.backlog.holds_back(number) {
                continue;
            }
            self.output.limit = self.pace.size();
            let position = self.positions.open.get_mut(&number).expect("it was just listed");
            self.reader.drained(SplitId(number), position, &mut self.output)?;
            self.place_signals(number, &mut { NO_TIME }, NO_TIME);
            self.emit(out)?;
        }
        Ok(())
    }
}

impl<S: Source> SourceOperator for ReaderOperator<S> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        if self.supply == Supply::Drained {
            return Ok(());
        }
        self.announce(self.host.uptime(), false, out)
    }

    fn poll(&mut self, out: &mut dyn Downstream) -> Result<Option<Tick>> {
        let now = self.host.uptime();
        self.splits.wake(self.waker.was_woken.swap(false, Ordering::Acquire), now);
        let is_current = |since| !self.splits.may_idle() || self.reader.is_current(since);
        if self.probes.begin(now, is_current) {
            self.splits.wake(true, Duration::ZERO);
        }
        let pause = self.alignment.pause(&self.splits);
        let is_stopping = std::mem::take(&mut self.is_stopping);
        let may_probe = if self.supply == Supply::Drained || is_stopping && !self.replays {
            self.emit_held_back(out).map(|()| true)?
        } else if is_stopping {
            false
        } else {
            pause.is_some() || now < self.throttled_until || self.read_and_emit(now, out)?
        };
        self.announce(now, may_probe, out)?;
        if self.backlog.release(self.talks_to_siblings().then_some(&self.siblings)) {
            self.splits.wake(true, Duration::ZERO);
        }

        let idle_at = self.idle_at().filter(|at| *at > now);
        let next = match self.splits.next_wake().or(idle_at) {
            _ if now < self.throttled_until => {
                Tick::After(self.throttled_until.saturating_sub(self.host.uptime()))
            }
            _ if pause.is_none() && self.splits.next_watermark().is_some() => Tick::Now,
            Some(wake) => Tick::After(wake.saturating_sub(self.host.uptime())),
            None => Tick::OnWake,
        };
        if now >= self.next_report || self.has_ended() || next == Tick::OnWake {
            self.next_report = now + REPORT.0;
            self.report_splits();
        }
        Ok((!self.has_ended()).then(|| pause.map_or(next, |pause| next.min(Tick::After(pause)))))
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        let snapshot = Snapshot::of_items(self.positions.snapshot(barrier.id, &self.splits));
        let reached = (self.supply == Supply::Open && self.is_timed())
            .then(|| Reached::new(self.splits.highest, self.siblings.furthest()));
        snapshot.with_own_broadcast(reached.as_ref())
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        let positions = self.positions.commit(checkpoint);
        Ok(positions.map_or(Ok(()), |positions| self.reader.committed(&positions))?)
    }

    fn tell(&mut self, mail: SourceMail) -> Result {
        match mail {
            SourceMail::Splits { splits, last } => {
                self.take_splits(splits)?;
                if last && self.supply == Supply::Open {
                    self.supply = Supply::Complete;
                }
            }
            SourceMail::Sibling(subtask, status) => self.siblings.hear(subtask, status),
            SourceMail::Probe(number) => self.probes.request(number),
            SourceMail::Drain => self.supply = Supply::Drained,
            SourceMail::Stopping => {
                self.is_stopping = true;
                // For the case that the stop fails.
                self.splits.wake(true, Duration::ZERO);
            }
        }
        Ok(())
    }
}
