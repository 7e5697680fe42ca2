//! Restores keyed state, within the budget.
//!
//! Rows that this program wrote with the same parameters are used where they lie. Any others are all
//! read first, so that a type which no longer fits is refused before the job has had an effect. If they
//! would not be written just so today, they are *imported*: taken in as new keys, and spilled as usual.

use std::sync::Arc;
use std::task::Waker;

use chainring_codec::{self as codec, KeyHasher, key_group};
use chainring_store::{KeyedBlock, KeyedState, Page, Row, Scan, Segment, Store, Value, position};

use super::flush::schema_of;
use super::load::Loaded;
use super::original::{Entry, KeyedOriginal};
use super::{Cache, Counts, Heavy, Marks, Usage, Weights, failure};
use crate::memory::Budget;
use crate::state::paged::{Frame, Pager};
use crate::state::{Keys, Loader, Restored, Slab, Values, does_not_load};
use crate::{BoxError, Data, Fallible, Key};

const CHANGED_KEY: &str = "the type of its key has changed";

/// State of up to this size is read at once, if it fits. The job then runs at full speed from the start.
const EAGER_BYTES: usize = 64 << 20;

/// Room is made after so many bytes of entries, or so many entries if their size is not known.
const BYTES_PER_ROUND: usize = 64 << 10;
const ENTRIES_PER_ROUND: usize = 64;

impl<K: Key> Cache<K> {
    /// Takes the keyed state out of `restored`, and with it all the rest. `values` are empty.
    ///
    /// `waker` brings the operator a tick. `now` is processing time.
    pub fn open<V: Values<K>>(
        restored: &mut Restored,
        (budget, waker): (&Budget, Waker),
        (now, is_checkpointed): (i64, bool),
        values: &mut V,
    ) -> Fallible<Self> {
        let (key_groups, owned_groups) = (restored.key_groups, restored.owned_groups.clone());
        let pager = Pager::new(&restored.operator, budget);
        let by_group = vec![0; owned_groups.len()];
        let mut cache = Self {
            keys: Keys::new(key_groups, owned_groups.clone()),
            marks: Marks::default(),
            stored: Slab::default(),
            weights: Weights::default(),
            heavy: Heavy::default(),
            counts: Counts {
                key_groups,
                owned_groups: owned_groups.clone(),
                by_group,
                all: 0,
                cold: 0,
            },
            store: Store::new(pager.writer().clone()),
            flushing: None,
            last_changed: 0,
            pager,
            share: budget.share_for_state(waker),
            allowance: 0,
            checks: Arc::default(),
            opened_at: now,
            is_checkpointed,
            usage: Usage::default(),
            hasher: KeyHasher::default(),
        };
        let (_paging, state) = (cache.enter(), restored.state.take().unwrap_or_default());
        cache.tidy(&[], &[], values)?;

        let originals = Vec::from_iter(
            state.originals.keyed.iter().map(|it| it.get::<KeyedOriginal<K, V::State>>()),
        );
        let (mut usable, mut imported) = (Vec::new(), Vec::new());
        for part in state.keyed {
            if !originals.iter().any(|original| original.groups.contains(&part.first_group)) {
                if cache.is_usable(&part, values) { &mut usable } else { &mut imported }.push(part);
            }
        }
        cache.adopt(&usable, values)?;
        // The copies share their pages with the originals, whose operators are gone.
        cache.pager.set_adopting(!originals.is_empty());
        let mut importer =
            Importer { cache: &mut cache, values, loader: Loader::default(), unweighed: 0 };
        imported.iter().try_for_each(|part| importer.rows(part))?;
        state.blocks.iter().try_for_each(|block| importer.block(block))?;
        originals.iter().try_for_each(|it| {
            it.copy(&owned_groups, &mut |it| importer.take(it, None).map(drop))
        })?;

        let mut loader = importer.loader;
        loader.absorb(cache.pager.take_migrated());
        loader.finish(&restored.operator, &state.droppable_fields)?;
        cache.tidy(&[], &[], values)?;
        cache.pager.set_adopting(false);
        cache.usage.disk_reads = 0;
        Ok(cache)
    }

    /// Whether its rows are what this operator would write for the same state.
    fn is_usable<V: Values<K>>(&mut self, part: &KeyedState, values: &V) -> bool {
        let Some(stored) = part.schema else { return false };
        let own = schema_of::<K, V::State>(&values.timing());
        // Whatever goes wrong here, the import meets it again and says what it is.
        stored.timing == own.timing
            && (stored.types == own.types || self.is_unchanged::<V::State>(part).unwrap_or(false))
    }

    fn is_unchanged<S: Data>(&mut self, part: &KeyedState) -> Fallible<bool> {
        let (mut scan, mut again) = (Scan::new(&part.runs)?, Vec::new());
        while let Some((row, segment)) = scan.next_row()? {
            let Some(value) = row.value() else { continue };
            let (key, pages): (K, _) = (codec::from_slice(row.key)?, segment.pages(&value)?);
            let (has_pages, _frame) = (!pages.is_empty(), Frame::reading(pages, true));
            again.clear();
            codec::encode(&key, &mut again)?;
            codec::encode(&codec::from_slice::<S>(value.state)?, &mut again)?;
            let (same_key, state) =
                (again.starts_with(row.key), again.get(row.key.len()..).unwrap_or_default());
            // A hash map is written in another order each time.
            let sums = |bytes: &[u8]| bytes.iter().map(|it| u64::from(*it).pow(3) + 1).sum::<u64>();
            let same_state = state == value.state || !has_pages && sums(state) == sums(value.state);
            if !same_key || !same_state || position(self.hasher.hash(&key)?) != row.position {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the runs of `parts` the store's.
    fn adopt(&mut self, parts: &[KeyedState], values: &mut impl Values<K>) -> Fallible {
        for (group, keys) in parts.iter().flat_map(|part| part.groups().zip(&part.keys)) {
            self.counts.by_group[(group - self.counts.owned_groups.start) as usize] = *keys;
            self.counts.all += keys;
        }
        self.counts.cold = self.counts.all;
        self.store.push(KeyedState::joined_runs(parts));

        if self.store.live_bytes() as usize > EAGER_BYTES.min(self.share.allowance() / 8) {
            values.clear();
            self.marks.begin_saving();
            return Ok(());
        }
        let mut scan = Scan::new(self.store.runs()).map_err(failure)?;
        while let Some((row, segment)) = scan.next_row().map_err(failure)? {
            let Some(value) = row.value() else { continue };
            let slot =
                self.admit(codec::from_slice(row.key).map_err(does_not_load)?, false, values)?;
            self.put_loaded(slot, Loaded::of(&row, &value, segment)?, values)?;
        }
        Ok(())
    }
}

/// Takes in stored keys as if they were new.
struct Importer<'a, K, V> {
    cache: &'a mut Cache<K>,
    values: &'a mut V,
    loader: Loader,
    /// About the bytes that have come since room was made.
    unweighed: usize,
}

impl<K: Key, V: Values<K>> Importer<'_, K, V> {
    /// Gives the key's hash.
    fn take(
        &mut self,
        (key, state, written): Entry<K, V::State>,
        bytes: Option<usize>,
    ) -> Fallible<u64> {
        let Self { cache, values, .. } = self;
        let hash = cache.hasher.hash(&key).map_err(does_not_load)?;
        if !cache.counts.owned_groups.contains(&key_group(hash, cache.counts.key_groups)) {
            return Err(does_not_load(CHANGED_KEY));
        } else if cache.keys.find(&key).is_some() {
            return Err(does_not_load(format_args!(
                "two of its keys are equal, as when {CHANGED_KEY}"
            )));
        }
        let slot = cache.admit(key, true, *values)?;
        cache.counts.add(hash, 1);
        values.put(slot, state, written.unwrap_or(cache.opened_at))?;
        self.unweighed += bytes.unwrap_or(BYTES_PER_ROUND / ENTRIES_PER_ROUND);
        if self.unweighed >= BYTES_PER_ROUND {
            self.unweighed = 0;
            cache.tidy(&[], &[], *values)?;
        }
        Ok(hash)
    }

    fn rows(&mut self, part: &KeyedState) -> Fallible {
        let mut scan = Scan::new(&part.runs).map_err(failure)?;
        while let Some((row, segment)) = scan.next_row().map_err(failure)? {
            let Some(value) = row.value() else { continue };
            let entry = self.decode(&row, &value, segment)?;
            if position(self.take(entry, Some(row.key.len() + row.body.len()))?) != row.position {
                return Err(does_not_load(CHANGED_KEY));
            }
        }
        Ok(())
    }

    fn decode(
        &mut self,
        row: &Row<'_>,
        value: &Value<'_>,
        segment: &Segment,
    ) -> Fallible<Entry<K, V::State>> {
        let key = self
            .loader
            .next(&mut { row.key })
            .map_err(|it| does_not_load(format_args!("{CHANGED_KEY}: {it}")))?;
        let pages = segment.pages(value).map_err(failure)?;
        let frame = (!pages.is_empty()).then(|| Frame::reading(pages.clone(), true));
        let state = self.loader.next(&mut { value.state });
        drop(frame);
        let state = match state {
            // A `ListState` may have become a `Vec`, which knows no pages.
            Err(_) if !pages.is_empty() => {
                let plain = Page::inline::<BoxError>(value.state, &pages).map_err(does_not_load)?;
                self.loader.next(&mut &plain[..])
            }
            state => state,
        };
        Ok((key, state.map_err(does_not_load)?, value.times.written))
    }

    fn block(&mut self, block: &KeyedBlock) -> Fallible {
        let entries = block.entries.read().map_err(failure)?;
        let (mut bytes, mut fingerprint) = (&entries[..], 0u64);
        for _ in 0..block.keys {
            let start = bytes;
            let entry = self.loader.next(&mut bytes).map_err(|error| {
                type Skip = serde::de::IgnoredAny;
                match codec::decode::<(K, Skip, Skip)>(&mut { start }) {
                    Ok(_) => does_not_load(error),
                    Err(_) => does_not_load(format_args!("{CHANGED_KEY}: {error}")),
                }
            })?;
            fingerprint =
                fingerprint.wrapping_add(self.take(entry, Some(start.len() - bytes.len()))?);
        }
        if fingerprint == block.fingerprint { Ok(()) } else { Err(does_not_load(CHANGED_KEY)) }
    }
}
