//! State that one stream updates in every subtask, for the records of another to look at.

use std::sync::Arc;

use chainring_chain::{Operator, Setup};
use chainring_operators::{Broadcast, BroadcastState, ProcessFn, ProcessOperator, TwoInputs};

use super::{DataStream, Inputs};
use crate::builder::StreamNode;
use crate::{Context, Data, Fallible};

impl<T: Data> DataStream<T> {
    /// Sends `updates` to every subtask, where `update` folds them into a state that starts from
    /// its default. Records of this stream can then read that state.
    ///
    /// The two streams are not ordered with each other, and both hold the watermark back. So if
    /// event time matters downstream, give `updates` watermarks that turn
    /// [idle](crate::time::Watermarks::idle_after).
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// use std::collections::BTreeSet;
    ///
    /// fn allowed(users: DataStream<u64>, bans: DataStream<u64>) -> DataStream<u64> {
    ///     users
    ///         .with_broadcast(bans, |banned: &mut BTreeSet<u64>, user| {
    ///             banned.insert(user);
    ///         })
    ///         .process(|user, banned, context| {
    ///             if !banned.contains(&user) {
    ///                 context.emit(user);
    ///             }
    ///             Ok(())
    ///         })
    /// }
    /// ```
    #[track_caller]
    pub fn with_broadcast<R: Data, B: Data + Default>(
        self,
        updates: DataStream<R>,
        update: impl Fn(&mut B, R) + Send + Sync + 'static,
    ) -> WithBroadcast<T, B> {
        WithBroadcast(Broadcasting::new(self.into(), updates, update))
    }
}

/// A stream whose records can read a broadcast state `B`.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct WithBroadcast<T, B>(Broadcasting<T, B>);

impl<T: Data, B: Data> WithBroadcast<T, B> {
    /// A [`process`](DataStream::process) function that also gets the state.
    #[track_caller]
    pub fn process<U: Data>(
        self,
        process: impl Fn(T, &B, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    ) -> DataStream<U> {
        let process = Arc::new(process);
        let node = self.0.node(move |setup, state| {
            let process = process.clone();
            let function =
                ProcessFn::new(move |it: T, context| process(it, &state.borrow(), context));
            Ok(Box::new(ProcessOperator::new(setup, function)))
        });
        self.0.inputs.then(node.stateful("broadcast"))
    }
}

type Opened = Fallible<Box<dyn Operator>>;
type Wrap<B> = dyn Fn(Setup, &dyn Fn(Setup, BroadcastState<B>) -> Opened) -> Opened + Send + Sync;

/// Both inputs, with the type of the updates erased.
pub(crate) struct Broadcasting<T, B> {
    pub inputs: Inputs<T>,
    wrap: Arc<Wrap<B>>,
}

impl<T: Data, B: Data> Broadcasting<T, B> {
    #[track_caller]
    pub fn new<R: Data>(
        mut inputs: Inputs<T>,
        updates: DataStream<R>,
        update: impl Fn(&mut B, R) + Send + Sync + 'static,
    ) -> Self
    where
        B: Default,
    {
        inputs.add_second(updates.broadcast().into());
        let update = Arc::new(update);
        let wrap: Arc<Wrap<B>> = Arc::new(move |setup, open_inner| {
            let adapter = Broadcast::<T, R, B>::open(&setup, update.clone())?;
            Ok(Box::new(TwoInputs { inner: open_inner(setup, adapter.state.clone())?, adapter }))
        });
        Self { inputs, wrap }
    }

    /// The operator around one that reads the state.
    #[track_caller]
    pub fn node<F>(&self, open_inner: F) -> StreamNode
    where
        F: Fn(Setup, BroadcastState<B>) -> Opened + Send + Sync + 'static,
    {
        let wrap = self.wrap.clone();
        StreamNode::of_factory::<F>("process", Arc::new(move |setup| wrap(setup, &open_inner)))
            .with_side_outputs()
    }
}
