//! When windows fire, and which records they keep then.

use std::sync::Arc;

use super::{ByTime, Evicting, Evictor, Firings, Trigger, Triggered, Unevicted, WindowedStream};
use crate::{Data, Key};

impl<K: Key, T: Data, F: Firings<T>> WindowedStream<K, T, ByTime<T, F>> {
    /// Fires the windows when `trigger` says so, in place of when they close.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// use chainring::window::{CountTrigger, Global, OrOnClose, Purging};
    ///
    /// let env = Env::new();
    /// let sums = env
    ///     .items(1..=5)
    ///     .window_all(Global)
    ///     .trigger(Purging(OrOnClose(CountTrigger::new(2))))
    ///     .sum(|n: &u32| *n)
    ///     .collect();
    /// env.execute("pairs")?;
    /// assert_eq!(sums.map(|it| it.value).collect::<Vec<_>>(), [3, 7, 5]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn trigger<G: Trigger<T>>(
        self,
        trigger: G,
    ) -> WindowedStream<K, T, ByTime<T, Triggered<T, G>>> {
        let Self { keyed, windows: ByTime { firings, timing, late }, over_all } = self;
        if let Err(why) = trigger.check() {
            keyed.inputs.builder.refuse(why);
        } else if timing.early.is_some() {
            keyed
                .inputs
                .builder
                .refuse("a trigger takes the place of `early_results`; use one of them");
        }
        let (assignment, longest) = firings.windows();
        let firings = Triggered { assignment, longest, trigger: Arc::new(trigger) };
        WindowedStream { keyed, windows: ByTime { firings, timing, late }, over_all }
    }
}

/// With an evictor a window keeps every record, and its function goes over them at each firing.
impl<K: Key, T: Data, W: Unevicted<T>> WindowedStream<K, T, W> {
    /// Has `evictor` remove records when a window fires, before the function sees them. A window that
    /// has none left gives no result.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// use chainring::window::{CountTrigger, Global, TimeEvictor};
    ///
    /// /// For each reading, the highest of the last minute.
    /// fn peaks(readings: KeyedStream<String, u32>) -> DataStream<Windowed<String, u32>> {
    ///     let windows = readings.window(Global).trigger(CountTrigger::new(1));
    ///     windows.evict_before(TimeEvictor::new(minutes(1))).max(|reading| *reading)
    /// }
    /// ```
    pub fn evict_before(self, evictor: impl Evictor<T>) -> WindowedStream<K, T, Evicting<T, W>> {
        self.evicting([Some(Arc::new(evictor)), None])
    }

    /// Has it remove them after the function has seen them.
    pub fn evict_after(self, evictor: impl Evictor<T>) -> WindowedStream<K, T, Evicting<T, W>> {
        self.evicting([None, Some(Arc::new(evictor))])
    }

    /// Has one evictor run before the function, and another after it.
    pub fn evict_around(
        self,
        before: impl Evictor<T>,
        after: impl Evictor<T>,
    ) -> WindowedStream<K, T, Evicting<T, W>> {
        self.evicting([Some(Arc::new(before)), Some(Arc::new(after))])
    }

    fn evicting(
        self,
        evictors: [Option<Arc<dyn Evictor<T>>>; 2],
    ) -> WindowedStream<K, T, Evicting<T, W>> {
        let Self { keyed, windows, over_all } = self;
        WindowedStream { keyed, windows: Evicting { windows, evictors }, over_all }
    }
}
