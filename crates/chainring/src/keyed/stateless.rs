//! Functions that want each key's records in one subtask, and keep no state.

use super::KeyedStream;
use crate::builder::StreamNode;
use crate::stream::{filter_node, flat_map_node, map_node};
use crate::{Data, DataStream, Key};

/// These run after the exchange by key, so a key's records meet in one subtask. They stay there
/// through the operators that follow at the same parallelism.
impl<K: Key, T: Data> KeyedStream<K, T> {
    /// See [`DataStream::map`].
    #[track_caller]
    pub fn map<U: Data>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> DataStream<U> {
        self.stateless(map_node("map", map))
    }

    /// See [`DataStream::filter`].
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> DataStream<T> {
        self.stateless(filter_node(keep))
    }

    /// See [`DataStream::flat_map`].
    #[track_caller]
    pub fn flat_map<I: IntoIterator<Item: Data>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        self.stateless(flat_map_node("flat_map", map))
    }

    #[track_caller]
    fn stateless<U: Data>(self, node: StreamNode) -> DataStream<U> {
        if self.time_to_live.is_some() {
            self.inputs.builder.refuse("`state_ttl` has no state to clear here; use `process`");
        }
        self.inputs.then(node)
    }
}
