//! Watermarks by a rule of the user's own.

use std::sync::Arc;
use std::time::Duration;

use super::Watermarks;

/// Says how far event time has come, in one split of a source or one subtask of an assigner.
///
/// A watermark is a promise that no record of that time or earlier will follow. One that is not above
/// the last is ignored. A restore keeps the watermark, and makes the generator anew.
pub trait WatermarkGenerator<T>: 'static {
    /// The watermark after this record, if there is one. It does not get records
    /// [from the future](Watermarks::max_ahead).
    fn on_record(&mut self, record: &T, event_time: i64) -> Option<i64>;

    /// The watermark at this time on the machine's clock, if there is one. It is asked every 200 ms
    /// while there is nothing to read.
    fn on_silence(&mut self, _now: i64) -> Option<i64> {
        None
    }
}

/// A closure is a generator that goes by records alone.
impl<T, F: FnMut(&T, i64) -> Option<i64> + 'static> WatermarkGenerator<T> for F {
    fn on_record(&mut self, record: &T, event_time: i64) -> Option<i64> {
        self(record, event_time)
    }
}

pub(super) type NewGenerator<T> = dyn Fn() -> Box<dyn WatermarkGenerator<T>> + Send + Sync;

/// [`Watermarks`], or a [generator of your own](Watermarks::custom) for records `T`.
#[must_use]
pub struct WatermarkStrategy<T> {
    pub(super) options: Watermarks,
    pub(super) generator: Option<Arc<NewGenerator<T>>>,
}

impl Watermarks {
    /// Has a generator of your own make them. `new` makes one for each split.
    pub fn custom<T, G: WatermarkGenerator<T>>(
        new: impl Fn() -> G + Send + Sync + 'static,
    ) -> WatermarkStrategy<T> {
        WatermarkStrategy {
            options: Self::ascending(),
            generator: Some(Arc::new(move || Box::new(new()))),
        }
    }
}

impl<T> WatermarkStrategy<T> {
    /// See [`Watermarks::idle_after`].
    pub fn idle_after(self, silence: Duration) -> Self {
        Self { options: self.options.idle_after(silence), ..self }
    }

    /// See [`Watermarks::max_drift`].
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { options: self.options.max_drift(drift), ..self }
    }

    /// See [`Watermarks::per_record`].
    pub fn per_record(self) -> Self {
        Self { options: self.options.per_record(), ..self }
    }

    /// See [`Watermarks::max_ahead`]. A watermark beyond that is ignored too.
    pub fn max_ahead(self, ahead: Duration) -> Self {
        Self { options: self.options.max_ahead(ahead), ..self }
    }
}

impl<T> From<Watermarks> for WatermarkStrategy<T> {
    fn from(options: Watermarks) -> Self {
        Self { options, generator: None }
    }
}

impl<T> Clone for WatermarkStrategy<T> {
    fn clone(&self) -> Self {
        Self { options: self.options, generator: self.generator.clone() }
    }
}
