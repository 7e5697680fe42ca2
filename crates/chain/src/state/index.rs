//! The hash table from keys to their slots.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Slab;
use super::slot_table::SlotTable;
use crate::Key;
use crate::raw::prefetch;

/// The index of so many keys stays in the processor's cache.
const CACHED_KEYS: usize = 1 << 16;

/// Finds the slot of a key. One of the two tables is empty.
pub(super) struct Index<K> {
    /// For up to [`CACHED_KEYS`] small keys such as numbers: a copy in the table saves a second look.
    copies: HashTable<(K, u32)>,
    /// For other keys, which are compared where they lie in their slots.
    hashes: SlotTable,
    hasher: RandomState,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self {
            copies: HashTable::new(),
            hashes: SlotTable::default(),
            hasher: RandomState::default(),
        }
    }
}

/// The half that a [`SlotTable`] keeps.
#[inline(always)]
fn short(hash: u64) -> u32 {
    (hash ^ hash >> 32) as u32
}

impl<K: Key> Index<K> {
    /// Whether its keys are in `copies`, which is not worth prefetching.
    #[inline(always)]
    pub fn has_copies(&self) -> bool {
        size_of::<K>() <= 8 && !mem::needs_drop::<K>() && self.hashes.len() == 0
    }

    #[inline(always)]
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        self.hasher.hash_one(key)
    }

    #[inline(always)]
    pub fn find<Q>(&self, hash: u64, key: &Q, by_slot: &Slab<K>) -> Option<u32>
    where
        Q: Eq + ?Sized,
        K: Borrow<Q>,
    {
        if self.has_copies() {
            self.copies.find(hash, |(copy, _)| copy.borrow() == key).map(|(_, slot)| *slot)
        } else {
            self.hashes.find(short(hash), |slot| by_slot.get(slot).borrow() == key)
        }
    }

    /// Starts to load what the searches for these hashes will read, unless that is in the cache.
    ///
    /// A search branches on what it reads, so the processor overlaps few of them by itself. Each
    /// pass here reads only what the one before has fetched.
    pub fn prefetch<const N: usize>(&self, hashes: &[u64], by_slot: &Slab<K>) {
        if self.hashes.len() <= CACHED_KEYS {
            return;
        }
        hashes.iter().for_each(|hash| self.hashes.prefetch(short(*hash)));
        let mut slots = [0; N];
        for (slot, hash) in slots.iter_mut().zip(hashes) {
            *slot = self.hashes.find(short(*hash), |_| true).unwrap_or(0);
            by_slot.prefetch_chunk(*slot);
        }
        slots[..hashes.len()].iter().for_each(|slot| prefetch(by_slot.get(*slot)));
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, key: &K, slot: u32) {
        let hash = self.hash(key);
        if self.has_copies() && self.copies.len() < CACHED_KEYS {
            self.copies.insert_unique(hash, (key.clone(), slot), |it| self.hasher.hash_one(&it.0));
            return;
        }
        if self.has_copies() {
            for (key, slot) in mem::take(&mut self.copies) {
                self.hashes.insert(short(self.hasher.hash_one(&key)), slot);
            }
        }
        self.hashes.insert(short(hash), slot);
    }

    /// Removes a key, and says whether it was in this slot.
    pub fn remove(&mut self, key: &K, slot: u32) -> bool {
        let hash = self.hash(key);
        if self.has_copies() {
            self.copies.find_entry(hash, |it| it.1 == slot).map(|it| it.remove()).is_ok()
        } else {
            self.hashes.remove(short(hash), slot)
        }
    }

    /// Leaves room for no more than twice its keys.
    pub fn shrink(&mut self) {
        self.copies.shrink_to(2 * self.copies.len(), |it| self.hasher.hash_one(&it.0));
        self.hashes.shrink();
    }

    pub fn bytes(&self) -> usize {
        self.copies.allocation_size() + self.hashes.bytes()
    }

    pub fn len(&self) -> usize {
        self.copies.len() + self.hashes.len()
    }
}
