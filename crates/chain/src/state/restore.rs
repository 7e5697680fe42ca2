//! Reads an operator's state back from a snapshot.

use std::ops::{Range, RangeInclusive};

use chainring_codec::{self as codec, KeyHasher, KeyedBlock, Original, SubtaskState};

use super::frozen::KeyedOriginal;
use super::loader::{Loader, does_not_load, load_all};
use super::{Keys, Layout};
use crate::{Data, Fallible, Key, NO_TIME, Permanent};

const CHANGED_KEY: &str = "the type of its key has changed";

/// One subtask's share of an operator's stored state. It is empty if there was none.
pub struct Restored {
    pub(crate) state: Option<SubtaskState>,
    /// The operator's name, for messages.
    pub(crate) operator: String,
    pub(crate) key_groups: u32,
    pub(crate) owned_groups: Range<u32>,
}

impl Restored {
    /// Whether the snapshot had this operator.
    pub fn exists(&self) -> bool {
        self.state.is_some()
    }

    /// Whether it was stored at another parallelism.
    pub fn is_rescaled(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.rescaled)
    }

    /// Decodes the list state.
    pub fn items<I: Data>(&self) -> Fallible<Vec<I>> {
        let Some(state) = &self.state else { return Ok(Vec::new()) };
        match &state.originals.items[..] {
            [] => {
                let stored = state.items.iter().map(Vec::as_slice);
                load_all(stored, &self.operator, &state.droppable_fields)
            }
            originals => Ok(originals.iter().map(|it| it.get::<I>().clone()).collect()),
        }
    }

    /// Decodes the state that is the same in all subtasks.
    pub fn broadcast<B: Data>(&self) -> Fallible<Option<B>> {
        let Some(state) = &self.state else { return Ok(None) };
        match &state.originals.broadcast {
            None => {
                let stored = state.broadcast.as_deref();
                Ok(load_all(stored, &self.operator, &state.droppable_fields)?.pop())
            }
            Some(original) => Ok(Some(original.get::<B>().clone())),
        }
    }

    /// Gives the layout that keyed state was stored with, and refuses one that `layout` would misread.
    pub fn layout(&self, layout: Option<Layout>) -> Fallible<Option<Layout>> {
        let Some(layout) = layout else { return Ok(None) };
        let Some(stored) = self.broadcast::<Layout>()? else { return Ok(None) };
        let (before, now) = (stored.description(), layout.description());
        if before == now {
            return Ok(Some(stored));
        }
        let why = format!(
            "its state is that of {before}, and it now has {now}; to start it afresh, give it a \
             new uid and set execution.state-recovery.ignore-unclaimed-state=true"
        );
        Err(Permanent::new(why).into())
    }

    /// Takes out the keyed state, and with it all the rest. Gives the keys, and the range of the
    /// watermarks that they were stored at.
    ///
    /// `put` gets each key's slot, counted up from 0, its state, and when that was written if it
    /// had a time-to-live.
    pub fn take_keys<K: Key, S: Data>(
        &mut self,
        mut put: impl FnMut(u32, S, Option<i64>) -> Fallible,
    ) -> Fallible<(Keys<K>, RangeInclusive<i64>)> {
        let mut keys = Keys::new(self.key_groups, self.owned_groups.clone());
        let state = self.state.take().unwrap_or_default();
        let (blocks, mut loader) = (state.keyed, Loader::default());
        let watermarks = || blocks.iter().map(|block| block.watermark);
        let watermarks =
            watermarks().min().unwrap_or(NO_TIME)..=watermarks().max().unwrap_or(NO_TIME);
        if !state.originals.keyed.is_empty() {
            copy_originals(&state.originals.keyed, &mut keys, &mut put)?;
            return Ok((keys, watermarks));
        }
        keys.reserve(blocks.iter().map(|block| block.keys as usize).sum());
        for block in blocks {
            restore_block(&block, &mut loader, &mut keys, &mut put)?;
        }
        loader.finish(&self.operator, &state.droppable_fields)?;
        Ok((keys, watermarks))
    }
}

fn copy_originals<K: Key, S: Data>(
    originals: &[Original],
    keys: &mut Keys<K>,
    put: &mut impl FnMut(u32, S, Option<i64>) -> Fallible,
) -> Fallible {
    let groups = keys.groups().owned;
    let mut originals = originals.iter().map(Original::get::<KeyedOriginal<K, S>>);
    keys.reserve(originals.clone().map(|original| original.keys_in(&groups)).sum());
    originals.try_for_each(|original| {
        original.copy(&groups, &mut |key, state, written| {
            let slot =
                keys.restore(key)?.ok_or_else(|| does_not_load("two of its keys are equal"))?;
            put(slot, state, written)
        })
    })
}

fn restore_block<K: Key, S: Data>(
    block: &KeyedBlock,
    loader: &mut Loader,
    keys: &mut Keys<K>,
    put: &mut impl FnMut(u32, S, Option<i64>) -> Fallible,
) -> Fallible {
    let (mut bytes, mut fingerprint) = (block.bytes.as_slice(), 0u64);
    let mut hasher = KeyHasher::default();
    let mut entries = Vec::new();
    for _ in 0..block.keys {
        let entry = bytes;
        let (key, state, written): (K, S, Option<i64>) =
            loader.next(&mut bytes).map_err(|error| {
                type Skip = serde::de::IgnoredAny;
                match codec::decode::<(K, Skip, Skip)>(&mut { entry }) {
                    Ok(_) => does_not_load(error),
                    Err(_) => does_not_load(format_args!("{CHANGED_KEY}: {error}")),
                }
            })?;
        fingerprint = fingerprint.wrapping_add(hasher.hash(&key).map_err(does_not_load)?);
        entries.push((key, state, written));
    }
    // Nearly every key misses the cache. In a loop of their own, those misses overlap.
    for (key, state, written) in entries {
        let slot = keys.restore(key)?.ok_or_else(|| {
            does_not_load(format_args!("two of its keys are equal, as when {CHANGED_KEY}"))
        })?;
        put(slot, state, written)?;
    }
    if fingerprint == block.fingerprint { Ok(()) } else { Err(does_not_load(CHANGED_KEY)) }
}
