//! Stamps records with their event times, and places the watermarks that follow from them.

use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use chainring_plan::printable;

use super::{EventTime, Origin, Watermarks};
use crate::batch::{Mark, push_mark};
use crate::meter::OperatorMeter;
use crate::notice::{self, Repeats, Time};
use crate::{Batch, Host, NO_TIME, Setup, Signal, millis_of};

/// What sources and `assign_event_time` share.
pub(crate) struct WatermarkGenerator<T> {
    event_time: EventTime<T>,
    origin: Origin,
    /// The latest time that may move the watermark, as of the last look at the clock.
    horizon: i64,
    future_records: Repeats,
    operator: String,
    meter: Arc<OperatorMeter>,
    host: Rc<dyn Host>,
}

/// The watermarks that one batch works on.
pub(crate) struct Levels<'a> {
    /// That of the batch's split.
    pub own: &'a mut i64,
    /// Other splits hold the stream here.
    pub cap: i64,
    /// That of the stream.
    pub sent: &'a mut i64,
}

/// The latest time that is no more than `max_ahead` ahead of the clock.
pub(crate) fn horizon(host: &dyn Host, max_ahead: i64) -> i64 {
    // A test's manual clock starts at the epoch, and its records are of today.
    let machine = SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis_of);
    machine.max(host.wall_millis()).saturating_add(max_ahead)
}

impl<T> WatermarkGenerator<T> {
    pub fn new(setup: &Setup, event_time: EventTime<T>) -> Self {
        Self {
            event_time,
            origin: setup.origin,
            horizon: NO_TIME,
            future_records: Repeats::default(),
            operator: setup.subtask.operator.clone(),
            meter: setup.sides.meter.clone(),
            host: setup.host.clone(),
        }
    }

    pub fn watermarks(&self) -> &Watermarks {
        &self.event_time.watermarks
    }

    pub fn stamp(&self, batch: &mut Batch<T>) {
        self.event_time.stamp(batch);
    }

    /// Raises the watermarks over a stamped batch, and marks in it where the stream's rises.
    pub fn mark(&mut self, batch: &mut Batch<T>, Levels { own, cap, sent }: Levels<'_>) {
        let (watermarks, origin) = (self.event_time.watermarks, self.origin);
        let (times, marks, before) = (&batch.times, &mut batch.marks, (*own, *sent));
        let kept = marks.len();
        // Times from the future are rare, so the first pass does not pay to look for them.
        mark(watermarks, origin, times, |_| true, Levels { own, cap, sent }, marks);
        let newest = own.saturating_add(watermarks.lag);
        if *own == before.0 || newest <= self.horizon {
            return;
        }
        self.horizon = horizon(&*self.host, watermarks.max_ahead);
        let is_present = |time| time <= self.horizon;
        if !is_present(newest) {
            (*own, *sent) = before;
            marks.truncate(kept);
            mark(watermarks, origin, times, is_present, Levels { own, cap, sent }, marks);
            self.note_future_records(times);
        }
    }

    #[cold]
    fn note_future_records(&mut self, times: &[i64]) {
        let future: Vec<_> = times.iter().filter(|time| **time > self.horizon).collect();
        self.meter.future_records.add(future.len() as u64);
        self.future_records.note();
        if let Some(time) = future.last()
            && self.future_records.take_due(self.host.uptime())
        {
            notice::warn(format_args!(
                "`{}` has a record of {}, which is in the future ({} so far). It is kept, but does \
                 not move the watermark, as that would make the records after it late. \
                 `Watermarks::max_ahead` sets how far ahead of the clock a time may be.",
                printable(&self.operator),
                Time(**time),
                self.meter.future_records.get(),
            ));
        }
    }
}

/// Only the times that `counts` picks raise the watermark.
#[inline]
fn mark(
    Watermarks { lag, per_record: exact, .. }: Watermarks,
    origin: Origin,
    times: &[i64],
    counts: impl Fn(i64) -> bool,
    Levels { own, cap, sent }: Levels<'_>,
    marks: &mut Vec<Mark>,
) {
    let mut send = |at, time: i64| {
        if time > *sent {
            *sent = time;
            push_mark(marks, at, Signal::Watermark { time, exact, origin });
        }
    };
    let mut watermark = *own;
    for (at, time) in times.iter().enumerate() {
        if exact || *time <= watermark.min(cap) {
            send(at, watermark.min(cap));
        }
        if counts(*time) {
            watermark = watermark.max(time.saturating_sub(lag));
        }
    }
    send(times.len(), watermark.min(cap));
    *own = watermark;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::END_OF_TIME;

    fn marks(watermarks: Watermarks, times: &[i64], cap: i64) -> Vec<(usize, i64)> {
        let mut marks = Vec::new();
        let levels = Levels { own: &mut { NO_TIME }, cap, sent: &mut { NO_TIME } };
        mark(watermarks, Origin::UNKNOWN, times, |_| true, levels, &mut marks);
        let time = |mark: Mark| match mark.signal {
            Signal::Watermark { time, .. } => (mark.at, time),
            other => panic!("{other:?}"),
        };
        marks.into_iter().map(time).collect()
    }

    #[test]
    fn a_watermark_comes_before_a_record_behind_it_and_at_the_end() {
        let times = [10, 20, 30, 15, 16, 40];
        assert_eq!(marks(Watermarks::ascending(), &times, END_OF_TIME), [(3, 29), (6, 39)]);
        assert_eq!(marks(Watermarks::ascending(), &times, 12), [(6, 12)]);
        let each = [(1, 9), (2, 19), (3, 29), (6, 39)];
        assert_eq!(marks(Watermarks::ascending().per_record(), &times, END_OF_TIME), each);
    }
}
