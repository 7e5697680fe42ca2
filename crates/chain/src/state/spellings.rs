//! Refuses keys that are equal by `Eq` and are written differently, where that would split them.
//!
//! A key's subtask comes from how it is written, so such keys are safe only in an operator with
//! one subtask, whose state stays in memory. They are found in two ways. A subtask tries small
//! changes to its own keys, which needs no second spelling to arrive. An edge compares the keys that
//! do arrive, which finds the spellings that no small change gives.

use std::any::type_name;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chainring_codec::{KeyHasher, Shapes, other_spelling};
use parking_lot::Mutex;

use super::{KeySelector, Keys};
use crate::data::{render, short_name};
use crate::error::catch_panic;
use crate::{BoxError, Fallible, Key, Permanent};

/// After so many records, only the first of each batch is compared.
pub(super) const FIRST_RECORDS: usize = 1 << 14;

/// Tries a subtask's first keys, each new shape of key, and ever fewer of the rest.
#[derive(Default)]
pub(super) struct Trials {
    keys: u64,
    shapes: Shapes,
}

impl Trials {
    const FIRST_KEYS: u64 = 16;

    #[inline]
    pub fn other_spelling<K: Key>(&mut self, key: &K) -> Option<K> {
        self.keys += 1;
        let is_due =
            self.shapes.add(key) || self.keys <= Self::FIRST_KEYS || self.keys.is_power_of_two();
        // A `Deserialize` that panics at a changed key has no such key.
        is_due.then(|| catch_panic(|| other_spelling(key)).ok()).flatten().flatten()
    }
}

/// The first spelling of recent keys on one edge, from all its producers.
pub(crate) struct Spellings<K> {
    keys: Mutex<Keys<K>>,
    compared: AtomicUsize,
}

impl<K: Key> Spellings<K> {
    const KEYS_KEPT: usize = 1 << 13;

    pub fn new() -> Self {
        Self { keys: Mutex::new(Keys::new(1, 0..1)), compared: AtomicUsize::new(0) }
    }

    pub fn compare<T>(&self, selector: &dyn KeySelector<K, T>, records: &[T]) -> Fallible {
        let (mut keys, count) = if self.compared.load(Relaxed) < FIRST_RECORDS {
            self.compared.fetch_add(records.len(), Relaxed);
            (self.keys.lock(), records.len())
        } else {
            let Some(keys) = self.keys.try_lock() else { return Ok(()) };
            (keys, 1)
        };
        if keys.live() >= Self::KEYS_KEPT {
            keys.clear();
        }
        let mut hasher = KeyHasher::default();
        for record in records.iter().take(count) {
            let slot = selector.slot(record, &mut keys)?;
            if let Some(other) = spelling_in(record, keys.get(slot), selector, &mut hasher)? {
                return Err(split_by_subtask(keys.get(slot), &other));
            }
        }
        Ok(())
    }
}

/// The key of a record, if it equals `first` and is written differently.
pub(super) fn spelling_in<K: Key, T>(
    record: &T,
    first: &K,
    selector: &dyn KeySelector<K, T>,
    hasher: &mut KeyHasher,
) -> Fallible<Option<K>> {
    let hash = hasher.hash(first).map_err(Permanent::new)?;
    if selector.stable_hash(record, hasher)? == hash {
        return Ok(None);
    }
    // It may be the key function that is not steady, which its subtask will say.
    let mut alone = Keys::new(1, 0..1);
    let slot = selector.slot(record, &mut alone)?;
    Ok((alone.get(slot) == first && hasher.hash(alone.get(slot))? != hash)
        .then(|| alone.get(slot).clone()))
}

pub(super) fn describe<K: Key>(one: &K, other: &K) -> String {
    let (one, other, name) = (render(one), render(other), short_name(type_name::<K>()));
    format!(
        "the keys {one} and {other} are equal by the `Eq` of `{name}`, but are written differently"
    )
}

pub(super) const ADVICE: &str = "Derive `PartialEq` and `Hash`, and have the key function give one \
                                 spelling; stored state stays valid";

#[cold]
pub(super) fn split_by_subtask<K: Key>(one: &K, other: &K) -> BoxError {
    Permanent::new(format!(
        "{}, so they would go to different subtasks. {ADVICE}. Or run the keyed operator with \
         parallelism 1",
        describe(one, other)
    ))
    .into()
}
