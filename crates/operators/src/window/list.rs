//! The windows of one key: finds, makes and merges them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Timing;
use super::sorted::{Place, SortedList};

/// In order of end and then of start, so the closed ones come first.
pub(super) type WindowList<A> = SortedList<Entry<A>>;

/// One window.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry<A> {
    pub start: i64,
    pub end: i64,
    pub status: Status,
    pub acc: A,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    /// Open, with records that no result has covered.
    Changed,
    /// Open, and unchanged since its early result.
    Shown,
    /// Kept for late records only.
    Closed,
}

/// What becomes of a session's accumulator as records come.
pub(super) enum Growth<A> {
    /// Its window has become longer.
    Extended,
    /// It has reached a later session, which had this.
    Merged(A),
}

impl<A> WindowList<A> {
    pub(super) fn first_open(&self) -> Place {
        match self.front() {
            Some(first) if first.status != Status::Closed => Place::FIRST,
            _ => self.partition_point(|entry| entry.status == Status::Closed),
        }
    }

    /// When the next window closes or is forgotten.
    pub(super) fn next_due(&self, timing: &Timing) -> Option<i64> {
        let expiry = self.front().map(|entry| timing.expires(entry.end));
        let close = self.get(self.first_open()).map(|entry| timing.closes(entry.end));
        expiry.into_iter().chain(close).min()
    }

    /// The window among the last few that has `time`, if windows do not overlap. It needs no division.
    #[inline]
    pub(super) fn recent(&mut self, time: i64) -> Option<&mut Entry<A>> {
        self.tail_mut().take(4).find(|entry| entry.start <= time).filter(|entry| time < entry.end)
    }

    /// Where this window is, or would be.
    pub(super) fn place_of(&self, window: &Range<i64>) -> Place {
        self.partition_point(|entry| (entry.end, entry.start) < (window.end, window.start))
    }

    /// Finds or makes a window.
    pub(super) fn window(&mut self, window: Range<i64>, create: impl FnOnce() -> A) -> Place {
        match self.place_of(&window) {
            at if self.get(at).is_some_and(|entry| window == (entry.start..entry.end)) => at,
            at => self.insert_new(at, window, create()),
        }
    }

    fn insert_new(&mut self, at: Place, Range { start, end }: Range<i64>, acc: A) -> Place {
        self.insert(at, Entry { start, end, status: Status::Changed, acc })
    }

    /// The first session that `window` would become part of, or else where it would start its own.
    ///
    /// That is one which it overlaps or touches, if they are no longer than `longest` together.
    fn session_for(&self, window: &Range<i64>, longest: i64) -> Result<Place, Place> {
        let mut at = self.partition_point(|entry| {
            entry.end < window.start || entry.start.saturating_add(longest) <= window.start
        });
        // Sessions that were too long to merge may touch.
        if self.get(at).is_some_and(|entry| entry.end == window.start)
            && self.get(self.after(at)).is_some_and(|next| next.start == window.start)
        {
            at = self.after(at);
        }
        let fits = |entry: &Entry<A>| {
            entry.start <= window.end && entry.end <= window.start.saturating_add(longest)
        };
        if self.get(at).is_some_and(fits) { Ok(at) } else { Err(at) }
    }

    /// Whether `window` would become part of a session.
    pub(super) fn touches(&self, window: &Range<i64>, longest: i64) -> bool {
        self.session_for(window, longest).is_ok()
    }

    /// Where `window` would end as a session of its own.
    pub(super) fn end_alone(&self, window: &Range<i64>, longest: i64) -> i64 {
        let next = self.session_for(window, longest).err().and_then(|at| self.get(at));
        window.end.min(next.map_or(i64::MAX, |next| next.start))
    }

    /// Makes the session that has `window`, out of all that it touches. It ends `longest` after its
    /// start at the latest, or where the next one starts if the two would be longer than that.
    pub(super) fn session(
        &mut self,
        window: Range<i64>,
        longest: i64,
        create: impl FnOnce() -> A,
        mut grow: impl FnMut(&mut Entry<A>, Growth<A>),
    ) -> Place {
        let found = self.session_for(&window, longest);
        let at = found.unwrap_or_else(|at| self.insert_new(at, window.clone(), create()));
        let first = self.get(at).expect("it was found or made");
        let (before, start) = (first.start..first.end, first.start.min(window.start));
        let limit = start.saturating_add(longest);
        let mut end = window.end.min(limit).max(if found.is_ok() { first.end } else { start });
        let mut later = Vec::new();
        while let Some(next) = self.get(self.after(at)).filter(|next| next.start <= end) {
            if next.end > limit {
                end = next.start;
                break;
            }
            end = end.max(next.end);
            later.extend(self.remove(self.after(at)));
        }
        let entry = self.get_mut(at).expect("it is before those that were removed");
        (entry.start, entry.end) = (start, end);
        if later.is_empty() && found.is_ok() && before != (start..end) {
            grow(entry, Growth::Extended);
        }
        later.into_iter().for_each(|later| grow(entry, Growth::Merged(later.acc)));
        at
    }
}
