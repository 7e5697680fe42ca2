//! The join of each left row with the version of the right table that held at its time.

use chainring_chain::{Fallible, NO_TIME};
use chainring_operators::keyed::{Clock, Wakes};
use serde::{Deserialize, Serialize};

use super::Join;
use crate::data::{Packed, RowKind};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};
use crate::operators::ordered_map::OrderedMap;

pub struct TemporalJoin {
    pub join: Join,
    /// The column of each side's event time.
    pub time: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// The left rows that wait for the watermark, by time and arrival.
    waiting: OrderedMap<(i64, u64), (RowKind, Packed)>,
    arrived: u64,
    /// The right row from each time on, or that there is none.
    versions: OrderedMap<i64, Option<Packed>>,
}

impl TemporalJoin {
    fn emit(
        &self,
        version: Option<Packed>,
        kind: RowKind,
        left: &Packed,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let mut joined = self.join.alone(0, left, false);
        self.join.partners(0, left, version.into_iter().zip([()]), |right, ()| {
            joined = Some([left.clone(), right])
        })?;
        joined.into_iter().for_each(|parts| out.emit(kind, parts));
        Ok(())
    }
}

impl History {
    /// When the oldest version stops being needed.
    fn superseded(&self) -> Option<i64> {
        let mut versions = self.versions.iter();
        let (first, row) = versions.next()?;
        if row.is_none() { Some(first) } else { versions.next().map(|(second, _)| second) }
    }
}

impl TableLogic for TemporalJoin {
    type State = History;
    const GROUPS: bool = false;

    /// A tombstone may have no time.
    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        let time = TimeColumn::Event(self.time).of(input, row);
        if input.side == 1 { Ok(time.unwrap_or(NO_TIME)) } else { time }
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<History>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let ((index, kind), side) = (rows.only(), rows.input.side);
        let row = self.join.payload(rows.input, index, out);
        match (side, kind) {
            (0, _) if self.join.has_null_key(rows.input, index) => {
                self.emit(None, kind, &row, out)?
            }
            (0, _) => {
                let history = state.get_or_insert_default();
                history.arrived += 1;
                history.waiting.insert((rows.time, history.arrived), (kind, row));
            }
            // The version that follows it says all that there is to say.
            (_, RowKind::UpdateBefore) => {}
            _ => {
                let versions = &mut state.get_or_insert_default().versions;
                let after_all = || {
                    versions
                        .last_where(|_| true, |time, _| *time)
                        .unwrap_or(NO_TIME)
                        .max(out.watermark())
                        + 1
                };
                let time = if rows.time == NO_TIME { after_all() } else { rows.time };
                versions.insert(time, kind.adds().then_some(row));
            }
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, history: &History, clock: Clock) -> Option<i64> {
        let waiting = history.waiting.first_key().map(|(time, _)| *time);
        waiting.into_iter().chain(history.superseded()).min().filter(|_| clock == Clock::Event)
    }

    fn on_wake(
        &self,
        time: i64,
        state: &mut Option<History>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let Some(history) = state else { return Ok(()) };
        while let Some(((at, _), (kind, left))) =
            history.waiting.pop_first_if(|(at, _)| *at <= time)
        {
            let version = history.versions.last_where(|since| *since <= at, |_, row| row.clone());
            self.emit(version.flatten(), kind, &left, out)?;
        }
        while history.superseded().is_some_and(|since| since <= time) {
            history.versions.pop_first_if(|_| true);
        }
        state.take_if(|history| history.waiting.is_empty() && history.versions.is_empty());
        Ok(())
    }

    fn expire(&self, state: &mut Option<History>) {
        state.take_if(|history| history.waiting.is_empty());
    }
}
