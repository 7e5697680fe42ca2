//! Windows that time alone does not decide.

use std::ops::Range;
use std::sync::Arc;

use chainring_operators::keyed::Clock;
use chainring_operators::window::trigger::OnClose;
use chainring_operators::window::{Assign, Assignment};

use super::{Mistakes, WindowAssigner, processing_time};
use crate::window::Triggered;

/// One window for all of a key's records, from `i64::MIN` to `i64::MAX`. No record is late for it.
///
/// It closes when the input ends, so on an endless one give it a
/// [trigger](crate::window::WindowedStream::trigger). A key is forgotten whenever that has purged its
/// window, and keeps nothing for it.
#[derive(Clone, Copy, Debug)]
pub struct Global;

impl<T> WindowAssigner<T> for Global {
    type Firings = Triggered<T, OnClose>;

    /// Only the end of the input gets the machine's clock to its end.
    fn resolve(self, _: &mut Mistakes) -> (Self::Firings, Clock) {
        (Triggered::on_close(Assignment::Global), Clock::Processing)
    }
}

/// Windows that a function gives for each record and its time.
///
/// ```
/// # use chainring::prelude::*;
/// use chainring::window::CustomWindows;
///
/// /// Each tenant has its own billing period, in milliseconds.
/// fn bills(calls: KeyedStream<String, (i64, u32)>) -> DataStream<Windowed<String, u32>> {
///     let periods = CustomWindows::new(|(period, _): &(i64, u32), time| {
///         let start = time - time.rem_euclid(*period);
///         Some(start..start + period)
///     });
///     calls.window(periods).sum(|(_, cents)| *cents)
/// }
/// ```
#[must_use]
pub struct CustomWindows<T> {
    assign: Arc<Assign<T>>,
    merges: bool,
    clock: Clock,
}

impl<T> CustomWindows<T> {
    /// A record may have any number of windows. One that is empty, or does not end after the record's
    /// time, fails the job.
    pub fn new<I: IntoIterator<Item = Range<i64>>>(
        windows_of: impl Fn(&T, i64) -> I + Send + Sync + 'static,
    ) -> Self {
        let assign: Arc<Assign<T>> = Arc::new(move |record, time, windows| {
            windows.extend(windows_of(record, time));
            Ok(())
        });
        Self { assign, merges: false, clock: Clock::Event }
    }

    /// Makes one window of those that overlap or touch, as of sessions. A record then has one at most.
    pub fn merging(self) -> Self {
        Self { merges: true, ..self }
    }

    processing_time!();
}

impl<T> WindowAssigner<T> for CustomWindows<T> {
    type Firings = Triggered<T, OnClose>;

    fn resolve(self, _: &mut Mistakes) -> (Self::Firings, Clock) {
        let Self { assign, merges, clock } = self;
        (Triggered::on_close(Assignment::Custom { assign, merges }), clock)
    }
}
