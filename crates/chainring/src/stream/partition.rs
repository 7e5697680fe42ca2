//! How a stream's records are distributed over the subtasks of the next operator.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use chainring_chain::state::{BorrowedKey, ComputedKey, KeySelector};
use chainring_chain::{CustomRouter, KeyRouter, Router};
use chainring_plan::{Partitioning, Stated};
use serde::Serialize;

use super::{DataStream, Producer};
use crate::{Data, Key, KeyedStream};

/// Without any of these, records go forward between equal parallelisms and are rebalanced between
/// others. All but `forward` cut the chain.
impl<T: Data> DataStream<T> {
    /// Sends all records with the same key to the same subtask, where they share state.
    ///
    /// The function must give the same key for the same record every time.
    #[track_caller]
    pub fn key_by<K: Key>(
        self,
        key_of: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> KeyedStream<K, T> {
        self.keyed(Arc::new(ComputedKey(key_of)))
    }

    /// Like [`key_by`](Self::key_by), for a key that is part of the record. It is cloned only when
    /// it is new, so a string key costs no allocation.
    #[track_caller]
    pub fn key_by_ref<Q, K>(
        self,
        key_of: impl Fn(&T) -> &Q + Send + Sync + 'static,
    ) -> KeyedStream<K, T>
    where
        Q: Hash + Eq + Serialize + ToOwned<Owned = K> + ?Sized + 'static,
        K: Key + Borrow<Q>,
    {
        self.keyed(Arc::new(BorrowedKey::new(key_of)))
    }

    #[track_caller]
    pub(crate) fn keyed<K: Key>(self, selector: Arc<dyn KeySelector<K, T>>) -> KeyedStream<K, T> {
        let router = Arc::new(KeyRouter::new(selector.clone()));
        KeyedStream::new(
            self.partition(Partitioning::Hash, "key_by", Some(router)).into(),
            selector,
        )
    }

    /// To the subtask with the same index. Unequal parallelisms are then refused.
    #[track_caller]
    pub fn forward(self) -> Self {
        self.partition(Partitioning::Forward, "forward", None)
    }

    /// To each subtask in turn.
    #[track_caller]
    pub fn rebalance(self) -> Self {
        self.partition(Partitioning::Rebalance, "rebalance", None)
    }

    /// To each of a few neighbouring subtasks in turn, which takes fewer channels.
    #[track_caller]
    pub fn rescale(self) -> Self {
        self.partition(Partitioning::Rescale, "rescale", None)
    }

    /// To a random subtask.
    #[track_caller]
    pub fn shuffle(self) -> Self {
        self.partition(Partitioning::Shuffle, "shuffle", None)
    }

    /// To every subtask.
    #[track_caller]
    pub fn broadcast(self) -> Self {
        self.partition(Partitioning::Broadcast, "broadcast", None)
    }

    /// To the first subtask.
    #[track_caller]
    pub fn global(self) -> Self {
        self.partition(Partitioning::Global, "global", None)
    }

    /// To the subtask that `choose` gives for the record and the number of subtasks. It is not
    /// asked when there is only one.
    #[track_caller]
    pub fn partition_custom(
        self,
        choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        let router = Arc::new(CustomRouter::new(choose));
        self.partition(Partitioning::Custom, "partition_custom", Some(router))
    }

    #[track_caller]
    fn partition(
        mut self,
        partitioning: Partitioning,
        call: &'static str,
        router: Option<Arc<dyn Router>>,
    ) -> Self {
        for edge in &mut self.edges {
            (edge.partitioning, edge.code.router) =
                (Some(Stated::here(partitioning)), router.clone());
        }
        Self { producer: Producer::After(call), ..self }
    }
}
