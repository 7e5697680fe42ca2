//! Joins of two keyed streams, by window or by nearness in time.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;

use chainring_operators::keyed;
use chainring_plan::TimeUse;

use super::KeyedStream;
use crate::window::{Assigner, WindowedStream};
use crate::{Data, DataStream, Either, Key, SideOutput};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Puts the records of both streams into common windows, to be
    /// [paired](WindowedStream::pairs) or [seen together](WindowedStream::co_group).
    #[track_caller]
    pub fn window_join<B: Data>(
        self,
        other: KeyedStream<K, B>,
        windows: impl Assigner,
    ) -> WindowedStream<K, Either<T, B>> {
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
        let (Self { both, offsets, late }, join) = (self, Arc::new(join));
        let node = both.late_node("interval_join", late, move |_| {
            Ok(keyed::IntervalJoin::new(offsets.clone(), join.clone()))
        });
        both.inputs.then(node.with_side_outputs().windowed().time(TimeUse::EventTime))
    }
}
