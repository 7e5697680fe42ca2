//! The engine whose state lies key by key.

use std::mem;

use chainring_chain::memory::heap_bytes_of;
use chainring_chain::raw::{Taker, prefetch};
use chainring_chain::state::{Frozen, KeyVisitor, Slab, Values};
use chainring_chain::{Fallible, Key, NO_TIME, Result};

use super::expiry::Expiry;
use super::frozen::{FrozenStates, times};
use super::timer_queue::TimerQueue;
use super::{CLOCKS, Clock, Engine, Logic, Scope, TimeRules, TimeToLive, Wakes};

/// How many records ahead a state is fetched. What it points to is fetched half as far ahead.
const LOOKAHEAD: usize = 32;

/// State of up to this many bytes stays in the processor's cache, and is not worth fetching ahead.
const CACHED: usize = 1 << 19;

/// Runs a [`Logic`] on one key at a time.
pub struct PerKey<K, L: Logic<K>> {
    logic: L,
    states: Slab<Option<L::State>>,
    /// By [`Clock`].
    timers: [TimerQueue; 2],
    expiry: Option<Expiry>,
}

impl<K: Key, L: Logic<K>> PerKey<K, L> {
    /// With a `time_to_live`, a key expires that long after its latest record.
    pub fn new(logic: L, time_to_live: Option<TimeToLive>) -> Self {
        let expiry = time_to_live.map(Expiry::after);
        Self { logic, states: Slab::default(), timers: Default::default(), expiry }
    }

    /// Takes out each state, with its slot.
    pub fn take_states(&mut self) -> impl Iterator<Item = (u32, L::State)> {
        (0..self.states.len() as u32)
            .filter_map(|slot| Some((slot, self.states.get_mut(slot).take()?)))
    }

    /// The state in a slot, and when it was written if there is a time-to-live.
    pub(super) fn parts_mut(&mut self, slot: u32) -> (&mut Option<L::State>, Option<&mut i64>) {
        (self.states.get_mut(slot), self.expiry.as_mut().map(|it| it.written.get_mut(slot)))
    }

    /// Three stages, each of which reads what the one before has fetched: the header of a state's
    /// chunk, the state, and what it points to.
    #[inline(always)]
    fn prefetch_ahead(states: &Slab<Option<L::State>>, slots: &[u32]) {
        slots.get(2 * LOOKAHEAD).inspect(|slot| states.prefetch_chunk(**slot));
        slots.get(LOOKAHEAD).inspect(|slot| prefetch(states.get(**slot)));
        slots.get(LOOKAHEAD / 2).inspect(|slot| L::prefetch(|| states.get(**slot).as_ref()));
    }

    fn schedule(&mut self, slot: u32) {
        let Some(state) = self.states.get(slot) else { return };
        for clock in CLOCKS {
            if let Some(time) = self.logic.next_wake(state, clock) {
                self.timers[clock as usize].schedule(slot, time);
            }
        }
    }

    #[inline(always)]
    fn on_record(&mut self, record: L::In, scope: &mut Scope<'_, K, L::Out>) -> Result {
        let (slot, state) = (scope.slot, self.states.get_mut(scope.slot));
        if let Some(expiry) = &mut self.expiry {
            let time = if expiry.clock() == Clock::Event { scope.event_time()? } else { scope.now };
            // A record comes before its watermark, and a timer before the deadline must find the value.
            let timer = || state.as_ref().and_then(|it| self.logic.next_wake(it, Clock::Event));
            if expiry.has_expired(slot, time)
                && (expiry.clock() != Clock::Event
                    || timer().is_none_or(|it| expiry.has_expired(slot, it)))
            {
                self.logic.expire(state);
            }
            expiry.touch(slot, time, state.is_some());
        }
        let wakes = self.logic.on_record(record, state, scope);
        match (scope.context.settle(wakes)?, state) {
            (_, None) => scope.changed.push(slot),
            (Wakes::Changed, Some(_)) => self.schedule(slot),
            (Wakes::Same, Some(_)) => {}
        }
        Ok(())
    }

    fn wake(
        &mut self,
        slot: u32,
        clock: Clock,
        until: i64,
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Result {
        let state = self.states.get_mut(slot);
        if let Some(expiry) = self.expiry.as_ref().filter(|it| it.clock() == clock)
            && expiry.has_expired(slot, until)
        {
            self.logic.expire(state);
        }
        let next = state.as_ref().and_then(|state| self.logic.next_wake(state, clock));
        if let Some(time) = next.filter(|time| *time <= until) {
            let scope = &mut scope.at(slot, if clock == Clock::Event { time } else { NO_TIME });
            let result = self.logic.on_wake(clock, time, state, scope);
            scope.context.settle(result)?;
        }
        self.note_change(slot, scope);
        Ok(())
    }

    fn expire_keys(&mut self, clock: Clock, until: i64, scope: &mut Scope<'_, K, L::Out>) {
        let Some(expiry) = self.expiry.as_mut().filter(|it| it.clock() == clock) else { return };
        let now = if clock == Clock::Event { scope.watermark() } else { scope.now };
        while let Some((slot, _)) = expiry.queue.pop_due(until) {
            let (has_expired, has_got_age) = expiry.check(slot, until, now);
            if has_expired {
                self.logic.expire(self.states.get_mut(slot));
            }
            if has_expired || has_got_age {
                scope.changed.push(slot);
            }
            if scope.after_key().is_break() {
                return;
            }
        }
    }

    /// Lets `visit` change the state of a key, as a timer may.
    pub(super) fn visit(
        &mut self,
        scope: &mut Scope<'_, K, L::Out>,
        visit: impl FnOnce(&mut L, &mut Option<L::State>, &mut Scope<'_, K, L::Out>) -> Fallible,
    ) -> Result {
        let (slot, state) = (scope.slot, self.states.get_mut(scope.slot));
        let is_over = |expiry: &Expiry| match expiry.clock() {
            Clock::Event => expiry.has_expired(slot, scope.watermark()),
            Clock::Processing => expiry.has_expired(slot, scope.now),
        };
        if self.expiry.as_ref().is_some_and(is_over) {
            self.logic.expire(state);
        }
        let result = visit(&mut self.logic, state, scope);
        scope.context.settle(result)?;
        self.note_change(slot, scope);
        Ok(())
    }

    /// Schedules a key whose state has changed without a record.
    fn note_change(&mut self, slot: u32, scope: &mut Scope<'_, K, L::Out>) {
        scope.changed.push(slot);
        if self.states.get(slot).is_some() {
            self.schedule(slot);
            // A timer outlives the time-to-live, and may have given an expired key a value again.
            self.expiry.iter_mut().for_each(|expiry| expiry.schedule(slot));
        }
    }
}

impl<K: Key, L: Logic<K>> Values<K> for PerKey<K, L> {
    type State = L::State;
    type Frozen = FrozenStates<K, L::State>;

    fn timing(&self) -> String {
        let time_to_live = self.expiry.as_ref().map(|expiry| expiry.time_to_live);
        format!("{} {time_to_live:?}", self.logic.timing())
    }

    fn grow(&mut self, slots: usize) {
        self.states.grow(slots, None);
        self.expiry.iter_mut().for_each(|expiry| expiry.written.grow(slots, NO_TIME));
    }

    fn put(&mut self, slot: u32, state: L::State, written: i64) -> Fallible {
        *self.states.get_mut(slot) = Some(state);
        self.schedule(slot);
        self.expiry.iter_mut().for_each(|expiry| expiry.restore(slot, written));
        Ok(())
    }

    fn release(&mut self, slot: u32) -> bool {
        let is_empty = self.states.get(slot).is_none();
        if is_empty {
            let expiry = self.expiry.as_mut().map(|expiry| &mut expiry.queue);
            self.timers.iter_mut().chain(expiry).for_each(|queue| queue.cancel(slot));
        }
        is_empty
    }

    fn freeze(&mut self, keys: Frozen<K>) -> Self::Frozen {
        let [event, processing] = self.timers.each_mut().map(TimerQueue::freeze);
        let expiry = self.expiry.as_mut().map(|it| (it.queue.freeze(), it.written.freeze()));
        let (expires, written) = expiry.unwrap_or_default();
        let times = [event, processing, expires, written];
        let expiry_clock = self.expiry.as_ref().map_or(Clock::Processing, Expiry::clock);
        FrozenStates { first_slot: 0, expiry_clock, keys, states: self.states.freeze(), times }
    }

    fn bytes(&mut self, keys: usize) -> usize {
        let expiry =
            self.expiry.as_ref().map_or(0, |it| it.queue.bytes(keys) + keys * size_of::<i64>());
        let timers: usize = self.timers.iter().map(|queue| queue.bytes(keys)).sum();
        keys * size_of::<Option<L::State>>() + timers + expiry
    }

    fn has_heap(&self) -> bool {
        mem::needs_drop::<L::State>()
    }

    fn heap_bytes(&self, slot: u32) -> usize {
        heap_bytes_of(self.states.get(slot))
    }

    fn show(&self, slot: u32, key: &K, visitor: &mut impl KeyVisitor<K, L::State>) -> Fallible {
        let Some(state) = self.states.get(slot) else { return Ok(()) };
        let [event, processing] = self.timers.each_ref().map(|queue| queue.time_of(slot));
        let expires = self.expiry.as_ref().and_then(|expiry| expiry.queue.time_of(slot));
        let written = self.expiry.as_ref().map(|expiry| *expiry.written.get(slot));
        let expiry_clock = self.expiry.as_ref().map_or(Clock::Processing, Expiry::clock);
        visitor.entry(
            slot,
            key,
            state,
            || state.clone(),
            times([event, processing, expires, written], expiry_clock),
        )
    }

    fn evict(&mut self, slot: u32) {
        *self.states.get_mut(slot) = None;
        self.release(slot);
    }

    fn truncate(&mut self, slots: usize) {
        self.states.truncate(slots);
        self.timers.iter_mut().for_each(|queue| queue.truncate(slots));
        if let Some(Expiry { written, queue, .. }) = &mut self.expiry {
            written.truncate(slots);
            queue.truncate(slots);
        }
    }

    fn clear(&mut self) {
        (self.states, self.timers) = Default::default();
        self.expiry = self.expiry.as_ref().map(|expiry| Expiry::after(expiry.time_to_live));
    }
}

impl<K: Key, L: Logic<K>> Engine<K> for PerKey<K, L> {
    type In = L::In;
    type Out = L::Out;

    fn rules(&mut self) -> &mut impl TimeRules {
        &mut self.logic
    }

    #[inline(always)]
    fn add_run(
        &mut self,
        records: &mut Taker<'_, L::In>,
        times: &[i64],
        slots: &[u32],
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Result {
        // Keys come in no order, so nearly every record would otherwise wait for memory.
        let bytes = scope.keys.slots() * size_of::<Option<L::State>>();
        let prefetches = mem::needs_drop::<L::State>() || bytes > CACHED;
        if prefetches && records.taken() == 0 {
            slots.iter().take(2 * LOOKAHEAD).for_each(|slot| self.states.prefetch_chunk(*slot));
            slots.iter().take(LOOKAHEAD).for_each(|slot| prefetch(self.states.get(*slot)));
        }
        let look_ahead = |states: &Slab<Option<L::State>>, index: usize| {
            if prefetches {
                Self::prefetch_ahead(states, &slots[index..]);
            }
        };
        if let Some(next) = self.logic.rolling_step().filter(|_| self.expiry.is_none()) {
            let (states, keys) = (&mut self.states, scope.keys);
            scope.context.emit_run(times, |index| {
                look_ahead(states, index);
                let slot = slots[index];
                next(records.take(), states.get_mut(slot), &|| keys.get(slot).clone())
            });
            return scope.context.settle(Ok(()));
        }
        for (index, (time, slot)) in times.iter().zip(slots).enumerate() {
            look_ahead(&self.states, index);
            self.on_record(records.take(), &mut scope.at(*slot, *time))?;
            if scope.context.next().is_break() {
                break;
            }
        }
        Ok(())
    }

    fn is_late(&self, record: &L::In, slot: u32, time: i64, watermark: i64) -> bool {
        self.logic.is_late(record, self.states.get(slot).as_ref(), time, watermark)
    }

    fn add_behind(&mut self, record: L::In, scope: &mut Scope<'_, K, L::Out>) -> Result {
        self.on_record(record, scope)
    }

    fn next_due(&self, clock: Clock) -> Option<i64> {
        let expiry = self.expiry.as_ref().filter(|expiry| expiry.clock() == clock);
        let expiry = expiry.and_then(|expiry| expiry.queue.earliest());
        self.timers[clock as usize].earliest().into_iter().chain(expiry).min()
    }

    fn advance(&mut self, clock: Clock, until: i64, scope: &mut Scope<'_, K, L::Out>) -> Result {
        if clock == Clock::Processing {
            // Up to now, so that a timer finds the same whether its key was in memory or not.
            self.expire_keys(clock, until.max(scope.now), scope);
        }
        while let Some((slot, time)) = self.timers[clock as usize].pop_due(until) {
            if let Some(far) = self.timers[clock as usize].peek(LOOKAHEAD) {
                self.states.try_get(far).into_iter().for_each(prefetch);
            } else {
                let mut upcoming = self.timers[clock as usize].upcoming();
                let mut next = || self.states.try_get(upcoming.next()?);
                if let Some(near) = next() {
                    L::prefetch_wake(|| near.as_ref());
                }
                next().into_iter().for_each(prefetch);
            }
            self.wake(slot, clock, time, scope)?;
            // Timers that emit nothing would otherwise never be asked.
            scope.context.outputs.is_interrupted |= scope.context.out.should_yield();
            if scope.after_key().is_break() {
                return Ok(());
            }
        }
        if clock == Clock::Event {
            // Last, as a timer before the deadline must find the value, however far time has jumped.
            self.expire_keys(clock, until, scope);
        }
        Ok(())
    }

    fn timers(&self, state: &L::State) -> usize {
        self.logic.timers(state)
    }

    fn close(&mut self) -> Fallible {
        self.logic.close()
    }
}
