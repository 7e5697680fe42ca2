//! Running results: one for every record.

use std::cmp::Ordering;
use std::ops::AddAssign;
use std::sync::Arc;

use chainring_operators::keyed::{Fold, Reduce};
use chainring_operators::window::{Accumulate, Aggregating, Folding};

use super::KeyedStream;
use crate::aggregate::{Aggregate, Count, Max, Min, Sum, better_of, ranking};
use crate::{Data, DataStream, Key};

/// Each of these emits the key's result so far, for every record.
impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Combines the last result with each record. A key's first record is its first result.
    #[track_caller]
    pub fn reduce(self, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> DataStream<T> {
        let combine = Arc::new(combine);
        let node = self.node("reduce", move |_| Ok(Reduce::new(combine.clone())));
        self.inputs.then(node)
    }

    /// Starts each key from a copy of `initial`, and changes that with each record.
    #[track_caller]
    pub fn fold<S: Data>(
        self,
        initial: S,
        add: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> DataStream<(K, S)> {
        self.accumulate("fold", Folding(initial, add))
    }

    /// Runs an [`Aggregate`].
    #[track_caller]
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> DataStream<(K, A::Out)> {
        self.accumulate("aggregate", Aggregating(aggregate))
    }

    /// The number of records.
    #[track_caller]
    pub fn count(self) -> DataStream<(K, u64)> {
        self.accumulate("count", Aggregating(Count))
    }

    /// The sum of a value of each record. Overflow fails the job: see [`Sum`].
    #[track_caller]
    pub fn sum<N: Data + Default + AddAssign>(
        self,
        value_of: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> DataStream<(K, N)> {
        self.accumulate("sum", Aggregating(Sum(value_of)))
    }

    /// The least of a value of each record.
    #[track_caller]
    pub fn min<V: Data + PartialOrd>(
        self,
        value_of: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<(K, V)> {
        self.accumulate("min", Aggregating(Min(value_of)))
    }

    /// The greatest of a value of each record.
    #[track_caller]
    pub fn max<V: Data + PartialOrd>(
        self,
        value_of: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<(K, V)> {
        self.accumulate("max", Aggregating(Max(value_of)))
    }

    /// The record with the least score, and the first to come of equals.
    #[track_caller]
    pub fn min_by<V: PartialOrd + 'static>(
        self,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<T> {
        self.reduce(better_of(score, Ordering::Less))
    }

    /// The record with the greatest score, and the first to come of equals.
    #[track_caller]
    pub fn max_by<V: PartialOrd + 'static>(
        self,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<T> {
        self.reduce(better_of(score, Ordering::Greater))
    }

    /// The `count` records with the greatest scores, the best first.
    #[track_caller]
    pub fn top<V: PartialOrd>(
        self,
        count: usize,
        score: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> DataStream<(K, Vec<T>)> {
        let ranking = ranking(count, score, &self.inputs.builder);
        self.accumulate("top", ranking)
    }

    #[track_caller]
    fn accumulate<A: Accumulate<T>>(
        self,
        kind: &'static str,
        function: A,
    ) -> DataStream<(K, A::Out)> {
        let function = Arc::new(function);
        let node = self.node(kind, move |_| Ok(Fold::new(function.clone())));
        self.inputs.then(node)
    }
}
