//! Pairs records of two streams whose event times are close.

use std::ops::RangeInclusive;
use std::sync::Arc;

use chainring_codec::OwnedVariant;
use serde::{Deserialize, Serialize};

use super::{Clock, Logic, Scope, Wakes};
use crate::operators::sorted::{Place, SortedList};
use crate::{Data, Either, Fallible, Key, SideOutput};

/// Joins `a` with `b` when `b`'s time less `a`'s is within `offsets`.
pub struct IntervalJoin<A, B, F> {
    /// In milliseconds.
    pub offsets: RangeInclusive<i64>,
    /// Makes the output of a pair.
    pub join: Arc<F>,
    /// Where late records of each side go.
    pub late: (Option<SideOutput<A>>, Option<SideOutput<B>>),
}

/// Records that may still find a partner, each side in order of time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept<A, B> {
    left: Side<A>,
    right: Side<B>,
}

type Side<T> = SortedList<(i64, OwnedVariant<T>)>;

fn between<T>(kept: &Side<T>, from: i64, to: i64) -> impl Iterator<Item = (i64, &T)> {
    let first = kept.partition_point(|(time, _)| *time < from);
    kept.iter_from(first).take_while(move |(time, _)| *time <= to).map(|(time, it)| (*time, &it.0))
}

fn keep<T>(kept: &mut Side<T>, time: i64, record: T) -> Wakes {
    let at = kept.partition_point(|(other, _)| *other <= time);
    kept.insert(at, (time, OwnedVariant(record)));
    if at == Place::FIRST { Wakes::Changed } else { Wakes::Same }
}

impl<A, B, F> IntervalJoin<A, B, F> {
    fn left_expiry(&self, time: i64) -> i64 {
        time.saturating_add(0.max(*self.offsets.end()))
    }

    fn right_expiry(&self, time: i64) -> i64 {
        time.saturating_sub(0.min(*self.offsets.start()))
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
        let (is_late, context) = (time < scope.watermark(), &mut scope.context);
        if is_late {
            match record {
                Either::Left(left) => context.late(self.late.0, left),
                Either::Right(right) => context.late(self.late.1, right),
            }
            return Ok(Wakes::Same);
        }
        let (low, high) = self.offsets.clone().into_inner();
        let kept = state.get_or_insert_with(|| Kept {
            left: SortedList::default(),
            right: SortedList::default(),
        });
        let mut emit = |other: i64, left: &A, right: &B| {
            context.time = time.max(other);
            context.emit((self.join)(left, right));
        };
        Ok(match record {
            Either::Left(left) => {
                between(&kept.right, time.saturating_add(low), time.saturating_add(high))
                    .for_each(|(other, right)| emit(other, &left, right));
                keep(&mut kept.left, time, left)
            }
            Either::Right(right) => {
                between(&kept.left, time.saturating_sub(high), time.saturating_sub(low))
                    .for_each(|(other, left)| emit(other, left, &right));
                keep(&mut kept.right, time, right)
            }
        })
    }

    fn next_wake(&self, kept: &Kept<A, B>, clock: Clock) -> Option<i64> {
        let left = kept.left.front().map(|(time, _)| self.left_expiry(*time));
        let right = kept.right.front().map(|(time, _)| self.right_expiry(*time));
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
            while left.pop_front_if(|(time, _)| self.left_expiry(*time) <= watermark).is_some() {}
            while right.pop_front_if(|(time, _)| self.right_expiry(*time) <= watermark).is_some() {}
            left.is_empty() && right.is_empty()
        });
        Ok(())
    }
}
