//! The hash table from keys to their slots.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Slab;
use crate::Key;
use crate::raw::prefetch;

/// The index of so many keys stays in the processor's own cache.
const CACHED_KEYS: usize = 1 << 15;

/// Finds the slot of a key. The type of key decides which of the two tables is used.
pub(super) struct Index<K> {
    /// For keys like numbers: a copy in the table saves a second miss of the cache.
    copies: HashTable<(K, u32)>,
    /// For other keys, which are compared where they lie in their slots.
    hashes: HashTable<Entry>,
    hasher: RandomState,
}

/// With the hash at hand, the table grows without touching a key.
#[derive(Clone, Copy)]
struct Entry {
    slot: u32,
    hash: u32,
}

impl Entry {
    /// The table reads both ends of a 64-bit hash.
    #[inline]
    fn widen(hash: u32) -> u64 {
        u64::from(hash) << 32 | u64::from(hash)
    }

    fn wide_hash(&self) -> u64 {
        Self::widen(self.hash)
    }
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self { copies: HashTable::new(), hashes: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<K: Key> Index<K> {
    const COPIES_KEYS: bool = size_of::<K>() <= 8 && !mem::needs_drop::<K>();

    #[inline(always)]
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        let hash = self.hasher.hash_one(key);
        if Self::COPIES_KEYS { hash } else { Entry::widen((hash ^ (hash >> 32)) as u32) }
    }

    #[inline(always)]
    pub fn find<Q>(&self, hash: u64, key: &Q, by_slot: &Slab<K>) -> Option<u32>
    where
        Q: Eq + ?Sized,
        K: Borrow<Q>,
    {
        if Self::COPIES_KEYS {
            self.copies.find(hash, |(copy, _)| copy.borrow() == key).map(|(_, slot)| *slot)
        } else {
            let is_key =
                |it: &Entry| it.hash == hash as u32 && by_slot.get(it.slot).borrow() == key;
            self.hashes.find(hash, is_key).map(|it| it.slot)
        }
    }

    /// Whether most searches wait for memory.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.len() > CACHED_KEYS
    }

    /// Starts to load what the searches for these hashes will read.
    ///
    /// A search branches on what it reads, so the processor overlaps few of them by itself.
    #[inline]
    pub fn prefetch(&self, hashes: &[u64], by_slot: &Slab<K>) {
        if Self::COPIES_KEYS {
            return prefetch_buckets(&self.copies, hashes);
        }
        prefetch_buckets(&self.hashes, hashes);
        for hash in hashes {
            let entry = self.hashes.find(*hash, |it| it.hash == *hash as u32);
            entry.inspect(|it| prefetch(by_slot.get(it.slot)));
        }
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, key: &K, slot: u32) {
        let hash = self.hash(key);
        if Self::COPIES_KEYS {
            self.copies.insert_unique(hash, (key.clone(), slot), |it| self.hasher.hash_one(&it.0));
        } else {
            self.hashes.insert_unique(hash, Entry { slot, hash: hash as u32 }, Entry::wide_hash);
        }
    }

    /// Removes a key, and says whether it was in this slot.
    pub fn remove(&mut self, key: &K, slot: u32) -> bool {
        let hash = self.hash(key);
        if Self::COPIES_KEYS {
            self.copies.find_entry(hash, |it| it.1 == slot).map(|it| it.remove()).is_ok()
        } else {
            self.hashes.find_entry(hash, |it| it.slot == slot).map(|it| it.remove()).is_ok()
        }
    }

    /// Leaves room for no more than twice its keys.
    pub fn shrink(&mut self) {
        self.copies.shrink_to(2 * self.copies.len(), |it| self.hasher.hash_one(&it.0));
        self.hashes.shrink_to(2 * self.hashes.len(), Entry::wide_hash);
    }

    pub fn bytes(&self) -> usize {
        self.copies.allocation_size() + self.hashes.allocation_size()
    }

    pub fn len(&self) -> usize {
        self.copies.len() + self.hashes.len()
    }
}

/// A search begins at the bucket that the low bits of the hash name.
#[inline]
fn prefetch_buckets<T>(table: &HashTable<T>, hashes: &[u64]) {
    let (Some(any), mask) = (table.iter().next(), table.num_buckets() - 1) else { return };
    for hash in hashes {
        prefetch(table.get_bucket(*hash as usize & mask).unwrap_or(any));
    }
}
