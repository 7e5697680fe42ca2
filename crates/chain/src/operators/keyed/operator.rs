//! Runs a [`Logic`] over keys and time.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::store::Store;
use super::{Clock, Logic, Scope, Wakes};
use crate::halt::Result;
use crate::ports::Ports;
use crate::raw::prefetch;
use crate::state::{KeySelector, Snapshot, restore_layout};
use crate::time::LateRecords;
use crate::{
    AnyBatch, Barrier, Context, Downstream, END_OF_TIME, Fallible, Halt, Key, NO_TIME, Operator,
    Setup, Signal, Tick, millis_of,
};

/// About how many keys one tick wakes or expires, so that records and barriers get their turn.
pub(crate) const KEYS_PER_TICK: usize = 4096;

/// How many records ahead a state is fetched. What it points to is fetched half as far ahead.
const LOOKAHEAD: usize = 16;

/// State of up to this many bytes stays in the processor's cache, and is not worth fetching ahead.
const CACHED: usize = 1 << 19;

/// The operator for state that lies key by key.
pub struct Keyed<K, L: Logic<K>> {
    logic: L,
    selector: Arc<dyn KeySelector<K, L::In>>,
    store: Store<K, L::State>,
    ports: Ports<L::Out>,
    /// The slot of each record of the batch at hand.
    slots: Vec<u32>,
    now: i64,
}

impl<K: Key, L: Logic<K>> Keyed<K, L> {
    /// Restores the state. With a `time_to_live`, a key expires that long after its latest record.
    pub fn open(
        mut setup: Setup,
        selector: Arc<dyn KeySelector<K, L::In>>,
        time_to_live: Option<Duration>,
        mut logic: L,
    ) -> Fallible<Self> {
        let late = LateRecords::restore(&setup)?;
        let layout = restore_layout(&setup, logic.layout())?;
        let (store, watermarks) = Store::open(&mut setup, time_to_live.map(millis_of), &logic)?;
        let ports = Ports::restored(setup, watermarks, late);
        layout.inspect(|stored| logic.resume(stored, ports.furthest));
        Ok(Self { logic, selector, store, ports, slots: Vec::new(), now: NO_TIME })
    }

    /// Keys come in no order, so nearly every record would otherwise wait for memory.
    #[inline(always)]
    fn prefetch(&self, slots: &[u32]) {
        if let Some(far) = slots.get(LOOKAHEAD) {
            prefetch(self.store.states.get(*far));
            L::prefetch(|| self.store.states.get(slots[LOOKAHEAD / 2]).as_ref());
        }
    }

    #[inline(always)]
    fn on_record(
        &mut self,
        record: L::In,
        time: i64,
        slot: u32,
        out: &mut dyn Downstream,
    ) -> Result {
        let Self { logic, store, ports, now, .. } = self;
        let state = store.states.get_mut(slot);
        if let Some(expiry) = &mut store.expiry {
            if expiry.deadline(slot) <= *now {
                logic.expire(state);
            }
            expiry.touch(slot, *now);
        }
        let context = Context { ports, out, time };
        let mut scope = Scope { context, keys: &store.keys, slot, now: *now };
        let wakes = logic.on_record(record, state, &mut scope);
        match (scope.context.settle(wakes)?, state) {
            (_, None) => store.emptied.push(slot),
            (Wakes::Changed, Some(state)) => store.agendas.schedule(slot, state, logic),
            (Wakes::Same, Some(_)) => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn on_signal(&mut self, signal: Signal, out: &mut dyn Downstream) -> Result {
        if let Signal::Watermark { time, origin, .. } = signal {
            if !self.ports.raise_watermark(time, origin) {
                return Ok(());
            }
            self.wake(Clock::Event, time, usize::MAX, out)?;
            if time == END_OF_TIME && self.logic.ends_processing_time() {
                self.wake(Clock::Processing, END_OF_TIME, usize::MAX, out)?;
            }
        }
        self.ports.signal(signal);
        Ok(())
    }

    /// Wakes keys that are due by `until`, in order of time, until about `budget` have been.
    fn wake(
        &mut self,
        clock: Clock,
        until: i64,
        budget: usize,
        out: &mut dyn Downstream,
    ) -> Result {
        let mut woken = 0;
        while woken < budget
            && let Some((time, slots)) = self.store.agendas.of(clock).take_due(until)
        {
            for (index, &slot) in slots.iter().enumerate() {
                if let Some(far) = slots.get(index + LOOKAHEAD) {
                    prefetch(self.store.states.get(*far));
                    let near = self.store.states.get(slots[index + LOOKAHEAD / 2]);
                    near.iter().for_each(L::prefetch_for_wake);
                }
                if self.store.agendas.of(clock).claim(slot, time) {
                    self.wake_key(slot, clock, time, out)?;
                }
                woken += 1;
                // Timers that emit nothing would otherwise never notice.
                if self.ports.host.cancelled() {
                    return Err(Halt::Cancelled);
                }
            }
        }
        Ok(())
    }

    fn wake_key(
        &mut self,
        slot: u32,
        clock: Clock,
        until: i64,
        out: &mut dyn Downstream,
    ) -> Result {
        let Self { logic, store, ports, now, .. } = self;
        let state = store.states.get_mut(slot);
        let next = state.as_ref().and_then(|state| logic.next_wake(state, clock));
        if let Some(time) = next.filter(|time| *time <= until) {
            let event_time = if clock == Clock::Event { time } else { NO_TIME };
            let context = Context { ports, out, time: event_time };
            let mut scope = Scope { context, keys: &store.keys, slot, now: *now };
            let result = logic.on_wake(clock, time, state, &mut scope);
            scope.context.settle(result)?;
        }
        let Some(state) = state else {
            store.emptied.push(slot);
            return Ok(());
        };
        store.agendas.schedule(slot, state, logic);
        // A timer outlives the time-to-live, and may have given an expired key a value again.
        if let Some(expiry) = &mut store.expiry {
            expiry.agenda.schedule(slot, expiry.deadline(slot));
        }
        Ok(())
    }

    fn expire_keys(&mut self) {
        let Store { expiry: Some(expiry), states, emptied, .. } = &mut self.store else { return };
        let mut seen = 0;
        while seen < KEYS_PER_TICK
            && let Some((time, slots)) = expiry.agenda.take_due(self.now)
        {
            seen += slots.len();
            for slot in slots {
                if !expiry.agenda.claim(slot, time) {
                    continue;
                }
                if expiry.deadline(slot) <= self.now {
                    self.logic.expire(states.get_mut(slot));
                    emptied.push(slot);
                } else {
                    expiry.agenda.schedule(slot, expiry.deadline(slot));
                }
            }
        }
    }

    /// The processing time at which something is next due.
    fn next_deadline(&mut self) -> Option<i64> {
        let expiry = self.store.expiry.as_ref().and_then(|expiry| expiry.agenda.earliest());
        self.store.agendas.of(Clock::Processing).earliest().into_iter().chain(expiry).min()
    }

    fn read_clock(&mut self) {
        self.now = self.now.max(self.ports.host.wall_millis());
    }

    fn end_call(&mut self, out: &mut dyn Downstream) -> Result {
        self.store.sweep();
        self.ports.sides.meter.keys.set(self.store.keys.live() as u64);
        self.ports.flush(out)
    }
}

impl<K: Key, L: Logic<K>> Operator for Keyed<K, L> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        let furthest = self.ports.announce_restored_watermark();
        self.on_signal(furthest, out)?;
        self.end_call(out)
    }

    fn process(&mut self, _: usize, batch: &mut dyn AnyBatch, out: &mut dyn Downstream) -> Result {
        let batch = batch.typed::<L::In>();
        let mut slots = mem::take(&mut self.slots);
        self.selector.slots(&batch.records, &mut self.store.keys, &mut slots)?;
        self.store.grow();
        self.read_clock();
        let bytes = self.store.keys.slots() * size_of::<Option<L::State>>();
        let prefetches = mem::needs_drop::<L::State>() || bytes > CACHED;
        let mut ahead = slots.as_slice();
        batch.consume(
            &mut (&mut *self, &mut *out),
            |(this, out), record, time| {
                if prefetches {
                    this.prefetch(ahead);
                }
                let slot = ahead.split_off_first().expect("there is a slot for each record");
                this.on_record(record, time, *slot, *out)
            },
            |(this, out), signal| this.on_signal(signal, *out),
        )?;
        self.slots = slots;
        self.end_call(out)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        if self.next_deadline().is_some() {
            self.read_clock();
            self.expire_keys();
            self.wake(Clock::Processing, self.now, KEYS_PER_TICK, out)?;
            self.end_call(out)?;
        }
        Ok(Tick::at(self.next_deadline(), self.now).min(self.ports.late.report()))
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result {
        // Records can follow the last watermark, from the `finish` of an operator upstream.
        if self.logic.ends_processing_time() {
            self.wake(Clock::Processing, END_OF_TIME, usize::MAX, out)?;
        }
        self.end_call(out)
    }

    fn snapshot(&mut self, _: Barrier) -> Result<Snapshot> {
        self.ports.late.store(self.store.freeze(self.ports.watermark, self.logic.layout())?)
    }

    fn close(&mut self) -> Result {
        self.ports.late.report_now();
        Ok(self.logic.close()?)
    }
}
