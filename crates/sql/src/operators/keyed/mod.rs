//! What a stateful operator is written against: the rows of one key, its state, and its output.

mod operator;

use std::ops::Range;

use chainring_chain::{Data, Fallible, NO_TIME, Permanent};
use chainring_operators::keyed::{Clock, Scope, Wakes};
pub use operator::{Layout, open_keyed};
use serde::{Deserialize, Serialize};

use crate::data::{Chunk, Column, Packed, RowKind, SortOrder, pack_sorted};

/// What a stateful SQL operator does with one key. The key is the first columns of each input.
pub trait TableLogic: Send + Sync + 'static {
    /// Its stored form is fixed for ever.
    type State: Data;

    /// Whether it takes a batch's rows of one key and [time](Self::time_of) together. It can then
    /// emit only their net change, with no wait.
    const GROUPS: bool;

    /// See [`TimeRules::clock`].
    fn clock(&self) -> Option<Clock> {
        None
    }

    /// The time by which a row is judged to be late.
    fn time_of(&self, _input: &Input, _row: usize) -> Fallible<i64> {
        Ok(NO_TIME)
    }

    fn is_late(&self, _state: Option<&Self::State>, _time: i64, _watermark: i64) -> bool {
        false
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes>;

    fn next_wake(&self, _state: &Self::State, _clock: Clock) -> Option<i64> {
        None
    }

    fn on_wake(
        &self,
        _time: i64,
        _state: &mut Option<Self::State>,
        _out: &mut Output<'_, '_>,
    ) -> Fallible {
        Ok(())
    }

    /// Drops what the time-to-live applies to, which rows that wait for the watermark are not.
    fn expire(&self, state: &mut Option<Self::State>) {
        *state = None;
    }
}

/// The time attribute that an operator goes by.
#[derive(Clone, Copy, Debug)]
pub enum TimeColumn {
    Event(usize),
    Processing,
}

impl TimeColumn {
    pub fn clock(self) -> Clock {
        if let Self::Event(_) = self { Clock::Event } else { Clock::Processing }
    }

    /// In processing time a row has none until it is processed.
    #[inline]
    pub fn of(self, input: &Input, row: usize) -> Fallible<i64> {
        let Self::Event(column) = self else { return Ok(NO_TIME) };
        input.columns[column].int(row).ok_or_else(|| {
            Permanent::new("a row's time attribute is NULL, as on the padded side of an outer join")
                .into()
        })
    }
}

/// The batch at hand.
#[derive(Default)]
pub struct Input {
    /// 0, or 1 for the right side of a join.
    pub side: usize,
    pub columns: Vec<Column>,
    chunk: Chunk,
    /// The rows, group after group.
    order: Vec<u32>,
}

/// Rows of one key, in order.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub input: &'a Input,
    pub rows: &'a [u32],
    /// Their [time](TableLogic::time_of).
    pub time: i64,
}

impl Rows<'_> {
    pub fn iter(self) -> impl DoubleEndedIterator<Item = (usize, RowKind)> + Clone {
        self.rows.iter().map(|row| (*row as usize, self.input.chunk.kind(*row as usize)))
    }

    /// The only row, for a logic that does not group.
    pub fn only(self) -> (usize, RowKind) {
        (self.rows[0] as usize, self.input.chunk.kind(self.rows[0] as usize))
    }
}

/// A row of the output, in two parts. An empty part is all `NULL`s.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change(RowKind, [Packed; 2]);

/// The key at hand, the clocks, and where rows go.
pub struct Output<'a, 'scope> {
    scope: &'a mut Scope<'scope, Packed, Change>,
    scratch: &'a mut Vec<u8>,
}

impl Output<'_, '_> {
    pub fn key(&self) -> Packed {
        self.scope.key().clone()
    }

    pub fn watermark(&self) -> i64 {
        self.scope.watermark()
    }

    pub fn now(&self) -> i64 {
        self.scope.now()
    }

    /// The time of these rows by this attribute.
    pub fn time(&self, rows: Rows<'_>, column: TimeColumn) -> i64 {
        if let TimeColumn::Event(_) = column { rows.time } else { self.now() }
    }

    #[inline]
    pub fn emit(&mut self, kind: RowKind, parts: [Packed; 2]) {
        self.scope.emit(Change(kind, parts));
    }

    /// Emits what turns one row into another. Either may be absent.
    pub fn replace(&mut self, old: Option<[Packed; 2]>, new: Option<[Packed; 2]>) {
        match (old, new) {
            (Some(old), Some(new)) if old != new => {
                self.emit(RowKind::UpdateBefore, old);
                self.emit(RowKind::UpdateAfter, new);
            }
            (Some(old), None) => self.emit(RowKind::Delete, old),
            (None, Some(new)) => self.emit(RowKind::Insert, new),
            _ => {}
        }
    }

    /// What `write` appends to an empty buffer.
    #[inline]
    pub fn packed(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Fallible) -> Fallible<Packed> {
        self.scratch.clear();
        write(self.scratch).map(|()| Packed::from(&self.scratch[..]))
    }

    /// Some columns of a row.
    #[inline]
    pub fn pack(&mut self, input: &Input, row: usize, columns: Range<usize>) -> Packed {
        self.scratch.clear();
        input.columns[columns].iter().for_each(|column| column.pack(row, self.scratch));
        Packed::from(&self.scratch[..])
    }

    /// Bytes that sort as the row does by these columns, and then by `tie`.
    #[inline]
    pub fn sort_key(
        &mut self,
        input: &Input,
        row: usize,
        order: &[(usize, SortOrder)],
        tie: Option<i64>,
    ) -> Packed {
        self.scratch.clear();
        for (column, order) in order {
            pack_sorted(&input.columns[*column].get(row), *order, self.scratch);
        }
        tie.inspect(|tie| crate::data::pack(&(*tie).into(), self.scratch));
        Packed::from(&self.scratch[..])
    }
}
