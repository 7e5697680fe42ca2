//! Time windows with an accumulator each: tumbling, calendar, session, and order-sensitive sliding.

use std::marker::PhantomData;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::state::Layout;
use chainring_chain::{Data, Fallible, Key, raw};
use serde::{Deserialize, Serialize};

use super::list::{Entry, Growth, Status, WindowList};
use super::timing::begin_firing;
use super::{Firing, Shape, Timing, WindowFunction};
use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// Runs a [`WindowFunction`] window by window.
pub struct Windows<T, F> {
    shape: Shape,
    is_partition: bool,
    timing: Timing,
    function: Arc<F>,
    /// For the windows of one record.
    scratch: Vec<Range<i64>>,
    record: PhantomData<fn(T)>,
}

impl<T, F> Windows<T, F> {
    /// Computes `function` over windows of this shape.
    pub fn new(shape: Shape, timing: Timing, function: Arc<F>) -> Self {
        let is_partition = shape.is_partition();
        Self { shape, is_partition, timing, function, scratch: Vec::new(), record: PhantomData }
    }
}

/// The windows of one key.
#[derive(Clone, Serialize, Deserialize)]
pub struct State<A> {
    windows: WindowList<A>,
    /// The processing time of the next early results.
    early: Option<i64>,
}

impl<T: Data, F> Windows<T, F> {
    #[inline(never)]
    fn assign<K: Key>(
        &mut self,
        record: T,
        (time, passed): (i64, i64),
        slot: &mut Option<State<F::Acc>>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        let mut windows = mem::take(&mut self.scratch);
        self.shape.windows(time, &mut windows)?;
        let merges = self.shape.merges();
        windows.retain(|window| {
            self.timing.expires(window.end) > passed
                || merges && slot.as_ref().is_some_and(|it| it.windows.touches(window, i64::MAX))
        });
        let records = std::iter::repeat_n(record, windows.len());
        for (window, record) in windows.drain(..).zip(records) {
            let state = slot.get_or_insert(State { windows: WindowList::default(), early: None });
            state.early = state.early.or(self.timing.next_early(scope.now));
            let create = || self.function.create();
            let at = match merges {
                false => state.windows.window(window, create),
                true => state.windows.session(window, i64::MAX, create, |entry, growth| {
                    if let Growth::Merged(later) = growth {
                        self.function.merge(&mut entry.acc, later);
                    }
                }),
            };
            let entry = state.windows.get_mut(at).expect("it was found or made");
            self.function.add(&mut entry.acc, record, time);
            entry.status = Status::Changed;
            if entry.end - 1 <= passed {
                self.fire(entry, Firing::Late, scope)?;
            }
        }
        self.scratch = windows;
        Ok(())
    }

    fn fire<K: Key>(
        &self,
        entry: &mut Entry<F::Acc>,
        firing: Firing,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        entry.status = if firing == Firing::Early { Status::Shown } else { Status::Closed };
        let window = begin_firing(entry.start, entry.end, firing, scope);
        self.function.fire(scope.key(), window, &mut entry.acc, &mut scope.context)?;
        if firing == Firing::Early || self.timing.lateness > 0 {
            self.function.put_away(&mut entry.acc);
        }
        Ok(())
    }
}

impl<K: Key, T: Data, F: WindowFunction<K, T>> Logic<K> for Windows<T, F> {
    type In = T;
    type State = State<F::Acc>;
    type Out = F::Out;

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible<Wakes> {
        let (time, passed) = self.timing.place(scope)?;
        // The usual case needs no division and no change of schedule.
        if self.is_partition
            && time > passed
            && let Some(entry) = state.as_mut().and_then(|state| state.windows.recent(time))
            && entry.status == Status::Changed
        {
            self.function.add(&mut entry.acc, record, time);
            return Ok(Wakes::Same);
        }
        self.assign(record, (time, passed), state, scope)?;
        Ok(Wakes::Changed)
    }

    fn is_late(&self, _: &T, state: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        if let Shape::Grid(grid) = &self.shape {
            return self.timing.is_late_in(grid, time, watermark);
        }
        let (mut windows, sessions) = (Vec::new(), state.filter(|_| self.shape.merges()));
        self.shape.windows(time, &mut windows).is_ok()
            && self.timing.is_late_for(&windows, time, watermark)
            && sessions.is_none_or(|state| !state.windows.touches(&windows[0], i64::MAX))
    }

    #[inline(always)]
    fn prefetch<'a>(state: impl FnOnce() -> Option<&'a Self::State>) {
        state().and_then(|state| state.windows.tail().back()).into_iter().for_each(raw::prefetch);
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        self.timing.next_wake(clock, state.windows.next_due(&self.timing), state.early)
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        slot: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible {
        let Some(state) = slot else { return Ok(()) };
        if clock == self.timing.clock {
            let first_open = state.windows.first_open();
            if let Some(entry) = state.windows.get_mut(first_open)
                && self.timing.closes(entry.end) <= time
            {
                self.fire(entry, Firing::OnTime, scope)?;
            }
            state.windows.pop_front_if(|entry| {
                entry.status == Status::Closed && self.timing.expires(entry.end) <= time
            });
        }
        if clock == Clock::Processing && state.early.take_if(|early| *early <= time).is_some() {
            let mut changed = state.windows.iter_mut().filter(|e| e.status == Status::Changed);
            changed.try_for_each(|entry| self.fire(entry, Firing::Early, scope))?;
        }
        slot.take_if(|state| state.windows.is_empty());
        Ok(())
    }
}

impl<T, F> TimeRules for Windows<T, F> {
    fn clock(&self) -> Option<Clock> {
        Some(self.timing.clock)
    }

    fn layout(&self) -> Option<Layout> {
        Some(self.timing.layout(&self.shape))
    }

    fn timing(&self) -> String {
        format!("{:?}", self.timing)
    }

    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.timing.resume(stored, watermark);
    }
}
