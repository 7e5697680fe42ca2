//! Moves cold keys to disk when the state outgrows its share of memory.

use std::sync::atomic::AtomicBool;

use chainring_store::Times;
use serde::Serialize;

use super::rows::{Order, Purpose, Rows, Written};
use super::{Cache, Marks, StoredRow, Weights};
use crate::state::checks::needs_no_check;
use crate::state::paged::{Frame, Pager};
use crate::state::{CHECKED_BYTES, FrozenKeys, KeyVisitor, Keys, Slab, Unfit, Values, spellings};
use crate::{Fallible, Key};

/// One eviction frees a quarter of the cache, which makes runs of a useful size, but no more than
/// this, which takes some tens of milliseconds.
const EVICTED_BYTES: usize = 16 << 20;

/// A key of this size stays while it gets records, as moving it for each batch would stall the job.
const HEAVY_BYTES: usize = 256 << 10;

/// How many keys of each eviction are searched for a field that serde skips.
const SEARCHED_KEYS: usize = 16;

/// Less than this is not worth a write to get back.
const DROPPED_BYTES: u64 = 64 << 10;

struct SkippedFields<'a> {
    pager: &'a Pager,
    left: usize,
}

impl<K: Key, S> KeyVisitor<K, S> for SkippedFields<'_> {
    fn wants(&self, _: u32) -> bool {
        self.left > 0
    }

    fn entry(
        &mut self,
        _: u32,
        key: &K,
        state: &impl Serialize,
        _: impl FnOnce() -> S,
        _: Times,
    ) -> Fallible {
        self.left = self.left.saturating_sub(1);
        // The frame keeps a large value from being read whole.
        let _frame = Frame::writing();
        self.pager.check_nothing_skipped(&(key, state))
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

    /// Evicts until the state is within its share. `used` are the slots of the last records.
    pub(super) fn make_room(&mut self, used: &[u32], values: &mut impl Values<K>) -> Fallible {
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
            let mut heavy = Vec::from_iter(
                used.iter().copied().filter(|it| self.weights.of(*it) >= HEAVY_BYTES),
            );
            heavy.sort_unstable();
            heavy.dedup();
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

    pub(super) fn pin_if_unfit(&self, outcome: Fallible) -> Fallible {
        outcome.or_else(|error| error.downcast::<Unfit>().map(|unfit| self.pager.pin(&unfit)))
    }

    /// Fails with [`Unfit`] if state would not come back from disk as it is, for a reason that a
    /// snapshot tolerates. It looks at some of these `slots`.
    pub(super) fn check_can_spill<V: Values<K>>(
        &mut self,
        slots: &[u32],
        values: &mut V,
    ) -> Fallible {
        if let Some((one, other)) = self.keys.spellings() {
            let why = format!("{}. {}", spellings::describe(one, other), spellings::ADVICE);
            return Err(Unfit::because(why).into());
        }
        let visitor = &mut SkippedFields { pager: &self.pager, left: SEARCHED_KEYS };
        if needs_no_check::<(K, V::State)>() {
            Ok(())
        } else if values.is_by_key() {
            let mut searched = slots.iter().step_by(slots.len().div_ceil(SEARCHED_KEYS).max(1));
            searched.try_for_each(|slot| values.show(*slot, self.keys.get(*slot), visitor))
        } else {
            values.freeze(self.keys.freeze()).visit(visitor)
        }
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
        self.check_can_spill(&victims, values)?;
        let (keys, marks) = (&self.keys, &self.marks);
        let written = self.write::<V::State>(|rows| {
            victims.iter().filter(|slot| marks.is_unsaved(**slot)).try_for_each(|&slot| match marks
                .is_empty(slot)
            {
                true => rows.tombstone(slot, keys.get(slot)),
                false => values.show(slot, keys.get(slot), rows),
            })
        })?;
        self.store.push(written.runs);
        self.marks.begin_saving();
        for slot in victims {
            self.counts.cold += u64::from(!self.marks.is_empty(slot));
            values.evict(slot);
            self.free(slot);
        }
        Ok(())
    }

    pub(super) fn evict_all(&mut self, values: &mut impl Values<K>) -> Fallible {
        self.check_can_spill(&Vec::from_iter(0..self.keys.slots() as u32), values)?;
        self.save_all(values)?;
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
