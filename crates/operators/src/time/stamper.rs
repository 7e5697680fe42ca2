//! Stamps records with their event times, and places the watermarks that follow from them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::meter::OperatorMeter;
use chainring_chain::notice::{self, Repeats, Time, printable};
use chainring_chain::time::horizon;
use chainring_chain::{
    Batch, END_OF_TIME, Host, NO_TIME, Origin, PlacedSignal, Setup, Signal, push_signal,
};

use super::{EventTime, TimeZone, WatermarkGenerator, Watermarks};

/// How often a user's generator is asked while there is nothing to read. Flink's default is the same.
const SILENCE_INTERVAL: Duration = Duration::from_millis(200);

/// What sources and `assign_event_time` share.
pub(crate) struct Stamper<T> {
    event_time: EventTime<T>,
    /// The user's, by split.
    generators: BTreeMap<usize, Box<dyn WatermarkGenerator<T>>>,
    /// The zone in which the source reads times that have no offset.
    pub zone: Option<TimeZone>,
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

impl<T: 'static> Stamper<T> {
    pub fn new(setup: &Setup, event_time: EventTime<T>) -> Self {
        Self {
            event_time,
            generators: BTreeMap::new(),
            zone: None,
            origin: setup.origin,
            horizon: NO_TIME,
            future_records: Repeats::default(),
            operator: setup.subtask.operator.clone(),
            meter: setup.subtask.meter.clone(),
            host: setup.host.clone(),
        }
    }

    pub fn watermarks(&self) -> &Watermarks {
        &self.event_time.strategy.options
    }

    pub fn stamp(&self, batch: &mut Batch<T>) {
        self.event_time.stamp(batch);
    }

    /// Raises the watermarks over a stamped batch, and adds a signal wherever the stream's rises.
    pub fn mark(&mut self, split: usize, batch: &mut Batch<T>, levels: Levels<'_>) {
        if self.event_time.strategy.generator.is_some() {
            return self.mark_by_generator(split, batch, levels);
        } else if self.may_be_repeated(&batch.times) {
            return self.mark_local_times(batch, levels);
        }
        let (Levels { own, cap, sent }, watermarks) = (levels, *self.watermarks());
        let marker = Marker { exact: watermarks.per_record, origin: self.origin };
        let after = |_, time: i64| time.saturating_sub(watermarks.lag);
        let (times, signals, before) = (&batch.times, &mut batch.signals, (*own, *sent));
        let kept = signals.len();
        // Times from the future are rare, so the first pass does not pay to look for them.
        marker.mark(times, after, Levels { own, cap, sent }, signals);
        let newest = own.saturating_add(watermarks.lag);
        if *own == before.0 || newest <= self.horizon {
            return;
        }
        self.horizon = horizon(&*self.host, watermarks.max_ahead);
        let is_present = |time| time <= self.horizon;
        if !is_present(newest) {
            (*own, *sent) = before;
            signals.truncate(kept);
            let after = |at, time| if is_present(time) { after(at, time) } else { NO_TIME };
            marker.mark(times, after, Levels { own, cap, sent }, signals);
            self.note_future_records(times);
        }
    }

    /// Whether some time may be one that the zone's clocks show twice.
    fn may_be_repeated(&self, times: &[i64]) -> bool {
        let Some(zone) = &self.zone else { return false };
        let first = times.iter().min().map(|first| zone.repeated_after(*first).start);
        times.iter().max().copied() >= first
    }

    /// Both passes through a repeated hour are read as the first. So the watermark waits at its start,
    /// or the second would be late.
    #[cold]
    fn mark_local_times(&mut self, batch: &mut Batch<T>, levels: Levels<'_>) {
        let Watermarks { lag, per_record, max_ahead, .. } = *self.watermarks();
        self.horizon = horizon(&*self.host, max_ahead);
        let after = |_, time: i64| match &self.zone {
            Some(zone) if time <= self.horizon => {
                time.min(zone.repeated_after(time).start).saturating_sub(lag)
            }
            _ => NO_TIME,
        };
        let marker = Marker { exact: per_record, origin: self.origin };
        marker.mark(&batch.times, after, levels, &mut batch.signals);
        self.note_future_records(&batch.times);
    }

    fn mark_by_generator(&mut self, split: usize, batch: &mut Batch<T>, levels: Levels<'_>) {
        let marker = Marker { exact: self.watermarks().per_record, origin: self.origin };
        let Some((generator, horizon)) = self.generator(split) else { return };
        let Batch { records, times, signals } = batch;
        let after = |at: usize, time| {
            let watermark = (time <= horizon).then(|| generator.on_record(&records[at], time));
            watermark.flatten().filter(|it| *it <= horizon).unwrap_or(NO_TIME)
        };
        marker.mark(times, after, levels, signals);
        self.note_future_records(times);
    }

    /// The user's generator for a split, and the latest time that counts now.
    fn generator(&mut self, split: usize) -> Option<(&mut dyn WatermarkGenerator<T>, i64)> {
        let new = self.event_time.strategy.generator.as_ref()?;
        // The end of time is for the operator to announce.
        self.horizon = horizon(&*self.host, self.watermarks().max_ahead).min(END_OF_TIME - 1);
        Some((&mut **self.generators.entry(split).or_insert_with(|| new()), self.horizon))
    }

    /// How often [`on_silence`](Self::on_silence) is due, if at all.
    pub fn silence_interval(&self) -> Option<Duration> {
        self.event_time.strategy.generator.as_ref().map(|_| SILENCE_INTERVAL)
    }

    /// Lets the user's generator raise the `watermark` of a split that has nothing to read.
    pub fn on_silence(&mut self, split: usize, watermark: &mut i64) {
        let now = self.host.wall_millis();
        let Some((generator, horizon)) = self.generator(split) else { return };
        let raised = generator.on_silence(now).filter(|it| *it <= horizon);
        *watermark = raised.unwrap_or(NO_TIME).max(*watermark);
    }

    /// A split has ended.
    pub fn forget(&mut self, split: usize) {
        self.generators.remove(&split);
    }

    fn note_future_records(&mut self, times: &[i64]) {
        let future: Vec<_> = times.iter().filter(|time| **time > self.horizon).collect();
        if future.is_empty() {
            return;
        }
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

/// What the watermarks of one operator have in common.
#[derive(Clone, Copy)]
struct Marker {
    exact: bool,
    origin: Origin,
}

impl Marker {
    /// `after` gives the watermark that follows from the record at an index, with its time.
    #[inline]
    fn mark(
        self,
        times: &[i64],
        mut after: impl FnMut(usize, i64) -> i64,
        Levels { own, cap, sent }: Levels<'_>,
        signals: &mut Vec<PlacedSignal>,
    ) {
        let Self { exact, origin } = self;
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
            watermark = watermark.max(after(at, *time));
        }
        send(times.len(), watermark.min(cap));
        *own = watermark;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signals(watermarks: Watermarks, times: &[i64], cap: i64) -> Vec<(usize, i64)> {
        let mut signals = Vec::new();
        let levels = Levels { own: &mut { NO_TIME }, cap, sent: &mut { NO_TIME } };
        let marker = Marker { exact: watermarks.per_record, origin: Origin::UNKNOWN };
        marker.mark(times, |_, time| time - watermarks.lag, levels, &mut signals);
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
