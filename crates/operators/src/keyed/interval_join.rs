//! Pairs records of two streams whose event times are close.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chainring_chain::state::paged::Sorted;
use chainring_chain::{Data, Either, Fallible, Key, NO_TIME};
use serde::{Deserialize, Serialize};

use super::{Clock, Logic, Scope, TimeRules, Wakes};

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
    left: Side<A>,
    right: Side<B>,
}

type Side<T> = Sorted<i64, T>;

/// Shows `visit` the records from one time to another.
fn between<T: Data>(kept: &Side<T>, from: i64, to: i64, mut visit: impl FnMut(i64, &T)) {
    kept.visit_from(
        |time| *time < from,
        |(time, record)| (*time <= to).then(|| visit(*time, record)).is_some(),
    );
}

fn keep<T: Data>(kept: &mut Side<T>, time: i64, record: T) -> Wakes {
    let is_first = kept.first_key().is_none_or(|first| time < *first);
    kept.change(kept.last_part_where(|first| *first <= time), |records| {
        records.insert(records.partition_point(|(other, _)| *other <= time), (time, record));
    });
    if is_first { Wakes::Changed } else { Wakes::Same }
}

/// Drops the first records for as long as their times have `expired`.
fn drop_while<T: Data>(kept: &mut Side<T>, expired: impl Fn(i64) -> bool) {
    while kept.first_key().is_some_and(|first| expired(*first)) {
        kept.change(0, |records| {
            _ = records.drain(..records.partition_point(|(time, _)| expired(*time)))
        });
    }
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
        let kept =
            state.get_or_insert_with(|| Kept { left: Side::default(), right: Side::default() });
        let mut emit = |other: i64, left: &A, right: &B| {
            context.time = time.max(other);
            context.emit((self.join)(left, right));
        };
        Ok(match record {
            Either::Left(left) => {
                between(
                    &kept.right,
                    time.saturating_add(low),
                    time.saturating_add(high),
                    |other, right| emit(other, &left, right),
                );
                keep(&mut kept.left, time, left)
            }
            Either::Right(right) => {
                between(
                    &kept.left,
                    time.saturating_sub(high),
                    time.saturating_sub(low),
                    |other, left| emit(other, left, &right),
                );
                keep(&mut kept.right, time, right)
            }
        })
    }

    /// As in Flink, a record at the watermark is not.
    fn is_late(&self, _: Option<&Kept<A, B>>, time: i64, watermark: i64) -> bool {
        time != NO_TIME && time < watermark
    }

    fn next_wake(&self, kept: &Kept<A, B>, clock: Clock) -> Option<i64> {
        let left = kept.left.first_key().map(|time| self.left_expiry(*time));
        let right = kept.right.first_key().map(|time| self.right_expiry(*time));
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
            drop_while(left, |time| self.left_expiry(time) <= watermark);
            drop_while(right, |time| self.right_expiry(time) <= watermark);
            left.is_empty() && right.is_empty()
        });
        Ok(())
    }
}
