//! Items that wait for their time.

use serde::{Deserialize, Serialize};

use super::Sorted;
use crate::Data;

/// Items in order of time, and of arrival where times are equal. It lies in pages.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound = "T: Data")]
pub struct TimeQueue<T>(Sorted<i64, T>);

impl<T> Default for TimeQueue<T> {
    fn default() -> Self {
        Self(Sorted::default())
    }
}

impl<T: Data> TimeQueue<T> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The earliest time.
    #[inline]
    pub fn first_time(&self) -> Option<i64> {
        self.0.first_key().copied()
    }

    /// Adds an item, and says whether it is now the first.
    #[inline]
    pub fn insert(&mut self, time: i64, item: T) -> bool {
        let is_first = self.first_time().is_none_or(|first| time < first);
        self.0.change(self.0.last_part_where(|first| *first <= time), |items| {
            if items.back().is_none_or(|(last, _)| *last <= time) {
                items.push_back((time, item));
            } else {
                items.insert(items.partition_point(|(other, _)| *other <= time), (time, item));
            }
        });
        is_first
    }

    /// Starts to load both ends, unless they lie in pages.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.0.tail.front().into_iter().chain(self.0.tail.back()).for_each(crate::raw::prefetch);
    }

    /// Takes out the first item if its time is `until` or earlier.
    #[inline]
    pub fn pop_until(&mut self, until: i64) -> Option<(i64, T)> {
        self.first_time().filter(|first| *first <= until).and_then(|_| self.0.pop_front())
    }

    /// Drops the first items for as long as their times have `expired`.
    pub fn drop_while(&mut self, expired: impl Fn(i64) -> bool) {
        while self.first_time().is_some_and(&expired) {
            self.0.change(0, |items| {
                items.drain(..items.partition_point(|(time, _)| expired(*time)));
            });
        }
    }

    /// Shows `visit` the items from one time to another.
    pub fn between(&self, from: i64, to: i64, mut visit: impl FnMut(i64, &T)) {
        self.0.visit_from(
            |time| *time < from,
            |(time, item)| (*time <= to).then(|| visit(*time, item)).is_some(),
        );
    }

    /// Copies of the items.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.copies_from(|_| false).map(|(_, item)| item)
    }

    /// Removes the items for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|(_, item)| keep(item));
    }
}
