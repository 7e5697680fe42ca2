//! The sorted map of which operators build their state.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Sorted;
use crate::Data;

/// A map that lies in pages, so it can outgrow memory.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound = "K: Data, V: Data")]
pub struct OrderedMap<K, V>(Sorted<K, V>);

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self(Sorted::default())
    }
}

/// So many of the last entries are looked at in turn, as they share few cache lines.
const NEAR_THE_END: usize = 6;

#[inline]
fn search<K: Ord, V>(entries: &VecDeque<(K, V)>, key: &K) -> Result<usize, usize> {
    // Times and ids mostly rise.
    match entries.back().map(|(last, _)| last.cmp(key)) {
        Some(std::cmp::Ordering::Less) | None => Err(entries.len()),
        Some(std::cmp::Ordering::Equal) => Ok(entries.len() - 1),
        _ if entries.len() > NEAR_THE_END && entries[entries.len() - NEAR_THE_END].0 <= *key => {
            let at = (0..entries.len()).rev().find(|at| entries[*at].0 <= *key).unwrap_or(0);
            if entries[at].0 == *key { Ok(at) } else { Err(at + 1) }
        }
        _ => entries.binary_search_by(|(other, _)| other.cmp(key)),
    }
}

impl<K: Ord + Data, V: Data> OrderedMap<K, V> {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Starts to load the last entry, which most changes begin with.
    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    fn part_for(&self, key: &K) -> usize {
        self.0.last_part_where(|first| first <= key)
    }

    /// Reads the value at `key`.
    #[inline]
    pub fn get<R>(&self, key: &K, read: impl FnOnce(&V) -> R) -> Option<R> {
        let entries = self.0.part(self.part_for(key));
        search(&entries, key).ok().map(|at| read(&entries[at].1))
    }

    /// Changes the value at `key`, starting from the default. It goes if `change` returns false.
    #[inline]
    pub fn update(&mut self, key: K, change: impl FnOnce(&mut V) -> bool)
    where
        V: Default,
    {
        self.0.change(self.part_for(&key), |entries| {
            let at = search(entries, &key).unwrap_or_else(|at| {
                entries.insert(at, (key, V::default()));
                at
            });
            if !change(&mut entries[at].1) {
                entries.remove(at);
            }
        });
    }

    /// Sets the value at `key`.
    pub fn insert(&mut self, key: K, value: V) {
        self.0.change(self.part_for(&key), |entries| match search(entries, &key) {
            Ok(at) => entries[at].1 = value,
            Err(at) => entries.insert(at, (key, value)),
        });
    }

    /// Takes out the value at `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let removed =
            self.0.change(self.part_for(key), |entries| entries.remove(search(entries, key).ok()?));
        removed.map(|(_, value)| value)
    }

    /// Adds an entry at the end, whatever its key. Nothing may then be looked up.
    pub fn push_unsorted(&mut self, key: K, value: V) {
        self.0.push((key, value));
    }

    /// The lowest key. It reads no page.
    pub fn first_key(&self) -> Option<&K> {
        self.0.first_key()
    }

    /// Reads the last entry whose key `holds`, which it must up to some key.
    #[inline]
    pub fn last_where<R>(
        &self,
        holds: impl Fn(&K) -> bool,
        read: impl FnOnce(&K, &V) -> R,
    ) -> Option<R> {
        let entries = self.0.part(self.0.last_part_where(&holds));
        let (key, value) =
            entries.get(entries.partition_point(|(key, _)| holds(key)).checked_sub(1)?)?;
        Some(read(key, value))
    }

    /// Takes out the first entry if its key is wanted.
    pub fn pop_first_if(&mut self, is_wanted: impl FnOnce(&K) -> bool) -> Option<(K, V)> {
        self.first_key().is_some_and(is_wanted).then(|| self.0.pop_front())?
    }

    /// Takes out the last entry.
    pub fn pop_last(&mut self) -> Option<(K, V)> {
        self.0.change(self.0.last_part_where(|_| true), VecDeque::pop_back)
    }

    /// Shows `visit` the entries from the first whose key is not `before`, for as long as it says so.
    pub fn visit_from(&self, before: impl Fn(&K) -> bool, mut visit: impl FnMut(&K, &V) -> bool) {
        self.0.visit_from(before, |(key, value)| visit(key, value));
    }

    /// Copies of the entries from the first whose key is not `before`.
    pub fn iter_from(&self, before: impl Fn(&K) -> bool) -> impl Iterator<Item = (K, V)> {
        self.0.copies_from(before)
    }

    /// Copies of all entries.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.iter_from(|_| false)
    }

    /// Removes the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    /// Replaces each value.
    pub fn map_values(&mut self, change: impl Fn(V) -> V) {
        let entries = std::mem::take(&mut self.0).into_entries();
        entries.for_each(|(key, value)| self.0.push((key, change(value))));
    }
}

/// A multiset.
pub type Bag<K> = OrderedMap<K, i64>;

impl<K: Ord + Data> Bag<K> {
    /// Adds so many copies, or removes them. What is not there cannot be removed.
    pub fn add(&mut self, key: K, weight: i64) {
        self.update(key, |count| {
            *count += weight;
            *count > 0
        });
    }

    /// Each key, as often as it is there.
    pub fn copies(&self) -> impl Iterator<Item = K> {
        self.iter().flat_map(|(key, count)| std::iter::repeat_n(key, count as usize))
    }
}
