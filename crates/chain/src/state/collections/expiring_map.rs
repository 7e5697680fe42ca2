//! A map whose entries expire.

use std::borrow::Borrow;
use std::fmt;
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use super::MapState;
use super::expiring::{Expiring, Sweep, refuse_fresh};
use crate::state::paged::TimeQueue;
use crate::{Data, NO_TIME};

/// A [`MapState`] whose entries each go a time-to-live after they were last written.
///
/// It is the state of a function after `entry_ttl`, or a field of that.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Ord + Data, V: Data")]
pub struct ExpiringMap<K: Ord, V> {
    entries: MapState<K, Entry<V>>,
    /// When to look at each key: no later than it was last written. Moving it at every write would
    /// cost more than looking in vain once.
    queue: TimeQueue<K>,
    #[serde(serialize_with = "refuse_fresh")]
    fresh: Vec<K>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry<V> {
    written: i64,
    /// The time of its item in the queue. Any other is that of an entry which was removed.
    queued: i64,
    value: V,
}

impl<K: Ord, V> Default for ExpiringMap<K, V> {
    fn default() -> Self {
        Self { entries: MapState::default(), queue: TimeQueue::default(), fresh: Vec::new() }
    }
}

impl<K: Ord + Data, V: Data> ExpiringMap<K, V> {
    /// A copy of the value at `key`. Reading does not prolong its life.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|entry| entry.value)
    }

    /// Whether there is a value at `key`.
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.entries.contains_key(key)
    }

    /// Sets the value at `key`, and gives the old one.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.fresh.push(key.clone());
        let mut value = Some(value);
        let mut take = || value.take().expect("one of the two takes it");
        let old = self.entries.change(&key, |entry| std::mem::replace(&mut entry.value, take()));
        if old.is_none() {
            self.entries.insert(key, Entry { written: NO_TIME, queued: NO_TIME, value: take() });
        }
        old
    }

    /// Changes the value at `key`, starting from the default, and gives what `change` returns.
    pub fn update<R>(&mut self, key: K, change: impl FnOnce(&mut V) -> R) -> R
    where
        V: Default,
    {
        if self.contains_key::<K>(&key) {
            self.fresh.push(key.clone());
        } else {
            self.insert(key.clone(), V::default());
        }
        self.entries.change(&key, |entry| change(&mut entry.value)).expect("it is there")
    }

    /// Removes the value at `key`, and gives it.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.remove(key).map(|entry| entry.value)
    }

    /// Copies of the entries, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.range(..)
    }

    /// Copies of the entries within `keys`, in order of key.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        self.entries.range(keys).map(|(key, entry)| (key, entry.value))
    }

    /// Removes the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.entries.retain(|key, entry| keep(key, &entry.value));
    }

    /// Removes all entries.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Drops the items of removed entries, once they are most of the queue.
    fn tidy_queue(&mut self) {
        if self.queue.len() > 2 * self.entries.len() {
            self.queue = TimeQueue::default();
            self.entries.iter().for_each(|(key, entry)| _ = self.queue.insert(entry.queued, key));
        }
    }
}

impl<K: Ord + Data, V: Data> Expiring for ExpiringMap<K, V> {
    fn sweep(&mut self, sweep: &mut Sweep) {
        for key in std::mem::take(&mut self.fresh) {
            let is_new = self.entries.change(&key, |entry| {
                entry.written = entry.written.max(sweep.now);
                let is_new = entry.queued == NO_TIME;
                entry.queued = if is_new { sweep.now } else { entry.queued };
                is_new
            });
            if is_new == Some(true) {
                self.queue.insert(sweep.now, key);
            }
        }
        while let Some((queued, key)) = self.queue.pop_until(sweep.expired) {
            let written = self.entries.change(&key, |entry| {
                (entry.queued == queued).then(|| {
                    entry.queued = entry.written;
                    entry.written
                })
            });
            match written.flatten() {
                Some(written) if written > sweep.expired => _ = self.queue.insert(written, key),
                Some(_) => _ = self.entries.remove(&key),
                None => {}
            }
        }
        self.tidy_queue();
        sweep.note_oldest(self.queue.first_time());
    }

    fn is_spent(&self) -> bool {
        self.is_empty()
    }
}

impl<K: Ord + Data + fmt::Debug, V: Data + fmt::Debug> fmt::Debug for ExpiringMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
