//! Sliding windows one key at a time, so that a key can go to disk by itself.
//!
//! A record still costs one update. A result costs a merge for each of its panes, as there are no
//! running totals.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::{Data, Fallible, Key};

use super::out_of_turn::{OneKey, around};
use super::stored::{Early, Pane, State};
use super::table::{Out, lower};
use super::totals::merge;
use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};
use crate::window::timing::{begin_firing, check_range};
use crate::window::{Aggregate, Firing, Grid, Timing, Windowed};

/// The logic of overlapping windows over records `T`, on the state as it is stored.
pub(super) struct PanesByKey<T, A> {
    grid: Grid,
    timing: Timing,
    aggregate: Arc<A>,
    record: PhantomData<fn(T)>,
}

/// The panes that start in `times`.
fn within<Acc>(panes: &[Pane<Acc>], times: Range<i64>) -> &[Pane<Acc>] {
    let at = |time| panes.partition_point(|pane| pane.start < time);
    &panes[at(times.start)..at(times.end)]
}

impl<T: Data, A: Aggregate<T>> PanesByKey<T, A> {
    pub fn new(grid: Grid, timing: Timing, aggregate: Arc<A>) -> Self {
        Self { grid, timing, aggregate, record: PhantomData }
    }

    fn one_key<'a>(&'a self, state: &'a State<A::Acc>, times: (i64, i64)) -> OneKey<'a, T, A> {
        let cells =
            within(&state.panes, around(&self.grid, times)).iter().map(|it| (it.start, &it.acc));
        OneKey { grid: self.grid, aggregate: &self.aggregate, cells: cells.collect() }
    }

    fn fire<K: Key>(
        &self,
        state: &mut State<A::Acc>,
        end: i64,
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) {
        let (start, mut total) = (end - self.grid.size, None);
        within(&state.panes, start..end)
            .iter()
            .for_each(|it| merge(&*self.aggregate, &mut total, &it.acc));
        if let Some(total) = total {
            let window = begin_firing(start, end, Firing::OnTime, scope);
            scope.context.emit(Windowed::new(
                scope.key().clone(),
                window,
                self.aggregate.result(&total),
            ));
        }
        state.next_end = State::first_end(&state.panes, &self.grid, end + self.grid.slide);
    }
}

impl<T, A> TimeRules for PanesByKey<T, A> {}

impl<K: Key, T: Data, A: Aggregate<T>> Logic<K> for PanesByKey<T, A> {
    type In = T;
    type State = State<A::Acc>;
    type Out = Out<K, T, A>;

    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible<Wakes> {
        let (Self { grid, timing, .. }, (time, passed)) = (&*self, self.timing.place(scope)?);
        check_range(time, grid.reach())?;
        let last_end = grid.last_end(time);
        if timing.expires(last_end) <= passed {
            return Ok(Wakes::Same);
        }
        let state = state.get_or_insert(State { panes: Vec::new(), next_end: None, early: None });
        let Range { start, end } = grid.pane(time);
        let at = state.panes.binary_search_by_key(&start, |pane| pane.start).unwrap_or_else(|at| {
            state.panes.insert(at, Pane { start, end, acc: self.aggregate.create() });
            at
        });
        self.aggregate.add(&mut state.panes[at].acc, &record);
        if last_end - 1 > passed {
            lower(&mut state.next_end, grid.end_after(time.max(passed + 1)));
        }
        if let Some(due) = timing.next_early(scope.now) {
            let Early { changed: (lowest, highest), .. } =
                state.early.get_or_insert(Early { due, changed: (time, time) });
            (*lowest, *highest) = (time.min(*lowest), time.max(*highest));
        }
        if time <= passed && timing.lateness > 0 {
            self.one_key(state, (time, time)).fire_late(timing, (time, passed), scope);
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        state.next_wake(&self.grid, &self.timing, clock)
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        slot: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible {
        let (Some(state), Self { grid, timing, .. }) = (&mut *slot, &*self) else { return Ok(()) };
        if clock == timing.clock {
            if let Some(end) = state.next_end.filter(|end| timing.closes(*end) <= time) {
                self.fire(state, end, scope);
            }
            let expired =
                state.panes.partition_point(|it| timing.expires(grid.last_end(it.start)) <= time);
            state.panes.drain(..expired);
        }
        if let Some(Early { changed, .. }) =
            state.early.take_if(|it| clock == Clock::Processing && it.due <= time)
            && let Some(first_open) = state.next_end
        {
            self.one_key(state, changed).fire_early(first_open, changed, scope);
        }
        slot.take_if(|state| state.panes.is_empty());
        Ok(())
    }
}
