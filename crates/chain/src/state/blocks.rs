//! Encodes keyed state into blocks, each of one key group.

use chainring_codec::{self as codec, KeyHasher, KeyedBlock, key_group};
use chainring_codec::{OwnedVariant, RoundTrips, Variant};
use serde::Serialize;

use super::keys::KeyGroups;
use super::{KeyVisitor, Unfit};
use crate::data::render;
use crate::error::catch_panic;
use crate::{Data, Fallible, Key};

/// A block is closed at this size, or sooner if there are so many groups that all open blocks
/// together would pass `OPEN_BYTES`.
const BLOCK_BYTES: usize = 64 << 10;
const OPEN_BYTES: usize = 8 << 20;

/// Takes the keys of a snapshot in any order, and hands on a block whenever one is full.
pub(super) struct Blocks<'a> {
    open: Vec<KeyedBlock>,
    key_groups: u32,
    first_group: u32,
    block_bytes: usize,
    hasher: KeyHasher,
    /// None for types that need none.
    pub checks: Option<&'a mut RoundTrips>,
    write: &'a mut dyn FnMut(KeyedBlock) -> Fallible,
}

fn empty_block(group: u32, watermark: i64) -> KeyedBlock {
    KeyedBlock { group, watermark, keys: 0, fingerprint: 0, bytes: Vec::new() }
}

impl<'a> Blocks<'a> {
    pub fn new(
        groups: &KeyGroups,
        watermark: i64,
        checks: &'a mut RoundTrips,
        write: &'a mut dyn FnMut(KeyedBlock) -> Fallible,
    ) -> Self {
        Self {
            open: groups.owned.clone().map(|group| empty_block(group, watermark)).collect(),
            key_groups: groups.count,
            first_group: groups.owned.start,
            block_bytes: BLOCK_BYTES.min(OPEN_BYTES / groups.owned.len().max(1)),
            hasher: KeyHasher::default(),
            checks: Some(checks),
            write,
        }
    }

    /// Hands on the open blocks. Empty ones too, as they carry the group's watermark.
    pub fn finish(self) -> Fallible {
        self.open.into_iter().try_for_each(self.write)
    }
}

impl<K: Key, S: Data> KeyVisitor<K, S> for Blocks<'_> {
    #[inline]
    fn entry(
        &mut self,
        key: &K,
        state: &impl Serialize,
        _: impl FnOnce() -> S,
        written: Option<i64>,
    ) -> Fallible {
        let hash = self.hasher.hash(key)?;
        let group = key_group(hash, self.key_groups);
        let block = &mut self.open[(group - self.first_group) as usize];
        let start = block.bytes.len();
        codec::encode(&(key, state, written), &mut block.bytes).map_err(Unfit::new::<(K, S)>)?;
        let (entry, bytes) = ((key, Variant(state), written), &block.bytes[start..]);
        if let Some(checks) = &mut self.checks
            && checks.is_due(&entry, bytes.len())
        {
            check_entry::<K, S>(checks, key, &entry, bytes)?;
        }
        block.keys += 1;
        block.fingerprint = block.fingerprint.wrapping_add(hash);
        if block.bytes.len() >= self.block_bytes {
            let bytes = Vec::with_capacity(self.block_bytes + self.block_bytes / 8);
            let next = KeyedBlock { bytes, ..empty_block(group, block.watermark) };
            (self.write)(std::mem::replace(block, next))?;
        }
        Ok(())
    }
}

#[cold]
fn check_entry<K: Key, S: Data>(
    checks: &mut RoundTrips,
    key: &K,
    entry: &impl Serialize,
    bytes: &[u8],
) -> Result<(), Unfit> {
    let copy = catch_panic(|| checks.check_now::<(K, OwnedVariant<S>, Option<i64>)>(entry, bytes));
    match copy.map_err(Unfit::new::<(K, S)>)?.map_err(Unfit::new::<(K, S)>)? {
        Some((copy, ..)) if copy != *key => {
            checks.note_refusal();
            let key = render(key);
            Err(Unfit::new::<K>(format_args!("the key {key} comes back unequal by its own `Eq`")))
        }
        _ => Ok(()),
    }
}
