//! Writes keys to the store on the operator's own thread, and drops them from memory.

use std::sync::atomic::AtomicBool;

use super::rows::{Order, Purpose, Rows, Written};
use super::{Cache, Marks, Weights};
use crate::state::{CHECKED_BYTES, FrozenKeys, Slab, Unfit, Values, spellings};
use crate::{Fallible, Key};

/// Less than this is not worth a write to get back.
const DROPPED_BYTES: u64 = 64 << 10;

impl<K: Key> Cache<K> {
    /// Fails with [`Unfit`] if what has been written so far would not come back from disk as it is,
    /// for a reason that a snapshot tolerates.
    fn check_can_spill(&self) -> Fallible {
        if let Some((one, other)) = self.keys.spellings() {
            let why = format!("{}. {}", spellings::describe(one, other), spellings::ADVICE);
            return Err(Unfit::because(why).into());
        }
        self.pager.refuse_skipping(&self.checks.lock())
    }

    pub(super) fn evict<V: Values<K>>(&mut self, victims: &[u32], values: &mut V) -> Fallible {
        let (keys, marks) = (&self.keys, &self.marks);
        let mut unsaved = victims.iter().copied().filter(|slot| marks.is_unsaved(*slot));
        let written = self.write::<V::State>(|rows| {
            unsaved.try_for_each(|slot| match marks.is_empty(slot) {
                true => rows.tombstone(slot, keys.get(slot)),
                false => values.show(slot, keys.get(slot), rows),
            })
        })?;
        self.check_can_spill()?;
        self.store.push(written.runs);
        self.marks.begin_saving();
        self.keys.remove_all(victims);
        for &slot in victims {
            self.counts.cold += u64::from(!self.marks.is_empty(slot));
            values.evict(slot);
            self.forget(slot);
        }
        Ok(())
    }

    /// Leaves so many slots, and frees the memory of the others.
    pub(super) fn shrink(&mut self, slots: usize, values: &mut impl Values<K>) -> Fallible {
        let above =
            (slots as u32..self.keys.slots() as u32).filter(|slot| self.marks.is_taken(*slot));
        self.evict(&Vec::from_iter(above), values)?;
        values.truncate(slots);
        self.keys.truncate(slots);
        self.marks.truncate(slots);
        self.stored.truncate(slots);
        self.weights.truncate(slots);
        Ok(())
    }

    pub(super) fn evict_all(&mut self, values: &mut impl Values<K>) -> Fallible {
        self.save_all(values)?;
        self.check_can_spill()?;
        values.clear();
        self.keys.clear();
        (self.marks, self.stored, self.weights) =
            (Marks::default(), Slab::default(), Weights::default());
        self.marks.begin_saving();
        self.counts.cold = self.counts.all;
        Ok(())
    }

    /// Writes all that is unsaved, and keeps it in memory.
    fn save_all<V: Values<K>>(&mut self, values: &mut V) -> Fallible {
        let frozen = values.freeze(self.keys.freeze());
        let written = self.write::<V::State>(|rows| {
            self.marks
                .empty_slots()
                .try_for_each(|slot| rows.tombstone(slot, self.keys.get(slot)))?;
            frozen.visit(rows)
        })?;
        self.store.push(written.runs);
        self.marks.begin_saving();
        for (slot, row) in written.slots.into_iter().flatten() {
            self.marks.save(slot);
            self.note_saved(slot, row);
        }
        Ok(())
    }

    /// The store learns that rows and pages are dead only from newer rows. Without checkpoints or
    /// evictions there would be none, so they are written once they free more than they cost.
    pub(super) fn free_dropped_space(&mut self, values: &mut impl Values<K>) -> Fallible {
        let (dropped, live) = (self.pager.dropped_bytes(), self.store.live_bytes());
        // Between two checkpoints, state that fits in memory cannot drop more than it has stored.
        let tolerated = if self.is_checkpointed && self.is_whole() { 2 * live } else { live / 2 };
        if dropped < tolerated.max(DROPPED_BYTES) || self.pager.is_pinned() {
            return Ok(());
        }
        let with_state = (self.counts.all - self.counts.cold) as usize;
        if dropped as usize >= (values.bytes(with_state) + self.weights.bytes()) / 2 {
            let saved = self.save_all(values);
            self.pager.set_dropped_bytes(0);
            self.pin_if_unfit(saved)?;
        }
        Ok(())
    }

    /// How much a writer of rows may gather before it sorts them.
    pub(super) fn buffer_bytes(&self) -> usize {
        (self.share.allowance() / 8).clamp(256 << 10, 64 << 20)
    }

    fn write<S>(&self, show: impl FnOnce(&mut Rows<'_>) -> Fallible) -> Fallible<Written> {
        let stored = &self.stored;
        let order = Order {
            purpose: Purpose::Spill,
            marks: &self.marks,
            stored: &|slot| stored.try_get(slot).copied().unwrap_or_default(),
            pager: &self.pager,
            buffer_bytes: self.buffer_bytes(),
            abandoned: &AtomicBool::default(),
        };
        order.write::<K, S>(&self.checks, CHECKED_BYTES, show)
    }
}
