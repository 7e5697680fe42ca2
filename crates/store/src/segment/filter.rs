//! A Bloom filter in which all bits of a position lie in one word.
//!
//! So a probe misses the processor's cache once, and a filter that is not in memory costs one small
//! read. About one in a hundred absent positions passes.

const BITS_PER_ROW: usize = 12;

/// The filter of these positions.
pub fn build(positions: &[u64]) -> Vec<u64> {
    let len = (positions.len() * BITS_PER_ROW).div_ceil(64).max(1);
    let mut words = vec![0; len];
    positions.iter().for_each(|position| words[word(*position, len)] |= mask(*position));
    words
}

/// Which of `len` words has the bits of a position. Neighbours in a segment share their high bits,
/// so they are mixed first.
#[inline]
pub fn word(position: u64, len: usize) -> usize {
    ((u128::from(position.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * len as u128) >> 64) as usize
}

/// Whether a position may be in the filter that has this `word` for it.
#[inline]
pub fn passes(position: u64, word: u64) -> bool {
    mask(position) & !word == 0
}

#[inline]
fn mask(position: u64) -> u64 {
    (0..5).fold(0, |mask, nth| mask | 1 << (position >> (6 * nth) & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_member_passes_and_few_others_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut narrow = || Vec::from_iter((0..20_000).map(|_| random.u64(..1 << 50)));
        let (members, others) = (narrow(), narrow());
        let filter = build(&members);
        let count = |positions: &[u64]| {
            positions.iter().filter(|it| passes(**it, filter[word(**it, filter.len())])).count()
        };
        assert_eq!(count(&members), 20_000);
        assert!(count(&others) < 300, "{}", count(&others));
    }
}
