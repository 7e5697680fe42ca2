//! Drives a [`Table`] with batches and clocks.

use std::mem;
use std::sync::Arc;

use super::Panes;
use super::table::{Out, Table};
use crate::halt::Result;
use crate::operators::keyed::{Clock, KEYS_PER_TICK, Scope};
use crate::operators::window::{Aggregate, Gate};
use crate::ports::Ports;
use crate::raw::Taker;
use crate::state::{KeySelector, Keys, Layout, Snapshot, restore_keys, restore_layout};
use crate::time::LateRecords;
use crate::{
    AnyBatch, Barrier, Batch, Context, Data, Downstream, END_OF_TIME, Fallible, Halt, Key, NO_TIME,
    Operator, Setup, Signal, Tick,
};

/// Runs [`Panes`] for keys `K`. What is behind the watermark goes through the gate `G` first.
pub struct PaneOperator<K, T, A: Aggregate<T>, G> {
    selector: Arc<dyn KeySelector<K, T>>,
    gate: G,
    keys: Keys<K>,
    table: Table<T, A>,
    ports: Ports<Out<K, T, A>>,
    /// The slot of each record of the batch at hand.
    slots: Vec<u32>,
    now: i64,
}

fn layout<T: Data, A>(windows: &Panes<T, A>) -> Option<Layout> {
    Some(windows.timing.layout(format_args!("panes of {}", windows.grid)))
}

impl<K: Key, T: Data, A: Aggregate<T>, G: Gate<T>> PaneOperator<K, T, A, G> {
    /// Restores the state.
    pub fn open(
        mut setup: Setup,
        selector: Arc<dyn KeySelector<K, T>>,
        windows: Panes<T, A>,
        gate: G,
    ) -> Fallible<Self> {
        let (layout, mut table) = (restore_layout(&setup, layout(&windows))?, Table::new(windows));
        let late = LateRecords::restore(&setup)?;
        let (keys, watermarks) =
            restore_keys(&mut setup, |slot, state, _| table.restore(slot, state))?;
        let ports = Ports::restored(setup, watermarks, late);
        layout.inspect(|stored| table.windows.timing.resume(stored, ports.furthest));
        Ok(Self { selector, gate, keys, table, ports, slots: Vec::new(), now: NO_TIME })
    }

    fn in_processing_time(&self) -> bool {
        self.table.windows.timing.clock == Clock::Processing
    }

    /// Adds the records between two signals.
    fn add(
        &mut self,
        records: &mut Taker<'_, T>,
        (mut times, mut slots): (&[i64], &[u32]),
        out: &mut dyn Downstream,
    ) -> Result {
        let passed = if self.in_processing_time() { self.now - 1 } else { self.ports.watermark };
        while let Some((&time, &slot)) = times.first().zip(slots.first()) {
            let taken = if time > passed {
                self.table.add_run(records, (times, slots), passed, self.now)?
            } else {
                let Self { gate, keys, table, ports, now, .. } = self;
                let context = Context { ports, out, time };
                let mut scope = Scope { context, keys, slot, now: *now };
                let added = gate.pass(records.take(), &mut scope, |record, scope| {
                    table.add_behind(record, scope)
                });
                scope.context.settle(added)?;
                table.emptied.push(slot);
                1
            };
            (times, slots) = (&times[taken..], &slots[taken..]);
        }
        Ok(())
    }

    fn on_signal(&mut self, signal: Signal, out: &mut dyn Downstream) -> Result {
        if let Signal::Watermark { time, origin, .. } = signal {
            if !self.ports.raise_watermark(time, origin) {
                return Ok(());
            }
            self.advance(Clock::Event, time, usize::MAX, out)?;
            if time == END_OF_TIME {
                self.end_processing_time(out)?;
            }
        }
        self.ports.signal(signal);
        Ok(())
    }

    fn end_processing_time(&mut self, out: &mut dyn Downstream) -> Result {
        let until = if self.in_processing_time() { END_OF_TIME } else { NO_TIME };
        self.advance(Clock::Processing, until, usize::MAX, out)
    }

    /// Does what is due by `until`, in order of time, until about `budget` keys have been handled.
    fn advance(
        &mut self,
        clock: Clock,
        until: i64,
        mut budget: usize,
        out: &mut dyn Downstream,
    ) -> Result {
        let Self { keys, table, ports, now, .. } = self;
        let context = Context { ports, out, time: NO_TIME };
        let mut scope = Scope { context, keys, slot: 0, now: *now };
        while budget > 0
            && let Some((_, duty)) = table.next_duty(clock).filter(|(time, _)| *time <= until)
        {
            budget = budget.saturating_sub(table.perform(duty, &mut scope));
            scope.context.settle(Ok(()))?;
            if scope.context.is_cancelled() {
                return Err(Halt::Cancelled);
            }
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<i64> {
        self.table.next_duty(Clock::Processing).map(|(time, _)| time)
    }

    fn end_call(&mut self, out: &mut dyn Downstream) -> Result {
        let Table { emptied, accounts, .. } = &mut self.table;
        let gone = emptied.drain(..).filter(|slot| accounts.get(*slot).cells == 0);
        gone.for_each(|slot| self.keys.remove(slot));
        self.ports.sides.meter.keys.set(self.keys.live() as u64);
        self.ports.flush(out)
    }
}

impl<K: Key, T: Data, A: Aggregate<T>, G: Gate<T>> Operator for PaneOperator<K, T, A, G> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        let furthest = self.ports.announce_restored_watermark();
        self.on_signal(furthest, out)?;
        self.end_call(out)
    }

    fn process(&mut self, _: usize, batch: &mut dyn AnyBatch, out: &mut dyn Downstream) -> Result {
        let Batch { records, times, marks } = batch.typed::<T>();
        let mut slots = mem::take(&mut self.slots);
        self.selector.slots(records, &mut self.keys, &mut slots)?;
        self.table.grow(self.keys.slots());
        self.now = self.now.max(self.ports.host.wall_millis());
        if self.in_processing_time() {
            times.fill(self.now);
        }
        let (mut records, times, mut start) = (Taker::new(records), times.drain(..), 0);
        for mark in marks.drain(..).map(Some).chain([None]) {
            let end = mark.map_or(slots.len(), |mark| mark.at);
            self.add(&mut records, (&times.as_slice()[start..end], &slots[start..end]), out)?;
            mark.map_or(Ok(()), |mark| self.on_signal(mark.signal, out))?;
            start = end;
        }
        self.slots = slots;
        self.end_call(out)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        if self.next_deadline().is_some() {
            self.now = self.now.max(self.ports.host.wall_millis());
            self.advance(Clock::Processing, self.now, KEYS_PER_TICK, out)?;
            self.end_call(out)?;
        }
        Ok(Tick::at(self.next_deadline(), self.now).min(self.ports.late.report()))
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result {
        // Records can follow the last watermark, from the `finish` of an operator upstream.
        self.end_processing_time(out)?;
        self.end_call(out)
    }

    fn snapshot(&mut self, _: Barrier) -> Result<Snapshot> {
        let (frozen, layout) = (self.table.freeze(&mut self.keys), layout(&self.table.windows));
        let (groups, watermark) = (self.keys.groups(), self.ports.watermark);
        self.ports.late.store(Snapshot::of_keys(groups, watermark, layout, frozen)?)
    }

    fn close(&mut self) -> Result {
        self.ports.late.report_now();
        Ok(())
    }
}
