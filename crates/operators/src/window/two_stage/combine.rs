//! The first stage, before the shuffle.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::state::{KeySelector, Keys};
use chainring_chain::{
    AnyBatch, Batch, Data, Downstream, END_OF_TIME, Flow, Key, NO_TIME, Operator, Result, Signal,
};

use super::{Part, PartOf};
use crate::SideOutput;
use crate::keyed::Clock;
use crate::window::timing::check_range;
use crate::window::{Aggregate, Grid, Timing};

/// How many of a key's panes are tried before a record starts another partial.
const PANES_TRIED: usize = 8;

/// Keys keep their slots from batch to batch, which saves adding them again, up to about this many.
const KEYS_KEPT: usize = 1 << 14;

/// Merges the records of each key and pane within a batch.
pub struct Combine<K, T, A: Aggregate<T>> {
    grid: Grid,
    clock: Clock,
    /// Whether a partial takes its records along, as late ones have effects of their own.
    keeps_records: bool,
    aggregate: Arc<A>,
    selector: Arc<dyn KeySelector<K, T>>,
    watermark: i64,
    keys: Keys<K>,
    slots: Vec<u32>,
    open: Vec<Open<T, A::Acc>>,
    /// For each slot, its newest entry in `open`.
    newest: Vec<Option<u32>>,
    /// The lowest watermark that closes one of the open panes.
    closes: i64,
    output: Batch<PartOf<K, T, A>>,
}

struct Open<T, Acc> {
    slot: u32,
    /// The entry before this one with the same slot.
    older: Option<u32>,
    pane: Range<i64>,
    acc: Acc,
    count: u64,
    kept: Vec<(T, i64)>,
}

impl<K: Key, T: Data, A: Aggregate<T>> Combine<K, T, A> {
    /// Combines for the windows of this grid and timing, whose late records go to `late`.
    pub fn new(
        grid: Grid,
        timing: Timing,
        late: Option<SideOutput<T>>,
        aggregate: Arc<A>,
        selector: Arc<dyn KeySelector<K, T>>,
    ) -> Self {
        Self {
            grid,
            clock: timing.clock,
            keeps_records: timing.lateness > 0 || late.is_some(),
            aggregate,
            selector,
            watermark: NO_TIME,
            keys: Keys::new(1, 0..1),
            slots: Vec::new(),
            open: Vec::new(),
            newest: Vec::new(),
            closes: END_OF_TIME,
            output: Batch::default(),
        }
    }

    #[inline]
    fn add(&mut self, record: T, time: i64, slot: u32) {
        let on_time = time > self.watermark || self.clock == Clock::Processing;
        let open = match self.newest[slot as usize] {
            Some(at) if on_time && self.open[at as usize].pane.contains(&time) => Some(at),
            _ => on_time.then(|| self.find_or_open(time, slot)).flatten(),
        };
        let Some(at) = open else { return self.output.push(Part::Record(record), time) };
        let open = &mut self.open[at as usize];
        self.aggregate.add(&mut open.acc, &record);
        open.count += 1;
        if self.keeps_records {
            open.kept.push((record, time));
        }
    }

    /// None for a time that has no window, which is for the second stage to report.
    #[inline(never)]
    fn find_or_open(&mut self, time: i64, slot: u32) -> Option<u32> {
        let newest = self.newest[slot as usize];
        let tried = std::iter::successors(newest, |at| self.open[*at as usize].older);
        let found = tried.take(PANES_TRIED).find(|at| self.open[*at as usize].pane.contains(&time));
        if found.is_some() {
            return found;
        }
        let pane = match self.clock {
            Clock::Event => {
                check_range(time, self.grid.reach()).ok().map(|()| self.grid.pane(time))?
            }
            Clock::Processing => NO_TIME..END_OF_TIME,
        };
        self.closes = self.closes.min(pane.end - 1);
        let (acc, kept) = (self.aggregate.create(), Vec::new());
        self.newest[slot as usize] = Some(self.open.len() as u32);
        self.open.push(Open { slot, older: newest, pane, acc, count: 0, kept });
        self.newest[slot as usize]
    }

    fn send_partials(&mut self) {
        for Open { slot, pane, acc, count, kept, .. } in self.open.drain(..) {
            self.newest[slot as usize] = None;
            let key = self.keys.get(slot).clone();
            self.output.push(Part::Partial { key, acc, count, kept }, pane.end - 1);
        }
        self.closes = END_OF_TIME;
    }

    fn on_signal(&mut self, signal: Signal) {
        if let Signal::Watermark { time, .. } = signal {
            self.watermark = time;
        }
        if self.watermark >= self.closes || matches!(signal, Signal::Idle | Signal::Provisional(_))
        {
            self.send_partials();
        }
        self.output.signal(signal);
    }
}

impl<K: Key, T: Data, A: Aggregate<T>> Operator for Combine<K, T, A> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (batch, mut slots) = (batch.typed::<T>(), std::mem::take(&mut self.slots));
        self.selector.slots(&batch.records, &mut self.keys, &mut slots)?;
        self.newest.resize(self.keys.slots(), None);
        let mut next_slot = slots.iter();
        let Ok(()) = batch.consume::<_, Infallible>(
            self,
            |this, record, time| {
                this.add(record, time, *next_slot.next().expect("each record has a slot"));
                Ok(())
            },
            |this, signal| {
                this.on_signal(signal);
                Ok(())
            },
        );
        self.send_partials();
        if self.keys.slots() > KEYS_KEPT {
            self.keys.clear();
        }
        self.slots = slots;
        out.emit(0, &mut self.output).map(|()| Flow::Done)
    }
}
