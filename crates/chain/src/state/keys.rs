//! Gives each live key a small number, by which its state and timers are found.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Range;

use chainring_codec::{KeyHasher, key_group};

use super::checks::needs_no_check;
use super::index::Index;
use super::spellings::{Trials, split_by_subtask};
use super::{Frozen, Slab};
use crate::data::render;
use crate::{Fallible, Key, Permanent};

/// How many keys are fetched from memory together.
const KEYS_AT_ONCE: usize = 128;

/// The keys of one subtask, each in a slot. The slot of a removed key is used again.
pub struct Keys<K> {
    index: Index<K>,
    by_slot: Slab<K>,
    free: Vec<u32>,
    stable_hasher: KeyHasher,
    key_groups: u32,
    owned_groups: Range<u32>,
    /// The slots that [`slot`](Self::slot) has added, in order, with their keys' stable hashes.
    pub(super) added: Vec<(u32, u64)>,
    /// None for a type whose equal keys are sure to be written alike.
    trials: Option<Trials>,
    /// Two ways to write one key. They are refused at once unless it owns every group.
    spellings: Option<(K, K)>,
}

impl<K: Key> Keys<K> {
    /// For a subtask that owns these of all `key_groups`.
    pub fn new(key_groups: u32, owned_groups: Range<u32>) -> Self {
        Self {
            index: Index::default(),
            by_slot: Slab::default(),
            free: Vec::new(),
            stable_hasher: KeyHasher::default(),
            key_groups,
            owned_groups,
            added: Vec::new(),
            trials: (!needs_no_check::<K>()).then(Trials::default),
            spellings: None,
        }
    }

    /// The slot of a key, which is added if it is new.
    #[inline(always)]
    pub fn slot<Q>(&mut self, key: &Q) -> Fallible<u32>
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        self.slot_by_hash(self.index.hash(key), key)
    }

    #[inline(always)]
    fn slot_by_hash<Q>(&mut self, hash: u64, key: &Q) -> Fallible<u32>
    where
        Q: Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        match self.index.find(hash, key, &self.by_slot) {
            Some(slot) => Ok(slot),
            None => self.add(key.to_owned()),
        }
    }

    /// Replaces `slots` with the slot of each record's key.
    #[inline(always)]
    pub(super) fn resolve<'r, T, Q, B: Borrow<Q>>(
        &mut self,
        records: &'r [T],
        key_of: impl Fn(&'r T) -> B,
        slots: &mut Vec<u32>,
    ) -> Fallible
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        slots.resize(records.len(), 0);
        if self.index.has_copies() {
            for (slot, record) in slots.iter_mut().zip(records) {
                *slot = self.slot(key_of(record).borrow())?;
            }
            return Ok(());
        }
        let (mut keys, mut hashes) = (Vec::with_capacity(KEYS_AT_ONCE), [0; KEYS_AT_ONCE]);
        for (slots, records) in slots.chunks_mut(KEYS_AT_ONCE).zip(records.chunks(KEYS_AT_ONCE)) {
            keys.clear();
            keys.extend(records.iter().map(&key_of));
            hashes
                .iter_mut()
                .zip(&keys)
                .for_each(|(hash, key)| *hash = self.index.hash(key.borrow()));
            self.index.prefetch::<KEYS_AT_ONCE>(&hashes[..keys.len()], &self.by_slot);
            for ((slot, key), hash) in slots.iter_mut().zip(&keys).zip(hashes) {
                *slot = self.slot_by_hash(hash, key.borrow())?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn add(&mut self, key: K) -> Fallible<u32> {
        let hash = self.stable_hasher.hash(&key).map_err(Permanent::new)?;
        if !self.owned_groups.contains(&key_group(hash, self.key_groups)) {
            let key = render(&key);
            return Err(Permanent::new(format!(
                "got the key {key}, which belongs to another subtask; \
                 a key function must give the same key for the same record every time"
            ))
            .into());
        }
        let slot = self.insert(key)?;
        self.added.push((slot, hash));
        Ok(slot)
    }

    pub(super) fn find(&self, key: &K) -> Option<u32> {
        self.index.find(self.index.hash(key), key, &self.by_slot)
    }

    /// Adds a key that is not there.
    pub(super) fn insert(&mut self, key: K) -> Fallible<u32> {
        if let Some(other) = self.trials.as_mut().and_then(|trials| trials.other_spelling(&key)) {
            self.note_spellings(key.clone(), other)?;
        }
        let slot = match self.free.pop() {
            Some(slot) => {
                *self.by_slot.get_mut(slot) = key;
                slot
            }
            None => {
                self.by_slot.push(key);
                u32::try_from(self.by_slot.len() - 1).expect("a subtask has under 2^32 keys")
            }
        };
        self.index.insert(self.by_slot.get(slot), slot);
        Ok(slot)
    }

    /// Frees a slot, unless it is free.
    pub fn remove(&mut self, slot: u32) {
        if self.index.remove(self.by_slot.get(slot), slot) {
            self.free.push(slot);
        }
    }

    /// Frees these slots. Their entries are first fetched together, as each is far from the others.
    pub(super) fn remove_all(&mut self, slots: &[u32]) {
        for slots in slots.chunks(KEYS_AT_ONCE) {
            let hashes = Vec::from_iter(slots.iter().map(|slot| self.index.hash(self.get(*slot))));
            self.index.prefetch::<KEYS_AT_ONCE>(&hashes, &self.by_slot);
            slots.iter().for_each(|slot| self.remove(*slot));
        }
    }

    /// Drops the slots from this one on, which are free.
    pub(super) fn truncate(&mut self, slots: usize) {
        self.free.retain(|slot| (*slot as usize) < slots);
        self.by_slot.truncate(slots);
        self.index.shrink();
    }

    pub(super) fn index_bytes(&self) -> usize {
        self.index.bytes()
    }

    /// Removes all keys.
    pub fn clear(&mut self) {
        (self.index, self.by_slot) = (Index::default(), Slab::default());
        (self.free, self.added) = (Vec::new(), Vec::new());
    }

    /// Whether equal keys may be written differently, and all of them come here.
    pub(super) fn may_get_spellings(&self) -> bool {
        self.trials.is_some() && self.owned_groups == (0..self.key_groups)
    }

    pub(super) fn note_spellings(&mut self, one: K, other: K) -> Fallible {
        if !self.may_get_spellings() {
            return Err(split_by_subtask(&one, &other));
        }
        (self.spellings, self.trials) = (Some((one, other)), None);
        Ok(())
    }

    pub(super) fn spellings(&self) -> Option<&(K, K)> {
        self.spellings.as_ref()
    }

    /// The hash of the key in `slot` that is the same everywhere and for ever.
    pub(super) fn stable_hash(&mut self, slot: u32) -> Fallible<u64> {
        Ok(self.stable_hasher.hash(self.by_slot.get(slot)).map_err(Permanent::new)?)
    }

    /// The key in `slot`.
    #[inline]
    pub fn get(&self, slot: u32) -> &K {
        self.by_slot.get(slot)
    }

    /// The number of keys.
    pub fn live(&self) -> usize {
        self.index.len()
    }

    /// One more than the highest slot ever used.
    pub fn slots(&self) -> usize {
        self.by_slot.len()
    }

    /// The keys by slot, as they are now.
    pub fn freeze(&mut self) -> Frozen<K> {
        self.by_slot.freeze()
    }
}
