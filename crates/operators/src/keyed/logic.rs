//! What the per-key engine does with one key.

use chainring_chain::{Data, Fallible};

use super::{CLOCKS, Clock, Scope, TimeRules};

/// Whether a record may have brought a key's next wake-up forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakes {
    /// No.
    Same,
    /// Perhaps, so [`Logic::next_wake`] is asked.
    Changed,
}

impl Wakes {
    /// `Changed` or `Same`.
    #[inline]
    pub fn changed_if(has_changed: bool) -> Self {
        if has_changed { Self::Changed } else { Self::Same }
    }
}

/// Gives the result for a record, from its key's state and a function that copies the key.
pub trait RollingStep<K, In, State, Out>:
    Fn(In, &mut Option<State>, &dyn Fn() -> K) -> Out
{
}

impl<K, In, State, Out, F> RollingStep<K, In, State, Out> for F where
    F: Fn(In, &mut Option<State>, &dyn Fn() -> K) -> Out
{
}

/// The behaviour of a keyed operator with keys `K`.
///
/// Everything about a key is in its state, timers included. A key whose state is `None` is gone.
pub trait Logic<K>: TimeRules + 'static {
    /// What it takes.
    type In: Data;
    /// What it keeps for each key.
    type State: Data;
    /// What it emits.
    type Out: Data;

    /// Handles a record.
    fn on_record(
        &mut self,
        record: Self::In,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible<Wakes>;

    /// For a rolling reduce or fold: all that `on_record` does, which is to leave a state and emit
    /// one result, with no timer and no failure. A run of records then needs only one tight loop.
    #[inline(always)]
    fn rolling_step(&self) -> Option<impl RollingStep<K, Self::In, Self::State, Self::Out>> {
        None::<fn(Self::In, &mut Option<Self::State>, &dyn Fn() -> K) -> Self::Out>
    }

    /// See [`Engine::is_late`](super::Engine::is_late). A late record never reaches `on_record`.
    fn is_late(
        &self,
        _record: &Self::In,
        _state: Option<&Self::State>,
        _time: i64,
        _watermark: i64,
    ) -> bool {
        false
    }

    /// Starts to load what a record would touch beyond its key's state itself.
    #[inline(always)]
    fn prefetch<'a>(_state: impl FnOnce() -> Option<&'a Self::State>) {}

    /// The same for a wake.
    #[inline(always)]
    fn prefetch_wake<'a>(_state: impl FnOnce() -> Option<&'a Self::State>) {}

    /// When this key next needs [`on_wake`](Self::on_wake).
    fn next_wake(&self, _state: &Self::State, _clock: Clock) -> Option<i64> {
        None
    }

    /// Handles what [`next_wake`](Self::next_wake) announced for `time`, so that it moves on.
    fn on_wake(
        &mut self,
        _clock: Clock,
        _time: i64,
        _state: &mut Option<Self::State>,
        _scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible {
        Ok(())
    }

    /// How many timers a key has, for the test harness.
    fn timers(&self, state: &Self::State) -> usize {
        CLOCKS.into_iter().filter_map(|clock| self.next_wake(state, clock)).count()
    }

    /// Drops what a time-to-live applies to.
    fn expire(&self, state: &mut Option<Self::State>) {
        *state = None;
    }

    /// Releases what it owns.
    fn close(&mut self) -> Fallible {
        Ok(())
    }
}
