//! The first rows of each key in some order: top-N, `ORDER BY … LIMIT`, and keeping the last row.

use std::cmp::Ordering;
use std::ops::Range;

use chainring_chain::Fallible;
use chainring_chain::state::paged::Bag;
use chainring_operators::keyed::Wakes;
use serde::{Deserialize, Serialize};

use super::keyed::{Input, Output, Rows, TableLogic};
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

impl Rank {
    /// The row as an entry, unless it can never be wanted.
    #[inline]
    fn admit(
        &self,
        ranking: &mut Ranking,
        input: &Input,
        row: usize,
        out: &mut Output<'_, '_>,
    ) -> Option<Entry> {
        let tie = match self.ties {
            Ties::Earlier => Some(ranking.admitted),
            Ties::Later => Some(-ranking.admitted),
            Ties::ByValue => None,
        };
        let key = out.sort_key(input, row, &self.order, tie);
        let is_full = tie.is_some() && ranking.entries.len() >= self.wanted.end;
        if is_full
            && ranking.entries.last_where(|_| true, |(last, _), _| *last < key).unwrap_or(true)
        {
            return None;
        }
        ranking.admitted += 1;
        Some((key, out.pack(input, row, self.payload.clone())))
    }

    /// Gives the entry that drops out.
    fn apply(&self, ranking: &mut Ranking, entry: Entry, kind: RowKind) -> Option<Entry> {
        ranking.entries.add(entry, kind.weight());
        let is_over = self.ties != Ties::ByValue && ranking.entries.len() > self.wanted.end;
        is_over.then(|| ranking.entries.pop_last())?.map(|(entry, _)| entry)
    }

    fn top(&self, ranking: &Ranking) -> impl Iterator<Item = Entry> {
        ranking.entries.copies().take(self.wanted.end).skip(self.wanted.start)
    }

    fn parts(&self, (_, payload): Entry, index: usize) -> [Packed; 2] {
        let number = self
            .is_numbered
            .then(|| Packed::of([Value::Int((self.wanted.start + index + 1) as i64)]));
        [payload, number.unwrap_or_default()]
    }

    fn emit_changes(&self, before: Vec<Entry>, ranking: &Ranking, out: &mut Output<'_, '_>) {
        let (mut before, mut after) = (before.into_iter().peekable(), self.top(ranking).peekable());
        let mut arrived = Vec::new();
        for index in 0.. {
            let order = match (before.peek(), after.peek()) {
                (None, None) => break,
                _ if self.is_numbered || self.wanted.len() == 1 => Ordering::Equal,
                (Some(old), Some(new)) => old.cmp(new),
                (old, _) => {
                    if old.is_some() {
                        Ordering::Less
                    } else {
                        Ordering::Greater
                    }
                }
            };
            let (old, new) = (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge()));
            match (old, new) {
                (Some(old), Some(new)) if old.1 == new.1 => {}
                // A row that has only moved must be retracted before it comes again.
                (None, Some(new)) if order.is_gt() => arrived.push(self.parts(new, index)),
                (old, new) => out.replace(
                    old.map(|it| self.parts(it, index)),
                    new.map(|it| self.parts(it, index)),
                ),
            }
        }
        arrived.into_iter().for_each(|parts| out.emit(RowKind::Insert, parts));
    }
}

impl TableLogic for Rank {
    type State = Ranking;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Ranking>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (ranking, mut before) = (state.get_or_insert_default(), None);
        let is_plain = self.ties != Ties::ByValue && !self.is_numbered && self.wanted.start == 0;
        for (row, kind) in rows.iter() {
            let Some(entry) = self.admit(ranking, rows.input, row, out) else { continue };
            if is_plain && self.wanted.end > COMPARED_ROWS {
                let dropped = self.apply(ranking, entry.clone(), kind);
                out.replace(dropped.map(|it| self.parts(it, 0)), None);
                out.emit(RowKind::Insert, self.parts(entry, 0));
            } else {
                before.get_or_insert_with(|| self.top(ranking).collect());
                self.apply(ranking, entry, kind);
            }
        }
        before.into_iter().for_each(|before| self.emit_changes(before, ranking, out));
        state.take_if(|ranking| ranking.entries.is_empty());
        Ok(Wakes::Same)
    }
}

impl Content for Rank {
    type Held = Ranking;

    fn add(&self, ranking: &mut Ranking, rows: Rows<'_>, out: &mut Output<'_, '_>) -> Fallible {
        for (row, kind) in rows.iter() {
            self.admit(ranking, rows.input, row, out)
                .and_then(|entry| self.apply(ranking, entry, kind));
        }
        Ok(())
    }

    fn emit(&self, ranking: &Ranking, _: &[Value<'_>; 3], out: &mut Output<'_, '_>) -> Fallible {
        self.top(ranking)
            .enumerate()
            .for_each(|(index, entry)| out.emit(RowKind::Insert, self.parts(entry, index)));
        Ok(())
    }
}
