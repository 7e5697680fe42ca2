//! Encodes keys and their states as rows, for a checkpoint or to make room.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chainring_codec::{self as codec, KeyHasher, OwnedVariant, RoundTrips, Variant};
use chainring_store::{Page, Row, Run, Sorter, Times, position};
use parking_lot::Mutex;
use serde::Serialize;

use super::{Marks, failure};
use crate::data::render;
use crate::error::catch_panic;
use crate::state::checks::needs_no_check;
use crate::state::paged::{Frame, Pager};
use crate::state::{KeyVisitor, Unfit};
use crate::{Data, Fallible, Key};

/// What is known of the newest row of a key that is in memory. All zero if it has none that counts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StoredRow {
    pub weight: u32,
    /// In halves, so that it needs no padding. Zero also has the key written again in any case.
    digest: [u32; 2],
}

impl StoredRow {
    #[inline]
    pub fn of(row: &Row<'_>) -> Self {
        if row.body.is_empty() {
            return Self::default();
        }
        let (weight, digest) = (row.weight().try_into().unwrap_or(u32::MAX), row.digest());
        Self { weight, digest: [digest as u32, (digest >> 32) as u32] }
    }

    /// The same, for a key that needs a new row even if its state has not changed.
    pub fn outdated(self) -> Self {
        Self { digest: [0; 2], ..self }
    }
}

/// Which slots get a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The unsaved ones, on the operator's thread.
    Spill,
    /// Those that were given to this checkpoint.
    Changes,
    /// The same, but all are encoded, so that all can be checked.
    CheckedChanges,
    /// All, for runs that take the place of all others.
    Everything,
}

/// So many slots are marked as saved in well under a millisecond.
const SLOTS_PER_PIECE: usize = 1 << 15;

/// The runs of some rows, and what each of their slots now has stored.
#[derive(Default)]
pub(super) struct Written {
    pub runs: Vec<Run>,
    /// In pieces, which are taken in and freed one at a time.
    pub slots: Vec<Vec<(u32, StoredRow)>>,
    /// How many of them differ from what was stored before.
    pub changed: u64,
}

/// What all that write one set of rows go by.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub purpose: Purpose,
    pub marks: &'a Marks,
    pub stored: &'a (dyn Fn(u32) -> StoredRow + Sync),
    pub pager: &'a Arc<Pager>,
    pub buffer_bytes: usize,
    pub abandoned: &'a AtomicBool,
}

pub(super) struct Rows<'a> {
    order: Order<'a>,
    /// None for types that need none.
    checks: Option<&'a mut RoundTrips>,
    sorter: Sorter,
    written: Written,
    hasher: KeyHasher,
    /// The pair of key and state, which is how a check reads them back.
    pair: Vec<u8>,
    frame: Frame,
}

/// The length of the header of an encoded pair.
const PAIR_HEADER: usize = 1;

impl Order<'_> {
    /// Writes the keys `K` with states `S` that `show` shows, and checks the first bytes in full.
    pub fn write<K, S>(
        self,
        shared_checks: &Mutex<RoundTrips>,
        checked_bytes: usize,
        show: impl FnOnce(&mut Rows<'_>) -> Fallible,
    ) -> Fallible<Written> {
        let (_paging, mut checks) = (self.pager.enter(), shared_checks.lock().clone());
        checks.check_next(checked_bytes);
        let mut rows = Rows {
            order: self,
            checks: (!needs_no_check::<(K, S)>()).then_some(&mut checks),
            sorter: Sorter::new(self.pager.writer().clone(), self.buffer_bytes),
            written: Written::default(),
            hasher: KeyHasher::default(),
            pair: codec::array_header(2),
            frame: Frame::writing(),
        };
        let shown = show(&mut rows);
        let Rows { sorter, written, .. } = rows;
        shared_checks.lock().continue_from(checks);
        shown.and_then(|()| Ok(Written { runs: sorter.finish().map_err(failure)?, ..written }))
    }
}

impl Rows<'_> {
    /// Takes a slot whose key has no state.
    pub fn tombstone<K: Key>(&mut self, slot: u32, key: &K) -> Fallible {
        let key_end = self.begin(key)?;
        self.add(slot, key, key_end, None)
    }

    #[inline]
    fn begin<K: Key>(&mut self, key: &K) -> Fallible<usize> {
        if self.order.abandoned.load(Relaxed) {
            return Err("it was abandoned".into());
        }
        self.pair.truncate(PAIR_HEADER);
        codec::encode(key, &mut self.pair).map_err(Unfit::new::<K>)?;
        Ok(self.pair.len())
    }

    #[inline]
    fn add(
        &mut self,
        slot: u32,
        key: &impl Key,
        key_end: usize,
        value: Option<(Times, &[Page])>,
    ) -> Fallible {
        let address = (position(self.hasher.hash(key)?), &self.pair[PAIR_HEADER..key_end]);
        let value = value.map(|(times, pages)| (times, pages, &self.pair[key_end..]));
        let new = StoredRow::of(&self.sorter.prepare(address, value).map_err(failure)?);
        let old = (self.order.stored)(slot);
        match self.written.slots.last_mut().filter(|piece| piece.len() < SLOTS_PER_PIECE) {
            Some(piece) => piece.push((slot, new)),
            None => self.written.slots.push(vec![(slot, new)]),
        }
        self.written.changed += u64::from(new != old);
        let (old, is_needed) = match self.order.purpose {
            Purpose::Everything => (0, value.is_some()),
            // The checkpoint may yet add a row that differs from both.
            Purpose::Spill if self.order.marks.is_flushing(slot) => (old.weight, true),
            // A function that only reads its state costs no write.
            _ => (old.weight, new != old),
        };
        if is_needed {
            self.sorter.add_prepared(address, old.into()).map_err(failure)
        } else {
            Ok(())
        }
    }
}

impl<K: Key, S: Data> KeyVisitor<K, S> for Rows<'_> {
    #[inline]
    fn wants(&self, slot: u32) -> bool {
        matches!(self.order.purpose, Purpose::CheckedChanges | Purpose::Everything)
            || self.order.marks.is_unsaved(slot)
    }

    #[inline]
    fn entry(
        &mut self,
        slot: u32,
        key: &K,
        state: &impl Serialize,
        _: impl FnOnce() -> S,
        times: Times,
    ) -> Fallible {
        let key_end = self.begin(key)?;
        codec::encode(state, &mut self.pair).map_err(|it| self.frame.failure_or::<(K, S)>(it))?;
        let pair = (key, Variant(state));
        if let Some(checks) = &mut self.checks
            && checks.is_due(&pair, self.pair.len())
        {
            check_pair::<K, S>(checks, key, &pair, &self.pair)?;
        }
        let pages = self.frame.take_pages();
        self.add(slot, key, key_end, Some((times, &pages)))
    }
}

#[cold]
fn check_pair<K: Key, S: Data>(
    checks: &mut RoundTrips,
    key: &K,
    pair: &impl Serialize,
    bytes: &[u8],
) -> Result<(), Unfit> {
    let copy = catch_panic(|| checks.check_now::<(K, OwnedVariant<S>)>(pair, bytes));
    match copy.map_err(Unfit::new::<(K, S)>)?.map_err(Unfit::new::<(K, S)>)? {
        Some((copy, _)) if copy != *key => {
            checks.note_refusal();
            let key = render(key);
            Err(Unfit::new::<K>(format_args!("the key {key} comes back unequal by its own `Eq`")))
        }
        _ => Ok(()),
    }
}
