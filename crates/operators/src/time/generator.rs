//! Stamps records with their event times, and places the watermarks that follow from them.

use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::meter::OperatorMeter;
use chainring_chain::notice::{self, Repeats, Time, printable};
use chainring_chain::time::horizon;
use chainring_chain::{Batch, Host, NO_TIME, Origin, PlacedSignal, Setup, Signal, push_signal};

use super::{EventTime, Watermarks};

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

impl<T> WatermarkGenerator<T> {
    pub fn new(setup: &Setup, event_time: EventTime<T>) -> Self {
        Self {
            event_time,
            origin: setup.origin,
            horizon: NO_TIME,
            future_records: Repeats::default(),
            operator: setup.subtask.operator.clone(),
            meter: setup.subtask.meter.clone(),
            host: setup.host.clone(),
        }
    }

    pub fn watermarks(&self) -> &Watermarks {
        &self.event_time.watermarks
    }

    pub fn stamp(&self, batch: &mut Batch<T>) {
        self.event_time.stamp(batch);
    }

    /// Raises the watermarks over a stamped batch, and adds a signal wherever the stream's rises.
    pub fn mark(&mut self, batch: &mut Batch<T>, Levels { own, cap, sent }: Levels<'_>) {
        let (watermarks, origin) = (self.event_time.watermarks, self.origin);
        let (times, signals, before) = (&batch.times, &mut batch.signals, (*own, *sent));
        let kept = signals.len();
        // Times from the future are rare, so the first pass does not pay to look for them.
        mark(watermarks, origin, times, |_| true, Levels { own, cap, sent }, signals);
        let newest = own.saturating_add(watermarks.lag);
        if *own == before.0 || newest <= self.horizon {
            return;
        }
        self.horizon = horizon(&*self.host, watermarks.max_ahead);
        let is_present = |time| time <= self.horizon;
        if !is_present(newest) {
            (*own, *sent) = before;
            signals.truncate(kept);
            mark(watermarks, origin, times, is_present, Levels { own, cap, sent }, signals);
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
    signals: &mut Vec<PlacedSignal>,
) {
    let mut send = |at, time: i64| {
        if time > *sent {
            *sent = time;
            push_signal(signals, at, Signal::Watermark { time, exact, origin });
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
    use chainring_chain::END_OF_TIME;

    fn signals(watermarks: Watermarks, times: &[i64], cap: i64) -> Vec<(usize, i64)> {
        let mut signals = Vec::new();
        let levels = Levels { own: &mut { NO_TIME }, cap, sent: &mut { NO_TIME } };
        mark(watermarks, Origin::UNKNOWN, times, |_| true, levels, &mut signals);
        let time = |mark: PlacedSignal| match mark.signal {
            Signal::Watermark { time, .. } => (mark.at, time),
            other => panic!("{other:?}"),
        };
        signals.into_iter().map(time).collect()
    }

    #[test]
    fn a_watermark_comes_before_a_record_behind_it_and_at_the_end() {
        let times = [10, 20, 30, 15, 16, 40];
        assert_eq!(signals(Watermarks::ascending(), &times, END_OF_TIME), [(3, 29), (6, 39)]);
        assert_eq!(signals(Watermarks::ascending(), &times, 12), [(6, 12)]);
        let each = [(1, 9), (2, 19), (3, 29), (6, 39)];
        assert_eq!(signals(Watermarks::ascending().per_record(), &times, END_OF_TIME), each);
    }
}
