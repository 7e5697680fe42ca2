//! Batches that wait inside a chain.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::memory::{Budget, Holder, Reservation};
use crate::{AnyBatch, BoxBatch, PlacedSignal};

/// An entry takes more batches until it has this many elements or bytes.
const ENTRY_LIMITS: (usize, usize) = (4096, 1 << 20);

/// Batches in order, each for an input or a port. They count against the budget.
#[derive(Default)]
pub(super) struct Queue {
    pub entries: VecDeque<Entry>,
}

pub(super) struct Entry {
    /// The index of the input or the port.
    pub index: usize,
    pub batch: BoxBatch,
    /// Its records as the last snapshot stored them, unless they have changed since.
    pub encoded: Option<Arc<[u8]>>,
    memory: Reservation,
}

impl Entry {
    fn new(index: usize, like: &dyn AnyBatch, budget: &Budget) -> Self {
        Self {
            index,
            batch: like.new_empty(),
            encoded: None,
            memory: budget.reserve(Holder::Channels, 0),
        }
    }

    fn append(&mut self, batch: &mut dyn AnyBatch) {
        let records = batch.records();
        let of_records = if records == 0 { 0 } else { records * batch.bytes_of(records / 2) };
        let of_signals = batch.signals().len() * size_of::<PlacedSignal>();
        self.memory.resize(self.memory.bytes() + of_records + of_signals);
        self.encoded = None;
        batch.append_to(&mut *self.batch);
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Moves everything in `batch` to the end.
    pub fn push_back(&mut self, index: usize, batch: &mut dyn AnyBatch, budget: &Budget) {
        let takes_more = |last: &Entry| {
            let (elements, bytes) = ENTRY_LIMITS;
            last.index == index && last.batch.len() < elements && last.memory.bytes() < bytes
        };
        if !self.entries.back().is_some_and(takes_more) {
            self.entries.push_back(Entry::new(index, batch, budget));
        }
        self.entries.back_mut().expect("there is one by now").append(batch);
    }

    /// Moves everything in `batch` to the front, as an entry of its own even if that is nothing.
    pub fn push_front(&mut self, index: usize, batch: &mut dyn AnyBatch, budget: &Budget) {
        let mut entry = Entry::new(index, batch, budget);
        entry.append(batch);
        self.entries.push_front(entry);
    }

    /// Takes out up to `records` records with the signals among them, and gives their index.
    pub fn pop_front(&mut self, records: usize) -> Option<(usize, BoxBatch)> {
        let first = self.entries.front_mut()?;
        if first.batch.records() <= records {
            return self.entries.pop_front().map(|entry| (entry.index, entry.batch));
        }
        let mut piece = first.batch.new_empty();
        first.batch.move_front_to(records, &mut *piece);
        first.encoded = None;
        Some((first.index, piece))
    }
}
