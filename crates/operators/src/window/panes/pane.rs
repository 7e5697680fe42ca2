//! One pane's accumulators, for all keys.

use std::collections::HashMap;
use std::ops::Range;

use chainring_chain::state::Slab;
use foldhash::fast::FixedState;

use crate::window::Grid;

/// A pane that has at least one in this many keys finds them by an array in place of a hash table.
const DENSE: usize = 8;

const ABSENT: u32 = u32::MAX;

/// The records of one key in one pane.
#[derive(Clone)]
pub(super) struct Cell<Acc> {
    pub slot: u32,
    pub acc: Acc,
}

pub(super) struct Pane<Acc> {
    pub times: Range<i64>,
    /// The ends of the first and the last window that it is part of.
    pub first_end: i64,
    pub last_end: i64,
    pub cells: Slab<Cell<Acc>>,
    /// For each cell, the merge of its key's later panes in the older stack of
    /// [`Totals`](super::totals::Totals). That becomes the key's `older` when this pane leaves the window.
    pub later: Vec<Option<Acc>>,
    /// The places of cells by slot. `sparse` has those beyond the end of `dense`.
    dense: Vec<u32>,
    sparse: HashMap<u32, u32, FixedState>,
}

impl<Acc: Clone> Pane<Acc> {
    pub fn new(grid: &Grid, times: Range<i64>) -> Self {
        Self {
            first_end: grid.end_after(times.start),
            last_end: grid.last_end(times.start),
            times,
            cells: Slab::default(),
            later: Vec::new(),
            dense: Vec::new(),
            sparse: HashMap::default(),
        }
    }

    /// Where the cell of a key is, if it has one.
    #[inline(always)]
    pub fn place(&self, slot: u32) -> Option<u32> {
        match self.dense.get(slot as usize) {
            Some(place) => Some(*place).filter(|place| *place != ABSENT),
            None => self.sparse_place(slot),
        }
    }

    #[inline(never)]
    fn sparse_place(&self, slot: u32) -> Option<u32> {
        self.sparse.get(&slot).copied()
    }

    pub fn acc(&self, slot: u32) -> Option<&Acc> {
        self.place(slot).map(|place| &self.cells.get(place).acc)
    }

    /// Adds the cell of a key that has none, and gives its place. The operator has `slots` slots.
    #[inline]
    pub fn insert(&mut self, cell: Cell<Acc>, slots: usize) -> u32 {
        let (slot, place) = (cell.slot, self.cells.len() as u32);
        self.cells.push(cell);
        match self.dense.get_mut(slot as usize) {
            Some(entry) => *entry = place,
            None => self.index_beyond(slot, place, slots),
        }
        place
    }

    #[inline(never)]
    fn index_beyond(&mut self, slot: u32, place: u32, slots: usize) {
        if slots > DENSE * self.cells.len() {
            self.sparse.insert(slot, place);
            return;
        }
        self.dense.resize(slots, ABSENT);
        for (slot, place) in std::mem::take(&mut self.sparse).into_iter().chain([(slot, place)]) {
            self.dense[slot as usize] = place;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_found_while_the_index_turns_dense_and_keys_grow_in_number() {
        let mut pane = Pane::new(&Grid::new(10, 5, 0), 0..5);
        let slots: Vec<u32> = (0..100).map(|n| n * 3).chain([9_000, 5_000]).collect();
        for (count, slot) in slots.iter().enumerate() {
            pane.insert(Cell { slot: *slot, acc: *slot }, if count < 100 { 300 } else { 10_000 });
            assert!(slots[..=count].iter().all(|slot| pane.acc(*slot) == Some(slot)));
            assert_eq!((pane.acc(1), pane.acc(7_000)), (None, None));
        }
        assert_eq!((pane.dense.len(), pane.sparse.len()), (300, 2));
    }
}
