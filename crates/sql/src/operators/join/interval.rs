//! The join of rows whose times are close, which forgets each row once no partner can come.

use std::ops::RangeInclusive;

use chainring_chain::Fallible;
use chainring_operators::keyed::{Clock, Wakes};
use serde::{Deserialize, Serialize};

use super::{Join, ordered};
use crate::data::{Packed, RowKind};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};
use crate::operators::ordered_map::OrderedMap;

/// As in Flink, a row behind the watermark still meets the partners that are kept.
pub struct IntervalJoin {
    pub join: Join,
    pub time: TimeColumn,
    /// Of the right row's time from the left's.
    pub offsets: RangeInclusive<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sides {
    /// By time and arrival, each row and whether it has had a partner.
    rows: [OrderedMap<(i64, u64), (Packed, bool)>; 2],
    arrived: u64,
}

impl IntervalJoin {
    /// The times of the partners of a row.
    fn reach(&self, side: usize, time: i64) -> RangeInclusive<i64> {
        let (low, high) = (*self.offsets.start(), *self.offsets.end());
        if side == 0 { time + low..=time + high } else { time - high..=time - low }
    }

    fn expiry(&self, side: usize, time: i64) -> i64 {
        self.reach(side, time).end() + 1
    }

    /// How long after its time a row can still be emitted.
    pub fn delay(&self) -> i64 {
        self.expiry(0, 0).max(self.expiry(1, 0)).max(0)
    }
}

impl TableLogic for IntervalJoin {
    type State = Sides;
    const GROUPS: bool = false;

    fn clock(&self) -> Option<Clock> {
        Some(self.time.clock())
    }

    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        self.time.of(input, row)
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Sides>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (join, side, time) = (&self.join, rows.input.side, out.time(rows, self.time));
        let row = join.payload(rows.input, rows.only().0, out);
        if join.has_null_key(rows.input, rows.only().0) {
            out.replace(None, join.alone(side, &row, false));
            return Ok(Wakes::Same);
        }
        let Sides { rows: [left, right], arrived } = state.get_or_insert_default();
        let ([own, others], reach) = (ordered(side, left, right), self.reach(side, time));
        let within = others
            .iter_from(|(time, _)| time < reach.start())
            .take_while(|((time, _), _)| time <= reach.end());
        let (mut has_partner, mut newly_paired) = (false, Vec::new());
        join.partners(
            side,
            &row,
            within.map(|(key, (other, had))| (other, (key, had))),
            |other, (key, had_partner)| {
                has_partner = true;
                newly_paired.extend(
                    (!had_partner && join.kind.tracks(1 - side)).then(|| (key, other.clone())),
                );
                out.emit(RowKind::Insert, ordered(side, row.clone(), other));
            },
        )?;
        newly_paired.into_iter().for_each(|(key, other)| others.insert(key, (other, true)));
        *arrived += 1;
        own.insert((time, *arrived), (row, has_partner));
        if self.time.clock() == Clock::Event && self.expiry(side, time) <= out.watermark() {
            self.on_wake(out.watermark(), state, out)?;
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, sides: &Sides, clock: Clock) -> Option<i64> {
        let expiry =
            |side: usize| sides.rows[side].first_key().map(|(time, _)| self.expiry(side, *time));
        expiry(0).into_iter().chain(expiry(1)).min().filter(|_| clock == self.time.clock())
    }

    fn on_wake(&self, time: i64, state: &mut Option<Sides>, out: &mut Output<'_, '_>) -> Fallible {
        for (side, rows) in state.iter_mut().flat_map(|sides| sides.rows.iter_mut().enumerate()) {
            while let Some((_, (row, has_partner))) =
                rows.pop_first_if(|(first, _)| self.expiry(side, *first) <= time)
            {
                out.replace(None, self.join.alone(side, &row, has_partner));
            }
        }
        state.take_if(|sides| sides.rows.iter().all(OrderedMap::is_empty));
        Ok(())
    }
}
