//! What holds the states of the keys that are in memory.

use chainring_store::Times;
use serde::Serialize;

use super::Frozen;
use crate::{Data, Fallible, Key};

/// The states of one subtask's keys, as typed values. It knows each key by its *slot*, a small
/// number. The [`Cache`](super::Cache) decides which keys those are.
pub trait Values<K: Key>: 'static {
    /// What is stored for each key.
    type State: Data;
    /// All of them at one moment.
    type Frozen: FrozenKeys<Key = K, State = Self::State>;

    /// The parameters that the times of its keys' wakes depend on, as text.
    fn timing(&self) -> String;

    /// Makes room for keys that have just been added.
    fn grow(&mut self, slots: usize);

    /// Gives an empty slot a stored state. With a time-to-live, its latest record came at `written`.
    fn put(&mut self, slot: u32, state: Self::State, written: i64) -> Fallible;

    /// Forgets a slot if it has no state, and says whether it did.
    fn release(&mut self, slot: u32) -> bool;

    /// The states as they are now, with the keys by slot.
    fn freeze(&mut self, keys: Frozen<K>) -> Self::Frozen;

    /// About its memory with so many `keys`, without what their states have on the heap.
    fn bytes(&mut self, keys: usize) -> usize;

    /// Whether states can have anything on the heap.
    fn has_heap(&self) -> bool;

    /// About what one has there.
    fn heap_bytes(&self, slot: u32) -> usize;

    /// Whether keys can come and go one by one. If not, it must be [cleared](Self::clear) first.
    fn is_by_key(&self) -> bool {
        true
    }

    /// Shows one key, if it has state. Only if it is by key.
    fn show(&self, slot: u32, key: &K, visitor: &mut impl KeyVisitor<K, Self::State>) -> Fallible;

    /// Forgets a slot with its state. Only if it is by key.
    fn evict(&mut self, slot: u32);

    /// Frees the memory of the slots from this one on, which are empty. Only if it is by key.
    fn truncate(&mut self, slots: usize);

    /// Forgets all slots, and frees their memory. From then on it is by key.
    fn clear(&mut self);

    /// Every key is in memory with room to spare, so it need not be by key. Says whether it has
    /// rearranged itself.
    fn stop_spilling(&mut self, _slots: usize) -> Fallible<bool> {
        Ok(false)
    }
}

/// The keys of one subtask with their state. A clone shares them.
pub trait FrozenKeys: Clone + Send + Sync + 'static {
    /// Their type.
    type Key: Key;
    /// What is stored for each.
    type State: Data;

    /// Shows each key that has state and is [wanted](KeyVisitor::wants).
    fn visit(self, visitor: &mut impl KeyVisitor<Self::Key, Self::State>) -> Fallible;

    /// Gives away about one in `parts` of its keys, if it can.
    fn split_off(&mut self, _parts: usize) -> Option<Self> {
        None
    }
}

/// Is shown keys with their state.
pub trait KeyVisitor<K, S> {
    /// Whether it has a use for the key in this slot.
    fn wants(&self, _slot: u32) -> bool {
        true
    }

    /// `view` serializes like the state that `copy` makes.
    fn entry(
        &mut self,
        slot: u32,
        key: &K,
        view: &impl Serialize,
        copy: impl FnOnce() -> S,
        times: Times,
    ) -> Fallible;
}
