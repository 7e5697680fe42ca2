//! Runs a source's reader at the head of a chain.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::enumerator::Stored;
use super::splits::{Next, Polled, Splits};
use super::{Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::batch::Mark;
use crate::halt::Result;
use crate::ports::Sides;
use crate::state::{Snapshot, load};
use crate::time::{EventTime, Progress, Seat};
use crate::{
    AnyBatch, Barrier, Downstream, END_OF_TIME, Fallible, Host, NO_TIME, Operator, Pace, Setup,
    Signal, Tick,
};

/// A paused subtask looks at its peers again after a pause that doubles within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(50));

/// How often, and for how many splits, watermarks are copied to the meter.
const REPORT: (Duration, usize) = (Duration::from_millis(250), 32);

/// Remembers that the reader's waker was woken, as opposed to another in the chain.
struct Alarm {
    rung: AtomicBool,
    subtask: Waker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, Ordering::Release);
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

/// Polls one split a tick, makes the watermarks, and stores the positions.
pub struct SourceOperator<S: Source> {
    reader: S::Reader,
    event_time: Option<EventTime<S::Record>>,
    positions: BTreeMap<usize, S::Split>,
    splits: Splits,
    supply: Supply,
    output: SourceOutput<S::Record>,
    sides: Sides,
    sent: Progress,
    pace: Pace,
    seat: Option<Seat>,
    chain_watermark: Rc<Cell<i64>>,
    pause: Duration,
    throttled_until: Duration,
    next_report: Duration,
    alarm: Arc<Alarm>,
    host: Rc<dyn Host>,
    /// The positions in snapshots that are not yet complete.
    uncommitted: VecDeque<(u64, Vec<S::Split>)>,
}

impl<S: Source> SourceOperator<S> {
    /// Makes the reader, and has it check the restored splits.
    pub fn open(
        setup: Setup,
        source: &S,
        event_time: Option<EventTime<S::Record>>,
    ) -> Fallible<Self> {
        let restored: Vec<Stored<S::Split>> = setup.items()?;
        let subtask = setup.host.waker().clone();
        let alarm = Arc::new(Alarm { rung: AtomicBool::new(false), subtask });
        let idle_after = event_time.as_ref().and_then(|time| time.watermarks.idle_after);
        let mut operator = Self {
            reader: source.reader(&setup.subtask)?,
            event_time,
            positions: BTreeMap::new(),
            splits: Splits::new(source.sequential(), idle_after),
            supply: Supply::Open,
            output: SourceOutput::new(0, alarm.clone().into()),
            sides: setup.sides,
            sent: Progress::START,
            pace: setup.pace,
            seat: setup.seat,
            chain_watermark: setup.chain_watermark,
            pause: PAUSES.0,
            throttled_until: Duration::ZERO,
            next_report: Duration::ZERO,
            alarm,
            host: setup.host,
            uncommitted: VecDeque::new(),
        };
        for stored in restored {
            operator.reader.restored(&stored.split)?;
            operator.add(stored);
        }
        Ok(operator)
    }

    fn add(&mut self, Stored { number, watermark, split }: Stored<S::Split>) {
        self.positions.insert(number, split);
        self.splits.add(number, watermark.unwrap_or(NO_TIME));
    }

    fn has_ended(&self) -> bool {
        self.supply == Supply::Drained || self.supply == Supply::Complete && self.splits.len() == 0
    }

    /// Reads one batch from the split that is furthest behind.
    fn read(&mut self, number: usize, now: Duration) -> Result {
        let mut watermark = self.splits.watermark_of(number);
        // One record tells where a split stands, and a batch from each of thousands would pile up.
        let is_probe = self.event_time.is_some() && watermark == NO_TIME && self.splits.len() > 1;
        self.output.limit = if is_probe { 1 } else { self.pace.size() };
        let position = self.positions.get_mut(&number).expect("each split has a position");
        let next = match self.reader.poll(SplitId(number), position, &mut self.output)? {
            Poll::More => Next::Ready,
            Poll::Pending => Next::Wait(None),
            Poll::Fetching => Next::Fetching,
            Poll::Sleep(pause) => Next::Wait(Some(pause)),
            Poll::Throttled(pause) => {
                self.throttled_until = self.host.uptime().saturating_add(pause);
                Next::Ready
            }
            Poll::Done => Next::Done,
        };
        if matches!(next, Next::Done) {
            self.positions.remove(&number);
        }
        let had_input = !self.output.batch.is_empty() || !self.output.rejected.is_empty();
        self.place_watermarks(&mut watermark);
        if had_input && std::mem::take(&mut self.sent.idle) {
            self.output.batch.marks.insert(0, Mark { at: 0, signal: Signal::Active });
        }
        self.splits.put_back(number, Polled { watermark, had_input, next }, now);
        Ok(())
    }

    /// Raises the watermark of the split just read, and marks the subtask's in the batch.
    fn place_watermarks(&mut self, own: &mut i64) {
        let (batch, sent) = (&mut self.output.batch, &mut self.sent.watermark);
        let others = self.splits.lowest_active();
        if let Some(event_time) = &self.event_time {
            batch.marks.clear();
            event_time.stamp(batch);
            return event_time.watermarks.mark(&batch.times, own, others, sent, &mut batch.marks);
        }
        (batch as &mut dyn AnyBatch).rewrite_signals(|signal| {
            let Signal::Watermark { time, exact } = signal else { return None };
            // The end of time is for the operator to announce, once all splits have ended.
            *own = time.clamp(*own, END_OF_TIME - 1);
            let time = others.min(*own);
            (time > *sent).then(|| {
                *sent = time;
                Signal::Watermark { time, exact }
            })
        });
    }

    /// Emits what has been read, followed by any news about time.
    fn emit(&mut self, out: &mut dyn Downstream) -> Result {
        let progress = match self.has_ended() {
            true => Progress { watermark: END_OF_TIME, idle: false },
            false => self.splits.progress(),
        };
        let SourceOutput { batch, rejected, .. } = &mut self.output;
        self.sent.advance(progress, false).for_each(|signal| batch.signal(signal));
        self.sides.meter.records_in.add((batch.records.len() + rejected.len()) as u64);
        rejected.drain(..).try_for_each(|rejected| self.sides.reject(rejected, NO_TIME, out))?;
        batch.marks.iter().for_each(|mark| self.sides.signal(mark.signal));
        out.emit(0, batch)?;
        self.sides.flush(out)
    }

    /// The event time at which reading would go on, or the end of time if that holds nobody back.
    fn backlog(&self) -> i64 {
        let Some(watermark) = self.splits.next_watermark().filter(|_| !self.has_ended()) else {
            return END_OF_TIME;
        };
        match (watermark, self.chain_watermark.get()) {
            (NO_TIME, _) if self.event_time.is_some() => NO_TIME,
            (NO_TIME, NO_TIME) => END_OF_TIME,
            (NO_TIME, made_later) => made_later,
            (watermark, _) => watermark,
        }
    }

    fn publish(&self) {
        let is_timed = self.event_time.is_some() || self.sent.watermark != NO_TIME;
        let holds_back = is_timed && !self.has_ended();
        let watermark = if holds_back { self.splits.lowest_active() } else { END_OF_TIME };
        self.seat.as_ref().inspect(|seat| seat.publish(self.backlog(), watermark));
    }

    fn report_splits(&self) {
        let named = self.splits.report(REPORT.1).into_iter().map(|(number, watermark, idle)| {
            let name = self.reader.describe(&self.positions[&number]);
            (name.unwrap_or_else(|| number.to_string()), watermark, idle)
        });
        *self.sides.meter.splits.lock() = named.collect();
        self.sides.meter.split_count.set(self.splits.len() as u64);
    }

    fn max_drift(&self) -> Option<i64> {
        self.event_time.as_ref()?.watermarks.max_drift
    }

    fn is_too_far_ahead(&mut self) -> bool {
        let backlog = self.backlog();
        if backlog == END_OF_TIME {
            return false;
        }
        match self.max_drift() {
            Some(drift) => {
                let peers = self.seat.as_ref().map_or(END_OF_TIME, Seat::lowest_watermark);
                backlog > peers.min(self.splits.lowest_active()).saturating_add(drift)
            }
            None => self.seat.as_mut().is_some_and(|seat| seat.leads_too_far(backlog)),
        }
    }

    fn read_and_emit(&mut self, now: Duration, out: &mut dyn Downstream) -> Result {
        let (started, handed_on, backlog) = (Instant::now(), out.handed_on(), self.backlog());
        let Some(number) = self.splits.take_next() else { return self.emit(out) };
        self.read(number, now)?;
        let records = self.output.batch.records.len() + self.output.rejected.len();
        self.emit(out)?;
        self.pace.observe(records, started.elapsed().max(out.handed_on() - handed_on));
        // Under a `max_drift` nothing asks for the lead, and so nothing would trim its notes.
        let is_limited = backlog != END_OF_TIME && self.max_drift().is_none();
        if let Some(seat) = self.seat.as_mut().filter(|_| is_limited) {
            seat.note(backlog, records);
        }
        Ok(())
    }
}

impl<S: Source> Operator for SourceOperator<S> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        self.publish();
        self.emit(out)
    }

    fn process(&mut self, _: usize, _: &mut dyn AnyBatch, _: &mut dyn Downstream) -> Result {
        unreachable!("a source has no input")
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        let now = self.host.uptime();
        self.splits.wake(self.alarm.rung.swap(false, Ordering::Acquire), now);
        let paused = self.is_too_far_ahead();
        if paused || self.has_ended() || now < self.throttled_until {
            self.emit(out)?
        } else {
            self.read_and_emit(now, out)?
        }
        self.publish();
        self.pause = if paused { PAUSES.1.min(self.pause * 2) } else { PAUSES.0 };

        let next = match self.splits.next_wake() {
            _ if self.has_ended() => Tick::Ended,
            _ if now < self.throttled_until => {
                Tick::After(self.throttled_until.saturating_sub(self.host.uptime()))
            }
            _ if !paused && self.splits.next_watermark().is_some() => Tick::Now,
            Some(wake) => Tick::After(wake.saturating_sub(self.host.uptime())),
            None => Tick::OnWake,
        };
        if now >= self.next_report || matches!(next, Tick::Ended | Tick::OnWake) {
            self.next_report = now + REPORT.0;
            self.report_splits();
        }
        Ok(if paused { next.min(Tick::After(self.pause)) } else { next })
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        /// Enough for any snapshot that may still complete.
        const KEPT: usize = 4;
        if self.uncommitted.len() == KEPT {
            self.uncommitted.pop_front();
        }
        self.uncommitted.push_back((barrier.id, self.positions.values().cloned().collect()));
        Snapshot::of_items(self.positions.iter().map(|(number, split)| {
            let watermark = Some(self.splits.watermark_of(*number)).filter(|time| *time != NO_TIME);
            Stored { number: *number, watermark, split: split.clone() }
        }))
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        let complete = self.uncommitted.partition_point(|(id, _)| *id <= checkpoint);
        match self.uncommitted.drain(..complete).next_back() {
            Some((_, positions)) => Ok(self.reader.committed(&positions)?),
            None => Ok(()),
        }
    }

    fn add_splits(&mut self, splits: Vec<Vec<u8>>, last: bool) -> Result {
        for bytes in splits {
            self.add(load(&bytes)?);
        }
        if last && self.supply == Supply::Open {
            self.supply = Supply::Complete;
        }
        Ok(())
    }

    fn drain(&mut self) {
        self.supply = Supply::Drained;
    }
}
