//! Early and late results, which concern single keys and so cannot come from the running totals.

use std::ops::Range;
use std::vec;

use chainring_chain::state::Slab;
use chainring_chain::{Data, Key};

use super::table::{Out, Panes, lower};
use super::totals::merge;
use crate::keyed::Scope;
use crate::window::timing::begin_firing;
use crate::window::{Aggregate, Firing, Windowed};

/// One key's accumulators, each with the start of its pane, in order of time.
type Cells<'a, Acc> = [(i64, &'a Acc)];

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
        let grid = self.grid;
        while let Some(slot) = self.changes.next_to_fire() {
            let Some((lowest, highest)) = self.changes.take(slot) else { continue };
            let Some(first_open) = self.next_end else { continue };
            scope.slot = slot;
            let cells = self.cells_of(slot, lowest - grid.size..highest + grid.size);
            let mut end = first_open.max(self.key_infos.get(slot).from).max(grid.end_after(lowest));
            let mut ends = Vec::new();
            for (start, _) in within(&cells, grid.pane(lowest).start..highest + 1) {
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
                let totals = self.totals_of(&cells, overlapping);
                self.emit(overlapping.iter().zip(totals), Firing::Early, scope);
            }
            if scope.after_key().is_break() {
                return;
            }
        }
    }

    /// Fires closed windows around one time again, for the key at hand. Their `ends` are falling.
    pub(super) fn fire_late<K: Key>(
        &self,
        mut ends: Vec<i64>,
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) {
        ends.reverse();
        let Some((first, last)) = ends.first().zip(ends.last()) else { return };
        let cells = self.cells_of(scope.slot, first - self.grid.size..*last);
        self.emit(ends.iter().zip(self.totals_of(&cells, &ends)).rev(), Firing::Late, scope);
    }

    /// Those of the panes that start in `times`.
    fn cells_of(&self, slot: u32, times: Range<i64>) -> Vec<(i64, &A::Acc)> {
        let cells = self.panes.range(times).filter_map(|(at, pane)| Some((*at, pane.acc(slot)?)));
        cells.take(self.key_infos.get(slot).cells as usize).collect()
    }

    /// The totals of the windows with these rising ends, which all start before the first ends.
    /// Going outwards from there merges each cell once, however many windows it is in.
    fn totals_of(&self, cells: &Cells<'_, A::Acc>, ends: &[i64]) -> Vec<Option<A::Acc>> {
        let (aggregate, size) = (&*self.aggregate, self.grid.size);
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
