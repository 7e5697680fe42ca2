//! State that one stream updates in every subtask, for the records of another to look at.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::{Operator, Setup};
use chainring_operators::broadcast::{self, BroadcastState};
use chainring_operators::{ProcessFn, ProcessOperator};

use super::{DataStream, Inputs};
use crate::builder::StreamNode;
use crate::{Context, Data, Fallible, Process, SideInput};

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

    /// Like [`with_broadcast`](Self::with_broadcast), for a function whose updates can emit.
    #[track_caller]
    pub fn connect_broadcast<R: Data, B: Data + Default>(
        self,
        updates: DataStream<R>,
    ) -> BroadcastConnected<T, R, B> {
        let mut inputs = Inputs::from(self);
        inputs.add_second(updates.broadcast().into());
        BroadcastConnected { inputs, initial: Initial::default(), updates: PhantomData }
    }

    /// Lets this stream's records read a [`SideInput`], which is loaded before the first of them.
    pub fn with_side_input<B: Data>(self, side: SideInput<B>) -> WithBroadcast<T, B> {
        WithBroadcast(Broadcasting::of_side_input(self.into(), side))
    }
}

/// A stream whose records can read a broadcast state or a side input `B`.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct WithBroadcast<T, B>(Broadcasting<T, B>);

impl<T: Data, B: Data> WithBroadcast<T, B> {
    /// Starts the broadcast state from a side input, so that the first records do not miss it. A job
    /// that is restored has its own state, and does not load that.
    pub fn preload(self, side: SideInput<B>) -> Self {
        Self(self.0.preload(side))
    }

    /// A [`process`](DataStream::process) function that also gets the state.
    #[track_caller]
    pub fn process<U: Data>(
        self,
        process: impl Fn(T, &B, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (process, has_state) = (Arc::new(process), self.0.has_updates());
        self.0.then(
            move |setup, state| {
                Ok(Box::new(ProcessOperator::new(setup, reading(process.clone(), state))))
            },
            |node| if has_state { node.stateful("broadcast") } else { node },
        )
    }
}

/// A stream whose records, and the broadcast updates `R` beside them, go to one function.
#[must_use = "a stream does nothing until an operator reads it"]
pub struct BroadcastConnected<T, R, B> {
    inputs: Inputs<T>,
    initial: Initial<B>,
    updates: PhantomData<fn(R)>,
}

impl<T: Data, R: Data, B: Data> BroadcastConnected<T, R, B> {
    /// See [`WithBroadcast::preload`].
    pub fn preload(self, side: SideInput<B>) -> Self {
        Self { initial: Initial::from(side), ..self }
    }

    /// `on_record` reads the state. `on_update` changes it and may emit, once in each subtask.
    #[track_caller]
    pub fn process<U: Data>(
        self,
        on_record: impl Fn(T, &B, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
        on_update: impl Fn(R, &mut B, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (Self { inputs, initial, .. }, on_record) = (self, Arc::new(on_record));
        let on_update = Arc::new(on_update);
        inputs.then(
            node(move |setup| {
                let state = initial.or_restored(&setup)?;
                let inner = ProcessOperator::new(setup, reading(on_record.clone(), state.clone()));
                Ok(broadcast::emitting(inner, state, on_update.clone()))
            })
            .stateful("broadcast"),
        )
    }
}

/// A process function that reads the state.
fn reading<T, B: 'static, U: Data>(
    process: Arc<impl Fn(T, &B, &mut Context<'_, U>) -> Fallible + 'static>,
    state: BroadcastState<B>,
) -> impl Process<T, Out = U> {
    ProcessFn::new(move |it: T, context| process(it, &state.borrow(), context))
}

type Opened = Fallible<Box<dyn Operator>>;

#[track_caller]
pub(crate) fn node<F: Fn(Setup) -> Opened + Send + Sync + 'static>(open: F) -> StreamNode {
    StreamNode::of_factory::<F>("process", Arc::new(open)).with_side_outputs()
}

/// Makes the broadcast state of a job that has none stored.
pub(crate) struct Initial<B>(Box<Load<B>>);

type Load<B> = dyn Fn(&Setup) -> Fallible<Arc<B>> + Send + Sync;

impl<B: Data> Initial<B> {
    pub fn or_restored(&self, setup: &Setup) -> Fallible<BroadcastState<B>> {
        broadcast::restore(setup, || self.0(setup))
    }
}

impl<B: Default> Default for Initial<B> {
    fn default() -> Self {
        Self(Box::new(|_| Ok(Arc::default())))
    }
}

impl<B: Data> From<SideInput<B>> for Initial<B> {
    fn from(side: SideInput<B>) -> Self {
        Self(Box::new(move |setup| side.load_for(setup)))
    }
}

type Fold<B> = dyn Fn(Box<dyn Operator>, BroadcastState<B>) -> Box<dyn Operator> + Send + Sync;

/// A stream with a state that its function can only read.
pub(crate) struct Broadcasting<T, B> {
    pub inputs: Inputs<T>,
    initial: Initial<B>,
    /// Lets an operator take the updates, whose type it erases. A side input has none, and is not stored.
    fold: Option<Box<Fold<B>>>,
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
        let fold = move |inner, state| broadcast::folding::<T, R, B>(inner, state, update.clone());
        Self { inputs, initial: Initial::default(), fold: Some(Box::new(fold)) }
    }

    pub fn of_side_input(inputs: Inputs<T>, side: SideInput<B>) -> Self {
        Self { inputs, initial: side.into(), fold: None }
    }

    pub fn preload(self, side: SideInput<B>) -> Self {
        Self { initial: side.into(), ..self }
    }

    pub fn has_updates(&self) -> bool {
        self.fold.is_some()
    }

    /// Adds the operator around one that reads the state. `declare` says what else it is.
    #[track_caller]
    pub fn then<U: Data>(
        self,
        open_inner: impl Fn(Setup, BroadcastState<B>) -> Opened + Send + Sync + 'static,
        declare: impl FnOnce(StreamNode) -> StreamNode,
    ) -> DataStream<U> {
        let Self { inputs, initial, fold } = self;
        inputs.then(declare(node(move |setup| match &fold {
            Some(fold) => {
                let state = initial.or_restored(&setup)?;
                Ok(fold(open_inner(setup, state.clone())?, state))
            }
            None => {
                let state = Rc::new(initial.0(&setup)?.into());
                open_inner(setup, state)
            }
        })))
    }
}
