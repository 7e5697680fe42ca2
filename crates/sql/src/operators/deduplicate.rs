//! The first row of each key in time.

use std::ops::Range;

use chainring_chain::Fallible;
use chainring_operators::keyed::{Clock, Wakes};

use super::keyed::{Input, Output, Rows, TableLogic, TimeColumn};
use crate::data::{Packed, RowKind};

/// In event time it waits for the watermark, so that what it emits is final.
pub struct KeepFirst {
    pub time: TimeColumn,
    pub payload: Range<usize>,
}

impl TableLogic for KeepFirst {
    /// The earliest row so far with its time, until it has been emitted.
    type State = Option<(i64, Packed)>;
    const GROUPS: bool = false;

    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event).filter(|event| *event == self.time.clock())
    }

    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        self.time.of(input, row)
    }

    /// A duplicate of a row that has been emitted is no loss.
    fn is_late(&self, state: Option<&Self::State>, _: i64, _: i64) -> bool {
        !matches!(state, Some(None))
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        if state
            .as_ref()
            .is_some_and(|first| first.as_ref().is_none_or(|(time, _)| *time <= rows.time))
        {
            return Ok(Wakes::Same);
        }
        *state = Some(Some((rows.time, out.pack(rows.input, rows.only().0, self.payload.clone()))));
        if let TimeColumn::Processing = self.time {
            self.on_wake(rows.time, state, out)?;
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, first: &Self::State, clock: Clock) -> Option<i64> {
        first.as_ref().map(|(time, _)| *time).filter(|_| clock == Clock::Event)
    }

    fn on_wake(
        &self,
        _: i64,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let first = state.as_mut().and_then(Option::take);
        first.into_iter().for_each(|(_, row)| out.emit(RowKind::Insert, [row, Packed::default()]));
        Ok(())
    }

    fn expire(&self, state: &mut Option<Self::State>) {
        state.take_if(|waiting| waiting.is_none());
    }
}
