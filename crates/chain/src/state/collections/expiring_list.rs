//! A list whose items expire.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::expiring::{Expiring, Sweep, refuse_fresh};
use crate::Data;
use crate::state::paged::TimeQueue;

/// A [`ListState`](super::ListState) whose items each go a time-to-live after they were added.
///
/// It is the state of a function after `entry_ttl`, or a field of that. Its items are in order of
/// their times, which in event time may differ from that in which they came.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Data")]
pub struct ExpiringList<T> {
    items: TimeQueue<T>,
    #[serde(serialize_with = "refuse_fresh")]
    fresh: Vec<T>,
}

impl<T> Default for ExpiringList<T> {
    fn default() -> Self {
        Self { items: TimeQueue::default(), fresh: Vec::new() }
    }
}

impl<T: Data> ExpiringList<T> {
    /// Adds an item, with the time of the record or timer at hand.
    pub fn push(&mut self, item: T) {
        self.fresh.push(item);
    }

    /// Removes the oldest item.
    pub fn pop_front(&mut self) -> Option<T> {
        let stored = self.items.pop_until(i64::MAX).map(|(_, item)| item);
        stored.or_else(|| (!self.fresh.is_empty()).then(|| self.fresh.remove(0)))
    }

    /// Copies of the items, oldest first. Those that this call has added come last.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.items.iter().chain(self.fresh.iter().cloned())
    }

    /// Removes the items for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.items.retain(&mut keep);
        self.fresh.retain(keep);
    }

    /// Removes all items.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len() + self.fresh.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: Data> Expiring for ExpiringList<T> {
    fn sweep(&mut self, sweep: &mut Sweep) {
        for item in std::mem::take(&mut self.fresh) {
            self.items.insert(sweep.now, item);
        }
        self.items.drop_while(|written| written <= sweep.expired);
        sweep.note_oldest(self.items.first_time());
    }

    fn is_spent(&self) -> bool {
        self.is_empty()
    }
}

impl<T: Data + fmt::Debug> fmt::Debug for ExpiringList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
