//! Keyed process functions.

use std::sync::Arc;

use chainring_operators::keyed::{InOrder, KeyedFn, Processing};
use chainring_plan::TimeUse;

use super::KeyedStream;
use crate::builder::StreamNode;
use crate::{
    Data, DataStream, Fallible, Key, KeyedContext, KeyedProcess, Subtask, Timer, ValueState,
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Emits each key's records in order of event time, when the watermark reaches them. Those of one
    /// time keep their order of arrival, and one from behind the watermark is emitted at once.
    ///
    /// A `key_by` with the same key keeps that order for the function after it.
    #[track_caller]
    pub fn in_event_time_order(self) -> DataStream<T> {
        let node = self.node("sort", |_| Ok(InOrder::records()));
        self.inputs.then(node.time(TimeUse::EventTime))
    }

    /// Calls a function with each record and its key's state, which can be any [`Data`]. For what
    /// grows large, put a [`ListState`](crate::ListState) or a [`MapState`](crate::MapState) in it.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let distinct = env
    ///     .items([1, 2, 1, 3, 2])
    ///     .key_by(|n: &u32| *n)
    ///     .process(|n, seen: &mut ValueState<()>, context| {
    ///         if seen.set(()).is_none() {
    ///             context.emit(n);
    ///         }
    ///         Ok(())
    ///     })
    ///     .collect();
    /// env.execute("distinct")?;
    /// assert_eq!(distinct.into_vec(), [1, 2, 3]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn process<S: Data, U: Data, F>(self, on_record: F) -> DataStream<U>
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
    {
        let node = self.closures_node(on_record, |_, _, _| Err(no_timer_function()));
        self.inputs.then(node)
    }

    /// Like [`process`](Self::process), with a second function for the
    /// [timers](KeyedContext::set_timer) that either of them sets.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// /// Gives each key's records of a minute together, a minute of event time after the first.
    /// fn bundles(orders: KeyedStream<String, u32>) -> DataStream<Vec<u32>> {
    ///     orders.process_with_timers(
    ///         |order, held: &mut ValueState<ListState<u32>>, context| {
    ///             if held.get().is_none() {
    ///                 let now = context.event_time().ok_or("orders need an event time")?;
    ///                 context.set_timer(Timer::Event(now + 60_000));
    ///             }
    ///             held.or_default().push(order);
    ///             Ok(())
    ///         },
    ///         |_, held, context| {
    ///             context.emit(held.take().unwrap_or_default().drain().collect());
    ///             Ok(())
    ///         },
    ///     )
    /// }
    /// ```
    #[track_caller]
    pub fn process_with_timers<S: Data, U: Data, F, G>(
        self,
        on_record: F,
        on_timer: G,
    ) -> DataStream<U>
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
    {
        let node = self.closures_node(on_record, on_timer).time(TimeUse::Timers);
        self.inputs.then(node)
    }

    /// Runs a function that owns something in each subtask, which `open` makes on its thread.
    #[track_caller]
    pub fn process_with<P: KeyedProcess<K, T>>(
        self,
        open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
    ) -> DataStream<P::Out> {
        let node = self.node("process", move |subtask| open(subtask).map(Processing::new));
        let stand_in = self.node("", |_| Ok(Processing::new(unopened::<K, T, P>())));
        let node = node.rehearsed_by(stand_in);
        self.inputs.then(node.with_side_outputs().time(TimeUse::Timers).owning_resources())
    }

    #[track_caller]
    fn closures_node<S: Data, U: Data, F, G>(&self, on_record: F, on_timer: G) -> StreamNode
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
    {
        let (on_record, on_timer) = (Arc::new(on_record), Arc::new(on_timer));
        let node = self.node("process", move |_| {
            let (on_record, on_timer) = (on_record.clone(), on_timer.clone());
            Ok(Processing::new(KeyedFn::new(
                move |record: T, state, context| on_record(record, state, context),
                move |timer, state, context| on_timer(timer, state, context),
            )))
        });
        node.with_side_outputs()
    }
}

/// A function with the state of `P`, for a rehearsal, in which no record or timer comes.
pub(super) fn unopened<K: Key, T: Data, P: KeyedProcess<K, T>>()
-> impl KeyedProcess<K, T, State = P::State, Out = P::Out> {
    KeyedFn::new(|_: T, _, _| Ok(()), |_, _, _| Ok(()))
}

pub(super) fn no_timer_function() -> crate::BoxError {
    let why = "a timer has fired, but there is no function for it; use `process_with_timers`";
    crate::Permanent::new(why).into()
}
