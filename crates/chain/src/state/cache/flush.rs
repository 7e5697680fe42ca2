//! A checkpoint of keyed state: the runs so far, and new ones for what has changed.
//!
//! The barrier only freezes the states and their marks. Another thread writes the new runs, while the
//! operator goes on and may spill. Those runs then take the place in the store that was kept for them.
//! Whether the checkpoint completes makes no difference to that, so operators need not hear of it.

use std::any::{TypeId, type_name};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, mpsc};
use std::{thread, vec};

use chainring_codec::RoundTrips;
use chainring_store::{KeyedState, Original, Schema, program_hash};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::original::KeyedOriginal;
use super::rows::{Order, Purpose, Written};
use super::{Cache, Marks, StoredRow};
use crate::error::{Result, catch_panic};
use crate::state::checks::needs_no_check;
use crate::state::paged::Pager;
use crate::state::slab::item_at;
use crate::state::snapshot::FrozenCache;
use crate::state::{Frozen, FrozenKeys, Layout, Snapshot, Values, WriteOptions};
use crate::{Fallible, Key};

/// So many changed keys are worth a thread of their own, since a stop waits for them.
const KEYS_PER_THREAD: usize = 100_000;

/// State of this size is written whole each time, and is checked in full at a restore.
const SMALL_BYTES: u64 = 32 << 10;

pub(super) enum Flushing {
    /// The answer also says whether the runs have every key.
    Writing(mpsc::Receiver<(Written, bool)>),
    /// The runs are in the store, and these slots are still to learn that.
    Marking(vec::IntoIter<Vec<(u32, StoredRow)>>),
}

/// The schema of keys `K` with states `S`. A user's type may have changed with the program, under
/// the same name.
pub(super) fn schema_of<K: 'static, S: 'static>(timing: &str) -> Schema {
    let mut types = Xxh3::new();
    types.update(type_name::<(K, S)>().as_bytes());
    if !needs_no_check::<(K, S)>() {
        (TypeId::of::<(K, S)>(), program_hash()).hash(&mut types);
    }
    Schema { types: types.finish(), timing: xxh3_64(timing.as_bytes()) }
}

impl<K: Key> Cache<K> {
    /// The state as it is now, at this `watermark`. `layout` is stored with it.
    pub fn snapshot(
        &mut self,
        watermark: i64,
        layout: Option<Layout>,
        values: &mut impl Values<K>,
    ) -> Result<Snapshot> {
        self.settle_flush(usize::MAX);
        // One that is still unwritten has been abandoned. Its slots go to this one.
        let (done, answer) = mpsc::channel();
        self.flushing = Some(Flushing::Writing(answer));
        self.store.reserve();
        self.marks.begin_flush();
        self.pager.set_dropped_bytes(0);
        let keys = self.keys.freeze();
        let flush = Flush {
            values: values.freeze(keys.clone()),
            keys,
            marks: self.marks.clone(),
            stored: self.stored.freeze(),
            state: KeyedState {
                first_group: self.counts.owned_groups.start,
                keys: self.counts.by_group.clone(),
                watermark,
                schema: None,
                runs: self.store.runs().cloned().collect(),
            },
            key_groups: self.counts.key_groups,
            timing: self.keys.spellings().is_none().then(|| values.timing()),
            is_whole: self.is_whole(),
            last_changed: self.last_changed,
            is_needed: true,
            pager: self.pager.clone(),
            checks: self.checks.clone(),
            buffer_bytes: self.buffer_bytes(),
            done,
        };
        Snapshot { keyed: Some(Box::new(flush)), ..Snapshot::default() }
            .with_own_broadcast(layout.as_ref())
    }

    /// Takes in what the last checkpoint has written, for up to so many pieces of its slots.
    pub(super) fn settle_flush(&mut self, pieces: usize) {
        let mut saved = match self.flushing.take() {
            None => return,
            Some(Flushing::Marking(saved)) => saved,
            Some(Flushing::Writing(answer)) => match answer.try_recv() {
                Err(mpsc::TryRecvError::Empty) => {
                    return self.flushing = Some(Flushing::Writing(answer));
                }
                // If it has failed, its slots stay unsaved.
                outcome => {
                    let (written, is_complete) = outcome.unwrap_or_default();
                    self.last_changed = written.changed;
                    self.store.fill_reserved(written.runs, is_complete);
                    written.slots.into_iter()
                }
            },
        };
        for (slot, row) in saved.by_ref().take(pieces).flatten() {
            // Otherwise it has been spilled since, and may be another key's.
            if self.marks.is_flushing(slot) {
                self.marks.end_flush(slot);
                self.note_saved(slot, if self.marks.is_woken(slot) { row.outdated() } else { row });
            }
        }
        self.flushing = (saved.len() > 0).then_some(Flushing::Marking(saved));
    }
}

/// A cache at a barrier.
struct Flush<F: FrozenKeys> {
    values: F,
    keys: Frozen<F::Key>,
    marks: Marks,
    stored: Frozen<StoredRow>,
    /// Without what has changed.
    state: KeyedState,
    key_groups: u32,
    /// None if a restore must not leave keys on disk.
    timing: Option<String>,
    is_whole: bool,
    last_changed: u64,
    is_needed: bool,
    pager: Arc<Pager>,
    checks: Arc<Mutex<RoundTrips>>,
    buffer_bytes: usize,
    done: mpsc::Sender<(Written, bool)>,
}

impl<F: FrozenKeys> FrozenCache for Flush<F> {
    fn write(self: Box<Self>, options: WriteOptions<'_>) -> Fallible<KeyedState> {
        let Self { mut values, keys, marks, stored, mut state, is_whole, pager, checks, .. } =
            *self;
        if !self.is_needed {
            return Ok(KeyedState { runs: Vec::new(), ..state });
        }
        let (all, touched) = (state.keys.iter().sum::<u64>() as usize, marks.count_flushing());
        // If half of the keys have changed, writing all is cheaper than the merge that it spares.
        let has_mostly_changed = 2 * touched > all && self.last_changed > all as u64 / 2;
        let is_complete = is_whole && (has_mostly_changed || state.bytes() <= SMALL_BYTES);
        let checks_all =
            options.checked_bytes == usize::MAX && !needs_no_check::<(F::Key, F::State)>();
        let purpose = match () {
            () if is_complete => Purpose::Everything,
            () if checks_all => Purpose::CheckedChanges,
            () => Purpose::Changes,
        };
        let threads = options
            .threads
            .min(if purpose == Purpose::Changes { touched } else { all } / KEYS_PER_THREAD);
        let order = Order {
            purpose,
            marks: &marks,
            stored: &|slot| item_at(&stored, slot).copied().unwrap_or_default(),
            pager: &pager,
            buffer_bytes: self.buffer_bytes / threads.max(1),
            abandoned: options.abandoned,
        };
        let write = |share: F, keys: Option<Frozen<F::Key>>| {
            order.write::<F::Key, F::State>(&checks, options.checked_bytes, |rows| {
                for (keys, slot) in
                    keys.iter().flat_map(|keys| marks.empty_slots().map(move |slot| (keys, slot)))
                {
                    rows.tombstone(slot, item_at(keys, slot).expect("a marked slot has a key"))?;
                }
                drop(keys);
                share.visit(rows)
            })
        };
        let written = thread::scope(|scope| {
            let shares = (2..=threads).rev().filter_map(|parts| values.split_off(parts));
            let others = Vec::from_iter(shares.map(|share| {
                let builder = thread::Builder::new().name("chainring-checkpoint".into());
                builder.spawn_scoped(scope, move || catch_panic(|| write(share, None)).flatten())
            }));
            let mut written = write(values, Some(keys))?;
            for other in others {
                let Written { runs, slots, changed } = other?.join().expect("it catches panics")?;
                written.runs.extend(runs);
                written.slots.extend(slots);
                written.changed += changed;
            }
            Fallible::Ok(written)
        })?;

        state.runs.retain(|_| !is_complete);
        state.runs.extend_from_slice(&written.runs);
        let can_spill = pager.refuse_skipping(&checks.lock()).is_ok();
        let timing =
            self.timing.filter(|_| can_spill && (!is_whole || state.bytes() > SMALL_BYTES));
        state.schema = timing.map(|timing| schema_of::<F::Key, F::State>(&timing));
        // The operator may have ended, or have begun another checkpoint.
        let _ = self.done.send((written, is_complete));
        Ok(state)
    }

    fn original(&self) -> Option<Original> {
        let original =
            || KeyedOriginal::of(self.values.clone(), self.state.groups(), self.key_groups);
        self.is_whole.then(|| Original::new(original()))
    }

    fn rely_on_original(&mut self) {
        self.is_needed = !self.is_whole;
    }
}
