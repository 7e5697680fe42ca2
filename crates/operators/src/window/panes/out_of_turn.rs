//! Early and late results, which concern single keys and so cannot come from the running totals.

use std::ops::Range;
use std::vec;

use chainring_chain::state::Slab;
use chainring_chain::{Data, Key};

use super::table::{Out, Panes, lower};
use super::totals::merge;
use crate::keyed::Scope;
use crate::window::timing::begin_firing;
use crate::window::{Aggregate, Firing, Grid, Timing, Windowed};

/// The keys that have had records since their last early results.
#[derive(Default)]
pub(super) struct Changes {
    /// The processing time of the next early results.
    due: Option<i64>,
    /// Early results that have begun: the time that they were due, and the slots that are left.
    firing: Option<(i64, vec::IntoIter<u32>)>,
    /// By slot, the lowest and highest times of those records.
    pub times: Slab<Option<(i64, i64)>>,
    slots: Vec<u32>,
}

impl Changes {
    pub fn due(&self) -> Option<i64> {
        self.firing.as_ref().map(|(due, _)| *due).or(self.due)
    }

    /// The next slot of the early results that are due. None once, when they are complete.
    fn next_to_fire(&mut self) -> Option<u32> {
        if self.firing.is_none() {
            self.firing = Some((self.due.take()?, std::mem::take(&mut self.slots).into_iter()));
        }
        let slot = self.firing.as_mut()?.1.next();
        self.firing.take_if(|_| slot.is_none());
        slot
    }

    pub fn note(&mut self, slot: u32, time: i64, due: i64) {
        lower(&mut self.due, due);
        self.times.grow(slot as usize + 1, None);
        let (lowest, highest) = self.times.get_mut(slot).get_or_insert_with(|| {
            self.slots.push(slot);
            (time, time)
        });
        (*lowest, *highest) = (time.min(*lowest), time.max(*highest));
    }

    pub fn take(&mut self, slot: u32) -> Option<(i64, i64)> {
        ((slot as usize) < self.times.len()).then(|| self.times.get_mut(slot).take()).flatten()
    }
}

impl<T: Data, A: Aggregate<T>> Panes<T, A> {
    /// Fires the open windows of the keys that have changed, until the scope says to stop.
    pub(super) fn fire_early<K: Key>(&mut self, scope: &mut Scope<'_, K, Out<K, T, A>>) {
        while let Some(slot) = self.changes.next_to_fire() {
            let Some(changed) = self.changes.take(slot) else { continue };
            let Some(first_open) = self.next_end else { continue };
            scope.slot = slot;
            let first_open = first_open.max(self.key_infos.get(slot).from);
            self.one_key(slot, around(&self.grid, changed)).fire_early(first_open, changed, scope);
            if scope.after_key().is_break() {
                return;
            }
        }
    }

    /// A key's cells in the panes that start in `times`.
    pub(super) fn one_key(&self, slot: u32, times: Range<i64>) -> OneKey<'_, T, A> {
        let cells = self.panes.range(times).filter_map(|(at, pane)| Some((*at, pane.acc(slot)?)));
        let cells = cells.take(self.key_infos.get(slot).cells as usize).collect();
        OneKey { grid: self.grid, aggregate: &self.aggregate, cells }
    }
}

/// The starts of the panes of all windows around the times from one to the other.
pub(super) fn around(grid: &Grid, (lowest, highest): (i64, i64)) -> Range<i64> {
    lowest - grid.size..highest + grid.size
}

/// The cells of the scope's key [`around`] some times.
pub(super) struct OneKey<'a, T, A: Aggregate<T>> {
    pub grid: Grid,
    pub aggregate: &'a A,
    /// Each with the start of its pane, in order of time.
    pub cells: Vec<(i64, &'a A::Acc)>,
}

impl<T: Data, A: Aggregate<T>> OneKey<'_, T, A> {
    /// Fires the windows from `first_open` on that have had records, of the times that have `changed`.
    pub fn fire_early<K: Key>(
        &self,
        first_open: i64,
        (lowest, highest): (i64, i64),
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) {
        let (grid, mut ends) = (self.grid, Vec::new());
        let mut end = first_open.max(grid.end_after(lowest));
        for (start, _) in within(&self.cells, grid.pane(lowest).start..highest + 1) {
            end = end.max(grid.end_after(*start));
            while end <= grid.last_end(*start) {
                ends.push(end);
                end += grid.slide;
            }
        }
        let mut rest = &ends[..];
        while let Some(&first) = rest.first() {
            let overlapping;
            (overlapping, rest) =
                rest.split_at(rest.partition_point(|end| end - grid.size < first));
            self.emit(overlapping.iter().zip(self.totals_of(overlapping)), Firing::Early, scope);
        }
    }

    /// Fires the windows around `time` again that have closed by `passed` and are still kept.
    pub fn fire_late<K: Key>(
        &self,
        timing: &Timing,
        (time, passed): (i64, i64),
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) {
        let closed = self.grid.ends_around(time).skip_while(|end| end - 1 > passed);
        let mut ends = Vec::from_iter(closed.take_while(|end| timing.expires(*end) > passed));
        ends.reverse();
        if !ends.is_empty() {
            self.emit(ends.iter().zip(self.totals_of(&ends)).rev(), Firing::Late, scope);
        }
    }

    /// The totals of the windows with these rising ends, which all start before the first ends.
    /// Going outwards from there merges each cell once, however many windows it is in.
    fn totals_of(&self, ends: &[i64]) -> Vec<Option<A::Acc>> {
        let (aggregate, cells, size) = (self.aggregate, &self.cells, self.grid.size);
        let add = |total: &mut _, times| {
            within(cells, times).iter().for_each(|(_, acc)| merge(aggregate, total, acc));
        };
        let mut totals = vec![None; ends.len()];
        let (mut older, mut reached) = (None, ends[0]);
        for (total, end) in totals.iter_mut().zip(ends).rev() {
            add(&mut older, end - size..reached);
            (*total, reached) = (older.clone(), end - size);
        }
        let (mut newer, mut reached) = (None, ends[0]);
        for (total, &end) in totals.iter_mut().zip(ends) {
            add(&mut newer, reached..end);
            newer.iter().for_each(|newer| merge(aggregate, total, newer));
            reached = end;
        }
        totals
    }

    fn emit<'a, K: Key>(
        &self,
        totals: impl Iterator<Item = (&'a i64, Option<A::Acc>)>,
        firing: Firing,
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) {
        for (&end, total) in totals {
            let Some(total) = total else { continue };
            let window = begin_firing(end - self.grid.size, end, firing, scope);
            let result = self.aggregate.result(&total);
            scope.context.emit(Windowed::new(scope.key().clone(), window, result));
        }
    }
}

fn within<C>(cells: &[(i64, C)], times: Range<i64>) -> &[(i64, C)] {
    let at = |time| cells.partition_point(|(start, _)| *start < time);
    &cells[at(times.start)..at(times.end)]
}
