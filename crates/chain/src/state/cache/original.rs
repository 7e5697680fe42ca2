//! Keyed state that a re-plan hands over as it is.

use std::ops::Range;

use chainring_codec::{KeyHasher, key_group};
use chainring_store::Times;
use serde::Serialize;

use crate::state::{FrozenKeys, KeyVisitor};
use crate::{Data, Fallible, Key};

/// A key, its state, and when that was written if it has a time-to-live.
pub(super) type Entry<K, S> = (K, S, Option<i64>);

type Put<'a, K, S> = &'a mut dyn FnMut(Entry<K, S>) -> Fallible;
type Visit<K, S> = dyn Fn(&mut Copier<'_, K, S>) -> Fallible + Send + Sync;

/// All keys of a subtask of the plan before. It is only copied from, so that the old plan can be put
/// back if the new one does not open.
pub(super) struct KeyedOriginal<K, S> {
    pub groups: Range<u32>,
    key_groups: u32,
    visit: Box<Visit<K, S>>,
}

impl<K: Key, S: Data> KeyedOriginal<K, S> {
    pub fn of(
        frozen: impl FrozenKeys<Key = K, State = S>,
        groups: Range<u32>,
        key_groups: u32,
    ) -> Self {
        Self { groups, key_groups, visit: Box::new(move |copier| frozen.clone().visit(copier)) }
    }

    /// Gives `put` a copy of each entry in these groups.
    pub fn copy(&self, groups: &Range<u32>, put: Put<'_, K, S>) -> Fallible {
        let own = &self.groups;
        let only = match (own.start.max(groups.start)..own.end.min(groups.end)).len() {
            0 => return Ok(()),
            all if all == own.len() => None,
            _ => Some(groups.clone()),
        };
        (self.visit)(&mut Copier {
            only,
            key_groups: self.key_groups,
            hasher: KeyHasher::default(),
            put,
        })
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
        _: u32,
        key: &K,
        _: &impl Serialize,
        copy: impl FnOnce() -> S,
        times: Times,
    ) -> Fallible {
        if let Some(groups) = &self.only
            && !groups.contains(&key_group(self.hasher.hash(key)?, self.key_groups))
        {
            return Ok(());
        }
        (self.put)((key.clone(), copy(), times.written))
    }
}
