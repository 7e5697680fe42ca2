//! The pages of a long sequence, and which of them leave memory when that is short.

use std::collections::VecDeque;
use std::sync::Arc;

use super::leaf::Leaf;
use super::{Fence, Pager, entries_per_page, is_full};
use crate::{Data, Permanent, raise};

/// How many pages are looked at for one that can leave memory.
const SEARCHED: usize = 16;

#[derive(Clone)]
pub(super) struct Body<E, F> {
    /// None of them is empty.
    pub leaves: VecDeque<(F, Arc<Leaf<E>>)>,
    /// The entries of all.
    pub len: usize,
    /// Where the search for a page that can leave goes on.
    hand: usize,
    /// About the place of the page that came into memory last.
    latest: usize,
}

impl<E, F> Default for Body<E, F> {
    fn default() -> Self {
        Self { leaves: VecDeque::new(), len: 0, hand: 0, latest: 0 }
    }
}

impl<E: Data, F: Fence<E>> Body<E, F> {
    /// Adds one or more entries at the end, as pages.
    pub fn push(&mut self, mut entries: VecDeque<E>) {
        let per_page = entries_per_page(&entries);
        while entries.len() > 2 * per_page {
            self.push_page(entries.drain(..per_page).collect());
        }
        entries.shrink_to_fit();
        self.push_page(entries);
    }

    fn push_page(&mut self, entries: VecDeque<E>) {
        self.len += entries.len();
        self.leaves.push_back((F::of(&entries[0]), Leaf::of(entries)));
        self.make_room(self.leaves.len() - 1, usize::MAX);
    }

    pub fn append(&mut self, mut later: Self) {
        self.len += later.len;
        self.leaves.append(&mut later.leaves);
    }

    pub fn change<R>(
        &mut self,
        page: usize,
        is_due: bool,
        change: impl FnOnce(&mut VecDeque<E>) -> R,
    ) -> R {
        if !self.leaves[page].1.is_resident() {
            let latest = std::mem::replace(&mut self.latest, page);
            self.make_room(latest, page);
        }
        let (fence, leaf) = &mut self.leaves[page];
        let before = leaf.len();
        let (result, first, half) = Leaf::change(leaf, |entries| {
            let result = change(entries);
            let half = is_full(entries, before, is_due).then(|| {
                let half = entries.split_off(entries.len() / 2);
                entries.shrink_to_fit();
                half
            });
            (result, entries.front().map(F::of), half)
        });
        self.len = self.len + leaf.len() + half.as_ref().map_or(0, VecDeque::len) - before;
        match first {
            Some(first) => *fence = first,
            None => drop(self.leaves.remove(page)),
        }
        if let Some(half) = half {
            self.leaves.insert(page + 1, (F::of(&half[0]), Leaf::of(half)));
            self.latest += usize::from(self.latest > page);
            self.make_room(page + 1, page);
        }
        result
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&E) -> bool) {
        let (leaves, mut survivors) = (std::mem::take(self).leaves, VecDeque::new());
        for (fence, leaf) in leaves {
            let entries = leaf.read().unwrap_or_else(|error| raise(Permanent::new(error)));
            let kept = Vec::from_iter(entries.iter().map(&mut keep));
            let is_whole = kept.iter().all(|is_kept| *is_kept);
            if !is_whole {
                survivors.extend(entries.iter().zip(kept).filter(|it| it.1).map(|it| it.0.clone()));
            }
            // What is left of neighbouring pages is put together.
            if !survivors.is_empty()
                && (is_whole || survivors.len() >= entries_per_page(&survivors))
            {
                self.push(std::mem::take(&mut survivors));
            }
            drop(entries);
            if is_whole {
                self.len += leaf.len();
                self.leaves.push_back((fence, leaf));
            }
        }
        if !survivors.is_empty() {
            self.push(survivors);
        }
    }

    /// If memory is short, has a page leave it: any that is found quickly, or else `otherwise`.
    /// So few pages are in memory then, and the same ones may as well stay.
    fn make_room(&mut self, otherwise: usize, spared: usize) {
        let Some(pager) = Pager::current().filter(|pager| pager.is_short()) else { return };
        let count = self.leaves.len();
        let mut searched = (1..=SEARCHED).map(|step| (self.hand + step) % count);
        let can_leave =
            |at: &usize| *at != spared && self.leaves.get(*at).is_some_and(|it| it.1.is_resident());
        let found = searched.find(can_leave);
        self.hand = found.unwrap_or((self.hand + SEARCHED) % count);
        if let Some(page) = found.or(Some(otherwise).filter(can_leave)) {
            Leaf::release::<F>(&mut self.leaves[page].1, &pager);
        }
    }
}
