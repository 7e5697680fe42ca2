//! Windows with fixed bounds. A row is added to its slice once, and a window merges its slices.

use chainring_chain::state::paged::OrderedMap;
use chainring_chain::{Data, Fallible};
use chainring_operators::keyed::{Clock, Wakes};
use serde::{Deserialize, Serialize};

use super::{Content, Shape, Windows};
use crate::operators::keyed::{Input, Output, Rows, TableLogic, TimeColumn};

/// How a row's slice is found.
#[derive(Clone, Copy)]
pub enum Slicing {
    ByTime(TimeColumn),
    /// Rows have their windows already, as a part of the key. This column is `window_end`.
    Attached(usize),
}

pub struct Slices<C> {
    content: C,
    windows: Windows,
    slicing: Slicing,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "H: Data")]
pub struct OpenSlices<H> {
    slices: OrderedMap<i64, H>,
    /// The window that closes next.
    next: i64,
}

impl<C: Content> Slices<C> {
    pub fn new(content: C, mut windows: Windows, slicing: Slicing) -> Self {
        if let Slicing::Attached(_) = slicing {
            // Each end is then a window of its own.
            (windows.shape, windows.offset) = (Shape::Tumble { size: 1 }, 0);
        }
        Self { content, windows, slicing }
    }

    fn time_column(&self) -> TimeColumn {
        match self.slicing {
            Slicing::ByTime(column) => column,
            Slicing::Attached(column) => TimeColumn::Event(column),
        }
    }

    /// Takes out the slices that no later window has, and gives all that this one has.
    fn close(&self, slices: &mut OrderedMap<i64, C::Held>, end: i64) -> Fallible<Option<C::Held>> {
        let is_cumulative = matches!(self.windows.shape, Shape::Cumulate { .. });
        let is_spent = |slice: &i64| {
            *slice <= end && (is_cumulative || self.windows.last_window(*slice) <= end)
        };
        let (mut merged, mut outcome) =
            (slices.pop_first_if(is_spent).map(|(_, held)| held), Ok(()));
        slices.visit_from(
            |_| false,
            |slice, held| {
                if *slice <= end {
                    outcome = self.content.merge(merged.get_or_insert_default(), held);
                }
                *slice < end && outcome.is_ok()
            },
        );
        while slices.pop_first_if(is_spent).is_some() {}
        outcome.map(|()| merged)
    }
}

impl<C: Content> TableLogic for Slices<C> {
    type State = OpenSlices<C::Held>;
    const GROUPS: bool = true;

    fn clock(&self) -> Option<Clock> {
        Some(self.time_column().clock())
    }

    /// The last instant of the row's slice, so that the rows of a slice are one group.
    #[inline]
    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        let time = self.time_column().of(input, row)?;
        Ok(match self.slicing {
            Slicing::ByTime(TimeColumn::Processing) => time,
            Slicing::ByTime(_) => self.windows.due(self.windows.slice_of(time)),
            Slicing::Attached(_) => self.windows.due(time),
        })
    }

    /// Most rows are in the slice of the row before, which spares two divisions.
    fn times(&self, input: &Input) -> Fallible<Vec<i64>> {
        let Slicing::ByTime(column @ TimeColumn::Event(_)) = self.slicing else {
            return input.each_row(|row| self.time_of(input, row));
        };
        let (windows, mut slice, mut due) = (&self.windows, 0..0, 0);
        input.each_row(|row| {
            let time = column.of(input, row)?;
            if !slice.contains(&windows.local(time)) {
                let end = windows.slice_of(time);
                (slice, due) = (end - windows.slice_length()..end, windows.due(end));
            }
            Ok(due)
        })
    }

    fn prefetch(open: &Self::State) {
        open.slices.prefetch();
    }

    fn is_late(&self, _: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        self.windows.due(self.windows.last_window(self.windows.slice_of(time))) <= watermark
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (windows, slice) =
            (&self.windows, self.windows.slice_of(out.time(rows, self.time_column())));
        let mut first = windows.first_window(slice);
        while self.clock() == Some(Clock::Event) && windows.due(first) <= out.watermark() {
            first += windows.step();
        }
        if first > windows.last_window(slice) {
            return Ok(Wakes::Same);
        }
        let (open, mut outcome) = (
            state.get_or_insert_with(|| OpenSlices {
                slices: OrderedMap::default(),
                next: i64::MAX,
            }),
            Ok(()),
        );
        open.slices.update(slice, |held| {
            outcome = self.content.add(held, rows, out);
            true
        });
        let wakes = if first < open.next { Wakes::Changed } else { Wakes::Same };
        open.next = open.next.min(first);
        outcome.map(|()| wakes)
    }

    fn next_wake(&self, open: &Self::State, clock: Clock) -> Option<i64> {
        // In processing time, a row may still come in the window's last millisecond.
        (Some(clock) == self.clock())
            .then(|| self.windows.due(open.next) + i64::from(clock == Clock::Processing))
    }

    fn on_wake(
        &self,
        _: i64,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let (Some(OpenSlices { slices, next }), windows) = (state.as_mut(), &self.windows) else {
            return Ok(());
        };
        let end = *next;
        if let Some(held) = self.close(slices, end)? {
            self.content.emit(&held, &windows.columns(windows.start_of(end), end), out)?;
            if matches!(windows.shape, Shape::Cumulate { .. }) && windows.last_window(end) > end {
                slices.insert(end, held);
            }
        }
        match slices.first_key() {
            Some(slice) => *next = windows.first_window(*slice).max(end + windows.step()),
            None => *state = None,
        }
        Ok(())
    }
}
