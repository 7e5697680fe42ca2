//! An operator's state at a barrier.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use chainring_codec::{self as codec, KeyedBlock, Original, Originals, RoundTrips, SubtaskState};

use super::blocks::Blocks;
use super::frozen::AnyFrozenKeys;
use super::keys::KeyGroups;
use super::{FrozenKeys, Keys, Layout, Unfit, encode_checked};
use crate::error::{Result, catch_panic};
use crate::{Barrier, Data, Fallible, Key};

/// State without keys is encoded before it is known what the snapshot is for, so more of it is
/// checked in full.
const CHECKED_UNKEYED_BYTES: usize = 1 << 20;

/// The state of one copy of an operator. It can be written on any thread while the operator runs on.
#[derive(Default)]
pub struct Snapshot {
    /// State without keys, as items that can be dealt out again.
    pub items: Vec<Vec<u8>>,
    /// State that is the same in all copies.
    pub broadcast: Option<Vec<u8>>,
    /// The records that the operator has not processed or not passed on, batch by batch: its header,
    /// and its records, which the chain keeps for the next snapshot too.
    pub in_flight: Vec<(Vec<u8>, Arc<[u8]>)>,
    /// How long the operator stood still for it.
    pub pause: Duration,
    pub(crate) keyed: Option<Keyed>,
    /// Why the state without keys is missing. That fails the snapshot, and not the operator.
    pub(crate) unfit: Option<Unfit>,
    /// Users' values without keys, if a re-plan may follow.
    pub(crate) originals: Originals,
}

pub(crate) struct Keyed {
    groups: KeyGroups,
    watermark: i64,
    /// None if the blocks are to hold no keys.
    keys: Option<Box<dyn AnyFrozenKeys>>,
}

impl Snapshot {
    /// Items that always travel as bytes.
    pub fn of_items<I: Data>(items: impl IntoIterator<Item = I>) -> Self {
        Self::of_checked_items::<I>(items, &mut RoundTrips::default())
    }

    /// Items that a re-plan hands over as they are.
    pub fn of_values<I: Data>(items: Vec<I>, barrier: Barrier) -> Self {
        let mut snapshot = Self::of_checked_items::<I>(&items, &mut RoundTrips::default());
        if barrier.hands_over {
            snapshot.originals.items = items.into_iter().map(Original::new).collect();
        }
        snapshot
    }

    /// For an operator that keeps its `checks`, so that a large item is not checked every time.
    pub fn of_checked_items<I: Data>(
        items: impl IntoIterator<Item = impl Borrow<I>>,
        checks: &mut RoundTrips,
    ) -> Self {
        checks.check_next(CHECKED_UNKEYED_BYTES);
        match items.into_iter().map(|item| encode_checked::<I>(item.borrow(), checks)).collect() {
            Ok(items) => Self { items, ..Self::default() },
            Err(unfit) => Self { unfit: Some(unfit), ..Self::default() },
        }
    }

    /// Adds a user's broadcast state.
    pub fn with_broadcast(
        mut self,
        state: &impl Data,
        barrier: Barrier,
        checks: &mut RoundTrips,
    ) -> Self {
        self.originals.broadcast = barrier.hands_over.then(|| Original::new(state.clone()));
        checks.check_next(CHECKED_UNKEYED_BYTES);
        match encode_checked(state, checks) {
            Ok(bytes) => Self { broadcast: Some(bytes), ..self },
            Err(unfit) => Self { unfit: Some(unfit), ..self },
        }
    }

    /// Keyed state, which is encoded once it is to be written. `layout` is stored with it.
    pub fn of_keys<K: Key>(
        keys: &Keys<K>,
        watermark: i64,
        layout: Option<Layout>,
        frozen: impl FrozenKeys,
    ) -> Result<Self> {
        let keyed = Keyed { groups: keys.groups(), watermark, keys: Some(Box::new(frozen)) };
        Self { keyed: Some(keyed), ..Self::default() }.with_own_broadcast(layout.as_ref())
    }

    /// Adds items of the engine's own.
    pub fn with_items<I: Data>(self, items: impl IntoIterator<Item = I>) -> Self {
        Self { items: Self::of_items(items).items, ..self }
    }

    /// Broadcast state of the engine's own, which needs no check and always travels as bytes.
    pub fn with_own_broadcast(self, state: Option<&impl Data>) -> Result<Self> {
        Ok(Self { broadcast: state.map(codec::to_vec).transpose()?, ..self })
    }

    /// Users' values themselves, for a re-plan. The barrier must be one that hands over.
    pub fn originals(&self) -> Originals {
        let keyed = self.keyed.iter().filter_map(|it| Some(it.keys.as_ref()?.original(&it.groups)));
        Originals { keyed: keyed.collect(), ..self.originals.clone() }
    }

    /// Spares encoding and checking what the [originals](Self::originals) hold. The bytes are then
    /// of no use without those.
    pub fn rely_on_originals(&mut self) {
        self.keyed.iter_mut().for_each(|keyed| keyed.keys = None);
        if !self.originals.items.is_empty() || self.originals.broadcast.is_some() {
            self.unfit = None;
        }
    }

    /// Moves shares of a large keyed state into snapshots of their own, so that up to `threads` can
    /// encode it.
    pub fn split_keyed(&mut self, threads: usize) -> Vec<Self> {
        const KEYS_PER_SHARE: usize = 100_000;
        let Some(Keyed { groups, watermark, keys: Some(keys) }) = &mut self.keyed else {
            return Vec::new();
        };
        let shares = (2..=threads.min(groups.keys / KEYS_PER_SHARE)).rev();
        let share =
            |keys| Keyed { groups: groups.clone(), watermark: *watermark, keys: Some(keys) };
        let shares = shares.filter_map(|parts| keys.split_off(parts)).map(share);
        shares.map(|keyed| Self { keyed: Some(keyed), ..Self::default() }).collect()
    }

    /// Encodes the keyed state, checking its first `checked_bytes` in full, and gives it to `write`
    /// block by block. It fails with [`Unfit`] if any state, keyed or not, would not come back.
    pub fn write_keyed(
        &mut self,
        checked_bytes: usize,
        write: &mut dyn FnMut(KeyedBlock) -> Fallible,
    ) -> Fallible {
        if let Some(unfit) = self.unfit.take() {
            return Err(unfit.into());
        }
        let Some(Keyed { groups, watermark, keys }) = self.keyed.take() else { return Ok(()) };
        let mut checks = groups.checks.lock().clone();
        checks.check_next(checked_bytes);
        let mut blocks = Blocks::new(&groups, watermark, &mut checks, write);
        // Encoding runs users' `Serialize` and `Drop`.
        let encoded = catch_panic(|| keys.map_or(Ok(()), |keys| keys.encode(&mut blocks)));
        let written = encoded.flatten().and_then(|()| blocks.finish());
        groups.checks.lock().continue_from(checks);
        written
    }

    /// Encodes all of it in memory, as [`write_keyed`](Self::write_keyed) does.
    pub fn into_state(mut self, checked_bytes: usize) -> Fallible<SubtaskState> {
        let mut keyed = Vec::new();
        self.write_keyed(checked_bytes, &mut |block| {
            keyed.push(block);
            Ok(())
        })?;
        let Self { items, broadcast, .. } = self;
        Ok(SubtaskState { keyed, items, broadcast, ..SubtaskState::default() })
    }
}
