//! Streams whose records have keys, and so can have state.

mod broadcast;
mod expiry;
mod join;
mod process;
mod running;
mod stateless;

use std::fmt;
use std::sync::Arc;

pub use broadcast::{KeyedBroadcastConnected, KeyedWithBroadcast};
use chainring_chain::state::{EitherKey, KeySelector};
use chainring_operators::keyed::{Engine, Keyed, LateOutput, Logic, PerKey, TimeToLive};
pub use expiry::WithEntryTtl;
pub use join::{IntervalJoin, TemporalJoin};

use crate::builder::{Builder, StreamNode};
use crate::stream::{Inputs, Producer, operator_options};
use crate::{Data, Either, Fallible, Key, Subtask};

/// A stream of records `T`, grouped by a key `K`.
///
/// The next operator keeps state for each key, and starts a new chain. The state is in checkpoints,
/// and follows its key through any change of chaining or parallelism.
///
/// ```
/// # use chainring::prelude::*;
/// let env = Env::new();
/// let totals = env.items([('a', 1), ('b', 5), ('a', 2)]).key_by(|it| it.0).sum(|it| it.1).collect();
/// env.execute("totals")?;
/// assert_eq!(totals.into_vec(), [('a', 1), ('b', 5), ('a', 3)]);
/// # Ok::<(), chainring::Error>(())
/// ```
#[must_use = "a keyed stream does nothing until an operator reads it"]
pub struct KeyedStream<K, T> {
    pub(crate) inputs: Inputs<T>,
    pub(crate) selector: Arc<dyn KeySelector<K, T>>,
    pub(crate) time_to_live: Option<TimeToLive>,
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    pub(crate) fn new(inputs: Inputs<T>, selector: Arc<dyn KeySelector<K, T>>) -> Self {
        Self { inputs, selector, time_to_live: None }
    }

    /// Pairs this stream with another of the same key type. Records of both then share each key's
    /// state, timers and windows.
    #[track_caller]
    pub fn connect<B: Data>(self, other: KeyedStream<K, B>) -> KeyedStream<K, Either<T, B>> {
        let both = [self.time_to_live, other.time_to_live];
        if let [Some(one), Some(other)] = both
            && one.clock != other.clock
        {
            self.inputs
                .builder
                .refuse("one stream's time-to-live is in event time, and the other's not");
        }
        KeyedStream {
            inputs: self.inputs.pair(other.inputs),
            selector: Arc::new(EitherKey(self.selector, other.selector)),
            time_to_live: both.into_iter().flatten().max_by_key(|it| it.length),
        }
    }

    /// The keyed operator that runs a logic. Its state has the same kind as the operator.
    #[track_caller]
    pub(crate) fn node<L: Logic<K, In = T>>(
        &self,
        kind: &'static str,
        open: impl Fn(&Subtask) -> Fallible<L> + Send + Sync + 'static,
    ) -> StreamNode {
        self.late_node(kind, (), open)
    }

    /// The same for a logic to which records can be late.
    #[track_caller]
    pub(crate) fn late_node<L: Logic<K, In = T>>(
        &self,
        kind: &'static str,
        late: impl LateOutput<T> + Copy + Send + Sync,
        open: impl Fn(&Subtask) -> Fallible<L> + Send + Sync + 'static,
    ) -> StreamNode {
        let time_to_live = self.time_to_live;
        self.engine_node(kind, late, move |subtask| Ok(PerKey::new(open(subtask)?, time_to_live)))
    }

    /// The keyed shell around any engine.
    #[track_caller]
    pub(crate) fn engine_node<E: Engine<K, In = T>>(
        &self,
        kind: &'static str,
        late: impl LateOutput<T> + Copy + Send + Sync,
        open: impl Fn(&Subtask) -> Fallible<E> + Send + Sync + 'static,
    ) -> StreamNode {
        let selector = self.selector.clone();
        let node = StreamNode::new(kind, move |setup| {
            let engine = open(&setup.subtask)?;
            Keyed::open(setup, selector.clone(), engine, late)
        });
        node.stateful(kind).time_to_live(self.time_to_live)
    }

    #[track_caller]
    pub(crate) fn refuse_time_to_live(&self) {
        if self.time_to_live.is_some() {
            self.inputs.builder.refuse(
                "`state_ttl` would drop results here; time windows and joins clear their own state",
            );
        }
    }
}

/// `key_by` is no operator, so these have no effect here, and the plan warns of that. Call them on
/// the operator before or after it.
impl<K, T> KeyedStream<K, T> {
    operator_options!();

    fn producer(&self) -> (&Builder, Producer) {
        (&self.inputs.builder, Producer::After("key_by"))
    }
}

impl<K, T> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { inputs: self.inputs.clone(), selector: self.selector.clone(), ..*self }
    }
}

impl<K, T> fmt::Debug for KeyedStream<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyedStream<{}, {}>", std::any::type_name::<K>(), std::any::type_name::<T>())
    }
}
