//! Moves cold keys to disk when the state outgrows its share of memory.

use std::sync::atomic::AtomicBool;

use super::rows::{Order, Purpose, Rows, Written};
use super::{Cache, Marks, StoredRow, Weights};
use crate::state::{CHECKED_BYTES, FrozenKeys, Keys, Slab, Unfit, Values, spellings};
use crate::{Fallible, Key};

/// One eviction frees a quarter of the cache, which makes runs of a useful size, but no more than
/// this, which takes some tens of milliseconds.
const EVICTED_BYTES: usize = 16 << 20;

/// A key of this size stays while it gets records, as moving it for each batch would stall the job.
const HEAVY_BYTES: usize = 256 << 10;

/// It stays for so many calls with work for other keys.
const HEAVY_CALLS: usize = 16;

/// Less than this is not worth a write to get back.
const DROPPED_BYTES: u64 = 64 << 10;

/// The heavy keys that were used last.
#[derive(Default)]
pub(super) struct Heavy {
    /// Sorted.
    slots: Vec<u32>,
    idle_calls: usize,
}

impl Heavy {
    /// Takes note of a call that has used or changed these slots.
    fn note(&mut self, slots: [&[u32]; 2], weights: &Weights) {
        let is_heavy = |slot: &u32| weights.of(*slot) >= HEAVY_BYTES;
        let mut heavy = Vec::from_iter(slots.into_iter().flatten().copied().filter(is_heavy));
        self.idle_calls += usize::from(slots.iter().any(|slots| !slots.is_empty()));
        if !heavy.is_empty() || self.idle_calls > HEAVY_CALLS {
            heavy.sort_unstable();
            heavy.dedup();
            *self = Self { slots: heavy, idle_calls: 0 };
        }
        self.slots.retain(is_heavy);
    }
}

impl<K: Key> Cache<K> {
    /// About the memory of the keys that have slots, without their pages.
    fn cached_bytes(&self, values: &mut impl Values<K>) -> usize {
        let keys = self.keys.live();
        keys * (Keys::<K>::BYTES + 1 + size_of::<StoredRow>())
            + values.bytes(keys)
            + self.weights.bytes()
    }

    /// Evicts until the state is within its share. `used` are the slots that the last call has used.
    pub(super) fn make_room(
        &mut self,
        mut used: [&[u32]; 2],
        values: &mut impl Values<K>,
    ) -> Fallible {
        loop {
            let (cached, of_store) = (self.cached_bytes(values), self.store.memory_bytes());
            let (bytes, allowance) = (cached + self.pager.resident_bytes(), self.share.allowance());
            let room = allowance.saturating_sub(of_store).max(allowance / 4);
            self.share.resize(bytes + of_store);
            self.allowance = allowance;
            self.usage.memory_bytes = (bytes + of_store) as u64;
            self.usage.is_pinned = bytes > room && self.pager.is_pinned();
            // Large values give up pages a little before whole keys have to go.
            self.pager.set_limit((room - room / 8).saturating_sub(cached).max(room / 2));

            if bytes < room / 4 && self.is_whole() && values.stop_spilling(self.keys.slots())? {
                self.weigh_anew(values);
            }
            if bytes <= room || self.pager.is_pinned() {
                return Ok(());
            }
            self.heavy.note(std::mem::take(&mut used), &self.weights);
            let heavy = self.heavy.slots.clone();
            let of_heavy: usize = heavy.iter().map(|slot| self.weights.of(*slot) * 5 / 4).sum();
            let excess = bytes.saturating_sub(room.max(of_heavy + room / 2));
            if excess == 0 || self.keys.live() == heavy.len() {
                return Ok(());
            }
            // Pages that leave memory with their keys are not dead.
            let dropped = self.pager.dropped_bytes();
            // Only a fresh start gives back the memory of slots that are no longer needed.
            let evicted = match values.is_by_key()
                && self.keys.slots() <= 2 * self.keys.live() + 4096
            {
                true => self.evict_some(excess.max(room / 4).min(EVICTED_BYTES), &heavy, values),
                false => self.evict_all(values),
            };
            self.pager.set_dropped_bytes(dropped);
            self.pin_if_unfit(evicted)?;
        }
    }

    fn weigh_anew(&mut self, values: &mut impl Values<K>) {
        self.weights = Weights::default();
        (0..self.keys.slots() as u32).for_each(|slot| self.weights.add(slot));
        self.weights.update(&[], &[], &self.keys, &self.marks, values);
    }

    fn pin_if_unfit(&self, outcome: Fallible) -> Fallible {
        outcome.or_else(|error| error.downcast::<Unfit>().map(|unfit| self.pager.pin(&unfit)))
    }

    /// Fails with [`Unfit`] if what has been written so far would not come back from disk as it is,
    /// for a reason that a snapshot tolerates.
    fn check_can_spill(&self) -> Fallible {
        if let Some((one, other)) = self.keys.spellings() {
            let why = format!("{}. {}", spellings::describe(one, other), spellings::ADVICE);
            return Err(Unfit::because(why).into());
        }
        self.pager.refuse_skipping(&self.checks.lock()).and(self.pager.refuse_skipping_in_pages())
    }

    fn evict_some<V: Values<K>>(
        &mut self,
        bytes: usize,
        spared: &[u32],
        values: &mut V,
    ) -> Fallible {
        let live = self.keys.live();
        // Nothing says whose the pages are.
        let shared =
            (self.cached_bytes(values) - self.weights.bytes() + self.pager.resident_bytes()) / live;
        let (mut victims, mut freed) = (Vec::new(), 0);
        for slot in self.marks.victims().filter(|slot| spared.binary_search(slot).is_err()) {
            victims.push(slot);
            freed += shared + self.weights.of(slot);
            if freed >= bytes {
                break;
            }
        }
        let (keys, marks) = (&self.keys, &self.marks);
        let written = self.write::<V::State>(|rows| {
            victims.iter().filter(|slot| marks.is_unsaved(**slot)).try_for_each(|&slot| match marks
                .is_empty(slot)
            {
                true => rows.tombstone(slot, keys.get(slot)),
                false => values.show(slot, keys.get(slot), rows),
            })
        })?;
        self.check_can_spill()?;
        self.store.push(written.runs);
        self.marks.begin_saving();
        self.keys.remove_all(&victims);
        for slot in victims {
            self.counts.cold += u64::from(!self.marks.is_empty(slot));
            values.evict(slot);
            self.forget(slot);
        }
        Ok(())
    }

    fn evict_all(&mut self, values: &mut impl Values<K>) -> Fallible {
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
        for (slot, row) in written.slots {
            self.marks.save(slot);
            self.note_saved(slot, row);
        }
        Ok(())
    }

    /// The store learns that rows and pages are dead only from newer rows. Without checkpoints or
    /// evictions there would be none, so they are written once they free more than they cost.
    pub(super) fn free_dropped_space(&mut self, values: &mut impl Values<K>) -> Fallible {
        let dropped = self.pager.dropped_bytes();
        if dropped < DROPPED_BYTES.max(self.store.live_bytes() / 2)
            || self.pager.is_pinned()
            || self.is_checkpointed && self.is_whole()
        {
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
            buffer_bytes: self.buffer_bytes().max(EVICTED_BYTES.min(self.share.allowance() / 4)),
            abandoned: &AtomicBool::default(),
        };
        order.write::<K, S>(&self.checks, CHECKED_BYTES, show)
    }
}
