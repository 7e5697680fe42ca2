//! The first rows of each key in some order: top-N, `ORDER BY … LIMIT`, and keeping the last row.

use std::cmp::Ordering;
use std::ops::Range;

use chainring_chain::Fallible;
use chainring_chain::state::paged::Bag;
use chainring_operators::keyed::Wakes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::keyed::{Output, Rows, TableLogic};
use super::window::Content;
use crate::data::{Packed, RowKind, SortOrder, Value};

/// Up to this many rows, comparing a key's top before and after a batch is cheap.
const COMPARED_ROWS: usize = 64;

/// Which of two rows that the order does not tell apart comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    Earlier,
    Later,
    /// For an updating input. All rows are then kept, as any may yet move up.
    ByValue,
}

/// It emits the payload, and then the row's number if that is wanted.
pub struct Rank {
    pub order: Vec<(usize, SortOrder)>,
    pub payload: Range<usize>,
    /// Counted from 0.
    pub wanted: Range<usize>,
    pub is_numbered: bool,
    pub ties: Ties,
}

/// Its sort key, and its payload.
type Entry = (Packed, Packed);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ranking {
    entries: Bag<Entry>,
    /// How many rows have got in.
    admitted: i64,
}

/// The entries that are wanted, in order.
type Top = SmallVec<[Entry; 2]>;

impl Rank {
    /// The sort key, place and kind of each row that can yet be wanted. Only these get packed.
    #[inline]
    fn admit(
        &self,
        ranking: &mut Ranking,
        rows: Rows<'_>,
        out: &mut Output<'_, '_>,
    ) -> SmallVec<[(Packed, usize, RowKind); 4]> {
        let limit = if self.ties == Ties::ByValue { usize::MAX } else { self.wanted.end };
        let is_full = ranking.entries.len() >= limit;
        let last = is_full.then(|| ranking.entries.last_where(|_| true, |(key, _), _| key.clone()));
        let (mut cutoff, mut admitted) = (last.map(Option::unwrap_or_default), SmallVec::new());
        let keep_best = |admitted: &mut SmallVec<[(Packed, _, _); 4]>| {
            let worst = admitted.select_nth_unstable_by(limit, |a, b| a.0.cmp(&b.0)).1.0.clone();
            admitted.truncate(limit);
            worst
        };
        for (row, kind) in rows.iter() {
            let tie = match self.ties {
                Ties::Earlier => Some(ranking.admitted),
                Ties::Later => Some(-ranking.admitted),
                Ties::ByValue => None,
            };
            let key = out.sort_key(rows.input, row, &self.order, tie);
            if cutoff.as_ref().is_some_and(|cutoff| *cutoff < key) {
                continue;
            }
            ranking.admitted += 1;
            if limit == 1 {
                cutoff = Some(key.clone());
                admitted.clear();
            }
            admitted.push((key, row, kind));
            if admitted.len() / 2 > limit {
                cutoff = Some(keep_best(&mut admitted));
            }
        }
        if admitted.len() > limit {
            keep_best(&mut admitted);
        }
        admitted
    }

    /// Gives the entry that drops out.
    fn apply(&self, ranking: &mut Ranking, entry: Entry, kind: RowKind) -> Option<Entry> {
        // First, so that a full ranking needs no more room.
        let is_full = self.ties != Ties::ByValue && ranking.entries.len() >= self.wanted.end;
        let is_better = |(last, _): &Entry, _: &i64| entry.0 < *last;
        if is_full && ranking.entries.last_where(|_| true, is_better) != Some(true) {
            return Some(entry);
        }
        let dropped = is_full.then(|| ranking.entries.pop_last()).flatten();
        ranking.entries.add(entry, kind.weight());
        dropped.map(|(entry, _)| entry)
    }

    fn top(&self, ranking: &Ranking) -> Top {
        let room = self.wanted.len().min(ranking.entries.len());
        let (mut top, mut place) = (Top::with_capacity(room), 0);
        ranking.entries.visit_from(
            |_| false,
            |entry, copies| {
                let places =
                    place.max(self.wanted.start)..self.wanted.end.min(place + *copies as usize);
                places.for_each(|_| top.push(entry.clone()));
                place += *copies as usize;
                place < self.wanted.end
            },
        );
        top
    }

    /// The second part of the row at this place among the wanted ones.
    fn number(&self, index: usize) -> Packed {
        match self.is_numbered {
            true => Packed::of_int((self.wanted.start + index + 1) as i64),
            false => Packed::default(),
        }
    }

    fn emit_changes(&self, before: &[Entry], after: &[Entry], out: &mut Output<'_, '_>) {
        fn parts<'a>(entry: Option<&'a Entry>, number: &'a [u8]) -> Option<[&'a [u8]; 2]> {
            entry.map(|(_, payload)| [payload, number])
        }
        if self.is_numbered || self.wanted.len() == 1 {
            for index in 0..before.len().max(after.len()) {
                let (old, new) = (before.get(index), after.get(index));
                // A row that has kept its place need not be read.
                if self.ties == Ties::ByValue || old.map(|it| &it.0) != new.map(|it| &it.0) {
                    let number = self.number(index);
                    out.replace(parts(old, &number), parts(new, &number));
                }
            }
            return;
        }
        let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
        let mut arrived = Vec::new();
        loop {
            let order = match (before.peek(), after.peek()) {
                (None, None) => break,
                (Some(old), Some(new)) => old.cmp(new),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            match (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge())) {
                // A row that has only moved must be retracted before it comes again.
                (None, new) => arrived.push(new),
                (old, new) => out.replace(parts(old, &[]), parts(new, &[])),
            }
        }
        arrived.into_iter().for_each(|new| out.replace(None, parts(new, &[])));
    }
}

impl TableLogic for Rank {
    type State = Ranking;
    const GROUPS: bool = true;

    fn prefetch(ranking: &Ranking) {
        ranking.entries.prefetch();
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Ranking>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let ranking = state.get_or_insert_default();
        let admitted = self.admit(ranking, rows, out);
        let is_plain = self.ties != Ties::ByValue && !self.is_numbered && self.wanted.start == 0;
        let compares = !(admitted.is_empty() || is_plain && self.wanted.end > COMPARED_ROWS);
        let before = compares.then(|| self.top(ranking));
        for (key, row, kind) in admitted {
            let entry = (key, out.pack(rows.input, row, self.payload.clone()));
            let new = (!compares).then(|| entry.clone());
            let dropped = self.apply(ranking, entry, kind);
            if let Some(new) = new.filter(|new| dropped.as_ref().is_none_or(|it| it.0 != new.0)) {
                out.replace(dropped.map(|(_, payload)| [payload, Packed::default()]), None);
                out.emit(RowKind::Insert, [new.1, Packed::default()]);
            }
        }
        before.inspect(|before| self.emit_changes(before, &self.top(ranking), out));
        state.take_if(|ranking| ranking.entries.is_empty());
        Ok(Wakes::Same)
    }
}

impl Content for Rank {
    type Held = Ranking;

    fn add(&self, ranking: &mut Ranking, rows: Rows<'_>, out: &mut Output<'_, '_>) -> Fallible {
        for (key, row, kind) in self.admit(ranking, rows, out) {
            self.apply(ranking, (key, out.pack(rows.input, row, self.payload.clone())), kind);
        }
        Ok(())
    }

    fn emit(&self, ranking: &Ranking, _: &[Value<'_>; 3], out: &mut Output<'_, '_>) -> Fallible {
        let wanted = ranking.entries.copies().take(self.wanted.end).skip(self.wanted.start);
        for (index, (_, payload)) in wanted.enumerate() {
            out.emit(RowKind::Insert, [payload, self.number(index)]);
        }
        Ok(())
    }
}
