//! A long sequence in pages, of which each may be in memory, on disk, or both.
//!
//! It is what large lists, maps, join sides, windows and sets of timers are made of. A change copies
//! at most one page, however many snapshots share the rest, and a checkpoint writes only the pages
//! that have changed. A short one is a `VecDeque` and no more.
//!
//! It lies anywhere within a user's type, so it learns from the *pager* of its thread where to
//! write, whether memory is short, and whether it is being serialized for the store.

mod body;
mod fence;
mod leaf;
mod ordered_map;
mod outline;
mod pager;
#[cfg(test)]
mod tests;
mod time_queue;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use body::Body;
pub use fence::{Fence, FirstKey, Unsorted};
pub use ordered_map::{Bag, OrderedMap};
pub use pager::Paging;
pub(crate) use pager::{Frame, Pager, is_migrating, may_be_outline};
pub use time_queue::TimeQueue;

use crate::memory::bytes_of;
use crate::{Data, Permanent, raise};

/// About the memory of a page's entries.
const PAGE_BYTES: usize = 8 << 10;

/// Items in the order in which they came.
pub type Sequence<T> = Paged<T, Unsorted>;

/// Pairs in an order of their keys that the caller keeps.
pub type Sorted<K, V> = Paged<(K, V), FirstKey<K>>;

/// Entries `E`, in *parts*: some pages, each known by a fence `F`, and then a tail.
#[derive(Clone)]
pub struct Paged<E, F> {
    body: Option<Arc<Body<E, F>>>,
    tail: VecDeque<E>,
    /// Counts changes, wrapping, to look now and then whether entries have grown in place.
    changes: u8,
}

impl<E, F> Default for Paged<E, F> {
    fn default() -> Self {
        Self { body: None, tail: VecDeque::new(), changes: 0 }
    }
}

/// How many of these entries make a page.
fn entries_per_page<E: Data>(entries: &VecDeque<E>) -> usize {
    let samples = [entries.get(entries.len() / 2), entries.back()].into_iter().flatten();
    (2 * PAGE_BYTES / samples.map(bytes_of).sum::<usize>().max(2)).max(1)
}

/// Whether entries fill a page, after a change from `before` of them. Weighing them has a cost, so it
/// looks only when their number has doubled, or if that `is_due`.
#[inline]
fn is_full<E: Data>(entries: &VecDeque<E>, before: usize, is_due: bool) -> bool {
    match entries.len() {
        len @ 4.. if len > before && len.is_power_of_two() => len >= entries_per_page(entries),
        len @ 2.. if is_due && std::mem::needs_drop::<E>() => len > 2 * entries_per_page(entries),
        _ => false,
    }
}

impl<E, F> Paged<E, F> {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.tail.len() + self.body.as_ref().map_or(0, |body| body.len)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.body.is_none()
    }

    /// Starts to load the last entry, which most changes begin with.
    #[inline]
    pub fn prefetch(&self) {
        self.tail.back().into_iter().for_each(crate::raw::prefetch);
    }

    #[inline]
    fn pages(&self) -> usize {
        self.body.as_ref().map_or(0, |body| body.leaves.len())
    }
}

impl<E: Data, F: Fence<E>> Paged<E, F> {
    /// The key of the first entry. It reads no page.
    pub fn first_key(&self) -> Option<&F::Key> {
        match &self.body {
            Some(body) => body.leaves.front().map(|(fence, _)| fence.key()),
            None => self.tail.front().map(F::key_of),
        }
    }

    /// The last part whose first key `holds`, or else the first. It must hold up to some key.
    #[inline]
    pub fn last_part_where(&self, holds: impl Fn(&F::Key) -> bool) -> usize {
        match &self.body {
            None => 0,
            Some(body) if self.tail.front().is_some_and(|it| holds(F::key_of(it))) => {
                body.leaves.len()
            }
            Some(body) => {
                body.leaves.partition_point(|(fence, _)| holds(fence.key())).saturating_sub(1)
            }
        }
    }

    /// The entries of a part. If its page cannot be read, the operator fails.
    #[inline]
    pub fn part(&self, part: usize) -> Cow<'_, VecDeque<E>> {
        match self.body.as_ref().and_then(|body| body.leaves.get(part)) {
            Some((_, leaf)) => leaf.read().unwrap_or_else(|error| raise(Permanent::new(error))),
            None => Cow::Borrowed(&self.tail),
        }
    }

    /// Changes the entries of a part. That may renumber the parts.
    #[inline]
    pub fn change<R>(&mut self, part: usize, change: impl FnOnce(&mut VecDeque<E>) -> R) -> R {
        self.changes = self.changes.wrapping_add(2);
        let is_due = self.changes == 0;
        if let Some(body) = self.body.as_mut().filter(|body| part < body.leaves.len()) {
            let result = Arc::make_mut(body).change(part, is_due, change);
            self.body.take_if(|body| body.leaves.is_empty());
            return result;
        }
        let before = self.tail.len();
        if self.tail.capacity() == 0 {
            // Most have few entries, and there is one for each key.
            self.tail.reserve_exact(1);
        }
        let result = change(&mut self.tail);
        // A check's copy must be written as its original is, however long that one's tail.
        if is_full(&self.tail, before, is_due) && !Frame::is_writing() {
            // The entry that stays draws the next larger ones to the tail, so pages stay full.
            self.seal(1);
        }
        result
    }

    /// Makes pages of all of the tail but its last entries.
    #[cold]
    fn seal(&mut self, kept: usize) {
        let sealed = self.tail.split_off(self.tail.len() - kept);
        let sealed = std::mem::replace(&mut self.tail, sealed);
        if !sealed.is_empty() {
            Arc::make_mut(self.body.get_or_insert_default()).push(sealed);
        }
    }

    /// Adds an entry at the end.
    #[inline]
    pub fn push(&mut self, entry: E) {
        self.change(usize::MAX, |tail| tail.push_back(entry));
    }

    /// Removes the first entry.
    pub fn pop_front(&mut self) -> Option<E> {
        self.change(0, VecDeque::pop_front)
    }

    /// Adds the entries of `later` at the end. It reads no page.
    pub fn append(&mut self, later: Self) {
        if let Some(pages) = later.body {
            self.seal(0);
            Arc::make_mut(self.body.get_or_insert_default()).append(Arc::unwrap_or_clone(pages));
        }
        later.tail.into_iter().for_each(|entry| self.push(entry));
    }

    /// Removes the entries for which `keep` is false. Pages that lose none stay as they are.
    pub fn retain(&mut self, mut keep: impl FnMut(&E) -> bool) {
        if let Some(body) = &mut self.body {
            Arc::make_mut(body).retain(&mut keep);
            self.body.take_if(|body| body.leaves.is_empty());
        }
        self.tail.retain(keep);
    }

    /// Each part from the one with the first key that is not `before`, and where in it to begin.
    fn parts_from(
        &self,
        before: impl Fn(&F::Key) -> bool,
    ) -> impl Iterator<Item = (Cow<'_, VecDeque<E>>, usize)> {
        let first = self.last_part_where(&before);
        (first..=self.pages()).map(move |part| {
            let entries = self.part(part);
            let skipped =
                if part == first { entries.partition_point(|it| before(F::key_of(it))) } else { 0 };
            (entries, skipped)
        })
    }

    /// Copies of the entries from the first whose key is not `before`.
    pub fn copies_from(&self, before: impl Fn(&F::Key) -> bool) -> impl Iterator<Item = E> {
        let parts = self.parts_from(before);
        parts.flat_map(|(entries, first)| (first..entries.len()).map(move |at| entries[at].clone()))
    }

    /// Shows `visit` the entries from the first whose key is not `before`, for as long as it says so.
    pub fn visit_from(&self, before: impl Fn(&F::Key) -> bool, mut visit: impl FnMut(&E) -> bool) {
        self.parts_from(before).all(|(entries, first)| entries.range(first..).all(&mut visit));
    }

    /// All entries. It reads one page at a time.
    pub fn into_entries(self) -> impl Iterator<Item = E> + use<E, F> {
        let leaves = self.body.into_iter().flat_map(|body| Arc::unwrap_or_clone(body).leaves);
        leaves.flat_map(|(_, leaf)| leaf.into_entries()).chain(self.tail)
    }

    /// All entries side by side in memory, where they stay until [`scatter`](Self::scatter).
    pub fn gather(&mut self) -> &[E] {
        if self.body.is_some() {
            let mut all = VecDeque::with_capacity(self.len());
            all.extend(std::mem::take(self).into_entries());
            self.tail = all;
        }
        self.tail.make_contiguous()
    }

    /// Divides entries that were gathered into pages again.
    pub fn scatter(&mut self) {
        if self.tail.len() > 2 * entries_per_page(&self.tail) {
            self.seal(1);
        }
    }
}
