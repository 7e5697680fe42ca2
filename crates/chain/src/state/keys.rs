//! Gives each live key a small number, by which its state and timers are found.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use chainring_codec::{KeyHasher, RoundTrips, key_group};
use parking_lot::Mutex;

use super::index::Index;
use super::spellings::Trials;
use super::{Frozen, Slab};
use crate::data::render;
use crate::{Fallible, Key, Permanent};

/// The keys of one subtask, each in a slot. The slot of a removed key is used again.
pub struct Keys<K> {
    index: Index<K>,
    by_slot: Slab<K>,
    free: Vec<u32>,
    stable_hasher: KeyHasher,
    groups: KeyGroups,
    /// None if it owns every group, and so gets every spelling of a key.
    trials: Option<Trials>,
}

/// What a snapshot needs to know of a subtask's keys.
#[derive(Clone)]
pub(crate) struct KeyGroups {
    pub count: u32,
    pub owned: Range<u32>,
    /// How many keys there were when it was taken.
    pub keys: usize,
    /// Shared by all snapshots, so that each shape is new only once.
    pub checks: Arc<Mutex<RoundTrips>>,
}

impl<K: Key> Keys<K> {
    /// For a subtask that owns these of all `key_groups`.
    pub fn new(key_groups: u32, owned_groups: Range<u32>) -> Self {
        Self {
            index: Index::default(),
            by_slot: Slab::default(),
            free: Vec::new(),
            stable_hasher: KeyHasher::default(),
            trials: (owned_groups != (0..key_groups)).then(Trials::default),
            groups: KeyGroups {
                count: key_groups,
                owned: owned_groups,
                keys: 0,
                checks: Arc::default(),
            },
        }
    }

    /// The slot of a key, which is added if it is new.
    #[inline(always)]
    pub fn slot<Q>(&mut self, key: &Q) -> Fallible<u32>
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        match self.index.find(key, &self.by_slot) {
            Some(slot) => Ok(slot),
            None => self.add(key.to_owned()),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: K) -> Fallible<u32> {
        let hash = self.stable_hasher.hash(&key).map_err(Permanent::new)?;
        let group = key_group(hash, self.groups.count);
        if !self.groups.owned.contains(&group) {
            let key = render(&key);
            return Err(Permanent::new(format!(
                "got the key {key}, which belongs to another subtask; \
                 a key function must give the same key for the same record every time"
            ))
            .into());
        }
        self.insert(key)
    }

    /// Adds a key from a snapshot, or gives none if it is there already.
    pub(crate) fn restore(&mut self, key: K) -> Fallible<Option<u32>> {
        self.index.find(&key, &self.by_slot).is_none().then(|| self.insert(key)).transpose()
    }

    fn insert(&mut self, key: K) -> Fallible<u32> {
        if let Some(trials) = &mut self.trials {
            trials.admit(&key)?;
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

    /// Removes all keys.
    pub fn clear(&mut self) {
        self.index.clear();
        self.by_slot = Slab::default();
        self.free.clear();
    }

    pub(crate) fn reserve(&mut self, keys: usize) {
        self.index.reserve(keys);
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

    pub(crate) fn groups(&self) -> KeyGroups {
        KeyGroups { keys: self.live(), ..self.groups.clone() }
    }

    /// The keys by slot, as they are now.
    pub fn freeze(&mut self) -> Frozen<K> {
        self.by_slot.freeze()
    }
}
