//! Users' key functions, behind one virtual call for each batch.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use chainring_codec::{KeyHasher, key_group};
use serde::Serialize;

use super::Keys;
use crate::data::render;
use crate::{Either, Fallible, Key, Permanent};

/// Finds the key `K` of a record `T`.
pub trait KeySelector<K, T>: Send + Sync {
    /// The slot of the record's key.
    fn slot(&self, record: &T, keys: &mut Keys<K>) -> Fallible<u32>;

    /// The hash of the record's key that is the same everywhere and for ever.
    fn stable_hash(&self, record: &T, hasher: &mut KeyHasher) -> Fallible<u64>;

    /// The record's key as JSON.
    fn render(&self, record: &T) -> String;

    /// Replaces `slots` with the slot of each record's key.
    ///
    /// A loop that does nothing else lets the processor overlap the cache misses of many keys.
    fn slots(&self, records: &[T], keys: &mut Keys<K>, slots: &mut Vec<u32>) -> Fallible {
        slots.resize(records.len(), 0);
        for (slot, record) in slots.iter_mut().zip(records) {
            *slot = self.slot(record, keys)?;
        }
        Ok(())
    }

    /// Replaces `groups` with the group of each record's key.
    fn key_groups(&self, records: &[T], key_groups: u32, groups: &mut Vec<u32>) -> Fallible {
        let mut hasher = KeyHasher::default();
        groups.resize(records.len(), 0);
        for (group, record) in groups.iter_mut().zip(records) {
            *group = key_group(self.stable_hash(record, &mut hasher)?, key_groups);
        }
        Ok(())
    }
}

/// A key that a function computes.
pub struct ComputedKey<F>(pub F);

impl<K: Key, T, F: Fn(&T) -> K + Send + Sync> KeySelector<K, T> for ComputedKey<F> {
    #[inline(always)]
    fn slot(&self, record: &T, keys: &mut Keys<K>) -> Fallible<u32> {
        keys.slot(&self.0(record))
    }

    fn slots(&self, records: &[T], keys: &mut Keys<K>, slots: &mut Vec<u32>) -> Fallible {
        keys.resolve::<T, K, K>(records, &self.0, slots)
    }

    #[inline(always)]
    fn stable_hash(&self, record: &T, hasher: &mut KeyHasher) -> Fallible<u64> {
        Ok(hasher.hash(&self.0(record)).map_err(Permanent::new)?)
    }

    fn render(&self, record: &T) -> String {
        render(&self.0(record))
    }
}

/// A key that is borrowed from the record as a `Q`, and cloned only when it is new.
pub struct BorrowedKey<F, Q: ?Sized>(F, PhantomData<fn(&Q)>);

impl<F, Q: ?Sized> BorrowedKey<F, Q> {
    /// The key that `key_of` points to.
    pub fn new(key_of: F) -> Self {
        Self(key_of, PhantomData)
    }
}

impl<K, T, F, Q> KeySelector<K, T> for BorrowedKey<F, Q>
where
    K: Key + Borrow<Q>,
    F: Fn(&T) -> &Q + Send + Sync,
    Q: Hash + Eq + Serialize + ToOwned<Owned = K> + ?Sized,
{
    #[inline(always)]
    fn slot(&self, record: &T, keys: &mut Keys<K>) -> Fallible<u32> {
        keys.slot(self.0(record))
    }

    fn slots(&self, records: &[T], keys: &mut Keys<K>, slots: &mut Vec<u32>) -> Fallible {
        keys.resolve::<T, Q, &Q>(records, &self.0, slots)
    }

    #[inline(always)]
    fn stable_hash(&self, record: &T, hasher: &mut KeyHasher) -> Fallible<u64> {
        Ok(hasher.hash(self.0(record)).map_err(Permanent::new)?)
    }

    fn render(&self, record: &T) -> String {
        render(self.0(record))
    }
}

/// The keys of two connected streams.
pub struct EitherKey<K, A, B>(pub Arc<dyn KeySelector<K, A>>, pub Arc<dyn KeySelector<K, B>>);

impl<K, A, B> KeySelector<K, Either<A, B>> for EitherKey<K, A, B> {
    fn slot(&self, record: &Either<A, B>, keys: &mut Keys<K>) -> Fallible<u32> {
        match record {
            Either::Left(left) => self.0.slot(left, keys),
            Either::Right(right) => self.1.slot(right, keys),
        }
    }

    fn stable_hash(&self, record: &Either<A, B>, hasher: &mut KeyHasher) -> Fallible<u64> {
        match record {
            Either::Left(left) => self.0.stable_hash(left, hasher),
            Either::Right(right) => self.1.stable_hash(right, hasher),
        }
    }

    fn render(&self, record: &Either<A, B>) -> String {
        match record {
            Either::Left(left) => self.0.render(left),
            Either::Right(right) => self.1.render(right),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    type Map = BTreeMap<u8, u8>;

    #[test]
    fn a_key_that_cannot_be_hashed_is_a_permanent_error() {
        fn whole(record: &Map) -> &Map {
            record
        }
        let selectors: [&dyn KeySelector<Map, Map>; 2] =
            [&ComputedKey(Map::clone), &BorrowedKey::<_, Map>::new(whole)];
        let record = Map::from([(1, 2)]);
        for selector in selectors {
            let routed = selector.stable_hash(&record, &mut KeyHasher::default());
            assert!(routed.unwrap_err().is::<Permanent>());
            assert!(selector.slot(&record, &mut Keys::new(1, 0..1)).unwrap_err().is::<Permanent>());
        }
    }

    #[test]
    fn a_key_of_another_subtask_is_a_permanent_error() {
        let mut keys = Keys::<u8>::new(128, 0..1);
        let error = (0..9u8).find_map(|key| keys.slot(&key).err()).unwrap();
        assert!(error.is::<Permanent>() && error.to_string().contains("another subtask"));
    }
}
