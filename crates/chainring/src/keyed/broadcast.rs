//! Keyed state and broadcast state in one function.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::state::KeySelector;
use chainring_operators::keyed::{Keyed, KeyedFn, PerKey, Processing};
use chainring_plan::TimeUse;

use super::KeyedStream;
use super::process::no_timer_function;
use crate::stream::Broadcasting;
use crate::{Data, DataStream, Fallible, Key, KeyedContext, Timer, ValueState};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// See [`DataStream::with_broadcast`].
    #[track_caller]
    pub fn with_broadcast<R: Data, B: Data + Default>(
        self,
        updates: DataStream<R>,
        update: impl Fn(&mut B, R) + Send + Sync + 'static,
    ) -> KeyedWithBroadcast<K, T, B> {
        let Self { inputs, selector, time_to_live } = self;
        KeyedWithBroadcast {
            both: Broadcasting::new(inputs, updates, update),
            selector,
            time_to_live,
        }
    }
}

/// A keyed stream whose records can read a broadcast state `B`.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct KeyedWithBroadcast<K, T, B> {
    both: Broadcasting<T, B>,
    selector: Arc<dyn KeySelector<K, T>>,
    time_to_live: Option<Duration>,
}

impl<K: Key, T: Data, B: Data> KeyedWithBroadcast<K, T, B> {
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
        let Self { both, selector, time_to_live } = self;
        let (on_record, on_timer) = (Arc::new(on_record), Arc::new(on_timer));
        let node = both.node(move |setup, shared| {
            let (on_record, on_timer, also_shared) =
                (on_record.clone(), on_timer.clone(), shared.clone());
            let logic = Processing::new(KeyedFn::new(
                move |record: T, state, context| {
                    on_record(record, &shared.borrow(), state, context)
                },
                move |timer, state, context| on_timer(timer, &also_shared.borrow(), state, context),
            ));
            Ok(Box::new(Keyed::open(
                setup,
                selector.clone(),
                PerKey::new(logic, time_to_live),
                (),
            )?))
        });
        both.inputs.then(node.stateful("keyed_broadcast").time_to_live(time_to_live).time(time))
    }
}
