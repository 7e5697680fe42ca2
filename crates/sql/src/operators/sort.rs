//! `ORDER BY` without a limit, and `LIMIT` without an order.

use std::ops::Range;

use chainring_chain::state::paged::Bag;
use chainring_chain::{END_OF_TIME, Fallible};
use chainring_operators::keyed::{Clock, Wakes};

use super::keyed::{Output, Rows, TableLogic};
use crate::data::{Packed, RowKind, SortOrder};

/// How many distinct rows one wake emits, so that the operator can yield in between.
const ROWS_PER_WAKE: usize = 256;

/// Applies a bounded changelog, and at its end emits the table that is left, in order.
pub struct Sort {
    pub order: Vec<(usize, SortOrder)>,
    pub payload: Range<usize>,
}

impl TableLogic for Sort {
    type State = Bag<(Packed, Packed)>;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let table = state.get_or_insert_default();
        for (row, kind) in rows.iter() {
            let key = out.sort_key(rows.input, row, &self.order, None);
            table.add((key, out.pack(rows.input, row, self.payload.clone())), kind.weight());
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, _: &Self::State, clock: Clock) -> Option<i64> {
        (clock == Clock::Event).then_some(END_OF_TIME)
    }

    fn on_wake(
        &self,
        _: i64,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        for ((_, row), count) in
            std::iter::from_fn(|| state.as_mut()?.pop_first_if(|_| true)).take(ROWS_PER_WAKE)
        {
            (0..count).for_each(|_| out.emit(RowKind::Insert, [row.clone(), Packed::default()]));
        }
        state.take_if(|table| table.is_empty());
        Ok(())
    }
}

/// Passes on the rows of an append-only input that come at these places.
pub struct Limit {
    pub wanted: Range<usize>,
    pub payload: Range<usize>,
}

impl TableLogic for Limit {
    type State = usize;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<usize>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let seen = state.get_or_insert(0);
        for (_, (row, kind)) in
            (*seen..self.wanted.end).zip(rows.iter()).filter(|(at, _)| *at >= self.wanted.start)
        {
            let payload = out.pack(rows.input, row, self.payload.clone());
            out.emit(kind, [payload, Packed::default()]);
        }
        *seen += rows.rows.len();
        Ok(Wakes::Same)
    }
}
