//! Goes through every key, in memory or on disk.

use std::collections::HashSet;

use chainring_codec as codec;
use chainring_store::{Scan, Times};
use serde::Serialize;

use super::load::Loaded;
use super::{Cache, failure};
use crate::state::{FrozenKeys, KeyVisitor, Values, does_not_load};
use crate::{Fallible, Key};

/// The keys that had state at one moment, each once. They may come and go from memory meanwhile.
pub struct KeyListing<K> {
    in_memory: Vec<K>,
    /// The rows on disk, and the keys whose rows do not count as they had slots.
    on_disk: Option<(Scan, HashSet<K>)>,
}

impl<K: Key> KeyListing<K> {
    /// The next key, in no particular order.
    pub fn next_key(&mut self) -> Fallible<Option<K>> {
        if let Some(key) = self.in_memory.pop() {
            return Ok(Some(key));
        }
        let Some((scan, had_slots)) = &mut self.on_disk else { return Ok(None) };
        while let Some((row, _)) = scan.next_row().map_err(failure)? {
            let key = codec::from_slice(row.key).map_err(does_not_load)?;
            if row.value().is_some() && !had_slots.contains(&key) {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }
}

struct Copies<F>(F);

impl<K, S, F: FnMut(S) -> Fallible> KeyVisitor<K, S> for Copies<F> {
    fn entry(
        &mut self,
        _: u32,
        _: &K,
        _: &impl Serialize,
        copy: impl FnOnce() -> S,
        _: Times,
    ) -> Fallible {
        self.0(copy())
    }
}

impl<K: Key> Cache<K> {
    /// Lists the keys that have state now.
    pub fn list_keys(&self) -> Fallible<KeyListing<K>> {
        let slots = || (0..self.keys.slots() as u32).filter(|slot| self.marks.is_taken(*slot));
        let key = |slot| self.keys.get(slot).clone();
        let in_memory = slots().rev().filter(|slot| self.marks.has_state(*slot)).map(key).collect();
        let on_disk = self.scan_if_spilled()?.map(|scan| (scan, slots().map(key).collect()));
        Ok(KeyListing { in_memory, on_disk })
    }

    /// Gives `visit` a copy of each key's state, and changes nothing.
    pub fn copy_states<V: Values<K>>(
        &mut self,
        values: &mut V,
        mut visit: impl FnMut(&V, V::State) -> Fallible,
    ) -> Fallible {
        values.freeze(self.keys.freeze()).visit(&mut Copies(|state| visit(values, state)))?;
        let Some(mut scan) = self.scan_if_spilled()? else { return Ok(()) };
        while let Some((row, segment)) = scan.next_row().map_err(failure)? {
            let key = codec::from_slice(row.key).map_err(does_not_load)?;
            if let Some(value) = row.value().filter(|_| self.keys.find(&key).is_none()) {
                visit(values, Loaded::of(&row, &value, segment)?.state)?;
            }
        }
        Ok(())
    }

    fn scan_if_spilled(&self) -> Fallible<Option<Scan>> {
        (!self.is_whole()).then(|| Scan::new(self.store.runs()).map_err(failure)).transpose()
    }
}
