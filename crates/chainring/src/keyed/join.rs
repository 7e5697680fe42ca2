//! Joins of two keyed streams, by window, by nearness in time, or with the version of the time.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;

use chainring_operators::join::{self, Interval, IsDeletion, OuterIntervalJoin};
use chainring_plan::TimeUse;

use super::KeyedStream;
use crate::window::{ByTime, Firings, WindowAssigner, WindowedStream};
use crate::{Data, DataStream, Either, Key, SideOutput};

type JoinedWindows<K, T, F> = WindowedStream<K, T, ByTime<T, F>>;

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Puts the records of both streams into common windows, to be
    /// [paired](WindowedStream::pairs) or [seen together](WindowedStream::co_group).
    #[track_caller]
    pub fn window_join<B: Data, A: WindowAssigner<Either<T, B>, Firings: Firings<Either<T, B>>>>(
        self,
        other: KeyedStream<K, B>,
        windows: A,
    ) -> JoinedWindows<K, Either<T, B>, A::Firings> {
        self.connect(other).window(windows)
    }

    /// Pairs each record with those of `other` that have its key, and whose event time less its own
    /// is within `offsets`, in milliseconds: `-5_000..=60_000`.
    #[track_caller]
    pub fn interval_join<B: Data>(
        self,
        other: KeyedStream<K, B>,
        offsets: impl RangeBounds<i64>,
    ) -> IntervalJoin<K, T, B> {
        let inclusive = |bound: Bound<&i64>, inwards| match bound {
            Bound::Included(offset) => Some(*offset),
            Bound::Excluded(offset) => Some(offset.saturating_add(inwards)),
            Bound::Unbounded => None,
        };
        let bounds = inclusive(offsets.start_bound(), 1).zip(inclusive(offsets.end_bound(), -1));
        let is_reversed = match (offsets.start_bound(), offsets.end_bound()) {
            (
                Bound::Included(low) | Bound::Excluded(low),
                Bound::Included(high) | Bound::Excluded(high),
            ) => low > high,
            _ => false,
        };
        if bounds.is_none() || is_reversed {
            self.inputs
                .builder
                .refuse("an interval join needs a lower bound and then an upper one");
        }
        let (both, (low, high)) = (self.connect(other), bounds.unwrap_or_default());
        both.refuse_time_to_live();
        IntervalJoin { both, offsets: low..=high, late: (None, None) }
    }

    /// Joins each record with the row of `table` that held for its key at its event time. Each record
    /// of `table` is its key's row from its own event time on.
    ///
    /// A record waits until the watermark of both streams reaches it. So a table that seldom changes
    /// needs watermarks that turn [idle](crate::time::Watermarks::idle_after).
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// fn in_euros(orders: KeyedStream<String, f64>, rates: KeyedStream<String, f64>) -> DataStream<Option<f64>> {
    ///     orders.temporal_join(rates).left_outer(|amount, rate| Some(amount * rate?))
    /// }
    /// ```
    #[track_caller]
    pub fn temporal_join<B: Data>(self, table: KeyedStream<K, B>) -> TemporalJoin<K, T, B> {
        let both = self.connect(table);
        both.refuse_time_to_live();
        TemporalJoin { both, is_deletion: Arc::new(|_| false), late: None }
    }
}

/// Two keyed streams whose records pair up when their event times are close.
#[must_use = "a join does nothing until it is given a function"]
pub struct IntervalJoin<K, A, B> {
    both: KeyedStream<K, Either<A, B>>,
    offsets: RangeInclusive<i64>,
    late: (Option<SideOutput<A>>, Option<SideOutput<B>>),
}

impl<K: Key, A: Data, B: Data> IntervalJoin<K, A, B> {
    /// Sends each stream's records from behind the watermark to a side output. Otherwise they are
    /// counted and dropped.
    pub fn late_records(self, left: SideOutput<A>, right: SideOutput<B>) -> Self {
        Self { late: (Some(left), Some(right)), ..self }
    }

    /// Emits one record for each pair, as soon as both have come, with the later event time.
    #[track_caller]
    pub fn pairs<U: Data>(
        self,
        join: impl Fn(&A, &B) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (Self { both, offsets, late }, function) = (self, Arc::new(join));
        let node = both.late_node("interval_join", late, move |_| {
            Ok(join::IntervalJoin::new(offsets.clone(), function.clone()))
        });
        both.inputs.then(node.with_side_outputs().windowed().time(TimeUse::EventTime))
    }

    /// The same, and one for each left record without a partner, once none can come. That has the
    /// first event time at which none could, or its own if that is later.
    #[track_caller]
    pub fn left_outer<U: Data>(
        self,
        join: impl Fn(&A, Option<&B>) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.outer(move |left, right| Some(join(left?, right)))
    }

    /// The same for the right records.
    #[track_caller]
    pub fn right_outer<U: Data>(
        self,
        join: impl Fn(Option<&A>, &B) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.outer(move |left, right| Some(join(left, right?)))
    }

    /// The same for both. One of the two is always there.
    #[track_caller]
    pub fn full_outer<U: Data>(
        self,
        join: impl Fn(Option<&A>, Option<&B>) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.outer(move |left, right| Some(join(left, right)))
    }

    #[track_caller]
    fn outer<U: Data>(
        self,
        join: impl Fn(Option<&A>, Option<&B>) -> Option<U> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (Self { both, offsets, late }, join) = (self, Arc::new(join));
        let node = both.late_node("outer_interval_join", late, move |_| {
            Ok(OuterIntervalJoin::new(Interval(offsets.clone()), join.clone()))
        });
        both.inputs.then(node.with_side_outputs().windowed().time(TimeUse::EventTime))
    }
}

/// A keyed stream of records `A`, each to be joined with the row `B` that held at its time.
///
/// Results have the record's event time. The latest row or deletion of each key is kept.
#[must_use = "a join does nothing until it is given a function"]
pub struct TemporalJoin<K, A, B> {
    both: KeyedStream<K, Either<A, B>>,
    is_deletion: Arc<IsDeletion<B>>,
    late: Option<SideOutput<A>>,
}

impl<K: Key, A: Data, B: Data> TemporalJoin<K, A, B> {
    /// Takes such a record of the table to mean that its key has no row from then on.
    pub fn deletes_when(self, is_deletion: impl Fn(&B) -> bool + Send + Sync + 'static) -> Self {
        Self { is_deletion: Arc::new(is_deletion), ..self }
    }

    /// Sends late records to a side output. Otherwise they are counted and dropped.
    ///
    /// A record behind the watermark is late unless the row that is kept held at its time.
    pub fn late_records(self, side: SideOutput<A>) -> Self {
        Self { late: Some(side), ..self }
    }

    /// Emits one record for each that has a row.
    #[track_caller]
    pub fn pairs<U: Data>(
        self,
        join: impl Fn(&A, &B) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.add(move |record, row| Some(join(record, row?)))
    }

    /// Emits one for each, with its row or without.
    #[track_caller]
    pub fn left_outer<U: Data>(
        self,
        join: impl Fn(&A, Option<&B>) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.add(move |record, row| Some(join(record, row)))
    }

    #[track_caller]
    fn add<U: Data>(
        self,
        function: impl Fn(&A, Option<&B>) -> Option<U> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (Self { both, is_deletion, late }, function) = (self, Arc::new(function));
        let node = both.late_node("temporal_join", (late, ()), move |_| {
            Ok(join::TemporalJoin::new(is_deletion.clone(), function.clone()))
        });
        both.inputs.then(node.with_side_outputs().time(TimeUse::EventTime))
    }
}
