//! The join of each left row with the version of the right table that held at its time.

use chainring_chain::{Fallible, NO_TIME};
use chainring_operators::join;
use chainring_operators::keyed::{Clock, Wakes};

use super::Join;
use crate::data::{Packed, RowKind};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};

pub struct TemporalJoin {
    pub join: Join,
    /// The column of each side's event time.
    pub time: usize,
}

type History = join::History<(RowKind, Packed), Packed>;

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
            (0, _) => state.get_or_insert_default().wait(rows.time, (kind, row)),
            // The version that follows it says all that there is to say.
            (_, RowKind::UpdateBefore) => {}
            _ => {
                let history = state.get_or_insert_default();
                let after_all =
                    || history.latest_version().unwrap_or(NO_TIME).max(out.watermark()) + 1;
                let time = if rows.time == NO_TIME { after_all() } else { rows.time };
                history.set_version(time, kind.adds().then_some(row));
            }
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, history: &History, clock: Clock) -> Option<i64> {
        history.next_wake().filter(|_| clock == Clock::Event)
    }

    fn on_wake(
        &self,
        time: i64,
        state: &mut Option<History>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let Some(history) = state else { return Ok(()) };
        history.advance(time, |(kind, left), version| self.emit(version, kind, &left, out))?;
        state.take_if(|history| history.is_empty());
        Ok(())
    }

    fn expire(&self, state: &mut Option<History>) {
        state.take_if(|history| !history.has_waiting());
    }
}
