//! Runs an [`Engine`] over keys and time.
//!
//! A watermark is *in force* from when the shell comes to it in a batch. It is *passed on* once all
//! that it makes due has fired. If the shell yields in between, the watermark stays at the front of
//! the batch. So no record is processed, and no later signal emitted, until the firing is over.
//! A snapshot in between stores the watermark that was passed on, and what has not fired is state.
//!
//! Keys on disk are loaded a round at a time, in order of their wakes, and nothing fires that is due
//! after the next of those. The shell yields after each round, as keys can only leave between calls.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chainring_chain::raw::Taker;
use chainring_chain::state::{Cache, ComputedKey, KeySelector, Snapshot, StateCount};
use chainring_chain::{
    AnyBatch, Barrier, Downstream, END_OF_TIME, Fallible, Flow, Halt, Key, NO_TIME, Operator,
    Result, Setup, Signal, Tick,
};

use super::late_records::LateRecords;
use super::{Clock, Engine, LateOutput, Logic, PerKey, Scope, TimeRules};
use crate::Context;
use crate::context::Emitting;
use crate::outputs::Outputs;
use crate::time::count_within;

/// How many keys one tick wakes or expires, so that records and barriers get their turn.
const KEYS_PER_TICK: usize = 4096;

/// How many keys a visit to all of them takes at a time.
const KEYS_PER_VISIT: usize = 1024;

/// While files are being merged, an idle operator goes on with that after this pause. Asking for a
/// tick at once would keep its chain from flushing.
const COMPACTION_PAUSE: Duration = Duration::from_micros(50);

/// The operator for all keyed state. Input that the engine `E` finds late goes to `L`.
pub struct Keyed<K: Key, E: Engine<K>, L> {
    engine: E,
    late_output: L,
    late: LateRecords,
    selector: Arc<dyn KeySelector<K, E::In>>,
    cache: Cache<K>,
    /// The slot of each record of the batch at hand, as far as their states are in memory.
    slots: Vec<u32>,
    /// See [`Scope::changed`].
    changed: Vec<u32>,
    outputs: Outputs<E::Out>,
    passed_on: i64,
    /// The highest watermark that any of the restored state had seen. A rescale can bring together
    /// state from subtasks whose watermarks had come unequally far.
    furthest_restored: i64,
    /// Processing time. It never goes back.
    now: i64,
}

/// The scope of one call, which borrows all of the shell but the engine and its late records.
macro_rules! scope {
    ($shell:ident, $out:ident) => {
        Scope {
            context: Context { outputs: &mut $shell.outputs, out: $out, time: NO_TIME },
            keys: $shell.cache.keys(),
            key_count: $shell.cache.key_count(),
            slot: 0,
            now: $shell.now,
            changed: &mut $shell.changed,
            keys_left: usize::MAX,
        }
    };
}

impl<K: Key, E: Engine<K>, L: LateOutput<E::In>> Keyed<K, E, L> {
    /// Restores the state into an empty engine.
    pub fn open(
        mut setup: Setup,
        selector: Arc<dyn KeySelector<K, E::In>>,
        mut engine: E,
        late_output: L,
    ) -> Fallible<Self> {
        let late = LateRecords::restore(&setup)?;
        let layout = setup.restored.layout(engine.rules().layout())?;
        let (mut lowest, mut furthest) = setup.restored.watermarks().into_inner();
        setup.reset_spoilt_watermarks([&mut lowest, &mut furthest].into_iter());
        let furthest = furthest.max(lowest);
        layout.inspect(|stored| engine.rules().resume(stored, furthest));
        setup.subtask.meter.watermark_in.raise(furthest);
        let Setup { restored, subtask, host, .. } = &mut setup;
        let memory = (&subtask.budget, host.waker().clone());
        let cache = Cache::open(
            restored,
            memory,
            (host.wall_millis(), subtask.checkpointing),
            &mut engine,
        )?;
        Ok(Self {
            engine,
            late_output,
            late,
            selector,
            cache,
            slots: Vec::new(),
            changed: Vec::new(),
            outputs: Outputs { watermark: lowest, ..Outputs::new(setup) },
            passed_on: lowest,
            furthest_restored: furthest,
            now: NO_TIME,
        })
    }

    /// Takes records that have no signal between them.
    #[inline(always)]
    fn on_run(
        &mut self,
        records: &mut Taker<'_, E::In>,
        times: &[i64],
        slots: &[u32],
        out: &mut dyn Downstream,
    ) -> Result<ControlFlow<()>> {
        let first = records.taken();
        let times = &times[..times.len().min(slots.len() - first)];
        if times.is_empty() {
            return Ok(Break(()));
        }
        let on_time = match self.engine.rules().clock() {
            Some(Clock::Event) if self.outputs.watermark == END_OF_TIME => 0,
            Some(Clock::Event) => count_within(times, self.outputs.watermark + 1..=END_OF_TIME),
            _ => times.len(),
        };
        if on_time == 0 {
            self.on_record_behind(records.take(), times[0], slots[first], out)?;
        }
        while records.taken() < first + on_time && !self.outputs.is_interrupted {
            let (times, slots) =
                (&times[records.taken() - first..on_time], &slots[records.taken()..]);
            self.engine.add_run(records, times, slots, &mut scope!(self, out))?;
        }
        Ok(if self.outputs.is_interrupted { Break(()) } else { Continue(()) })
    }

    /// The one place where a record is found to be late.
    #[inline(never)]
    fn on_record_behind(
        &mut self,
        input: E::In,
        time: i64,
        slot: u32,
        out: &mut dyn Downstream,
    ) -> Result {
        let mut scope = scope!(self, out);
        L::unpack(input, time, |record, time| {
            let (watermark, scope) = (scope.watermark(), &mut scope.at(slot, time));
            if !self.engine.is_late(&record, slot, time, watermark) {
                return self.engine.add_behind(record, scope);
            }
            let fate = self.late_output.set_aside(record, &mut scope.context);
            self.late.count(fate, time, watermark);
            scope.changed.push(slot);
            scope.context.settle(Ok(()))
        })
    }

    #[inline(never)]
    fn on_signal(&mut self, signal: Signal, out: &mut dyn Downstream) -> Result<ControlFlow<()>> {
        if let Signal::Watermark { time, origin, .. } = signal {
            // The first ones after a restore are no news.
            if time <= self.passed_on {
                return Ok(Continue(()));
            }
            (self.outputs.watermark, self.late.origin) = (time, origin);
            let has_fired = self.advance(Clock::Event, time, usize::MAX, out)?
                && (time < END_OF_TIME || self.end_processing_time(out)?);
            if !has_fired {
                return Ok(Break(()));
            }
            self.passed_on = time;
        }
        self.outputs.signal(signal);
        Ok(Continue(()))
    }

    /// Has up to `keys` do what is due by `until`, and says whether that was all.
    fn advance(
        &mut self,
        clock: Clock,
        until: i64,
        keys: usize,
        out: &mut dyn Downstream,
    ) -> Result<bool> {
        let mut has_loaded = false;
        loop {
            let on_disk = self.cache.next_wake(clock).filter(|time| *time <= until);
            let bound = on_disk.unwrap_or(until);
            let is_due = |engine: &E| engine.next_due(clock).is_some_and(|time| time <= bound);
            if is_due(&self.engine) {
                self.engine.advance(
                    clock,
                    bound,
                    &mut Scope { keys_left: keys, ..scope!(self, out) },
                )?;
                if self.engine.advances_all_keys() {
                    self.cache.change_all();
                }
                if is_due(&self.engine) {
                    return Ok(false);
                }
            }
            if on_disk.is_none() || has_loaded || self.outputs.is_interrupted {
                return Ok(on_disk.is_none());
            }
            self.cache.load_due(clock, until, &mut self.engine)?;
            has_loaded = true;
        }
    }

    fn next_due(&self, clock: Clock) -> Option<i64> {
        self.engine.next_due(clock).into_iter().chain(self.cache.next_wake(clock)).min()
    }

    fn end_processing_time(&mut self, out: &mut dyn Downstream) -> Result<bool> {
        let has_windows = self.engine.rules().clock() == Some(Clock::Processing);
        Ok(!has_windows || self.advance(Clock::Processing, END_OF_TIME, usize::MAX, out)?)
    }

    fn read_clock(&mut self) {
        self.now = self.now.max(self.outputs.host.wall_millis());
    }

    /// Tidies the cache after records with these slots, and emits the output.
    fn end_call(&mut self, used: &[u32], out: &mut dyn Downstream) -> Result {
        self.tidy(used)?;
        self.outputs.flush(out)
    }

    fn tidy(&mut self, used: &[u32]) -> Result {
        self.cache.tidy(used, &self.changed, &mut self.engine)?;
        self.changed.clear();
        let (meter, usage) = (&self.outputs.subtask.meter, self.cache.usage());
        meter.keys.set(usage.keys);
        meter.state_memory_bytes.set(usage.memory_bytes);
        meter.state_disk_bytes.set(usage.disk_bytes);
        meter.state_reads.set(usage.reads);
        meter.state_disk_reads.set(usage.disk_reads);
        meter.state_is_pinned.store(usage.is_pinned, Relaxed);
        Ok(())
    }
}

impl<K: Key, G: Logic<K>, L: LateOutput<G::In>> Keyed<K, PerKey<K, G>, L> {
    /// Lets `visit` change the state of each key that has any, and emit with this `time`.
    ///
    /// Like a user's loop it does not yield. Keys come from disk and go again a round at a time.
    pub(crate) fn visit_keys(
        &mut self,
        time: i64,
        out: &mut dyn Downstream,
        mut visit: impl FnMut(&mut G, &mut Option<G::State>, &mut Scope<'_, K, G::Out>) -> Fallible,
    ) -> Result {
        let _paging = self.cache.enter();
        self.read_clock();
        let (mut listing, mut keys, mut slots) = (self.cache.list_keys()?, Vec::new(), Vec::new());
        loop {
            while keys.len() < KEYS_PER_VISIT
                && let Some(key) = listing.next_key()?
            {
                keys.push(key);
            }
            if keys.is_empty() {
                return Ok(());
            } else if self.outputs.subtask.is_cancelled() {
                return Err(Halt::Cancelled);
            }
            self.cache.resolve(&ComputedKey(K::clone), &keys, &mut slots, &mut self.engine)?;
            for slot in &slots {
                self.engine.visit(&mut scope!(self, out).at(*slot, time), &mut visit)?;
            }
            keys.drain(..slots.len());
            self.end_call(&slots, out)?;
        }
    }
}

impl<K: Key, E: Engine<K>, L> Emitting for Keyed<K, E, L> {
    type Out = E::Out;

    fn outputs(&mut self) -> &mut Outputs<E::Out> {
        &mut self.outputs
    }
}

impl<K: Key, E: Engine<K>, L: LateOutput<E::In>> Operator for Keyed<K, E, L> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        let _paging = self.cache.enter();
        if self.passed_on != NO_TIME {
            self.outputs.signal(Signal::exact_watermark(self.passed_on));
        }
        self.end_call(&[], out)?;
        // Windows in between must fire before any new record, or it could open one that has fired.
        Ok(Some(self.furthest_restored).filter(|furthest| *furthest > self.passed_on))
    }

    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (batch, mut slots) = (batch.typed::<E::In>(), mem::take(&mut self.slots));
        let (_paging, records) = (self.cache.enter(), batch.records.len());
        self.cache.resolve(&*self.selector, &batch.records, &mut slots, &mut self.engine)?;
        self.read_clock();
        batch.consume_runs(
            &mut (&mut *self, &mut *out),
            |(this, out), records, times| this.on_run(records, times, &slots, *out),
            |(this, out), signal| this.on_signal(signal, *out),
        )?;
        // Keys that were added for records which are left have no state yet.
        let (used, left) = slots.split_at(records - batch.records.len());
        self.changed.extend_from_slice(left);
        self.end_call(used, out)?;
        self.slots = slots;
        Ok(Flow::done_if(batch.is_empty()))
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        let _paging = self.cache.enter();
        if self.next_due(Clock::Processing).is_some() {
            self.read_clock();
            self.advance(Clock::Processing, self.now, KEYS_PER_TICK, out)?;
            self.end_call(&[], out)?;
        } else if self.cache.wants_tidying() {
            self.tidy(&[])?;
        }
        let tidying =
            if self.cache.wants_tidying() { Tick::After(COMPACTION_PAUSE) } else { Tick::OnWake };
        Ok(Tick::at(self.next_due(Clock::Processing), self.now)
            .min(self.late.report())
            .min(tidying))
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        let _paging = self.cache.enter();
        // Records can follow the last watermark, from the `finish` of an operator upstream.
        let has_fired = self.end_processing_time(out)?;
        self.end_call(&[], out).map(|()| Flow::done_if(has_fired))
    }

    fn snapshot(&mut self, _: Barrier) -> Result<Snapshot> {
        let layout = self.engine.rules().layout();
        Ok(self.late.store(self.cache.snapshot(self.passed_on, layout, &mut self.engine)?))
    }

    fn count_state(&mut self) -> Result<Option<StateCount>> {
        let (_paging, mut count) = (self.cache.enter(), StateCount::default());
        self.cache.copy_states(&mut self.engine, |engine, state| {
            count.keys += 1;
            count.timers += engine.timers(&state) as u64;
            count.bytes += chainring_codec::to_vec(&state)?.len() as u64;
            Ok(())
        })?;
        Ok(Some(count))
    }

    fn close(&mut self) -> Result {
        self.late.report_now();
        Ok(self.engine.close()?)
    }
}
