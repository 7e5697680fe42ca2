//! Keyed state at a barrier. It is encoded for a snapshot, or copied as it is for a re-plan.

use std::ops::Range;

use chainring_codec::{KeyHasher, Original, key_group};
use serde::Serialize;

use super::blocks::Blocks;
use super::checks::needs_no_check;
use super::keys::KeyGroups;
use crate::{Data, Fallible, Key};

/// The keys of one subtask with their state. A clone shares them.
pub trait FrozenKeys: Clone + Send + Sync + 'static {
    /// Their type.
    type Key: Key;
    /// What is stored for each.
    type State: Data;

    /// Shows each key that has state.
    fn visit(self, visitor: &mut impl KeyVisitor<Self::Key, Self::State>) -> Fallible;

    /// Gives away about one in `parts` of its keys, if it can.
    fn split_off(&mut self, _parts: usize) -> Option<Self> {
        None
    }
}

/// Is shown the keys of a snapshot.
pub trait KeyVisitor<K, S> {
    /// `view` serializes like the state that `copy` makes. `written` is when the state was written,
    /// if it has a time-to-live.
    fn entry(
        &mut self,
        key: &K,
        view: &impl Serialize,
        copy: impl FnOnce() -> S,
        written: Option<i64>,
    ) -> Fallible;
}

/// [`FrozenKeys`] of any type.
pub(super) trait AnyFrozenKeys: Send {
    fn encode(self: Box<Self>, blocks: &mut Blocks<'_>) -> Fallible;

    fn split_off(&mut self, parts: usize) -> Option<Box<dyn AnyFrozenKeys>>;

    /// A [`KeyedOriginal`].
    fn original(&self, groups: &KeyGroups) -> Original;
}

impl<F: FrozenKeys> AnyFrozenKeys for F {
    fn encode(self: Box<Self>, blocks: &mut Blocks<'_>) -> Fallible {
        blocks.checks.take_if(|_| needs_no_check::<(F::Key, F::State)>());
        self.visit(blocks)
    }

    fn split_off(&mut self, parts: usize) -> Option<Box<dyn AnyFrozenKeys>> {
        Some(Box::new(FrozenKeys::split_off(self, parts)?))
    }

    fn original(&self, groups: &KeyGroups) -> Original {
        let frozen = self.clone();
        Original::new(KeyedOriginal::<F::Key, F::State> {
            groups: groups.clone(),
            visit: Box::new(move |copier| frozen.clone().visit(copier)),
        })
    }
}

type Put<'a, K, S> = &'a mut dyn FnMut(K, S, Option<i64>) -> Fallible;
type Visit<K, S> = dyn Fn(&mut Copier<'_, K, S>) -> Fallible + Send + Sync;

/// The keyed state of a subtask of the plan before. It is only copied from, so that the old plan
/// can be put back if the new one does not open.
pub(super) struct KeyedOriginal<K, S> {
    groups: KeyGroups,
    visit: Box<Visit<K, S>>,
}

impl<K: Key, S: Data> KeyedOriginal<K, S> {
    fn overlap(&self, groups: &Range<u32>) -> usize {
        let own = &self.groups.owned;
        (own.start.max(groups.start)..own.end.min(groups.end)).len()
    }

    /// About how many of its keys are in these groups.
    pub fn keys_in(&self, groups: &Range<u32>) -> usize {
        self.groups.keys * self.overlap(groups) / self.groups.owned.len().max(1)
    }

    /// Gives `put` a copy of each entry in these groups.
    pub fn copy(&self, groups: &Range<u32>, put: Put<'_, K, S>) -> Fallible {
        let only = match self.overlap(groups) {
            0 => return Ok(()),
            all if all == self.groups.owned.len() => None,
            _ => Some(groups.clone()),
        };
        let (key_groups, hasher) = (self.groups.count, KeyHasher::default());
        (self.visit)(&mut Copier { only, key_groups, hasher, put })
    }
}

struct Copier<'a, K, S> {
    /// None if every key is wanted.
    only: Option<Range<u32>>,
    key_groups: u32,
    hasher: KeyHasher,
    put: Put<'a, K, S>,
}

impl<K: Key, S> KeyVisitor<K, S> for Copier<'_, K, S> {
    fn entry(
        &mut self,
        key: &K,
        _: &impl Serialize,
        copy: impl FnOnce() -> S,
        written: Option<i64>,
    ) -> Fallible {
        if let Some(groups) = &self.only
            && !groups.contains(&key_group(self.hasher.hash(key)?, self.key_groups))
        {
            return Ok(());
        }
        (self.put)(key.clone(), copy(), written)
    }
}
