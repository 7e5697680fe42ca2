//! Brings keys into memory: those of a batch's records, and those whose time has come.

use chainring_codec as codec;
use chainring_store::{Clock, Row, Segment, Value, position};

use super::{Cache, StoredRow, failure};
use crate::state::paged::Frame;
use crate::state::spellings::{self, FIRST_RECORDS, spelling_in};
use crate::state::{KeySelector, Values, does_not_load};
use crate::{BoxError, Data, Fallible, Key, Permanent};

/// How many stored wakes are taken before the keys that they bring get their turn.
const WAKES_AT_ONCE: usize = 4096;

/// A row's state, decoded.
pub(super) struct Loaded<S> {
    pub state: S,
    written: Option<i64>,
    stored: StoredRow,
}

impl<S: Data> Loaded<S> {
    /// The row was written by the same type.
    #[inline]
    pub fn of(row: &Row<'_>, value: &Value<'_>, segment: &Segment) -> Fallible<Self> {
        let pages = segment.pages(value).map_err(failure)?;
        let _frame = (!pages.is_empty()).then(|| Frame::reading(pages, false));
        let state = codec::from_slice(value.state).map_err(does_not_load)?;
        Ok(Self { state, written: value.times.written, stored: StoredRow::of(row) })
    }
}

/// Lets the store's errors and ours pass through one `?`.
struct Failure(BoxError);

impl From<chainring_store::Error> for Failure {
    fn from(error: chainring_store::Error) -> Self {
        Self(failure(error))
    }
}

impl<K: Key> Cache<K> {
    /// How many bytes of rows one call loads at most, give or take a row.
    fn load_limit(&self) -> usize {
        (self.share.allowance() / 16).clamp(16 << 10, 16 << 20)
    }

    /// Replaces `slots` with the slot of each record's key, whose state is then in memory. If those
    /// states are too large to be there at once, it does so for the first records only.
    #[inline]
    pub fn resolve<T>(
        &mut self,
        selector: &dyn KeySelector<K, T>,
        records: &[T],
        slots: &mut Vec<u32>,
        values: &mut impl Values<K>,
    ) -> Fallible {
        selector.slots(records, &mut self.keys, slots)?;
        values.grow(self.keys.slots());
        if self.keys.may_get_spellings() {
            self.compare_spellings(selector, records, slots)?;
        }
        let mut added = std::mem::take(&mut self.keys.added);
        if self.is_whole() {
            added.iter().for_each(|(_, hash)| self.counts.add(*hash, 1));
        } else {
            let loaded = self.load(&added, values)?;
            if let Some((first_left, _)) = added.get(loaded) {
                slots.truncate(slots.iter().position(|slot| slot == first_left).unwrap_or(0));
                added.drain(loaded..).for_each(|(slot, _)| self.keys.remove(slot));
            }
        }
        self.usage.reads += slots.len() as u64;

        let mut revived = Vec::new();
        self.marks.touch(slots, |slot| revived.push(slot));
        for slot in revived {
            self.counts.add(self.keys.stable_hash(slot)?, 1);
            self.weights.add(slot);
        }
        for (slot, _) in added.drain(..) {
            self.marks.take(slot, true);
            self.weights.add(slot);
        }
        self.keys.added = added;
        Ok(())
    }

    /// Looks for the rows of keys that have just been given slots. Says how many it has dealt with.
    #[inline(never)]
    fn load(&mut self, added: &[(u32, u64)], values: &mut impl Values<K>) -> Fallible<usize> {
        if let Some((one, other)) = self.keys.spellings() {
            let (spellings, advice) = (spellings::describe(one, other), spellings::ADVICE);
            let why = format!("{spellings}, so their state cannot be found on disk. {advice}");
            return Err(Permanent::new(why).into());
        }
        self.fit_indexes()?;
        self.store.probe(added.iter().map(|(_, hash)| position(*hash)));
        let (mut key, mut room) = (Vec::new(), self.load_limit());
        for (nth, &(slot, hash)) in added.iter().enumerate() {
            if room == 0 {
                return Ok(nth);
            }
            key.clear();
            // A key that cannot be encoded was never spilled.
            let found = match codec::encode(self.keys.get(slot), &mut key) {
                Ok(()) => self.store.get(nth, &key).map_err(failure)?,
                Err(_) => None,
            };
            match found.and_then(|(row, segment)| Some((row, row.value()?, segment))) {
                Some((row, value, segment)) => {
                    room = room.saturating_sub(row.body.len());
                    let loaded = Loaded::of(&row, &value, segment)?;
                    self.put_loaded(slot, loaded, values)?;
                }
                None => self.counts.add(hash, 1),
            }
        }
        Ok(added.len())
    }

    fn fit_indexes(&mut self) -> Fallible {
        self.store.fit_indexes(self.share.allowance() / 2).map_err(failure)
    }

    #[inline]
    pub(super) fn put_loaded<V: Values<K>>(
        &mut self,
        slot: u32,
        loaded: Loaded<V::State>,
        values: &mut V,
    ) -> Fallible {
        self.set_stored(slot, loaded.stored);
        self.counts.cold -= 1;
        self.usage.disk_reads += 1;
        values.put(slot, loaded.state, loaded.written.unwrap_or(self.opened_at))
    }

    /// Gives a slot to a key that has none.
    pub(super) fn admit(
        &mut self,
        key: K,
        is_changed: bool,
        values: &mut impl Values<K>,
    ) -> Fallible<u32> {
        let slot = self.keys.insert(key)?;
        values.grow(self.keys.slots());
        self.marks.take(slot, is_changed);
        self.weights.add(slot);
        Ok(slot)
    }

    /// Loads the first of the keys on disk that may have something due by `until`.
    pub fn load_due<V: Values<K>>(&mut self, clock: Clock, until: i64, values: &mut V) -> Fallible {
        self.fit_indexes()?;
        let (mut room, mut woken) = (self.load_limit(), Vec::new());
        for _ in 0..WAKES_AT_ONCE {
            if room == 0 || self.next_wake(clock).is_none_or(|time| time > until) {
                break;
            }
            let mut wake = |row: Row<'_>, segment: &Segment| {
                let key: K = codec::from_slice(row.key).map_err(does_not_load)?;
                let slot = self.keys.find(&key);
                let value = row.value().filter(|_| slot.is_none());
                room = room.saturating_sub(value.map_or(0, |value| value.state.len()));
                woken.push((
                    key,
                    slot,
                    value.map(|it| Loaded::of(&row, &it, segment)).transpose()?,
                ));
                Ok(())
            };
            self.store
                .pop_wake(clock, |row, segment| wake(row, segment).map_err(Failure))
                .map_err(|it| it.0)?;
            for (key, slot, loaded) in woken.drain(..) {
                let slot = slot.map_or_else(|| self.admit(key, true, values), Ok)?;
                if let Some(loaded) = loaded {
                    self.usage.reads += 1;
                    self.put_loaded(slot, loaded, values)?;
                }
                // Its wake is used up, so it must not leave memory without getting another.
                self.marks.wake(slot);
                self.set_stored(slot, self.stored(slot).outdated());
            }
        }
        Ok(())
    }

    /// Finds keys that are equal and are written differently, of which the store would make two.
    #[cold]
    fn compare_spellings<T>(
        &mut self,
        selector: &dyn KeySelector<K, T>,
        records: &[T],
        slots: &[u32],
    ) -> Fallible {
        let count = if self.usage.reads < FIRST_RECORDS as u64 { records.len() } else { 1 };
        for (record, slot) in records.iter().zip(slots).take(count) {
            let first = self.keys.get(*slot);
            if let Some(other) = spelling_in(record, first, selector, &mut self.hasher)? {
                return self.keys.note_spellings(first.clone(), other);
            }
        }
        Ok(())
    }
}
