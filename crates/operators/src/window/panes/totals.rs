//! Each key's merge of the panes in the window that fires next: a queue made of two stacks.
//!
//! A key's window is `older` merged with `newer`. A pane that enters is merged into `newer`. A pane
//! that leaves knows what `older` is without it. Only when all older panes have left is everything
//! merged again, from a whole window of panes.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::pane::{Cell, Pane};
use crate::window::Aggregate;

/// By start.
pub(super) type PaneMap<Acc> = BTreeMap<i64, Pane<Acc>>;

/// It is never stored, since the next firing can make it from the panes.
pub(super) struct Totals<Acc> {
    by_slot: Vec<Total<Acc>>,
    /// All slots whose total has something, and some whose total has lost it.
    listed: Vec<u32>,
    /// Slots that have had a record in an older pane since that was merged.
    stale: Vec<u32>,
    span: Option<Span>,
    firing: Option<Firing>,
}

/// The older panes are in `start..split`, and the newer ones in `split..end`.
#[derive(Clone, Copy)]
struct Span {
    start: i64,
    split: i64,
    end: i64,
}

/// A window that has begun to fire. `listed` is compacted as it goes.
struct Firing {
    span: Span,
    /// How many of `listed` have been looked at, and how many of those stay.
    seen: usize,
    kept: usize,
}

#[derive(Clone)]
struct Total<Acc> {
    older: Option<Acc>,
    newer: Option<Acc>,
    is_listed: bool,
    is_stale: bool,
}

#[inline]
pub(super) fn merge<T, A: Aggregate<T>>(aggregate: &A, total: &mut Option<A::Acc>, part: &A::Acc) {
    match total {
        Some(total) => aggregate.merge(total, part),
        None => *total = Some(part.clone()),
    }
}

impl<Acc> Default for Totals<Acc> {
    fn default() -> Self {
        Self {
            by_slot: Vec::new(),
            listed: Vec::new(),
            stale: Vec::new(),
            span: None,
            firing: None,
        }
    }
}

impl<Acc: Clone> Totals<Acc> {
    pub fn grow(&mut self, slots: usize) {
        let empty = Total { older: None, newer: None, is_listed: false, is_stale: false };
        self.by_slot.resize(slots.max(self.by_slot.len()), empty);
    }

    /// The total of a key that is about to get something.
    #[inline]
    fn open(&mut self, slot: u32) -> &mut Total<Acc> {
        let total = &mut self.by_slot[slot as usize];
        if !std::mem::replace(&mut total.is_listed, true) {
            self.listed.push(slot);
        }
        total
    }

    /// Takes note of a record that has gone into a pane behind the watermark.
    pub fn add<T, A>(&mut self, aggregate: &A, slot: u32, time: i64, record: &T)
    where
        A: Aggregate<T, Acc = Acc>,
    {
        let Some(span) = self.span.filter(|it| (it.start..it.end).contains(&time)) else { return };
        let total = self.open(slot);
        if time >= span.split {
            aggregate.add(total.newer.get_or_insert_with(|| aggregate.create()), record);
        } else if !std::mem::replace(&mut total.is_stale, true) {
            self.stale.push(slot);
        }
    }

    /// Makes the totals those of `window`, unless that is firing already.
    pub fn begin_firing<T, A>(
        &mut self,
        aggregate: &A,
        panes: &mut PaneMap<Acc>,
        window: Range<i64>,
    ) where
        A: Aggregate<T, Acc = Acc>,
    {
        if self.firing.is_some() {
            return;
        }
        let split = match self.span.filter(|span| span.start == window.start) {
            Some(span) => {
                self.repair(aggregate, panes, span);
                for (_, pane) in panes.range(span.end..window.end) {
                    for Cell { slot, acc } in pane.cells.iter() {
                        merge(aggregate, &mut self.open(*slot).newer, acc);
                    }
                }
                span.split
            }
            None => {
                self.rebuild(aggregate, panes, window.clone());
                window.end
            }
        };
        let span = Span { start: window.start, split, end: window.end };
        self.firing = Some(Firing { span, seen: 0, kept: 0 });
    }

    /// Gives `fire` each key of the window that it has not had yet. If `fire` stops that, the
    /// answer is the slots that this call has given it.
    pub fn fire<T, A>(
        &mut self,
        aggregate: &A,
        mut fire: impl FnMut(u32, &Acc) -> ControlFlow<()>,
    ) -> Option<&[u32]>
    where
        A: Aggregate<T, Acc = Acc>,
    {
        let firing = self.firing.as_mut().expect("a firing has begun");
        let (first, mut kept) = (firing.kept, firing.kept);
        for seen in firing.seen..self.listed.len() {
            let slot = self.listed[seen];
            let total = &mut self.by_slot[slot as usize];
            let mut both;
            let merged = match (&total.older, &total.newer) {
                (Some(older), Some(newer)) => {
                    both = older.clone();
                    aggregate.merge(&mut both, newer);
                    &both
                }
                (Some(only), None) | (None, Some(only)) => only,
                (None, None) => {
                    total.is_listed = false;
                    continue;
                }
            };
            let flow = fire(slot, merged);
            self.listed[kept] = slot;
            kept += 1;
            if flow.is_break() {
                (firing.seen, firing.kept) = (seen + 1, kept);
                return Some(&self.listed[first..kept]);
            }
        }
        self.listed.truncate(kept);
        None
    }

    /// Moves on by `slide`, once the window has fired for all keys.
    pub fn end_firing(&mut self, panes: &mut PaneMap<Acc>, slide: i64) {
        let Span { start: left, split, end } = self.firing.take().expect("a firing has begun").span;
        let start = left + slide;
        for (_, pane) in panes.range_mut(left..start) {
            for (cell, later) in pane.cells.iter().zip(std::mem::take(&mut pane.later)) {
                self.by_slot[cell.slot as usize].older = later;
            }
        }
        self.span = Some(Span { start, split, end });
        // A newer pane has left, and nothing can be taken out of `newer`.
        if start > split {
            self.clear();
        }
    }

    fn clear(&mut self) {
        for slot in &self.listed {
            let total = &mut self.by_slot[*slot as usize];
            (total.older, total.newer, total.is_stale) = (None, None, false);
        }
        self.stale.clear();
        self.span = None;
    }

    fn rebuild<T, A>(&mut self, aggregate: &A, panes: &mut PaneMap<Acc>, window: Range<i64>)
    where
        A: Aggregate<T, Acc = Acc>,
    {
        self.clear();
        for (_, pane) in panes.range_mut(window).rev() {
            pane.later.clear();
            pane.later.reserve_exact(pane.cells.len());
            for Cell { slot, acc } in pane.cells.iter() {
                let older = &mut self.open(*slot).older;
                pane.later.push(older.clone());
                merge(aggregate, older, acc);
            }
        }
        // So that firings go through the keys' memory in order.
        self.listed.sort();
    }

    /// Does for the stale keys alone what `rebuild` does.
    fn repair<T, A>(&mut self, aggregate: &A, panes: &mut PaneMap<Acc>, span: Span)
    where
        A: Aggregate<T, Acc = Acc>,
    {
        if self.stale.is_empty() {
            return;
        }
        for slot in &self.stale {
            let total = &mut self.by_slot[*slot as usize];
            (total.older, total.is_stale) = (None, false);
        }
        for (_, pane) in panes.range_mut(span.start..span.split).rev() {
            pane.later.resize(pane.cells.len(), None);
            for slot in &self.stale {
                let Some(place) = pane.place(*slot) else { continue };
                let older = &mut self.by_slot[*slot as usize].older;
                pane.later[place as usize].clone_from(older);
                merge(aggregate, older, &pane.cells.get(place).acc);
            }
        }
        self.stale.clear();
    }
}
