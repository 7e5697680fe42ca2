//! A list as state.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Data;
use crate::state::paged::Sequence;

/// A list that may grow large. Use it as a key's state, or as a field of that.
///
/// Unlike a `Vec`, it lies in pages of about 8 KiB. Only those that are used need be in memory, and
/// a checkpoint writes only those that have changed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound = "T: Data")]
pub struct ListState<T>(Arc<Sequence<T>>);

impl<T> Default for ListState<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Data> ListState<T> {
    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        Arc::make_mut(&mut self.0).push(item);
    }

    /// Removes the oldest item.
    pub fn pop_front(&mut self) -> Option<T> {
        Arc::make_mut(&mut self.0).pop_front()
    }

    /// Copies of the items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.copies_from(|_| false)
    }

    /// Removes all items and gives them, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = T> + use<T> {
        Arc::unwrap_or_clone(std::mem::take(&mut self.0)).into_entries()
    }

    /// Removes the items for which `keep` is false.
    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        Arc::make_mut(&mut self.0).retain(keep);
    }
}

impl<T> ListState<T> {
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

impl<T: Data + fmt::Debug> fmt::Debug for ListState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = fmt::from_fn(|f| f.debug_list().entries(self.iter()).finish());
        f.debug_tuple("ListState").field(&items).finish()
    }
}

impl<T: Data + PartialEq> PartialEq for ListState<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}
