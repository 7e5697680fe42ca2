//! Keyed process functions: users' own state and timers.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use chainring_chain::state::ValueState;
use chainring_chain::{Data, Fallible, Key};
use serde::{Deserialize, Serialize};

use super::runaway::RunawayTimers;
use super::times::Times;
use super::{CLOCKS, Clock, Logic, Scope, TimeRules, Wakes};
use crate::{Context, SideOutput};

/// A moment at which a keyed function is called back, in milliseconds since the epoch.
///
/// A key's timers are a set: setting one that is pending does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Fires when the watermark next rises to this time or past it, and so at the end of the input.
    ///
    /// A timer that sets the next should not do so once the watermark is `i64::MAX`, or the job fails.
    Event(i64),
    /// Fires when the machine's clock gets there. It is dropped if the input ends first.
    Processing(i64),
}

impl Timer {
    /// When it fires.
    pub fn time(self) -> i64 {
        let (Self::Event(time) | Self::Processing(time)) = self;
        time
    }

    pub(crate) fn on(clock: Clock, time: i64) -> Self {
        match clock {
            Clock::Event => Self::Event(time),
            Clock::Processing => Self::Processing(time),
        }
    }

    pub(crate) fn clock(self) -> Clock {
        match self {
            Self::Event(_) => Clock::Event,
            Self::Processing(_) => Clock::Processing,
        }
    }
}

/// A keyed function that owns something in each subtask. See [`Process`](crate::Process).
pub trait KeyedProcess<K, T>: 'static {
    /// What it keeps for each key.
    type State: Data;
    /// What it emits.
    type Out: Data;

    /// Handles one record. An error fails the job.
    fn process(
        &mut self,
        record: T,
        state: &mut ValueState<Self::State>,
        context: &mut KeyedContext<'_, K, Self::Out>,
    ) -> Fallible;

    /// Handles a timer. What is emitted for an event-time timer has the timer's time.
    fn on_timer(
        &mut self,
        _timer: Timer,
        _state: &mut ValueState<Self::State>,
        _context: &mut KeyedContext<'_, K, Self::Out>,
    ) -> Fallible {
        Ok(())
    }

    /// Releases what it owns. Called however the job ends.
    fn close(&mut self) -> Fallible {
        Ok(())
    }
}

/// A [`Context`] that also has a key, and that key's timers.
pub struct KeyedContext<'a, K, T> {
    context: Context<'a, T>,
    key: &'a K,
    timers: &'a mut [Times; 2],
    wakes: Wakes,
}

impl<'a, K, T> KeyedContext<'a, K, T> {
    /// The key at hand.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// Sets a timer for this key.
    pub fn set_timer(&mut self, timer: Timer) {
        self.times_of(timer).insert(timer.time());
        self.wakes = Wakes::Changed;
    }

    /// Deletes a timer of this key, if it is pending.
    pub fn delete_timer(&mut self, timer: Timer) {
        self.times_of(timer).remove(timer.time());
    }

    fn times_of(&mut self, timer: Timer) -> &mut Times {
        &mut self.timers[timer.clock() as usize]
    }
}

// Through `DerefMut` these could not take an argument that reads the context, such as its key.
impl<K, T: Data> KeyedContext<'_, K, T> {
    /// See [`Context::emit`].
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.context.emit(record);
    }

    /// See [`Context::emit_to`].
    pub fn emit_to<S: Data>(&mut self, side: SideOutput<S>, record: S) {
        self.context.emit_to(side, record);
    }
}

impl<'a, K, T> Deref for KeyedContext<'a, K, T> {
    type Target = Context<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.context
    }
}

impl<K, T> DerefMut for KeyedContext<'_, K, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.context
    }
}

/// What is stored for one key of a process function.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyState<S> {
    pub(super) value: ValueState<S>,
    /// By [`Clock`].
    timers: [Times; 2],
}

impl<S> KeyState<S> {
    /// The state with this value and these timers, if there is either.
    pub fn new(value: Option<S>, timers: &[Timer]) -> Option<Self> {
        let mut state = Self { value: ValueState::default(), timers: Default::default() };
        value.into_iter().for_each(|value| _ = state.value.set(value));
        timers.iter().for_each(|timer| state.timers[timer.clock() as usize].insert(timer.time()));
        Some(state).filter(|state| !state.is_empty())
    }

    /// The value, and the timers of each clock in order.
    pub fn into_parts(mut self) -> (Option<S>, Vec<Timer>) {
        let mut timers = Vec::new();
        for (clock, times) in CLOCKS.into_iter().zip(&mut self.timers) {
            while let Some(time) = times.earliest() {
                times.remove(time);
                timers.push(Timer::on(clock, time));
            }
        }
        (self.value.take(), timers)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.value.get().is_none() && self.timers.iter().all(|times| times.earliest().is_none())
    }
}

/// Runs a [`KeyedProcess`].
pub struct Processing<T, P> {
    function: P,
    runaway: RunawayTimers,
    record: PhantomData<fn(T)>,
}

impl<T, P> Processing<T, P> {
    /// Runs `function`.
    pub fn new(function: P) -> Self {
        Self { function, runaway: RunawayTimers::default(), record: PhantomData }
    }
}

/// Calls a user's function with a key's value and context.
#[inline]
pub(crate) fn call<K: Key, S, U: Data>(
    slot: &mut Option<KeyState<S>>,
    scope: &mut Scope<'_, K, U>,
    function: impl FnOnce(&mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
) -> Fallible<Wakes> {
    let state = slot.get_or_insert_with(|| KeyState {
        value: ValueState::default(),
        timers: Default::default(),
    });
    let (key, Context { outputs, out, time }) = (scope.key(), &mut scope.context);
    let context = Context { outputs, out: *out, time: *time };
    let mut context = KeyedContext { context, key, timers: &mut state.timers, wakes: Wakes::Same };
    function(&mut state.value, &mut context)?;
    let wakes = context.wakes;
    slot.take_if(|state| state.is_empty());
    Ok(wakes)
}

impl<T, P> TimeRules for Processing<T, P> {}

impl<K: Key, T: Data, P: KeyedProcess<K, T>> Logic<K> for Processing<T, P> {
    type In = T;
    type State = KeyState<P::State>;
    type Out = P::Out;

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, P::Out>,
    ) -> Fallible<Wakes> {
        self.runaway.note_record(scope.context.time, scope.now);
        call(state, scope, |value, context| self.function.process(record, value, context))
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        state.timers[clock as usize].earliest()
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, P::Out>,
    ) -> Fallible {
        let timer = Timer::on(clock, time);
        let wakes = call(state, scope, |value, context| {
            context.delete_timer(timer);
            self.function.on_timer(timer, value, context)
        })?;
        let next = state.as_ref().and_then(|state| state.timers[clock as usize].earliest());
        match next.filter(|_| clock == Clock::Event && wakes == Wakes::Changed) {
            Some(next) => self.runaway.note_rearming(time, next, scope),
            None => Ok(()),
        }
    }

    fn timers(&self, state: &Self::State) -> usize {
        state.timers.iter().map(Times::len).sum()
    }

    /// Timers still fire, and find no value.
    fn expire(&self, state: &mut Option<Self::State>) {
        state.take_if(|state| {
            state.value.clear();
            state.is_empty()
        });
    }

    fn close(&mut self) -> Fallible {
        self.function.close()
    }
}

/// Two closures as a [`KeyedProcess`] with state `S` and output `U`.
pub struct KeyedFn<F, G, S, U>(F, G, PhantomData<fn(S) -> U>);

impl<F, G, S, U> KeyedFn<F, G, S, U> {
    /// Calls `on_record` for each record and `on_timer` for each timer.
    pub fn new<K, T>(on_record: F, on_timer: G) -> Self
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Fn(Timer, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
    {
        Self(on_record, on_timer, PhantomData)
    }
}

impl<K, T, S: Data, U: Data, F, G> KeyedProcess<K, T> for KeyedFn<F, G, S, U>
where
    F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible + 'static,
    G: Fn(Timer, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible + 'static,
{
    type State = S;
    type Out = U;

    #[inline]
    fn process(
        &mut self,
        record: T,
        state: &mut ValueState<S>,
        context: &mut KeyedContext<'_, K, U>,
    ) -> Fallible {
        self.0(record, state, context)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        state: &mut ValueState<S>,
        context: &mut KeyedContext<'_, K, U>,
    ) -> Fallible {
        self.1(timer, state, context)
    }
}
