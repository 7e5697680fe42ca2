//! What a stateful operator is written against: the rows of one key, its state, and its output.

mod groups;
mod operator;
mod output;

use chainring_chain::{BoxError, Data, Fallible, NO_TIME, Permanent};
use chainring_operators::keyed::{Clock, Wakes};
pub use operator::{Layout, open_keyed};
pub use output::Output;

use crate::data::{Chunk, Column, RowKind};

/// What a stateful SQL operator does with one key. The key is the first columns of each input.
pub trait TableLogic: Send + Sync + 'static {
    /// Its stored form is fixed for ever.
    type State: Data;

    /// Whether it takes a batch's rows of one key and [time](Self::time_of) together. It can then
    /// emit only their net change, with no wait.
    const GROUPS: bool;

    /// Whether it takes the rows of a side together at a parallelism above 1. That changes the order
    /// between keys, which a shuffle has lost anyway.
    fn groups_after_shuffle(&self, _side: usize) -> bool {
        false
    }

    /// See [`TimeRules::clock`].
    fn clock(&self) -> Option<Clock> {
        None
    }

    /// The time by which a row is judged to be late.
    fn time_of(&self, _input: &Input, _row: usize) -> Fallible<i64> {
        Ok(NO_TIME)
    }

    /// The [time](Self::time_of) of each row.
    fn times(&self, input: &Input) -> Fallible<Vec<i64>> {
        input.each_row(|row| self.time_of(input, row))
    }

    /// See [`Logic::prefetch`](chainring_operators::keyed::Logic::prefetch).
    fn prefetch(_state: &Self::State) {}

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
    #[inline(always)]
    pub fn of(self, input: &Input, row: usize) -> Fallible<i64> {
        let Self::Event(column) = self else { return Ok(NO_TIME) };
        input.columns[column].int(row).ok_or_else(no_time)
    }
}

#[cold]
fn no_time() -> BoxError {
    Permanent::new("a row's time attribute is NULL, as on the padded side of an outer join").into()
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

impl Input {
    /// What `value_of` gives for each row.
    #[inline]
    pub fn each_row(&self, mut value_of: impl FnMut(usize) -> Fallible<i64>) -> Fallible<Vec<i64>> {
        let mut values = vec![0; self.chunk.rows()];
        for (row, value) in values.iter_mut().enumerate() {
            *value = value_of(row)?;
        }
        Ok(values)
    }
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
