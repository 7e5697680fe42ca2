//! Keyed process functions whose state has entries with a time-to-live each.

use chainring_chain::state::{Expiring, Layout, Sweep};
use chainring_chain::{Data, Fallible, Key};
use serde::{Deserialize, Serialize};

use super::process::KeyState;
use super::{Clock, KeyedProcess, Logic, Processing, Scope, TimeRules, TimeToLive, Wakes};

/// Runs a [`KeyedProcess`], and sweeps its state around each call and when an entry is due.
pub struct ExpiringEntries<T, P> {
    inner: Processing<T, P>,
    time_to_live: TimeToLive,
}

/// What is stored for one key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Swept<S> {
    key: Option<KeyState<S>>,
    /// No entry was written before this.
    oldest: Option<i64>,
}

impl<T, P> ExpiringEntries<T, P> {
    /// Each entry of the state of `function` has this time-to-live.
    pub fn new(function: P, time_to_live: TimeToLive) -> Self {
        Self { inner: Processing::new(function), time_to_live }
    }

    fn deadline<S>(&self, state: &Swept<S>) -> Option<i64> {
        state.oldest.map(|oldest| oldest.saturating_add(self.time_to_live.length))
    }

    fn sweep<S: Expiring>(&self, state: &mut Swept<S>, now: i64) {
        let value = state.key.as_mut().and_then(|key| key.value.get_mut());
        state.oldest = value.and_then(|value| Sweep::run(value, now, self.time_to_live.length));
        state.key.take_if(|key| {
            if key.value.get().is_some_and(S::is_spent) {
                key.value.clear();
            }
            key.is_empty()
        });
    }

    /// Lets `call` see only what is alive `now`, and gives that time to what it writes.
    fn around<S: Expiring>(
        &mut self,
        slot: &mut Option<Swept<S>>,
        now: i64,
        call: impl FnOnce(&mut Processing<T, P>, &mut Option<KeyState<S>>) -> Fallible,
    ) -> Fallible {
        let state = slot.get_or_insert(Swept { key: None, oldest: None });
        if self.deadline(state).is_some_and(|deadline| deadline <= now) {
            self.sweep(state, now);
        }
        call(&mut self.inner, &mut state.key)?;
        self.sweep(state, now);
        slot.take_if(|state| state.key.is_none());
        Ok(())
    }
}

impl<T, P> TimeRules for ExpiringEntries<T, P> {
    fn layout(&self) -> Option<Layout> {
        let clock = if self.time_to_live.clock == Clock::Event { "event" } else { "processing" };
        Some(Layout::Plain(format!("entries that expire in {clock} time")))
    }

    fn timing(&self) -> String {
        self.time_to_live.length.to_string()
    }
}

impl<K: Key, T: Data, P: KeyedProcess<K, T, State: Expiring>> Logic<K> for ExpiringEntries<T, P> {
    type In = T;
    type State = Swept<P::State>;
    type Out = P::Out;

    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, P::Out>,
    ) -> Fallible<Wakes> {
        let now = match self.time_to_live.clock {
            Clock::Event => scope.event_time()?,
            Clock::Processing => scope.now,
        };
        self.around(state, now, |inner, key| inner.on_record(record, key, scope).map(drop))?;
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        let timer = state.key.as_ref().and_then(|key| self.inner.next_wake(key, clock));
        let deadline = self.deadline(state).filter(|_| clock == self.time_to_live.clock);
        timer.into_iter().chain(deadline).min()
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, P::Out>,
    ) -> Fallible {
        let now = match (self.time_to_live.clock, clock) {
            (Clock::Event, Clock::Event) => time,
            // Before the first watermark, the key's own entries tell the time.
            (Clock::Event, Clock::Processing) => {
                let oldest = state.as_ref().and_then(|state| state.oldest);
                oldest.unwrap_or(i64::MIN + 1).max(scope.watermark())
            }
            (Clock::Processing, _) => scope.now,
        };
        self.around(state, now, |inner, key| {
            match key.as_ref().and_then(|key| inner.next_wake(key, clock)) {
                Some(timer) if timer <= time => inner.on_wake(clock, timer, key, scope),
                _ => Ok(()),
            }
        })
    }

    fn timers(&self, state: &Self::State) -> usize {
        state.key.as_ref().map_or(0, |key| self.inner.timers(key))
    }

    fn expire(&self, state: &mut Option<Self::State>) {
        state.take_if(|state| {
            self.inner.expire(&mut state.key);
            state.oldest = None;
            state.key.is_none()
        });
    }

    fn close(&mut self) -> Fallible {
        self.inner.close()
    }
}
