//! The join of rows whose times are close, which forgets each row once no partner can come.

use chainring_chain::Fallible;
use chainring_operators::join::{self, Interval};
use chainring_operators::keyed::{Clock, Wakes};

use super::{Join, ordered};
use crate::data::{Packed, RowKind};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};

/// As in Flink, a row behind the watermark still meets the partners that are kept.
pub struct IntervalJoin {
    pub join: Join,
    pub time: TimeColumn,
    pub interval: Interval,
}

type Sides = join::Sides<Packed>;

impl IntervalJoin {
    /// How long after its time a row can still be emitted.
    pub fn delay(&self) -> i64 {
        self.interval.expiry(0, 0).max(self.interval.expiry(1, 0)).max(0)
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
        let (sides, interval) = (state.get_or_insert_default(), &self.interval);
        let (mut has_partner, mut newly_paired) = (false, Vec::new());
        join.partners(side, &row, sides.near(interval, side, time), |other, (at, had_partner)| {
            has_partner = true;
            newly_paired
                .extend((!had_partner && join.kind.tracks(1 - side)).then(|| (at, other.clone())));
            out.emit(RowKind::Insert, ordered(side, row.clone(), other));
        })?;
        newly_paired.into_iter().for_each(|(at, other)| sides.mark_paired(1 - side, at, other));
        sides.add(side, time, row, has_partner);
        if self.time.clock() == Clock::Event && interval.expiry(side, time) <= out.watermark() {
            self.on_wake(out.watermark(), state, out)?;
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, sides: &Sides, clock: Clock) -> Option<i64> {
        sides.next_expiry(&self.interval).filter(|_| clock == self.time.clock())
    }

    fn on_wake(&self, time: i64, state: &mut Option<Sides>, out: &mut Output<'_, '_>) -> Fallible {
        let Some(sides) = state else { return Ok(()) };
        while let Some((side, _, row, has_partner)) = sides.pop_expired(&self.interval, time) {
            out.replace(None, self.join.alone(side, &row, has_partner));
        }
        state.take_if(|sides| sides.is_empty());
        Ok(())
    }
}
