//! The key by which a sink needs its records in order.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use chainring_chain::{AnyBatch, Data, Fallible, Router};

/// Tells which records must reach a sink in order, such as those that replace the same row.
///
/// See [`Sink::partition_key`](super::Sink::partition_key).
pub struct PartitionKey<T>(Box<dyn Fn(&T) -> u64 + Send + Sync>);

impl<T> PartitionKey<T> {
    /// The key that `key_of` gives, which must be the same for the same record every time.
    pub fn new<K: Hash>(key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        // The hash is never stored, so it only has to agree between processes of one binary.
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self(Box::new(move |record| hasher.hash_one(key_of(record))))
    }
}

impl<T> fmt::Debug for PartitionKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartitionKey").finish_non_exhaustive()
    }
}

/// Sends each record to the subtask of its sink's key. A sink has no key groups.
pub struct SinkRouter<T>(pub PartitionKey<T>);

impl<T: Data> Router for SinkRouter<T> {
    fn route(
        &self,
        batch: &mut dyn AnyBatch,
        channels: u32,
        _key_groups: u32,
        choices: &mut Vec<u32>,
    ) -> Fallible {
        let Self(PartitionKey(hash)) = self;
        let channel = |record| (hash(record) % u64::from(channels)) as u32;
        choices.extend(batch.typed::<T>().records.iter().map(channel));
        Ok(())
    }
}
