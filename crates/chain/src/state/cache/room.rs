//! Decides how much of the state may stay in memory, and what has to leave.

use std::cmp::Reverse;

use super::{Cache, StoredRow, Weights};
use crate::state::{Unfit, Values};
use crate::{Fallible, Key};

/// One eviction frees a quarter of the cache, which makes runs of a useful size, but no more than
/// this, as the operator stands still meanwhile.
const EVICTED_BYTES: usize = 4 << 20;

/// The most that is set aside for sorting and merging.
const BUFFER_BYTES: usize = 64 << 20;

/// A key of this size stays while it gets records, as moving it for each batch would stall the job.
const HEAVY_BYTES: usize = 256 << 10;

/// It stays for so many calls with work for other keys.
const HEAVY_CALLS: usize = 16;

/// So many slots may be idle, beyond an eighth of those in use, before their memory is given back.
const IDLE_SLOTS: usize = 1024;

/// The heavy keys that were used last.
#[derive(Default)]
pub(super) struct Heavy {
    /// Sorted.
    slots: Vec<u32>,
    idle_calls: usize,
}

impl Heavy {
    /// Takes note of a call that has used or changed these slots. It keeps the heaviest, and as many
    /// others as fit in `room`.
    fn note(&mut self, slots: [&[u32]; 2], weights: &Weights, mut room: usize) {
        let is_heavy = |slot: &u32| weights.of(*slot) >= HEAVY_BYTES;
        let mut heavy = Vec::from_iter(slots.into_iter().flatten().copied().filter(is_heavy));
        self.idle_calls += usize::from(slots.iter().any(|slots| !slots.is_empty()));
        if !heavy.is_empty() || self.idle_calls > HEAVY_CALLS {
            heavy.sort_unstable_by_key(|slot| (Reverse(weights.of(*slot)), *slot));
            heavy.dedup();
            let fits = |slot: &&u32| {
                room.checked_sub(weights.of(**slot) * 2).map(|left| room = left).is_some()
            };
            heavy.truncate(heavy.iter().take_while(fits).count().max(1));
            heavy.sort_unstable();
            *self = Self { slots: heavy, idle_calls: 0 };
        }
        self.slots.retain(is_heavy);
    }
}

impl<K: Key> Cache<K> {
    /// About the memory of so many slots, without what their keys and states have on the heap.
    fn slot_bytes(&self, slots: usize, values: &mut impl Values<K>) -> usize {
        slots * (size_of::<K>() + 1 + size_of::<StoredRow>()) + values.bytes(slots)
    }

    /// Evicts until the state is within its share. `used` are the slots that the last call has used.
    pub(super) fn make_room(
        &mut self,
        mut used: [&[u32]; 2],
        values: &mut impl Values<K>,
    ) -> Fallible {
        loop {
            let (live, slots, allowance) =
                (self.keys.live(), self.keys.slots(), self.share.allowance());
            let (of_slots, of_pages) = (self.slot_bytes(live, values), self.pager.resident_bytes());
            let bytes = of_slots + self.weights.bytes() + of_pages;
            let idle = self.slot_bytes(slots, values).saturating_sub(of_slots);
            // Sorting and merging take their buffers out of the share too.
            let buffers = if self.is_whole() { 0 } else { (allowance / 4).min(BUFFER_BYTES) };
            let fixed = self.keys.index_bytes() + self.store.memory_bytes();
            let room = allowance.saturating_sub(buffers + fixed).max(allowance / 8);

            let (held, is_pinned) = (bytes + idle + fixed, self.pager.is_pinned());
            self.share.resize(held + buffers);
            (self.allowance, self.usage.memory_bytes) = (allowance, held as u64);
            self.usage.is_pinned = is_pinned && bytes > room;
            // Large values give up pages a little before whole keys have to go.
            self.pager.set_limit((room - room / 8).saturating_sub(bytes - of_pages).max(room / 2));

            if bytes < room / 4 && self.is_whole() && values.stop_spilling(slots)? {
                self.weigh_anew(values);
            }
            let must_shrink =
                slots > live + live / 8 + IDLE_SLOTS && bytes + idle > room + room / 8;
            if bytes <= room && !must_shrink || is_pinned {
                return Ok(());
            }
            self.heavy.note(std::mem::take(&mut used), &self.weights, room);
            let of_heavy: usize =
                self.heavy.slots.iter().map(|slot| self.weights.of(*slot) * 5 / 4).sum();
            let excess = bytes.saturating_sub(room.max(of_heavy + room / 2));
            if !must_shrink && (excess == 0 || live == self.heavy.slots.len()) {
                return Ok(());
            }
            // Pages that leave memory with their keys are not dead.
            let dropped = self.pager.dropped_bytes();
            let evicted = if !values.is_by_key() {
                self.evict_all(values)
            } else if must_shrink {
                let per_slot = (of_slots + idle) / slots;
                self.shrink(live.max(slots.saturating_sub(EVICTED_BYTES / per_slot + 1)), values)
            } else {
                // Nothing says whose the pages are.
                let victims = self
                    .victims(excess.max(room / 4).min(EVICTED_BYTES), (of_slots + of_pages) / live);
                self.evict(&victims, values)
            };
            self.pager.set_dropped_bytes(dropped);
            self.pin_if_unfit(evicted)?;
        }
    }

    /// Cold slots that hold so many `bytes`, if each has so many beside its weight.
    fn victims(&mut self, bytes: usize, per_slot: usize) -> Vec<u32> {
        let (mut victims, mut freed) = (Vec::new(), 0);
        for slot in
            self.marks.victims().filter(|slot| self.heavy.slots.binary_search(slot).is_err())
        {
            victims.push(slot);
            freed += per_slot + self.weights.of(slot);
            if freed >= bytes {
                break;
            }
        }
        victims
    }

    fn weigh_anew(&mut self, values: &mut impl Values<K>) {
        self.weights = Weights::default();
        (0..self.keys.slots() as u32).for_each(|slot| self.weights.add(slot));
        self.weights.update(&[], &[], &self.keys, &self.marks, values);
    }

    pub(super) fn pin_if_unfit(&self, outcome: Fallible) -> Fallible {
        outcome.or_else(|error| error.downcast::<Unfit>().map(|unfit| self.pager.pin(&unfit)))
    }
}
