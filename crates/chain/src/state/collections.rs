//! The state of a keyed function, reached through accessors alone so that its storage can change.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;
use std::sync::Arc;

use chainring_codec::Variant;
use serde::{Deserialize, Serialize, Serializer};

/// The value that a keyed function keeps for the key at hand. At first there is none.
///
/// A key with no value and no timer takes no memory, so [`clear`](Self::clear) what is done with.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct ValueState<S>(Option<S>);

impl<S> Default for ValueState<S> {
    fn default() -> Self {
        Self(None)
    }
}

impl<S: Serialize> Serialize for ValueState<S> {
    fn serialize<O: Serializer>(&self, out: O) -> Result<O::Ok, O::Error> {
        self.0.as_ref().map(Variant).serialize(out)
    }
}

impl<S> ValueState<S> {
    /// The value, if there is one.
    pub fn get(&self) -> Option<&S> {
        self.0.as_ref()
    }

    /// The value to change, if there is one.
    pub fn get_mut(&mut self) -> Option<&mut S> {
        self.0.as_mut()
    }

    /// The value to change, starting from the default.
    pub fn or_default(&mut self) -> &mut S
    where
        S: Default,
    {
        self.0.get_or_insert_default()
    }

    /// The value to change, starting from what `first` gives.
    pub fn or_insert_with(&mut self, first: impl FnOnce() -> S) -> &mut S {
        self.0.get_or_insert_with(first)
    }

    /// Replaces the value, and gives the old one.
    pub fn set(&mut self, value: S) -> Option<S> {
        self.0.replace(value)
    }

    /// Removes the value, and gives it.
    pub fn take(&mut self) -> Option<S> {
        self.0.take()
    }

    /// Removes the value.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

/// A list that may grow large. Use it as a key's state, or as a field of that.
///
/// Unlike a `Vec`, it is not copied during a checkpoint unless it is written to meanwhile.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct ListState<T>(Arc<VecDeque<T>>);

impl<T> Default for ListState<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Serialize> Serialize for ListState<T> {
    fn serialize<O: Serializer>(&self, out: O) -> Result<O::Ok, O::Error> {
        out.collect_seq(self.0.iter().map(Variant))
    }
}

impl<T: Clone> ListState<T> {
    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        Arc::make_mut(&mut self.0).push_back(item);
    }

    /// Removes the oldest item.
    pub fn pop_front(&mut self) -> Option<T> {
        Arc::make_mut(&mut self.0).pop_front()
    }

    /// Copies of the items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.iter().cloned()
    }

    /// Removes all items and gives them, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = T> + use<T> {
        Arc::unwrap_or_clone(std::mem::take(&mut self.0)).into_iter()
    }

    /// Removes the items for which `keep` is false.
    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        Arc::make_mut(&mut self.0).retain(keep);
    }

    /// Removes all items.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A sorted map that may grow large. Use it as a key's state, or as a field of that.
///
/// Unlike a `BTreeMap`, it is not copied during a checkpoint unless it is written to meanwhile.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct MapState<K: Ord, V>(Arc<BTreeMap<K, V>>);

impl<K: Ord, V> Default for MapState<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Ord + Serialize, V: Serialize> Serialize for MapState<K, V> {
    fn serialize<O: Serializer>(&self, out: O) -> Result<O::Ok, O::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, Variant(value))))
    }
}

impl<K: Ord + Clone, V: Clone> MapState<K, V> {
    /// A copy of the value at `key`.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).cloned()
    }

    /// Whether there is a value at `key`.
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.contains_key(key)
    }

    /// Sets the value at `key`, and gives the old one.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        Arc::make_mut(&mut self.0).insert(key, value)
    }

    /// Changes the value at `key`, starting from the default, and gives what `change` returns.
    pub fn update<R>(&mut self, key: K, change: impl FnOnce(&mut V) -> R) -> R
    where
        V: Default,
    {
        change(Arc::make_mut(&mut self.0).entry(key).or_default())
    }

    /// Removes the value at `key`, and gives it.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        Arc::make_mut(&mut self.0).remove(key)
    }

    /// Copies of the entries, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.range(..)
    }

    /// Copies of the entries within `keys`, in order of key.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        self.0.range(keys).map(|(key, value)| (key.clone(), value.clone()))
    }

    /// Removes the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        Arc::make_mut(&mut self.0).retain(|key, value| keep(key, value));
    }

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
