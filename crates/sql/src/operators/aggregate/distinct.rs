//! The values that a set of `DISTINCT` calls with the same arguments has had.

use chainring_chain::state::paged::OrderedMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::data::Packed;

/// The most calls in a set, as each has a bit.
pub(super) const MOST_CALLS: usize = 64;

/// Its stored form is fixed for ever.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Seen {
    /// Without retractions, a bit for each call that has had it.
    Once(OrderedMap<Packed, u64>),
    /// How often each call has it.
    Counted(OrderedMap<Packed, SmallVec<[i64; 2]>>),
    /// As `Once` in half the room, for calls that count integers.
    Ints(OrderedMap<i64, u64>),
}

/// The calls for which a value has come for the first time, with 1, or gone for the last, with -1.
pub(super) type Changes = SmallVec<[(usize, i64); 4]>;

/// The places of the bits that are set.
#[inline]
pub(super) fn each_bit(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Sets these bits of a value, and gives those that are new.
#[inline]
pub(super) fn mark<K: Ord + chainring_chain::Data>(
    seen: &mut OrderedMap<K, u64>,
    value: &K,
    bits: u64,
) -> u64 {
    // A value that comes again must change no page.
    let had = seen.get(value, |had| *had).unwrap_or(0);
    if bits & !had != 0 {
        seen.insert(value.clone(), had | bits);
    }
    bits & !had
}

impl Seen {
    #[inline]
    pub fn prefetch(&self) {
        match self {
            Self::Once(seen) => seen.prefetch(),
            Self::Counted(seen) => seen.prefetch(),
            Self::Ints(seen) => seen.prefetch(),
        }
    }

    /// Counts a value with a weight for each of so many calls.
    #[inline]
    pub fn add(
        &mut self,
        value: &Packed,
        calls: usize,
        weight_for: impl Fn(usize) -> i64,
    ) -> Changes {
        let bits = || (0..calls).fold(0, |bits, nth| bits | u64::from(weight_for(nth) > 0) << nth);
        let new = match self {
            Self::Once(seen) => mark(seen, value, bits()),
            Self::Ints(_) if value.value(0).is_null() => 0,
            Self::Ints(seen) => mark(seen, &value.value(0).int(), bits()),
            Self::Counted(seen) => {
                let mut changes = Changes::new();
                seen.update(value.clone(), |counts| {
                    counts.resize(calls, 0);
                    for (nth, count) in counts.iter_mut().enumerate() {
                        let after = (*count + weight_for(nth)).max(0);
                        changes.extend(
                            Some((nth, after.signum() - count.signum())).filter(|it| it.1 != 0),
                        );
                        *count = after;
                    }
                    counts.iter().any(|count| *count > 0)
                });
                return changes;
            }
        };
        each_bit(new).map(|nth| (nth, 1)).collect()
    }

    /// Shows `each` every value, with its weight for each call.
    pub fn try_for_each<E>(
        &self,
        mut each: impl FnMut(Packed, &dyn Fn(usize) -> i64) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut once = |value, bits: u64| each(value, &|nth| (bits >> nth & 1) as i64);
        match self {
            Self::Once(seen) => seen.iter().try_for_each(|(value, bits)| once(value, bits)),
            Self::Ints(seen) => {
                seen.iter().try_for_each(|(it, bits)| once(Packed::of_int(it), bits))
            }
            Self::Counted(seen) => {
                seen.iter().try_for_each(|(value, counts)| each(value, &|nth| counts[nth]))
            }
        }
    }
}
