//! Refuses keys that are equal by `Eq` and are written differently, where that would split them.
//!
//! A key's subtask comes from how it is written, so such keys are safe only in an operator with
//! one subtask. They are found in two ways. A subtask tries small changes to its own keys, which
//! needs no second spelling to arrive. An edge compares the keys that do arrive, which finds the
//! spellings that no small change gives.

use std::any::type_name;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chainring_codec::{KeyHasher, Shapes, other_spelling};
use parking_lot::Mutex;

use super::{KeySelector, Keys};
use crate::data::{render, short_name};
use crate::error::catch_panic;
use crate::{BoxError, Fallible, Key, Permanent};

/// Tries a subtask's first keys, each new shape of key, and ever fewer of the rest.
#[derive(Default)]
pub(super) struct Trials {
    keys: u64,
    shapes: Shapes,
}

impl Trials {
    const FIRST_KEYS: u64 = 16;

    #[inline]
    pub fn admit<K: Key>(&mut self, key: &K) -> Fallible {
        self.keys += 1;
        if self.shapes.add(key) || self.keys <= Self::FIRST_KEYS || self.keys.is_power_of_two() {
            // A `Deserialize` that panics at a changed key has no such key.
            if let Ok(Some(other)) = catch_panic(|| other_spelling(key)) {
                return Err(refusal(key, &other));
            }
        }
        Ok(())
    }
}

/// The first spelling of recent keys on one edge, from all its producers.
pub(crate) struct Spellings<K> {
    keys: Mutex<Keys<K>>,
    compared: AtomicUsize,
}

impl<K: Key> Spellings<K> {
    /// After so many records, only the first of each batch is compared.
    const FIRST_RECORDS: usize = 1 << 14;
    const KEYS_KEPT: usize = 1 << 13;

    pub fn new() -> Self {
        Self { keys: Mutex::new(Keys::new(1, 0..1)), compared: AtomicUsize::new(0) }
    }

    pub fn compare<T>(&self, selector: &dyn KeySelector<K, T>, records: &[T]) -> Fallible {
        let (mut keys, count) = if self.compared.load(Relaxed) < Self::FIRST_RECORDS {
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
            let (first, hash) =
                (keys.get(slot), hasher.hash(keys.get(slot)).map_err(Permanent::new)?);
            if selector.stable_hash(record, &mut hasher)? != hash {
                // It may be the key function that is not steady, which its subtask will say.
                let mut alone = Keys::new(1, 0..1);
                let slot = selector.slot(record, &mut alone)?;
                if alone.get(slot) == first && hasher.hash(alone.get(slot))? != hash {
                    return Err(refusal(first, alone.get(slot)));
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn refusal<K: Key>(one: &K, other: &K) -> BoxError {
    Permanent::new(format!(
        "the keys {} and {} are equal by the `Eq` of `{}`, but are written differently, so they \
         would go to different subtasks. Derive `PartialEq` and `Hash`, and have the key function \
         give one spelling; stored state stays valid. Or run the keyed operator with parallelism 1",
        render(one),
        render(other),
        short_name(type_name::<K>()),
    ))
    .into()
}
