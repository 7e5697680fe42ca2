//! Windows over time or over a number of records. They follow Flink's rules.

mod assigners;
mod functions;
mod kinds;
mod triggers;
mod two_stage;

use std::time::Duration;

use assigners::Mistakes;
pub use assigners::{
    Assigner, Calendar, CappedSession, CustomWindows, DynamicSession, Global, Session, Sliding,
    Tumbling, WindowAssigner,
};
use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::window::Timing;
pub use chainring_operators::window::trigger::{
    Action, ContinuousTrigger, CountTrigger, OnClose, OrOnClose, Purging, Trigger, TriggerContext,
};
pub use chainring_operators::window::{
    CountEvictor, Evictor, Firing, TimeEvictor, Window, Windowed,
};
use kinds::Assigned;
pub use kinds::{
    ByCount, ByTime, Evicting, Firings, Triggered, Unevicted, Untriggered, WindowKind,
};
pub use two_stage::TwoStage;

use crate::{Data, DataStream, Key, KeyedStream, SideOutput};

/// A keyed stream in windows, which awaits the function to compute over each.
#[must_use = "windows do nothing until they are given a function"]
pub struct WindowedStream<K, T, W = ByTime<T>> {
    keyed: KeyedStream<K, T>,
    windows: W,
    /// There is one group for all records, and so one subtask.
    over_all: bool,
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Puts each key's records into [`Tumbling`], [`Sliding`] or [`Session`] windows, or those of
    /// another [`WindowAssigner`].
    ///
    /// A window fires when the watermark passes its last millisecond, or at the end of the input.
    /// A record that comes after all its windows have closed is late: it is counted and dropped.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let visits = env
    ///     .items([0, 20_000, 500_000])
    ///     .assign_event_time(|time: &i64| *time, Watermarks::ascending())
    ///     .key_by(|_| "ann".to_owned())
    ///     .window(Session::new(minutes(1)))
    ///     .count()
    ///     .map(|visit| (visit.start, visit.end, visit.value))
    ///     .collect();
    /// env.execute("visits")?;
    /// assert_eq!(visits.into_vec(), [(0, 80_000, 2), (500_000, 560_000, 1)]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn window<A: WindowAssigner<T, Firings: Firings<T>>>(
        self,
        windows: A,
    ) -> WindowedStream<K, T, ByTime<T, A::Firings>> {
        let (firings, clock) = self.checked(|mistakes| windows.resolve(mistakes));
        if !firings.is_global() {
            self.refuse_time_to_live();
        }
        let timing =
            Timing { clock, lateness: 0, forgotten: chainring_chain::NO_TIME, early: None };
        WindowedStream {
            keyed: self,
            windows: ByTime { firings, timing, late: None },
            over_all: false,
        }
    }

    /// Refuses the job at the caller's line if `check` finds a mistake.
    #[track_caller]
    fn checked<R>(&self, check: impl FnOnce(&mut Mistakes) -> R) -> R {
        let mut mistakes = Mistakes::default();
        let result = check(&mut mistakes);
        if let Some(why) = mistakes.0.first() {
            self.inputs.builder.refuse(why);
        }
        result
    }

    /// Puts each key's records into windows of `size` records. A last, unfilled one never fires.
    #[track_caller]
    pub fn count_window(self, size: u64) -> WindowedStream<K, T, ByCount> {
        self.sliding_count_window(size, size)
    }

    /// Fires on every `slide`-th record of a key, over its last `size` records.
    #[track_caller]
    pub fn sliding_count_window(self, size: u64, slide: u64) -> WindowedStream<K, T, ByCount> {
        if size == 0 || slide == 0 {
            self.inputs.builder.refuse("a count window's size and slide must be at least 1");
        }
        let [size, slide] = [size, slide].map(|count| count.try_into().unwrap_or(i64::MAX));
        WindowedStream { keyed: self, windows: ByCount { size, slide }, over_all: false }
    }
}

/// These put all records into the same windows, under the key `()`, and so run as one subtask.
impl<T: Data> DataStream<T> {
    /// See [`KeyedStream::window`].
    #[track_caller]
    pub fn window_all<A: WindowAssigner<T, Firings: Firings<T>>>(
        self,
        windows: A,
    ) -> WindowedStream<(), T, ByTime<T, A::Firings>> {
        WindowedStream { over_all: true, ..self.key_by(|_| ()).window(windows) }
    }

    /// See [`KeyedStream::count_window`].
    #[track_caller]
    pub fn count_window_all(self, size: u64) -> WindowedStream<(), T, ByCount> {
        self.sliding_count_window_all(size, size)
    }

    /// See [`KeyedStream::sliding_count_window`].
    #[track_caller]
    pub fn sliding_count_window_all(self, size: u64, slide: u64) -> WindowedStream<(), T, ByCount> {
        WindowedStream { over_all: true, ..self.key_by(|_| ()).sliding_count_window(size, slide) }
    }
}

impl<K: Key, T: Data, F: Firings<T>> WindowedStream<K, T, ByTime<T, F>> {
    /// Keeps a window this long after it has fired. Each record that comes meanwhile makes it
    /// fire again, as [`Firing::Late`].
    #[track_caller]
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        if self.windows.firings.is_global() {
            self.keyed.inputs.builder.refuse("no record is late for a global window");
        } else if self.windows.timing.clock == Clock::Processing {
            self.keyed.inputs.builder.refuse("no record is late in processing time");
        }
        self.windows.timing.lateness = millis_of(lateness);
        self
    }

    /// Sends late records to a [side output](DataStream::side_output) of the window's results.
    pub fn late_records(mut self, side: SideOutput<T>) -> Self {
        self.windows.late = Some(side);
        self
    }
}

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Also fires each open window that has changed, as [`Firing::Early`], at this interval of
    /// processing time.
    #[track_caller]
    pub fn early_results(mut self, every: Duration) -> Self {
        let every = self.keyed.checked(|mistakes| mistakes.positive(every, "the interval"));
        self.windows.timing.early = Some(every);
        self
    }
}
