//! Finds values that change when they are encoded and decoded again.
//!
//! State need not be `PartialEq`, so two values count as equal if they make the same calls to a
//! serializer: the same types, names, variants and numbers. That is stricter than comparing their
//! bytes. It misses what `Serialize` never shows, such as a `#[serde(skip)]` field or the digits
//! that a `serialize_with` rounds away.
//!
//! A value is refused only if the change is certain. If a difference has a harmless explanation,
//! such as the order of a hash set, the value passes.

mod digest;
mod fold;
mod shape;
mod skipped;
mod unwritten;
mod variant;
mod walk;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use digest::{Digest, Order};
pub(crate) use fold::Fold;
pub use shape::Shapes;
pub use skipped::check_nothing_skipped;
pub(crate) use skipped::has_more_than;
pub(crate) use variant::variant_number;
pub use variant::{OwnedVariant, Variant};
pub(crate) use walk::walk;

use crate::value::Survey;
use crate::{Error, from_slice, to_vec};

/// Of values with a known shape, about one byte in this many is checked.
const SAMPLE_EVERY: usize = 128;

/// How often a value is decoded again to see whether its order varies. A hash set of two elements
/// then shows both orders, except with a probability of 2^-32.
const REFILLS: usize = 32;

/// Fields that are read but never written belong to a type, not to a value. So the search for them
/// runs for each new shape, and otherwise once in this many checks.
const SEEK_UNWRITTEN_EVERY: usize = 64;

/// Chooses which values of one type are worth a round trip: the first of each shape, and samples.
#[derive(Clone, Debug, Default)]
pub struct RoundTrips {
    shapes: Shapes,
    /// Values are checked whatever their shape for as long as they fit in this many bytes.
    allowance: usize,
    /// How many bytes pass before the next sample.
    until_sample: usize,
    samples: usize,
    /// How many checks pass before unwritten fields are sought again.
    until_search: usize,
    /// After one refusal every value is checked, so that a retry cannot miss what a sample found.
    has_refused: bool,
    skipping: Option<&'static str>,
}

impl RoundTrips {
    /// Checks all of the next values, up to this many bytes.
    pub fn check_next(&mut self, bytes: usize) {
        self.allowance = bytes;
    }

    /// Whether to check this value, whose encoding has `len` bytes.
    #[inline]
    pub fn is_due(&mut self, value: &impl Serialize, len: usize) -> bool {
        let is_new = self.shapes.add(value);
        if is_new {
            self.until_search = 0;
        }
        if len <= self.allowance {
            self.allowance -= len;
            return true;
        }
        if len <= self.until_sample {
            self.until_sample -= len;
            return is_new || self.has_refused;
        }
        // The stride varies, so that successive snapshots do not sample the same keys.
        self.samples += 1;
        self.until_sample = len.saturating_mul(SAMPLE_EVERY * 3 / 4 + self.samples % 64);
        true
    }

    /// If it is due, reads a `T` from the `bytes` that `value` was encoded to, and gives that copy
    /// or says how it differs. `value` is a `T`, or a view that serializes like one.
    #[inline]
    pub fn check<T: Serialize + DeserializeOwned>(
        &mut self,
        value: &impl Serialize,
        bytes: &[u8],
    ) -> Result<Option<T>, Error> {
        if self.is_due(value, bytes.len()) { self.check_now(value, bytes) } else { Ok(None) }
    }

    /// As [`check`](Self::check), for a value that [is due](Self::is_due).
    pub fn check_now<T: Serialize + DeserializeOwned>(
        &mut self,
        value: &impl Serialize,
        bytes: &[u8],
    ) -> Result<Option<T>, Error> {
        let seeks_unwritten = self.until_search == 0 || self.has_refused;
        self.until_search = self.until_search.checked_sub(1).unwrap_or(SEEK_UNWRITTEN_EVERY - 1);
        read_back(value, bytes, seeks_unwritten, &mut self.skipping)
            .inspect_err(|_| self.note_refusal())
    }

    /// A struct in the values so far that has a field which serde skips. That is no refusal.
    pub fn skipping(&self) -> Option<&'static str> {
        self.skipping
    }

    /// Records a refusal, after which every value is checked.
    pub fn note_refusal(&mut self) {
        self.has_refused = true;
    }

    /// Goes on from a clone that has been in use. No refusal of either is forgotten.
    pub fn continue_from(&mut self, clone: Self) {
        let skipping = self.skipping.or(clone.skipping);
        *self = Self { has_refused: self.has_refused || clone.has_refused, skipping, ..clone };
    }
}

/// Walks a value with a digest. It is `dyn` so that the comparison is compiled once, not per type.
type Show<'a> = &'a dyn Fn(&mut Digest) -> Result<u64, Error>;

#[inline(never)]
fn read_back<T: Serialize + DeserializeOwned>(
    value: &impl Serialize,
    bytes: &[u8],
    seeks_unwritten: bool,
    skipping: &mut Option<&'static str>,
) -> Result<Option<T>, Error> {
    let (copy, Survey { notes, unfilled, oversized }) = crate::value::survey::<T>(bytes)
        .map_err(|it| unreadable(it, &|digest| walk(value, digest)))?;
    if skipping.is_none() && (seeks_unwritten || oversized.is_some()) {
        *skipping = skipped::find_skipping(&copy, oversized)?;
    }
    // Compare variants only if serde buffered the input, as it does to guess an untagged one. Any
    // other change of variant is deliberate, as when a borrowed `Cow` comes back owned.
    let guessed = notes.has_buffered;
    let original: Show = &|digest| walk(value, digest.counting_discriminants(guessed));
    let first: Show = &|digest| walk(&copy, digest.counting_discriminants(guessed));
    let again: Show =
        &|digest| walk(&from_slice::<T>(bytes)?, digest.counting_discriminants(guessed));
    if let Err(difference) = compare(original, first, again, notes.has_ignored) {
        // A value whose encoding changes over time, such as "seconds ago", cannot be compared.
        return if to_vec(value)? == bytes { Err(difference) } else { Ok(None) };
    }
    if seeks_unwritten {
        unwritten::check(
            &unfilled,
            notes.has_buffered,
            bytes,
            original,
            &crate::value::probe::<T>,
        )?;
    }
    Ok(Some(copy))
}

/// Says how the copies that `read` makes differ from `value`, for the compact encoding.
pub(crate) fn check_copies<T: Serialize>(
    value: &T,
    read: impl Fn() -> Result<T, Error>,
) -> Result<(), Error> {
    let copy: Show = &|digest| walk(&Variant(&read()?), digest.counting_discriminants(true));
    compare(&|digest| walk(&Variant(value), digest.counting_discriminants(true)), copy, copy, false)
}

/// Fails if `copy` differs from `original`. `again` decodes a fresh copy at each call.
/// `has_ignored` says that the decoder skipped a field.
fn compare(original: Show, copy: Show, again: Show, has_ignored: bool) -> Result<(), Error> {
    let hash = |show: Show, order| show(&mut Digest::new(order));
    if hash(original, Order::OfLists)? == hash(copy, Order::OfLists)? {
        return Ok(());
    }
    let only_order_differs = hash(original, Order::Ignored)? == hash(copy, Order::Ignored)?;
    let order = if only_order_differs { Order::OfLists } else { Order::Ignored };
    let (before, after) = (Digest::fields_of(original, order)?, Digest::fields_of(copy, order)?);
    let mut changed = before.differences(&after);
    // The list may be made from a map with a fixed hasher, whose order depends on its history.
    if only_order_differs && changed.first().is_some_and(|place| before.is_converted(place)) {
        return Ok(());
    }
    // A hash set may be written as a list, a string or bytes. So a field that varies from one copy
    // to the next proves nothing, and only the other fields are compared.
    let of_copy = hash(copy, order)?;
    // Copies also vary if a field that is not read gets the time or a random id as its default.
    let may_be_set = only_order_differs || !has_ignored;
    let copies_vary =
        may_be_set && (0..REFILLS).any(|_| hash(again, order).is_ok_and(|it| it != of_copy));
    if copies_vary {
        for _ in 0..REFILLS {
            let refill = Digest::fields_of(again, order)?;
            changed.retain(|place| refill.sum(place) == after.sum(place));
            if changed.is_empty() {
                return Ok(());
            }
        }
    }
    let place =
        if copies_vary { changed.first().copied() } else { before.first_difference(&after) };
    Err(match place {
        Some(place) => Error::new(format_args!("{place} comes back changed")),
        None => Error::new("it comes back changed"),
    })
}

#[cold]
fn unreadable(error: Error, original: Show) -> Error {
    // Errors from serde's internal buffer have no path, so look for the field here.
    let fields = Digest::fields_of(original, Order::Ignored).ok();
    let wide = fields.as_ref().and_then(|it| it.first_of_type("128"));
    match wide.filter(|_| error.message().contains("128")) {
        Some(place) => Error::new(format_args!(
            "{place} cannot be read back, as serde reads no 128-bit integer under `flatten`, `tag` \
             or `untagged`"
        )),
        None => Error::new(format_args!("it cannot be read back: {error}")),
    }
}
