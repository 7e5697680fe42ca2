//! Windows that end with a gap in a key's rows.

use chainring_chain::Fallible;
use chainring_chain::state::paged::OrderedMap;
use chainring_operators::keyed::{Clock, Wakes};

use super::{Content, Windows};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};

pub struct Sessions<C> {
    pub content: C,
    pub windows: Windows,
    pub time: TimeColumn,
}

/// By its start, the end of each open session and what it holds.
type Open<H> = OrderedMap<i64, (i64, H)>;

/// The start and end of the last session that touches `start..=end`.
fn touching<H: chainring_chain::Data>(open: &Open<H>, start: i64, end: i64) -> Option<(i64, i64)> {
    open.last_where(|other| *other <= end, |other, (its_end, _)| (*other, *its_end))
        .filter(|it| it.1 >= start)
}

impl<C: Content> TableLogic for Sessions<C> {
    type State = Open<C::Held>;
    const GROUPS: bool = false;

    fn clock(&self) -> Option<Clock> {
        Some(self.time.clock())
    }

    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        self.time.of(input, row)
    }

    fn is_late(&self, open: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        let start = self.windows.local(time);
        let end = start + self.windows.step();
        self.windows.due(end) <= watermark
            && open.and_then(|open| touching(open, start, end)).is_none()
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (open, time) =
            (state.get_or_insert_default(), self.windows.local(out.time(rows, self.time)));
        let (mut start, mut end, mut later) = (time, time + self.windows.step(), None);
        let mut wakes = Wakes::Changed;
        // Sessions are longer than the gap, so at most one starts after the row and one before.
        while let Some((other, its_end)) = touching(open, time, time + self.windows.step()) {
            end = end.max(its_end);
            if other <= time {
                (start, wakes) = (other, Wakes::Same);
                break;
            }
            later = open.remove(&other);
        }
        let mut outcome = Ok(());
        open.update(start, |(its_end, held)| {
            *its_end = end;
            outcome = self.content.add(held, rows, out);
            if let (Ok(()), Some((_, later))) = (&outcome, &later) {
                outcome = self.content.merge(held, later);
            }
            true
        });
        outcome.map(|()| wakes)
    }

    fn next_wake(&self, open: &Self::State, clock: Clock) -> Option<i64> {
        let first = open.first_key().filter(|_| clock == self.time.clock())?;
        open.get(first, |(end, _)| self.windows.due(*end))
    }

    fn on_wake(
        &self,
        _: i64,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let Some((start, (end, held))) =
            state.as_mut().and_then(|open| open.pop_first_if(|_| true))
        else {
            return Ok(());
        };
        state.take_if(|open| open.is_empty());
        self.content.emit(&held, &self.windows.columns(start, end), out)
    }
}
