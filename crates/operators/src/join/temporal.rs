//! The join of each record with the version of a table's row that held at its time.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::state::paged::OrderedMap;
use chainring_chain::{Data, Either, Fallible, Key, NO_TIME};
use serde::{Deserialize, Serialize};

use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// The versions `R` of one key, and the records `L` that wait for them. Its stored form is fixed for
/// ever.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "L: Data, R: Data")]
pub struct History<L, R> {
    /// By time and arrival, until the watermark shows that no version is missing.
    waiting: OrderedMap<(i64, u64), L>,
    arrived: u64,
    /// The row from each time on, or that there is none.
    versions: OrderedMap<i64, Option<R>>,
}

impl<L, R> Default for History<L, R> {
    fn default() -> Self {
        Self { waiting: OrderedMap::default(), arrived: 0, versions: OrderedMap::default() }
    }
}

impl<L: Data, R: Data> History<L, R> {
    /// Whether it has nothing.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.versions.is_empty()
    }

    /// Whether any record waits.
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Adds a record.
    pub fn wait(&mut self, time: i64, record: L) {
        self.arrived += 1;
        self.waiting.insert((time, self.arrived), record);
    }

    /// Adds a version, or a deletion. It replaces one of the same time.
    pub fn set_version(&mut self, since: i64, row: Option<R>) {
        self.versions.insert(since, row);
    }

    /// The time of the newest version.
    pub fn latest_version(&self) -> Option<i64> {
        self.holding_since(i64::MAX)
    }

    /// The time of the version that holds at `time`.
    fn holding_since(&self, time: i64) -> Option<i64> {
        self.versions.last_where(|since| *since <= time, |since, _| *since)
    }

    /// The version or deletion that holds at `time`, if it has that.
    fn version_at(&self, time: i64) -> Option<Option<R>> {
        self.versions.last_where(|since| *since <= time, |_, row| row.clone())
    }

    /// When the oldest version stops being needed. The latest stays even if it is a deletion, or an
    /// older row that comes late would bring the key back.
    fn superseded(&self) -> Option<i64> {
        let (mut seen, mut superseded) = (0, None);
        self.versions.visit_from(
            |_| false,
            |since, _| {
                seen += 1;
                superseded = Some(*since).filter(|_| seen == 2);
                superseded.is_none()
            },
        );
        superseded
    }

    /// When [`advance`](Self::advance) next has work.
    pub fn next_wake(&self) -> Option<i64> {
        self.waiting.first_key().map(|(time, _)| *time).into_iter().chain(self.superseded()).min()
    }

    /// Gives `join` the records up to `time` with their versions, and drops what is outdated by then.
    pub fn advance(
        &mut self,
        time: i64,
        mut join: impl FnMut(L, Option<R>) -> Fallible,
    ) -> Fallible {
        while let Some(((at, _), record)) = self.waiting.pop_first_if(|(at, _)| *at <= time) {
            join(record, self.version_at(at).flatten())?;
        }
        while self.superseded().is_some_and(|since| since <= time) {
            self.versions.pop_first_if(|_| true);
        }
        Ok(())
    }
}

/// Whether a row of the table says that its key has none any more.
pub type IsDeletion<B> = dyn Fn(&B) -> bool + Send + Sync;

/// Calls `F` with each record `A` and the row `B` that held at its time, if any did.
pub struct TemporalJoin<A, B, F> {
    is_deletion: Arc<IsDeletion<B>>,
    join: Arc<F>,
    record: PhantomData<fn(A)>,
}

impl<A, B, F> TemporalJoin<A, B, F> {
    /// `join` gives what to emit, if anything.
    pub fn new(is_deletion: Arc<IsDeletion<B>>, join: Arc<F>) -> Self {
        Self { is_deletion, join, record: PhantomData }
    }
}

impl<A, B, F> TimeRules for TemporalJoin<A, B, F> {
    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event)
    }
}

impl<K: Key, A: Data, B: Data, U: Data, F> Logic<K> for TemporalJoin<A, B, F>
where
    F: Fn(&A, Option<&B>) -> Option<U> + 'static,
{
    type In = Either<A, B>;
    type State = History<A, B>;
    type Out = U;

    fn on_record(
        &mut self,
        record: Either<A, B>,
        state: &mut Option<History<A, B>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible<Wakes> {
        let (time, history) = (scope.event_time()?, state.get_or_insert_default());
        match record {
            Either::Left(record) if time <= scope.watermark() => {
                let joined = (self.join)(&record, history.version_at(time).flatten().as_ref());
                joined.into_iter().for_each(|joined| scope.emit(joined));
            }
            Either::Left(record) => history.wait(time, record),
            // The versions between it and the one that is kept may be gone.
            Either::Right(_) if history.holding_since(scope.watermark()) > Some(time) => {}
            Either::Right(row) => {
                history.set_version(time, Some(row).filter(|it| !(self.is_deletion)(it)))
            }
        }
        Ok(Wakes::Changed)
    }

    /// A record is late if its version may have been dropped. A version never is: later records need it.
    fn is_late(&self, record: &Self::In, state: Option<&Self::State>, time: i64, _: i64) -> bool {
        matches!(record, Either::Left(_))
            && time != NO_TIME
            && state.and_then(|history| history.holding_since(time)).is_none()
    }

    fn next_wake(&self, history: &History<A, B>, clock: Clock) -> Option<i64> {
        (clock == Clock::Event).then(|| history.next_wake()).flatten()
    }

    fn on_wake(
        &mut self,
        _: Clock,
        time: i64,
        state: &mut Option<History<A, B>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible {
        let Some(history) = state else { return Ok(()) };
        history.advance(time, |record, row| {
            (self.join)(&record, row.as_ref()).into_iter().for_each(|joined| scope.emit(joined));
            Ok(())
        })?;
        state.take_if(|history| history.is_empty());
        Ok(())
    }
}
