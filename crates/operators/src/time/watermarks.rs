//! Where event times come from, and how watermarks follow from them.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Batch, millis_of};

use super::WatermarkStrategy;

/// How far ahead of the clock a time may be, unless the job says otherwise.
pub(crate) const MAX_AHEAD: i64 = 24 * 60 * 60 * 1000;

/// How watermarks follow from event times.
///
/// A watermark takes effect at the end of a batch, and before any record that is at or behind it.
/// So on a single path, which records are late for a tumbling or sliding window depends on the
/// data alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Watermarks {
    pub(super) lag: i64,
    pub(super) per_record: bool,
    pub(super) max_ahead: i64,
    pub(crate) idle_after: Option<Duration>,
    pub(crate) max_drift: Option<i64>,
}

impl Watermarks {
    /// What [`max_ahead`](Self::max_ahead) has set, in milliseconds.
    #[doc(hidden)]
    pub fn max_ahead_millis(&self) -> i64 {
        self.max_ahead
    }

    /// Records are at most `out_of_order` behind the newest so far. As in Flink, the watermark is
    /// the newest event time, less that, less one millisecond.
    pub fn bounded(out_of_order: Duration) -> Self {
        let lag = millis_of(out_of_order).saturating_add(1);
        Self { lag, per_record: false, max_ahead: MAX_AHEAD, idle_after: None, max_drift: None }
    }

    /// Records come in order of event time.
    pub fn ascending() -> Self {
        Self::bounded(Duration::ZERO)
    }

    /// Stops waiting for a split, or a subtask's input, that has had nothing to read for this
    /// long. Time spent under backpressure or paused does not count.
    pub fn idle_after(self, silence: Duration) -> Self {
        Self { idle_after: Some(silence), ..self }
    }

    /// Pauses a split whose watermark is more than `drift` ahead of the lowest that is not idle,
    /// among the sources that meet in a window, join or timer. For sources only.
    ///
    /// Without it, a subtask pauses once it is half a million records ahead of one that is still
    /// working through a backlog, and never waits for a split that has nothing to read.
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { max_drift: Some(millis_of(drift)), ..self }
    }

    /// Sends a watermark after every record that raises it. Slower, and makes sessions and timers
    /// as repeatable as other windows.
    pub fn per_record(self) -> Self {
        Self { per_record: true, ..self }
    }

    /// How far ahead of the machine's clock a time may be and still move the watermark. The default
    /// is a day, and `Duration::MAX` lets any time move it.
    ///
    /// A record beyond that is kept, counted and logged. One wrong clock would otherwise make all
    /// records after it late.
    pub fn max_ahead(self, ahead: Duration) -> Self {
        Self { max_ahead: millis_of(ahead), ..self }
    }
}

type Stamp<T> = dyn Fn(&[T], &mut [i64]) + Send + Sync;

/// Where records' event times come from, and how watermarks follow from them.
pub struct EventTime<T> {
    /// None keeps the times that records already have.
    stamp: Option<Arc<Stamp<T>>>,
    pub(super) strategy: WatermarkStrategy<T>,
}

impl<T> Clone for EventTime<T> {
    fn clone(&self) -> Self {
        Self { stamp: self.stamp.clone(), strategy: self.strategy.clone() }
    }
}

impl<T> EventTime<T> {
    /// Takes each record's time from the record.
    pub fn new(
        time_of: impl Fn(&T) -> i64 + Send + Sync + 'static,
        watermarks: impl Into<WatermarkStrategy<T>>,
    ) -> Self {
        let stamp = move |records: &[T], times: &mut [i64]| {
            times.iter_mut().zip(records).for_each(|(time, record)| *time = time_of(record));
        };
        Self { stamp: Some(Arc::new(stamp)), strategy: watermarks.into() }
    }

    /// Keeps the times that the source gives.
    pub fn given(watermarks: impl Into<WatermarkStrategy<T>>) -> Self {
        Self { stamp: None, strategy: watermarks.into() }
    }

    /// How watermarks follow from the times.
    pub fn watermarks(&self) -> Watermarks {
        self.strategy.options
    }

    pub(super) fn stamp(&self, batch: &mut Batch<T>) {
        if let Some(stamp) = &self.stamp {
            stamp(&batch.records, &mut batch.times);
        }
    }
}
