//! Finds a byte in the short texts of a row.
//!
//! `memchr` chooses its vectors at run time, through calls that cost more than such a search.

use wide::u8x16;

/// A bit for each of the 16 bytes from `at` on that is `wanted`. There must be one at `at`.
#[inline(always)]
fn matches(wanted: u8, bytes: &[u8], at: usize) -> u32 {
    let of =
        |chunk: &[u8; 16]| u8x16::from_array(*chunk).simd_eq(u8x16::splat(wanted)).to_bitmask();
    match (bytes[at..].first_chunk(), bytes.last_chunk()) {
        (Some(chunk), _) => of(chunk),
        (None, Some(last)) => of(last) >> (at + 16 - bytes.len()),
        _ => bytes[at..].iter().rev().fold(0, |bits, byte| bits << 1 | u32::from(*byte == wanted)),
    }
}

/// The places of a byte, in order.
#[inline(always)]
pub fn positions(wanted: u8, bytes: &[u8]) -> impl Iterator<Item = usize> {
    let (mut next, mut bits) = (0, 0_u32);
    std::iter::from_fn(move || {
        while bits == 0 {
            if next >= bytes.len() {
                return None;
            }
            (bits, next) = (matches(wanted, bytes, next), next + 16);
        }
        let place = next - 16 + bits.trailing_zeros() as usize;
        bits &= bits - 1;
        Some(place)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_is_found_in_a_text_of_any_length() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..70).cycle().take(2000) {
            let kinds = random.u8(1..30);
            let bytes = Vec::from_iter((0..length).map(|_| random.u8(..kinds)));
            assert!(positions(0, &bytes).eq(memchr::memchr_iter(0, &bytes)), "{bytes:?}");
        }
    }
}
