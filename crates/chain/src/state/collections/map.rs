//! A sorted map as state.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use chainring_codec::{PAGED_MAP, Variant};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Data;
use crate::state::paged::{self, Sorted};

/// A sorted map that may grow large. Use it as a key's state, or as a field of that.
///
/// Unlike a `BTreeMap`, it lies in pages of about 8 KiB. Only those that are used need be in memory,
/// and a checkpoint writes only those that have changed.
#[derive(Clone)]
pub struct MapState<K: Ord, V>(Arc<Sorted<K, V>>);

impl<K: Ord, V> Default for MapState<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

fn search<K: Borrow<Q>, V, Q: Ord + ?Sized>(
    entries: &VecDeque<(K, V)>,
    key: &Q,
) -> Result<usize, usize> {
    entries.binary_search_by(|(other, _)| other.borrow().cmp(key))
}

impl<K: Ord + Data, V: Data> MapState<K, V> {
    fn part_for<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.last_part_where(|first| first.borrow() <= key)
    }

    /// A copy of the value at `key`.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entries = self.0.part(self.part_for(key));
        search(&entries, key).ok().map(|at| entries[at].1.clone())
    }

    /// Whether there is a value at `key`.
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        search(&self.0.part(self.part_for(key)), key).is_ok()
    }

    /// Sets the value at `key`, and gives the old one.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let part = self.part_for::<K>(&key);
        Arc::make_mut(&mut self.0).change(part, |entries| match search(entries, &key) {
            Ok(at) => Some(std::mem::replace(&mut entries[at].1, value)),
            Err(at) => {
                entries.insert(at, (key, value));
                None
            }
        })
    }

    /// Changes the value at `key`, starting from the default, and gives what `change` returns.
    pub fn update<R>(&mut self, key: K, change: impl FnOnce(&mut V) -> R) -> R
    where
        V: Default,
    {
        let part = self.part_for::<K>(&key);
        Arc::make_mut(&mut self.0).change(part, |entries| {
            let at = search(entries, &key).unwrap_or_else(|at| {
                entries.insert(at, (key, V::default()));
                at
            });
            change(&mut entries[at].1)
        })
    }

    /// Changes the value at `key`, if there is one.
    pub(super) fn change<R>(&mut self, key: &K, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        let part = self.part_for::<K>(key);
        let at = search(&self.0.part(part), key).ok()?;
        Some(Arc::make_mut(&mut self.0).change(part, |entries| change(&mut entries[at].1)))
    }

    /// Removes the value at `key`, and gives it.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let part = self.part_for(key);
        let at = search(&self.0.part(part), key).ok()?;
        Arc::make_mut(&mut self.0)
            .change(part, |entries| entries.remove(at))
            .map(|(_, value)| value)
    }

    /// Copies of the entries, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.range(..)
    }

    /// Copies of the entries within `keys`, in order of key.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        let end = (Bound::Unbounded, keys.end_bound().cloned());
        let start = (keys.start_bound().cloned(), Bound::Unbounded);
        self.0
            .copies_from(move |key| !start.contains(key))
            .take_while(move |(key, _)| end.contains(key))
    }

    /// Removes the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        Arc::make_mut(&mut self.0).retain(|(key, value)| keep(key, value));
    }
}

impl<K: Ord, V> MapState<K, V> {
    /// Removes all entries.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Ord + Data + fmt::Debug, V: Data + fmt::Debug> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = fmt::from_fn(|f| f.debug_map().entries(self.iter()).finish());
        f.debug_tuple("MapState").field(&entries).finish()
    }
}

impl<K: Ord + Data, V: Data + PartialEq> PartialEq for MapState<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}

impl<K: Ord + Data, V: Data> Serialize for MapState<K, V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(weight) = self.0.weight() {
            // As a map, which is all that `flatten` takes.
            return out.collect_map([((), weight)]);
        }
        if let Some(outline) = self.0.outline::<S>()? {
            return (PAGED_MAP, outline).serialize(out);
        }
        let mut map = out.serialize_map(Some(self.len()))?;
        self.0.try_each(|(key, value)| map.serialize_entry(key, &Variant(value)))?;
        map.end()
    }
}

impl<'de, K: Ord + Data, V: Data> Deserialize<'de> for MapState<K, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let visitor = MapVisitor(PhantomData);
        if paged::may_be_outline() {
            input.deserialize_any(visitor)
        } else {
            input.deserialize_map(visitor)
        }
    }
}

struct MapVisitor<K, V>(PhantomData<(K, V)>);

impl<'de, K: Ord + Data, V: Data> Visitor<'de> for MapVisitor<K, V> {
    type Value = MapState<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut map = MapState(Arc::new(Sorted::for_about(entries.size_hint())));
        while let Some((key, value)) = entries.next_entry()? {
            map.insert(key, value);
        }
        Ok(map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let not_a_map = || de::Error::invalid_type(de::Unexpected::Seq, &self);
        let marker = parts.next_element::<String>().ok().flatten();
        marker.filter(|marker| marker == PAGED_MAP).ok_or_else(not_a_map)?;
        let stored = MapState(Arc::new(Sorted::of(parts.next_element()?.ok_or_else(not_a_map)?)?));
        // The order of its keys may have changed with their type, as when variants are reordered.
        if !paged::is_migrating() || stored.iter().is_sorted_by(|(a, _), (b, _)| a < b) {
            return Ok(stored);
        }
        let mut sorted = MapState::default();
        stored.iter().for_each(|(key, value)| _ = sorted.insert(key, value));
        Ok(sorted)
    }
}
