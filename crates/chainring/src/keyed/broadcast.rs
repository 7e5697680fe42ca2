//! Keyed state and broadcast state in one function.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::Setup;
use chainring_chain::state::KeySelector;
use chainring_operators::broadcast::{self, BroadcastState, Shell};
use chainring_operators::keyed::{Keyed, KeyedFn, PerKey, Processing, TimeToLive};
use chainring_plan::TimeUse;

use super::KeyedStream;
use super::process::no_timer_function;
use crate::stream::{Broadcasting, Initial, Inputs, broadcast_node};
use crate::{
    Data, DataStream, Fallible, Key, KeyedContext, KeyedProcess, SideInput, Timer, UpdateContext,
    ValueState,
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// See [`DataStream::with_broadcast`].
    #[track_caller]
    pub fn with_broadcast<R: Data, B: Data + Default>(
        self,
        updates: DataStream<R>,
        update: impl Fn(&mut B, R) + Send + Sync + 'static,
    ) -> KeyedWithBroadcast<K, T, B> {
        let (inputs, keys) = self.into_parts();
        KeyedWithBroadcast { both: Broadcasting::new(inputs, updates, update), keys }
    }

    /// Like [`with_broadcast`](Self::with_broadcast), for a function whose updates can emit, and can
    /// visit the state of every key.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// /// The accounts that are over a limit, at each payment and whenever the limit changes.
    /// fn over(payments: KeyedStream<String, u64>, limits: DataStream<u64>) -> DataStream<String> {
    ///     payments.connect_broadcast(limits).process(
    ///         |cents, limit: &Option<u64>, total: &mut ValueState<u64>, context| {
    ///             *total.or_default() += cents;
    ///             if limit.is_some() && total.get() > limit.as_ref() {
    ///                 context.emit(context.key().clone());
    ///             }
    ///             Ok(())
    ///         },
    ///         |new_limit, limit, context| {
    ///             *limit = Some(new_limit);
    ///             context.for_each_key(|total, context| {
    ///                 if total.get() > Some(&new_limit) {
    ///                     context.emit(context.key().clone());
    ///                 }
    ///                 Ok(())
    ///             });
    ///             Ok(())
    ///         },
    ///     )
    /// }
    /// ```
    #[track_caller]
    pub fn connect_broadcast<R: Data, B: Data + Default>(
        self,
        updates: DataStream<R>,
    ) -> KeyedBroadcastConnected<K, T, R, B> {
        let (mut inputs, keys) = self.into_parts();
        inputs.add_second(updates.broadcast().into());
        KeyedBroadcastConnected { inputs, keys, initial: Initial::default(), updates: PhantomData }
    }

    /// See [`DataStream::with_side_input`].
    pub fn with_side_input<B: Data>(self, side: SideInput<B>) -> KeyedWithBroadcast<K, T, B> {
        let (inputs, keys) = self.into_parts();
        KeyedWithBroadcast { both: Broadcasting::of_side_input(inputs, side), keys }
    }

    fn into_parts(self) -> (Inputs<T>, Keys<K, T>) {
        let Self { inputs, selector, time_to_live } = self;
        (inputs, Keys { selector, time_to_live })
    }
}

/// A keyed stream whose records can read a broadcast state or a side input `B`.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct KeyedWithBroadcast<K, T, B> {
    both: Broadcasting<T, B>,
    keys: Keys<K, T>,
}

impl<K: Key, T: Data, B: Data> KeyedWithBroadcast<K, T, B> {
    /// See [`WithBroadcast::preload`](crate::WithBroadcast::preload).
    pub fn preload(self, side: SideInput<B>) -> Self {
        Self { both: self.both.preload(side), ..self }
    }

    /// A [`process`](KeyedStream::process) function that also gets the broadcast state.
    #[track_caller]
    pub fn process<S: Data, U: Data, F>(self, on_record: F) -> DataStream<U>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
    {
        self.add(on_record, |_, _, _, _| Err(no_timer_function()), TimeUse::None)
    }

    /// The same, with a second function for [timers](KeyedContext::set_timer).
    #[track_caller]
    pub fn process_with_timers<S: Data, U: Data, F, G>(
        self,
        on_record: F,
        on_timer: G,
    ) -> DataStream<U>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
    {
        self.add(on_record, on_timer, TimeUse::Timers)
    }

    #[track_caller]
    fn add<S: Data, U: Data, F, G>(self, on_record: F, on_timer: G, time: TimeUse) -> DataStream<U>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
    {
        let (Self { both, keys }, functions) = (self, Arc::new((on_record, on_timer)));
        let time_to_live = keys.time_to_live;
        // A side input adds no state, so a plain `process` can take over the keys.
        let kind = if both.has_updates() { "keyed_broadcast" } else { "process" };
        both.then(
            move |setup, shared| Ok(Box::new(keys.open(setup, functions.clone(), shared)?)),
            |node| node.stateful(kind).time_to_live(time_to_live).time(time),
        )
    }
}

/// A keyed stream whose records, and the broadcast updates `R` beside them, go to one function.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct KeyedBroadcastConnected<K, T, R, B> {
    inputs: Inputs<T>,
    keys: Keys<K, T>,
    initial: Initial<B>,
    updates: PhantomData<fn(R)>,
}

impl<K: Key, T: Data, R: Data, B: Data> KeyedBroadcastConnected<K, T, R, B> {
    /// See [`WithBroadcast::preload`](crate::WithBroadcast::preload).
    pub fn preload(self, side: SideInput<B>) -> Self {
        Self { initial: side.into(), ..self }
    }

    /// `on_record` reads the broadcast state. `on_update` changes it, may emit, and may
    /// [visit each key](UpdateContext::for_each_key).
    #[track_caller]
    pub fn process<S: Data, U: Data, F, H>(self, on_record: F, on_update: H) -> DataStream<U>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        H: Fn(R, &mut B, &mut UpdateContext<'_, K, S, U>) -> Fallible + Send + Sync + 'static,
    {
        self.process_with_timers(on_record, |_, _, _, _| Err(no_timer_function()), on_update)
    }

    /// The same, with a function for [timers](KeyedContext::set_timer).
    #[track_caller]
    pub fn process_with_timers<S: Data, U: Data, F, G, H>(
        self,
        on_record: F,
        on_timer: G,
        on_update: H,
    ) -> DataStream<U>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
        H: Fn(R, &mut B, &mut UpdateContext<'_, K, S, U>) -> Fallible + Send + Sync + 'static,
    {
        let Self { inputs, keys, initial, .. } = self;
        let (functions, on_update) = (Arc::new((on_record, on_timer)), Arc::new(on_update));
        let time_to_live = keys.time_to_live;
        let node = broadcast_node(move |setup| {
            let shared = initial.or_restored(&setup)?;
            let inner = keys.open(setup, functions.clone(), shared.clone())?;
            Ok(broadcast::visiting(inner, shared, on_update.clone()))
        });
        inputs
            .then(node.stateful("keyed_broadcast").time_to_live(time_to_live).time(TimeUse::Timers))
    }
}

/// A keyed stream without its inputs.
struct Keys<K, T> {
    selector: Arc<dyn KeySelector<K, T>>,
    time_to_live: Option<TimeToLive>,
}

impl<K: Key, T: Data> Keys<K, T> {
    /// The operator of a function for records and one for timers, which both read `shared`.
    fn open<B: Data, S: Data, U: Data, F, G>(
        &self,
        setup: Setup,
        functions: Arc<(F, G)>,
        shared: BroadcastState<B>,
    ) -> Fallible<Shell<K, T, impl KeyedProcess<K, T, State = S, Out = U> + use<K, T, B, S, U, F, G>>>
    where
        F: Fn(T, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible + 'static,
        G: Fn(Timer, &B, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible + 'static,
    {
        let (also_functions, also_shared) = (functions.clone(), shared.clone());
        let logic = Processing::new(KeyedFn::new(
            move |record: T, state, context| functions.0(record, &shared.borrow(), state, context),
            move |timer, state, context| {
                also_functions.1(timer, &also_shared.borrow(), state, context)
            },
        ));
        Keyed::open(setup, self.selector.clone(), PerKey::new(logic, self.time_to_live), ())
    }
}
