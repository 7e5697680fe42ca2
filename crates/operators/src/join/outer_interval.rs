//! The join of records whose times are close, which also tells of those that find no partner.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use chainring_chain::state::Layout;
use chainring_chain::state::paged::OrderedMap;
use chainring_chain::{Data, Either, Fallible, Key, NO_TIME};
use serde::{Deserialize, Serialize};

use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// The milliseconds by which a right record's time may be after its left partner's.
#[derive(Clone, Debug)]
pub struct Interval(pub RangeInclusive<i64>);

impl Interval {
    /// The times of the partners of a record. The left side is 0.
    fn reach(&self, side: usize, time: i64) -> RangeInclusive<i64> {
        let (low, high) = (*self.0.start(), *self.0.end());
        match side {
            0 => time.saturating_add(low)..=time.saturating_add(high),
            _ => time.saturating_sub(high)..=time.saturating_sub(low),
        }
    }

    /// The watermark from which no partner can come.
    pub fn expiry(&self, side: usize, time: i64) -> i64 {
        self.reach(side, time).end().saturating_add(1)
    }
}

/// A record's time, and its number in order of arrival.
type Arrival = (i64, u64);

/// The records of one key that may still find a partner. Its stored form is fixed for ever.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Data")]
pub struct Sides<T> {
    /// Each record, and whether it has had a partner.
    rows: [OrderedMap<Arrival, (T, bool)>; 2],
    arrived: u64,
}

impl<T> Default for Sides<T> {
    fn default() -> Self {
        Self { rows: Default::default(), arrived: 0 }
    }
}

impl<T: Data> Sides<T> {
    /// Whether it has no records.
    pub fn is_empty(&self) -> bool {
        self.rows.iter().all(OrderedMap::is_empty)
    }

    /// The other side's records that are close to one of this side and time. Each comes with its
    /// arrival, and whether it has had a partner.
    pub fn near(
        &self,
        interval: &Interval,
        side: usize,
        time: i64,
    ) -> impl Iterator<Item = (T, (Arrival, bool))> {
        let (from, to) = interval.reach(side, time).into_inner();
        let later = self.rows[1 - side].iter_from(move |(time, _)| *time < from);
        later.take_while(move |((time, _), _)| *time <= to).map(|(at, (it, had))| (it, (at, had)))
    }

    /// Notes that a record which it has has found a partner.
    pub fn mark_paired(&mut self, side: usize, arrival: Arrival, record: T) {
        self.rows[side].insert(arrival, (record, true));
    }

    /// Adds a record.
    pub fn add(&mut self, side: usize, time: i64, record: T, has_partner: bool) {
        self.arrived += 1;
        self.rows[side].insert((time, self.arrived), (record, has_partner));
    }

    /// When the next record expires.
    pub fn next_expiry(&self, interval: &Interval) -> Option<i64> {
        let expiry = |side: usize| Some(interval.expiry(side, self.rows[side].first_key()?.0));
        expiry(0).into_iter().chain(expiry(1)).min()
    }

    /// Takes out a record that has expired by `time`, with its side, its time, and whether it has
    /// had a partner.
    pub fn pop_expired(&mut self, interval: &Interval, time: i64) -> Option<(usize, i64, T, bool)> {
        self.rows.iter_mut().enumerate().find_map(|(side, rows)| {
            let ((own, _), (record, has_partner)) =
                rows.pop_first_if(|(first, _)| interval.expiry(side, *first) <= time)?;
            Some((side, own, record, has_partner))
        })
    }
}

/// Calls `F` with each pair, and with each record that has had no partner once none can come.
pub struct OuterIntervalJoin<A, B, F> {
    interval: Interval,
    join: Arc<F>,
    records: PhantomData<fn(A, B)>,
}

impl<A, B, F> OuterIntervalJoin<A, B, F> {
    /// `join` gives what to emit, if anything.
    pub fn new(interval: Interval, join: Arc<F>) -> Self {
        Self { interval, join, records: PhantomData }
    }

    fn joined<'a, U>(&self, records: impl IntoIterator<Item = &'a Either<A, B>>) -> Option<U>
    where
        F: Fn(Option<&A>, Option<&B>) -> Option<U>,
        (A, B): 'a,
    {
        let (mut left, mut right) = (None, None);
        records.into_iter().for_each(|record| match record {
            Either::Left(record) => left = Some(record),
            Either::Right(record) => right = Some(record),
        });
        (self.join)(left, right)
    }
}

impl<A, B, F> TimeRules for OuterIntervalJoin<A, B, F> {
    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event)
    }

    fn layout(&self) -> Option<Layout> {
        Some(Layout::Plain("an outer interval join".into()))
    }

    fn timing(&self) -> String {
        format!("{:?}", self.interval.0)
    }
}

impl<K: Key, A: Data, B: Data, U: Data, F> Logic<K> for OuterIntervalJoin<A, B, F>
where
    F: Fn(Option<&A>, Option<&B>) -> Option<U> + 'static,
{
    type In = Either<A, B>;
    type State = Sides<Either<A, B>>;
    type Out = U;

    fn on_record(
        &mut self,
        record: Either<A, B>,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible<Wakes> {
        let (time, sides) = (scope.event_time()?, state.get_or_insert_default());
        let side = usize::from(matches!(record, Either::Right(_)));
        let (mut has_partner, mut newly_paired) = (false, Vec::new());
        for (other, (arrival, had_partner)) in sides.near(&self.interval, side, time) {
            has_partner = true;
            scope.context.time = time.max(arrival.0);
            self.joined([&record, &other]).into_iter().for_each(|pair| scope.emit(pair));
            newly_paired.extend((!had_partner).then_some((arrival, other)));
        }
        newly_paired.into_iter().for_each(|(at, other)| sides.mark_paired(1 - side, at, other));
        // All its partners may be earlier than the watermark, so that none can come.
        if self.interval.expiry(side, time) > scope.watermark() {
            sides.add(side, time, record, has_partner);
        } else if !has_partner {
            self.joined([&record]).into_iter().for_each(|alone| scope.emit(alone));
        }
        state.take_if(|sides| sides.is_empty());
        Ok(Wakes::Changed)
    }

    /// As in the inner join, a record at the watermark is not.
    fn is_late(&self, _: &Self::In, _: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        time != NO_TIME && time < watermark
    }

    fn next_wake(&self, sides: &Self::State, clock: Clock) -> Option<i64> {
        sides.next_expiry(&self.interval).filter(|_| clock == Clock::Event)
    }

    fn on_wake(
        &mut self,
        _: Clock,
        time: i64,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible {
        let Some(sides) = state else { return Ok(()) };
        while let Some((_, own, record, has_partner)) = sides.pop_expired(&self.interval, time) {
            if !has_partner {
                scope.context.time = time.max(own);
                self.joined([&record]).into_iter().for_each(|alone| scope.emit(alone));
            }
        }
        state.take_if(|sides| sides.is_empty());
        Ok(())
    }
}
