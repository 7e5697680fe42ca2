//! The keys that are in memory, as a write-back cache of those in the store.
//!
//! Invariants, between two calls of the operator:
//!
//! - A key that has a slot has its true state there. Any other has it in its newest row.
//! - A slot that is not [unsaved](Marks::is_unsaved) agrees with that row, and so can be dropped.
//! - A key whose state is gone keeps its slot until a tombstone hides its row.
//! - A key without a slot is woken by a wake in the store that has not been taken yet.
//!
//! While every key has a slot the state is *whole*, and the store is never read. That is all there is
//! to a job whose state fits: only its checkpoints write to the store.

mod all_keys;
mod evict;
mod flush;
mod load;
mod marks;
mod open;
mod original;
mod room;
mod rows;
mod weights;

use std::ops::Range;
use std::sync::Arc;

use chainring_codec::{KeyHasher, RoundTrips, key_group};
use chainring_store::{Clock, Store};
use parking_lot::Mutex;

use super::paged::{Pager, Paging};
use super::{Keys, Slab, Values};
use crate::memory::StateShare;
use crate::{BoxError, Fallible, Key, Permanent};
pub use all_keys::KeyListing;
use flush::Flushing;
use marks::Marks;
use room::Heavy;
use rows::StoredRow;
use weights::Weights;

/// The keyed state of one subtask, wherever it lies. The states in memory are in its [`Values`],
/// which the caller keeps and lends to each call.
pub struct Cache<K> {
    keys: Keys<K>,
    marks: Marks,
    /// By slot, as far as any has a row.
    stored: Slab<StoredRow>,
    weights: Weights,
    heavy: Heavy,
    counts: Counts,
    store: Store,
    /// The checkpoint that is writing what had changed.
    flushing: Option<Flushing>,
    /// How many keys the last one found changed. A key that has had a record may be as it was.
    last_changed: u64,
    pager: Arc<Pager>,
    share: StateShare,
    /// What the share allowed when room was last made.
    allowance: usize,
    /// Shared by all that write its rows, so that each shape is new only once.
    checks: Arc<Mutex<RoundTrips>>,
    /// When a key counts as written that was stored without a time-to-live.
    opened_at: i64,
    is_checkpointed: bool,
    usage: Usage,
    hasher: KeyHasher,
}

/// What the metrics show of a [`Cache`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The keys that have state, wherever it is.
    pub keys: u64,
    /// About the bytes in memory.
    pub memory_bytes: u64,
    /// The bytes of its files.
    pub disk_bytes: u64,
    /// How often a key was needed, by a record or by a timer on disk.
    pub reads: u64,
    /// How often it had to be loaded.
    pub disk_reads: u64,
    /// Whether it is over its share of memory, and cannot be spilled.
    pub is_pinned: bool,
}

/// How many keys have state.
struct Counts {
    key_groups: u32,
    owned_groups: Range<u32>,
    /// For each of those.
    by_group: Vec<u64>,
    all: u64,
    /// Those that have no slot.
    cold: u64,
}

impl Counts {
    #[inline]
    fn add(&mut self, hash: u64, keys: i64) {
        let group = key_group(hash, self.key_groups) - self.owned_groups.start;
        for count in [&mut self.by_group[group as usize], &mut self.all] {
            *count = count.wrapping_add_signed(keys);
        }
    }
}

/// A restart would find the same damage or the same full disk, but a failed read may pass.
#[cold]
fn failure(error: chainring_store::Error) -> BoxError {
    match error {
        chainring_store::Error::Io { .. } => error.into(),
        _ => Permanent::new(error).into(),
    }
}

impl<K: Key> Cache<K> {
    /// The keys in memory.
    #[inline]
    pub fn keys(&self) -> &Keys<K> {
        &self.keys
    }

    /// Has large values page through this cache. Hold it while any state is used.
    pub fn enter(&self) -> Paging {
        self.pager.enter()
    }

    /// As of the last [`tidy`](Self::tidy).
    pub fn usage(&self) -> Usage {
        Usage { keys: self.counts.all, disk_bytes: self.store.disk_bytes(), ..self.usage }
    }

    fn is_whole(&self) -> bool {
        self.counts.cold == 0
    }

    /// No key on disk needs waking before this.
    #[inline]
    pub fn next_wake(&self, clock: Clock) -> Option<i64> {
        if self.is_whole() { None } else { self.store.next_wake(clock) }
    }

    /// Notes that the state of any key in memory may have changed.
    pub fn change_all(&mut self) {
        self.marks.change_all();
    }

    /// The keys that have state, wherever it is.
    #[inline]
    pub fn key_count(&self) -> u64 {
        self.counts.all
    }

    /// Whether [`tidy`](Self::tidy) has work, though no state has changed.
    pub fn wants_tidying(&self) -> bool {
        self.store.wants_compaction()
            || matches!(self.flushing, Some(Flushing::Marking(_)))
            || self.share.allowance() < self.allowance.min(self.share.bytes())
    }

    /// Ends a call of the operator: forgets keys that have no state left, spills what does not fit,
    /// and merges a little. Slots may be given to other keys afterwards.
    ///
    /// `used` are the slots of the call's records, and `changed` those whose state has changed
    /// otherwise, or may be gone.
    pub fn tidy(&mut self, used: &[u32], changed: &[u32], values: &mut impl Values<K>) -> Fallible {
        for &slot in changed {
            if self.marks.change(slot) && values.release(slot) {
                self.note_emptied(slot)?;
            }
        }
        self.weights.update(used, changed, &self.keys, &self.marks, values);
        self.settle_flush(1);
        self.make_room([used, changed], values)?;
        self.free_dropped_space(values)?;
        self.store.compact().map_err(failure)
    }

    fn note_emptied(&mut self, slot: u32) -> Fallible {
        self.counts.add(self.keys.stable_hash(slot)?, -1);
        match self.stored(slot).weight {
            0 if !self.marks.is_flushing(slot) => self.free(slot),
            weight => {
                self.marks.empty(slot);
                self.weights.forget(slot);
                self.pager.note_dropped(weight.into());
            }
        }
        Ok(())
    }

    fn stored(&self, slot: u32) -> StoredRow {
        self.stored.try_get(slot).copied().unwrap_or_default()
    }

    fn set_stored(&mut self, slot: u32, row: StoredRow) {
        if row != self.stored(slot) {
            self.stored.grow(slot as usize + 1, StoredRow::default());
            *self.stored.get_mut(slot) = row;
        }
    }

    /// Notes what the newest row of a slot's key now is.
    fn note_saved(&mut self, slot: u32, row: StoredRow) {
        if row.weight == 0 && self.marks.is_empty(slot) {
            self.free(slot)
        } else {
            self.set_stored(slot, row)
        }
    }

    fn free(&mut self, slot: u32) {
        self.keys.remove(slot);
        self.forget(slot);
    }

    /// Resets a slot whose key has been removed.
    fn forget(&mut self, slot: u32) {
        self.marks.free(slot);
        self.weights.forget(slot);
        self.set_stored(slot, StoredRow::default());
    }
}
