//! What is known of a page without reading it.

use chainring_codec::Variant;
use serde::{Deserialize, Serialize};

use crate::Data;

/// Stands for a page of entries `E`, by the key of its first.
pub trait Fence<E>: Data {
    /// What the entries are sorted by.
    type Key;

    /// The fence of a page that begins with this entry.
    fn of(first: &E) -> Self;

    /// The key of that entry.
    fn key(&self) -> &Self::Key;

    /// The key of any entry.
    fn key_of(entry: &E) -> &Self::Key;

    /// Serializes as the entry does, and shows a snapshot's check the variant of the user's value.
    fn view(entry: &E) -> impl Serialize;
}

/// For entries that have no key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unsorted;

impl<T: Data> Fence<T> for Unsorted {
    type Key = ();

    fn of(_: &T) -> Self {
        Self
    }

    fn key(&self) -> &() {
        &()
    }

    fn key_of(_: &T) -> &() {
        &()
    }

    fn view(item: &T) -> impl Serialize {
        Variant(item)
    }
}

/// For pairs of a key and a value, and for times by themselves.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FirstKey<K>(K);

impl<K: Data, V: Data> Fence<(K, V)> for FirstKey<K> {
    type Key = K;

    fn of((key, _): &(K, V)) -> Self {
        Self(key.clone())
    }

    fn key(&self) -> &K {
        &self.0
    }

    fn key_of((key, _): &(K, V)) -> &K {
        key
    }

    fn view((key, value): &(K, V)) -> impl Serialize {
        (key, Variant(value))
    }
}

impl Fence<i64> for FirstKey<i64> {
    type Key = i64;

    fn of(time: &i64) -> Self {
        Self(*time)
    }

    fn key(&self) -> &i64 {
        &self.0
    }

    fn key_of(time: &i64) -> &i64 {
        time
    }

    fn view(time: &i64) -> impl Serialize {
        time
    }
}
