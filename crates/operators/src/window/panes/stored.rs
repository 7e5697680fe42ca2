//! Panes as they are stored, which is key by key, so that they can be dealt out by key group.

use std::ops::Range;

use chainring_chain::state::{Frozen, FrozenKeys, KeyVisitor, Times};
use chainring_chain::{Data, END_OF_TIME, Fallible, Key};
use serde::{Deserialize, Serialize};

use super::pane::Cell;
use super::table::{KeyInfo, Panes, lower, with_pane};
use crate::keyed::Clock;
use crate::window::{Aggregate, Grid, Timing};

/// The panes of one key.
#[derive(Clone, Serialize, Deserialize)]
pub struct State<Acc> {
    /// Those that have records, in order of time.
    pub(super) panes: Vec<Pane<Acc>>,
    /// The end of the first open window that has records.
    pub(super) next_end: Option<i64>,
    pub(super) early: Option<Early>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pane<Acc> {
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) acc: Acc,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Early {
    /// The processing time of the next early results.
    pub(super) due: i64,
    /// The lowest and highest times of the records since the last.
    pub(super) changed: (i64, i64),
}

impl<Acc> State<Acc> {
    /// The first end from `earliest` on of a window that has records.
    pub(super) fn first_end(panes: &[Pane<Acc>], grid: &Grid, earliest: i64) -> Option<i64> {
        let pane = panes.get(panes.partition_point(|it| grid.last_end(it.start) < earliest))?;
        Some(earliest.max(grid.end_after(pane.start)))
    }

    /// When its next window fires, its first pane expires, or its early results are due.
    pub(super) fn next_wake(&self, grid: &Grid, timing: &Timing, clock: Clock) -> Option<i64> {
        let expiry = self.panes.first().map(|pane| timing.expires(grid.last_end(pane.start)));
        let windows = self.next_end.map(|end| timing.closes(end)).into_iter().chain(expiry).min();
        timing.next_wake(clock, windows, self.early.as_ref().map(|early| early.due))
    }
}

/// A table at a barrier.
#[derive(Clone)]
pub struct FrozenTable<K, Acc> {
    grid: Grid,
    timing: Timing,
    keys: Frozen<K>,
    key_infos: Frozen<KeyInfo>,
    panes: Vec<(Range<i64>, Frozen<Cell<Acc>>)>,
    next_end: Option<i64>,
    early_due: Option<i64>,
    changed: Frozen<Option<(i64, i64)>>,
}

impl<T: Data, A: Aggregate<T>> Panes<T, A> {
    pub(super) fn freeze_panes<K>(&mut self, keys: Frozen<K>) -> FrozenTable<K, A::Acc> {
        let panes = self.panes.values_mut().map(|pane| (pane.times.clone(), pane.cells.freeze()));
        FrozenTable {
            grid: self.grid,
            timing: self.timing,
            keys,
            key_infos: self.key_infos.freeze(),
            panes: panes.collect(),
            next_end: self.next_end,
            early_due: self.changes.due(),
            changed: self.changes.times.freeze(),
        }
    }

    /// Takes the state of a key that has none, before any window has fired here.
    pub(super) fn restore_key(&mut self, slot: u32, state: State<A::Acc>) -> Fallible {
        let slots = self.key_infos.len().max(slot as usize + 1);
        self.grow(slots);
        let from = state.next_end.unwrap_or(END_OF_TIME);
        *self.key_infos.get_mut(slot) = KeyInfo { cells: state.panes.len() as u32, from };
        for Pane { start, acc, .. } in state.panes {
            let insert = |pane: &mut super::pane::Pane<_>| pane.insert(Cell { slot, acc }, slots);
            with_pane(&mut self.panes, &self.grid, start, insert)?;
        }
        state.next_end.into_iter().for_each(|end| lower(&mut self.next_end, end));
        if let Some(Early { due, changed: (lowest, highest) }) = state.early {
            [lowest, highest].into_iter().for_each(|time| self.changes.note(slot, time, due));
        }
        Ok(())
    }
}

fn items<T>(frozen: &Frozen<T>) -> impl Iterator<Item = &T> {
    frozen.iter().flat_map(|chunk| chunk.iter())
}

impl<Acc: Clone> State<&Acc> {
    fn cloned(&self) -> State<Acc> {
        let pane = |it: &Pane<&Acc>| Pane { start: it.start, end: it.end, acc: it.acc.clone() };
        let panes = self.panes.iter().map(pane).collect();
        State { panes, next_end: self.next_end, early: self.early.clone() }
    }
}

impl<K: Key, Acc: Data> FrozenKeys for FrozenTable<K, Acc> {
    type Key = K;
    type State = State<Acc>;

    fn visit(self, visitor: &mut impl KeyVisitor<K, State<Acc>>) -> Fallible {
        let by_key = self.cells_by_key();
        let (mut cells, mut changed) = (by_key.iter().flatten(), items(&self.changed));
        for (slot, (key, info)) in (0..).zip(items(&self.keys).zip(items(&self.key_infos))) {
            let early = self.early_due.zip(changed.next().copied().flatten());
            let own = cells.by_ref().take(info.cells as usize);
            let panes: Vec<_> =
                own.map(|&(times, acc)| Pane { start: times.start, end: times.end, acc }).collect();
            if !panes.is_empty() && visitor.wants(slot) {
                let next_end = self
                    .next_end
                    .and_then(|end| State::first_end(&panes, &self.grid, end.max(info.from)));
                let early = early.map(|(due, changed)| Early { due, changed });
                let view = State { panes, next_end, early };
                let wakes =
                    Clock::BOTH.map(|clock| view.next_wake(&self.grid, &self.timing, clock));
                visitor.entry(
                    slot,
                    key,
                    &view,
                    || view.cloned(),
                    Times { wakes, written: None },
                )?;
            }
        }
        Ok(())
    }
}

impl<K, Acc> FrozenTable<K, Acc> {
    /// All cells in order of slot and then of time, by a counting sort.
    fn cells_by_key(&self) -> Vec<Option<(&Range<i64>, &Acc)>> {
        let mut total = 0;
        let mut places: Vec<usize> = items(&self.key_infos)
            .map(|info| {
                total += info.cells as usize;
                total - info.cells as usize
            })
            .collect();
        let mut sorted = vec![None; total];
        for (times, cells) in &self.panes {
            for Cell { slot, acc } in items(cells) {
                sorted[places[*slot as usize]] = Some((times, acc));
                places[*slot as usize] += 1;
            }
        }
        sorted
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    struct Sum;

    impl Aggregate<u32> for Sum {
        type Acc = u32;
        type Out = u32;

        fn create(&self) -> u32 {
            0
        }

        fn add(&self, sum: &mut u32, record: &u32) {
            *sum += record;
        }

        fn merge(&self, sum: &mut u32, other: &u32) {
            *sum += other;
        }

        fn result(&self, sum: &u32) -> u32 {
            *sum
        }
    }

    #[test]
    fn keys_from_subtasks_that_had_come_unequally_far_fire_each_window_once() {
        let timing = Timing {
            clock: Clock::Event,
            lateness: 100,
            forgotten: chainring_chain::NO_TIME,
            early: None,
        };
        let grid = Grid::new(30, 10, 0);
        let mut table = Panes::new(grid, timing, Arc::new(Sum));
        for (slot, next_end) in (0..).zip([Some(30), Some(10), None]) {
            let panes = vec![Pane { start: 0, end: 10, acc: 7 }];
            table.restore_key(slot, State { panes, next_end, early: None }).unwrap();
        }
        let mut fired = Vec::new();
        while let Some(end) = table.next_end {
            table.fire(end, |slot, sum| {
                fired.push((end, slot, sum));
                // Stopping after each key changes nothing.
                std::ops::ControlFlow::Break(())
            });
        }
        assert_eq!(fired, [(10, 1, 7), (20, 1, 7), (30, 0, 7), (30, 1, 7)]);
    }
}
