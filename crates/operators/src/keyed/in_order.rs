//! Holds each key's records back until the watermark shows that no earlier one is to come.

use std::marker::PhantomData;

use chainring_chain::state::Layout;
use chainring_chain::state::paged::TimeQueue;
use chainring_chain::{Data, Fallible, Key};
use serde::{Deserialize, Serialize};

use super::{Clock, Logic, Scope, TimeRules, Wakes};

/// Gives a logic `L` its records in order of event time, and before its wakes of the same time. One
/// from behind the watermark is passed on at once.
pub struct InOrder<L> {
    /// It finds no record late.
    pub inner: L,
    /// Otherwise records are passed on as they come.
    pub sorts: bool,
}

/// What is stored for one key.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Data, S: Data")]
pub struct Held<T, S> {
    waiting: TimeQueue<T>,
    inner: Option<S>,
}

impl<T: Data, S> Held<T, S> {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.inner.is_none()
    }
}

impl<L: TimeRules> TimeRules for InOrder<L> {
    fn layout(&self) -> Option<Layout> {
        self.inner.layout()
    }

    fn timing(&self) -> String {
        self.inner.timing()
    }
}

impl<K: Key, L: Logic<K>> Logic<K> for InOrder<L> {
    type In = L::In;
    type State = Held<L::In, L::State>;
    type Out = L::Out;

    fn on_record(
        &mut self,
        record: L::In,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Fallible<Wakes> {
        let held = state.get_or_insert_with(|| Held { waiting: TimeQueue::default(), inner: None });
        if self.sorts && scope.event_time()? > scope.watermark() {
            return Ok(Wakes::changed_if(held.waiting.insert(scope.time(), record)));
        }
        let wakes = self.inner.on_record(record, &mut held.inner, scope);
        state.take_if(|held| held.is_empty());
        wakes
    }

    fn next_wake(&self, held: &Self::State, clock: Clock) -> Option<i64> {
        let inner = held.inner.as_ref().and_then(|inner| self.inner.next_wake(inner, clock));
        held.waiting.first_time().filter(|_| clock == Clock::Event).into_iter().chain(inner).min()
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Fallible {
        let Some(Held { waiting, inner }) = state else { return Ok(()) };
        match (clock == Clock::Event).then(|| waiting.pop_until(time)).flatten() {
            Some((_, record)) => drop(self.inner.on_record(record, inner, scope)?),
            None => self.inner.on_wake(clock, time, inner, scope)?,
        }
        state.take_if(|held| held.is_empty());
        Ok(())
    }

    fn timers(&self, held: &Self::State) -> usize {
        held.inner.as_ref().map_or(0, |inner| self.inner.timers(inner))
    }

    /// Records that wait stay.
    fn expire(&self, state: &mut Option<Self::State>) {
        state.take_if(|held| {
            self.inner.expire(&mut held.inner);
            held.is_empty()
        });
    }

    fn close(&mut self) -> Fallible {
        self.inner.close()
    }
}

impl<T> InOrder<PassOn<T>> {
    /// Emits the records as they are.
    pub fn records() -> Self {
        Self { inner: PassOn(PhantomData), sorts: true }
    }
}

/// Emits each record `T`, and keeps nothing.
pub struct PassOn<T>(PhantomData<fn(T)>);

impl<T> TimeRules for PassOn<T> {}

impl<K: Key, T: Data> Logic<K> for PassOn<T> {
    type In = T;
    type State = ();
    type Out = T;

    fn on_record(
        &mut self,
        record: T,
        _: &mut Option<()>,
        scope: &mut Scope<'_, K, T>,
    ) -> Fallible<Wakes> {
        scope.emit(record);
        Ok(Wakes::Same)
    }
}
