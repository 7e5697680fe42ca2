//! Pairs records of two streams whose event times are close.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chainring_chain::state::paged::TimeQueue;
use chainring_chain::{Data, Either, Fallible, Key, NO_TIME};
use serde::{Deserialize, Serialize};

use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// Joins `a` with `b` when `b`'s time less `a`'s is within `offsets`.
pub struct IntervalJoin<A, B, F> {
    offsets: RangeInclusive<i64>,
    join: Arc<F>,
    records: PhantomData<fn(A, B)>,
}

/// Records that may still find a partner, each side in order of time.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "A: Data, B: Data")]
pub struct Kept<A, B> {
    left: TimeQueue<A>,
    right: TimeQueue<B>,
}

impl<A, B, F> IntervalJoin<A, B, F> {
    /// The offsets are in milliseconds, and `join` makes the output of a pair.
    pub fn new(offsets: RangeInclusive<i64>, join: Arc<F>) -> Self {
        Self { offsets, join, records: PhantomData }
    }

    fn left_expiry(&self, time: i64) -> i64 {
        time.saturating_add(0.max(*self.offsets.end()))
    }

    fn right_expiry(&self, time: i64) -> i64 {
        time.saturating_sub(0.min(*self.offsets.start()))
    }
}

impl<A, B, F> TimeRules for IntervalJoin<A, B, F> {
    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event)
    }

    fn timing(&self) -> String {
        format!("{:?}", self.offsets)
    }
}

impl<K: Key, A: Data, B: Data, U: Data, F> Logic<K> for IntervalJoin<A, B, F>
where
    F: Fn(&A, &B) -> U + 'static,
{
    type In = Either<A, B>;
    type State = Kept<A, B>;
    type Out = U;

    fn on_record(
        &mut self,
        record: Either<A, B>,
        state: &mut Option<Kept<A, B>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible<Wakes> {
        let time = scope.event_time()?;
        let context = &mut scope.context;
        let (low, high) = self.offsets.clone().into_inner();
        let kept = state.get_or_insert_with(|| Kept {
            left: TimeQueue::default(),
            right: TimeQueue::default(),
        });
        let mut emit = |other: i64, left: &A, right: &B| {
            context.time = time.max(other);
            context.emit((self.join)(left, right));
        };
        Ok(Wakes::changed_if(match record {
            Either::Left(left) => {
                kept.right.between(
                    time.saturating_add(low),
                    time.saturating_add(high),
                    |other, right| emit(other, &left, right),
                );
                kept.left.insert(time, left)
            }
            Either::Right(right) => {
                kept.left.between(
                    time.saturating_sub(high),
                    time.saturating_sub(low),
                    |other, left| emit(other, left, &right),
                );
                kept.right.insert(time, right)
            }
        }))
    }

    /// As in Flink, a record at the watermark is not.
    fn is_late(&self, _: &Self::In, _: Option<&Kept<A, B>>, time: i64, watermark: i64) -> bool {
        time != NO_TIME && time < watermark
    }

    fn next_wake(&self, kept: &Kept<A, B>, clock: Clock) -> Option<i64> {
        let left = kept.left.first_time().map(|time| self.left_expiry(time));
        let right = kept.right.first_time().map(|time| self.right_expiry(time));
        left.into_iter().chain(right).min().filter(|_| clock == Clock::Event)
    }

    fn on_wake(
        &mut self,
        _: Clock,
        _: i64,
        state: &mut Option<Kept<A, B>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible {
        let watermark = scope.watermark();
        state.take_if(|Kept { left, right }| {
            left.drop_while(|time| self.left_expiry(time) <= watermark);
            right.drop_while(|time| self.right_expiry(time) <= watermark);
            left.is_empty() && right.is_empty()
        });
        Ok(())
    }
}
