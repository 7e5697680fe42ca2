//! Time windows with an accumulator each: tumbling, session, and order-sensitive sliding.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::state::Layout;
use chainring_chain::{Data, Fallible, Key, raw};
use serde::{Deserialize, Serialize};

use super::sorted::{Place, SortedList};
use super::timing::{begin_firing, check_range, is_in_range};
use super::{Firing, Grid, Timing, WindowFunction};
use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// Where windows start and end.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// At fixed times.
    Grid(Grid),
    /// Around bursts of records.
    Sessions {
        /// The silence that ends one, in milliseconds.
        gap: i64,
    },
}

/// Runs a [`WindowFunction`] window by window.
pub struct Windows<T, F> {
    shape: Shape,
    timing: Timing,
    function: Arc<F>,
    record: PhantomData<fn(T)>,
}

impl<T, F> Windows<T, F> {
    /// Computes `function` over windows of this shape.
    pub fn new(shape: Shape, timing: Timing, function: Arc<F>) -> Self {
        Self { shape, timing, function, record: PhantomData }
    }
}

/// The windows of one key.
#[derive(Clone, Serialize, Deserialize)]
pub struct State<A> {
    /// In order of time, so the closed ones come first.
    windows: SortedList<Entry<A>>,
    /// The processing time of the next early results.
    early: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry<A> {
    start: i64,
    end: i64,
    status: Status,
    acc: A,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    /// Open, with records that no result has covered.
    Changed,
    /// Open, and unchanged since its early result.
    Shown,
    /// Kept for late records only.
    Closed,
}

impl<A> State<A> {
    fn of(state: &mut Option<Self>) -> &mut Self {
        state.get_or_insert_with(|| Self { windows: SortedList::default(), early: None })
    }

    fn first_open(&self) -> Place {
        match self.windows.front() {
            Some(first) if first.status != Status::Closed => Place::FIRST,
            _ => self.windows.partition_point(|entry| entry.status == Status::Closed),
        }
    }
}

impl<T: Data, F> Windows<T, F> {
    #[inline(never)]
    fn assign<K: Key>(
        &self,
        record: T,
        (time, passed): (i64, i64),
        state: &mut Option<State<F::Acc>>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        let is_kept = |end: &i64| self.timing.expires(*end) > passed;
        let is_taken = match self.shape {
            Shape::Grid(grid) => {
                check_range(time, grid.reach())?;
                let mut ends = grid.ends_around(time).take_while(is_kept).peekable();
                let mut record = Some(record);
                while let Some(end) = ends.next() {
                    let record = if ends.peek().is_some() { record.clone() } else { record.take() };
                    let entry = self.window(State::of(state), end - grid.size, end);
                    self.add(entry, record.expect("only the last takes it"), passed, scope)?;
                }
                record.is_none()
            }
            Shape::Sessions { gap } => {
                check_range(time, gap)?;
                let touches =
                    |state: &State<_>| first_touching(&state.windows, time, gap).is_some();
                let is_taken = is_kept(&(time + gap)) || state.as_ref().is_some_and(touches);
                if is_taken {
                    let entry = self.session(State::of(state), time, gap);
                    self.add(entry, record, passed, scope)?;
                }
                is_taken
            }
        };
        if let Some(state) = state.as_mut().filter(|_| is_taken) {
            state.early = state.early.or(self.timing.next_early(scope.now));
        }
        Ok(())
    }

    /// Finds or makes the window `start..end`.
    fn window<'s, K>(
        &self,
        state: &'s mut State<F::Acc>,
        start: i64,
        end: i64,
    ) -> &'s mut Entry<F::Acc>
    where
        F: WindowFunction<K, T>,
    {
        let mut at = state.windows.partition_point(|entry| entry.end < end);
        if state.windows.get(at).is_none_or(|entry| entry.end != end) {
            let acc = self.function.create();
            at = state.windows.insert(at, Entry { start, end, status: Status::Changed, acc });
        }
        state.windows.get_mut(at).expect("it was found or made")
    }

    /// Makes the session around `time`, out of all that it touches.
    fn session<'s, K>(
        &self,
        state: &'s mut State<F::Acc>,
        time: i64,
        gap: i64,
    ) -> &'s mut Entry<F::Acc>
    where
        F: WindowFunction<K, T>,
    {
        let Some(at) = first_touching(&state.windows, time, gap) else {
            return self.window(state, time, time + gap);
        };
        let sessions = &mut state.windows;
        while sessions.get(sessions.after(at)).is_some_and(|later| later.start <= time + gap) {
            let later = sessions.remove(sessions.after(at)).expect("it was just seen");
            let first = sessions.get_mut(at).expect("it is before the one removed");
            first.end = later.end;
            self.function.merge(&mut first.acc, later.acc);
        }
        let entry = sessions.get_mut(at).expect("it was found");
        (entry.start, entry.end) = (entry.start.min(time), entry.end.max(time + gap));
        entry
    }

    fn add<K: Key>(
        &self,
        entry: &mut Entry<F::Acc>,
        record: T,
        passed: i64,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        self.function.add(&mut entry.acc, record);
        entry.status = Status::Changed;
        if entry.end - 1 <= passed { self.fire(entry, Firing::Late, scope) } else { Ok(()) }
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

/// The first session that overlaps or touches `time..time + gap`.
fn first_touching<A>(sessions: &SortedList<Entry<A>>, time: i64, gap: i64) -> Option<Place> {
    let at = sessions.partition_point(|entry| entry.end < time);
    sessions.get(at).is_some_and(|entry| entry.start <= time + gap).then_some(at)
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
        if matches!(self.shape, Shape::Grid(grid) if !grid.overlaps())
            && time > passed
            && let Some(State { windows, .. }) = state
            && let Some(entry) = windows.tail_mut().take(4).find(|entry| entry.start <= time)
            && time < entry.end
            && entry.status == Status::Changed
        {
            self.function.add(&mut entry.acc, record);
            return Ok(Wakes::Same);
        }
        self.assign(record, (time, passed), state, scope)?;
        Ok(Wakes::Changed)
    }

    fn is_late(&self, state: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        match self.shape {
            Shape::Grid(grid) => self.timing.is_late_in(&grid, time, watermark),
            Shape::Sessions { gap } => {
                is_in_range(time, gap)
                    && self.timing.is_late(time, time + gap, watermark)
                    && state.is_none_or(|it| first_touching(&it.windows, time, gap).is_none())
            }
        }
    }

    #[inline(always)]
    fn prefetch<'a>(state: impl FnOnce() -> Option<&'a Self::State>) {
        state().and_then(|state| state.windows.tail().back()).into_iter().for_each(raw::prefetch);
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        let expiry = state.windows.front().map(|entry| self.timing.expires(entry.end));
        let close =
            state.windows.get(state.first_open()).map(|entry| self.timing.closes(entry.end));
        self.timing.next_wake(clock, expiry.into_iter().chain(close).min(), state.early)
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
            let first_open = state.first_open();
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
        Some(match self.shape {
            Shape::Grid(grid) => self.timing.layout(grid),
            Shape::Sessions { .. } => self.timing.layout("sessions"),
        })
    }

    fn timing(&self) -> String {
        format!("{:?}", self.timing)
    }

    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.timing.resume(stored, watermark);
    }
}
