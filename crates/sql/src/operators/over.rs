//! `OVER` windows and `ORDER BY` a time: each row, in order of time, with aggregates of those before.

use std::ops::Range;

use chainring_chain::state::paged::OrderedMap;
use chainring_chain::{Fallible, NO_TIME};
use chainring_operators::keyed::{Clock, Wakes};
use serde::{Deserialize, Serialize};

use super::aggregate::{Accumulators, Aggregation};
use super::keyed::{Input, Output, Rows, TableLogic, TimeColumn};
use crate::data::{Packed, RowKind, SortOrder};

/// How far back from the current row a window reaches, if not to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Rows(Option<i64>),
    /// In milliseconds. Rows of one time are in each other's windows.
    Range(Option<i64>),
}

impl Frame {
    pub fn is_bounded(self) -> bool {
        matches!(self, Self::Rows(Some(_)) | Self::Range(Some(_)))
    }
}

/// Puts the rows of a key in order of time, and of further columns.
pub struct TimeOrder {
    pub time: TimeColumn,
    pub then_by: Vec<(usize, SortOrder)>,
    pub payload: Range<usize>,
}

/// Rows that wait for the watermark.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Waiting {
    rows: OrderedMap<(i64, Packed), Packed>,
    arrived: i64,
}

impl Waiting {
    pub fn add(&mut self, order: &TimeOrder, rows: Rows<'_>, out: &mut Output<'_, '_>) {
        let (row, time) = (rows.only().0, out.time(rows, order.time));
        let key = out.sort_key(rows.input, row, &order.then_by, Some(self.arrived));
        self.rows.insert((time, key), out.pack(rows.input, row, order.payload.clone()));
        self.arrived += 1;
    }

    pub fn first_time(&self) -> Option<i64> {
        self.rows.first_key().map(|(time, _)| *time)
    }

    /// Takes out the next row of this time.
    pub fn pop(&mut self, time: i64) -> Option<Packed> {
        self.rows.pop_first_if(|(first, _)| *first == time).map(|(_, row)| row)
    }
}

/// It emits the payload and then the aggregates, whose arguments are columns of the payload.
pub struct Over {
    pub order: TimeOrder,
    pub frame: Frame,
    pub aggregation: Aggregation,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Partition {
    waiting: Waiting,
    /// The rows of a bounded frame as they came, with their times.
    frame: OrderedMap<i64, Packed>,
    accumulators: Accumulators,
    /// The time of the last row that was emitted.
    reached: i64,
}

impl Default for Partition {
    fn default() -> Self {
        Self {
            waiting: Waiting::default(),
            frame: OrderedMap::default(),
            accumulators: Accumulators::default(),
            reached: NO_TIME,
        }
    }
}

impl Over {
    fn add(&self, partition: &mut Partition, time: i64, row: &Packed) -> Fallible {
        let Partition { frame, accumulators, .. } = partition;
        let mut update = |row: &Packed, weight| {
            self.aggregation.add_row(accumulators, &Vec::from_iter(row.values()), weight)
        };
        loop {
            let kept = frame.len() as i64;
            let is_out = |first: &i64| match self.frame {
                Frame::Rows(preceding) => preceding.is_some_and(|rows| kept > rows),
                Frame::Range(preceding) => preceding.is_some_and(|millis| *first < time - millis),
            };
            let Some((_, old)) = frame.pop_first_if(is_out) else { break };
            update(&old, -1)?;
        }
        if self.frame.is_bounded() {
            frame.push_unsorted(time, row.clone());
        }
        update(row, 1)
    }

    fn emit_rows_of(
        &self,
        time: i64,
        partition: &mut Partition,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let mut peers = Vec::new();
        while let Some(row) = partition.waiting.pop(time) {
            self.add(partition, time, &row)?;
            peers.push(row);
            if matches!(self.frame, Frame::Rows(_)) || partition.waiting.first_time() != Some(time)
            {
                let results =
                    out.packed(|bytes| self.aggregation.results(&partition.accumulators, bytes))?;
                peers.drain(..).for_each(|row| out.emit(RowKind::Insert, [row, results.clone()]));
            }
        }
        partition.reached = time;
        Ok(())
    }
}

impl TableLogic for Over {
    type State = Partition;
    const GROUPS: bool = false;

    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event).filter(|event| *event == self.order.time.clock())
    }

    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        self.order.time.of(input, row)
    }

    /// As in Flink, a bounded frame takes any row that is later than its key's last.
    fn is_late(&self, partition: Option<&Partition>, time: i64, _: i64) -> bool {
        !self.frame.is_bounded() || partition.is_some_and(|it| time <= it.reached)
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Partition>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let partition = state.get_or_insert_default();
        partition.waiting.add(&self.order, rows, out);
        if let TimeColumn::Processing = self.order.time {
            self.emit_rows_of(out.now(), partition, out)?;
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, partition: &Partition, clock: Clock) -> Option<i64> {
        let emptied = match self.frame {
            Frame::Range(Some(millis)) => Some(partition.reached.saturating_add(millis + 1)),
            _ => None,
        };
        partition.waiting.first_time().or(emptied).filter(|_| clock == self.order.time.clock())
    }

    fn on_wake(
        &self,
        time: i64,
        state: &mut Option<Partition>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        state.take_if(|partition| partition.waiting.first_time().is_none());
        state.as_mut().map_or(Ok(()), |partition| self.emit_rows_of(time, partition, out))
    }

    fn expire(&self, state: &mut Option<Partition>) {
        let waiting = state.take().map(|it| it.waiting).filter(|it| it.first_time().is_some());
        *state = waiting.map(|waiting| Partition { waiting, ..Partition::default() });
    }
}
