//! What is computed over each window.

use std::cmp::Ordering;
use std::marker::PhantomData;

use chainring_operators::window::{Folding, Pairs, Reducing, Single, Stateful, Whole};
use chainring_plan::Scaling;

use super::{Window, WindowKind, Windowed, WindowedStream};
use crate::aggregate::{Aggregate, better_of, ranking};
use crate::builder::StreamNode;
use crate::{Context, Data, DataStream, Either, Fallible, Key, ValueState};

/// The usual aggregates, for a type that has the method `aggregate`.
macro_rules! aggregate_shortcuts {
    () => {
        /// The number of records.
        #[track_caller]
        pub fn count(self) -> DataStream<Windowed<K, u64>> {
            self.aggregate(crate::aggregate::Count)
        }

        /// The sum of a value of each record.
        #[track_caller]
        pub fn sum<N: Data + Default + std::ops::AddAssign>(
            self,
            value_of: impl Fn(&T) -> N + Send + Sync + 'static,
        ) -> DataStream<Windowed<K, N>> {
            self.aggregate(crate::aggregate::Sum(value_of))
        }

        /// The least of a value of each record.
        #[track_caller]
        pub fn min<V: Data + PartialOrd>(
            self,
            value_of: impl Fn(&T) -> V + Send + Sync + 'static,
        ) -> DataStream<Windowed<K, V>> {
            self.aggregate(crate::aggregate::Min(value_of))
        }

        /// The greatest of a value of each record.
        #[track_caller]
        pub fn max<V: Data + PartialOrd>(
            self,
            value_of: impl Fn(&T) -> V + Send + Sync + 'static,
        ) -> DataStream<Windowed<K, V>> {
            self.aggregate(crate::aggregate::Max(value_of))
        }
    };
}

pub(super) use aggregate_shortcuts;

/// A result's event time is its window's last millisecond.
impl<K: Key, T: Data, W: WindowKind<T>> WindowedStream<K, T, W> {
    /// Runs an [`Aggregate`]. A record costs one update, however many sliding windows it is in.
    #[track_caller]
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> DataStream<Windowed<K, A::Out>> {
        let node = self.windows.aggregate_node(&self.keyed, aggregate);
        self.then(node)
    }

    aggregate_shortcuts!();

    /// The record with the least score, and the first to come of equals.
    #[track_caller]
    pub fn min_by<V: PartialOrd + 'static>(
        self,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, T>> {
        self.reduce(better_of(score, Ordering::Less))
    }

    /// The record with the greatest score, and the first to come of equals.
    #[track_caller]
    pub fn max_by<V: PartialOrd + 'static>(
        self,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, T>> {
        self.reduce(better_of(score, Ordering::Greater))
    }

    /// The `count` records with the greatest scores, the best first. It keeps no others. For the
    /// least, wrap the score in [`Reverse`](std::cmp::Reverse).
    #[track_caller]
    pub fn top<V: PartialOrd>(
        self,
        count: usize,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, Vec<T>>> {
        let ranking = ranking(count, score, &self.keyed.inputs.builder);
        let node = self.windows.node(&self.keyed, Single(ranking));
        self.then(node)
    }

    /// Combines the records two at a time, in order of arrival. A record costs one call for each
    /// window that it is in.
    #[track_caller]
    pub fn reduce(
        self,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, T>> {
        let node = self.windows.node(&self.keyed, Single(Reducing(combine)));
        self.then(node)
    }

    /// Starts each window from a copy of `initial`, and changes that with each record, in order of
    /// arrival. Sessions refuse it, since two of them may have to merge.
    #[track_caller]
    pub fn fold<S: Data>(
        self,
        initial: S,
        add: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, S>> {
        if self.windows.merges() {
            let why = "sessions merge, which `fold` cannot; use `aggregate`, `reduce` or `process`";
            self.keyed.inputs.builder.refuse(why);
        }
        let node = self.windows.node(&self.keyed, Single(Folding(initial, add)));
        self.then(node)
    }

    /// Keeps every record of a window, and shows them all to a function when it fires, after the
    /// key and the window.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// fn medians(delays: KeyedStream<String, u32>) -> DataStream<(String, i64, u32)> {
    ///     delays.window(Tumbling::new(minutes(1))).process(|route, window, delays, context| {
    ///         let mut delays = delays.to_vec();
    ///         delays.sort();
    ///         context.emit((route.clone(), window.start, delays[delays.len() / 2]));
    ///         Ok(())
    ///     })
    /// }
    /// ```
    #[track_caller]
    pub fn process<U: Data>(
        self,
        process: impl Fn(&K, Window, &[T], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    ) -> DataStream<U> {
        let node = self.windows.node(&self.keyed, Whole(process, PhantomData));
        self.then(node)
    }

    /// Like [`process`](Self::process), with a value for each window that lasts from one firing to
    /// the next, and goes with the window. Sessions and count windows refuse it.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// /// By how much each firing has raised its window's count.
    /// fn growth(clicks: KeyedStream<String, ()>) -> DataStream<usize> {
    ///     let windows = clicks.window(Tumbling::new(hours(1))).allowed_lateness(hours(1));
    ///     windows.process_with_state(|_, _, clicks, shown: &mut ValueState<usize>, context| {
    ///         context.emit(clicks.len() - shown.set(clicks.len()).unwrap_or(0));
    ///         Ok(())
    ///     })
    /// }
    /// ```
    #[track_caller]
    pub fn process_with_state<S: Data, U: Data, F>(self, process: F) -> DataStream<U>
    where
        F: Fn(&K, Window, &[T], &mut ValueState<S>, &mut Context<'_, U>) -> Fallible,
        F: Send + Sync + 'static,
    {
        if self.windows.merges() {
            let why = "sessions merge, which the state of a window cannot; use `process`";
            self.keyed.inputs.builder.refuse(why);
        } else if self.windows.fires_once() {
            let why =
                "a count window fires once; for lasting state, use `Global` with a `CountTrigger`";
            self.keyed.inputs.builder.refuse(why);
        }
        let node = self.windows.node(&self.keyed, Stateful(process, PhantomData));
        self.then(node)
    }

    pub(super) fn then<U: Data>(self, node: StreamNode) -> DataStream<U> {
        let scaling = if self.over_all { Scaling::NonParallel } else { Scaling::Default };
        self.keyed.inputs.then(node.scaling(scaling).with_side_outputs())
    }
}

impl<K: Key, A: Data, B: Data, W: WindowKind<Either<A, B>>> WindowedStream<K, Either<A, B>, W> {
    /// An inner join: emits one record for each pair of a left and a right one in a window.
    #[track_caller]
    pub fn pairs<U: Data>(
        self,
        join: impl Fn(&A, &B) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.co_group(move |_, _, lefts, rights, context| {
            for left in lefts {
                rights.iter().for_each(|right| context.emit(join(left, right)));
                if context.is_cancelled() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Shows a function both sides of a window, of which one may be empty. Outer joins go here.
    #[track_caller]
    pub fn co_group<U: Data, F>(self, group: F) -> DataStream<U>
    where
        F: Fn(&K, Window, &[A], &[B], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    {
        let node = self.windows.node(&self.keyed, Pairs(group, PhantomData));
        self.then(node)
    }
}
