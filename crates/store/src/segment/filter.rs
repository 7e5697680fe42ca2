//! A Bloom filter in which all bits of a position lie in one word.
//!
//! So a probe misses the processor's cache once, and a filter that is not in memory costs one small read.

/// With so many bits for each row, about one in a hundred absent positions passes.
pub const BITS: usize = 12;

/// With these, one in a thousand. Most runs are small, so theirs spare many reads for little memory.
pub const BITS_IN_SMALL_RUNS: usize = 24;

/// The filter of these positions, with so many `bits` for each.
pub fn build(positions: &[u64], bits: usize) -> Vec<u64> {
    let len = (positions.len() * bits).div_ceil(64).max(1);
    let mut words = vec![0; len];
    for probe in positions.iter().copied().map(Probe::of) {
        words[probe.word(len)] |= probe.mask;
    }
    words
}

/// A position, with what every filter needs to know of it.
#[derive(Clone, Copy)]
pub struct Probe {
    pub position: u64,
    /// Neighbours in a segment share their high bits, so these are mixed.
    mixed: u64,
    mask: u64,
}

impl Probe {
    #[inline]
    pub fn of(position: u64) -> Self {
        let mask = (0..5).fold(0, |mask, nth| mask | 1 << (position >> (6 * nth) & 63));
        Self { position, mixed: position.wrapping_mul(0x9e37_79b9_7f4a_7c15), mask }
    }

    /// Which of `len` words has its bits.
    #[inline]
    pub fn word(&self, len: usize) -> usize {
        ((u128::from(self.mixed) * len as u128) >> 64) as usize
    }

    /// Whether it may be in the filter that has this `word` for it.
    #[inline]
    pub fn fits(&self, word: u64) -> bool {
        self.mask & !word == 0
    }

    #[inline]
    pub fn passes(&self, filter: &[u64]) -> bool {
        self.fits(filter[self.word(filter.len())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_member_passes_and_few_others_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut narrow = || Vec::from_iter((0..20_000).map(|_| random.u64(..1 << 50)));
        let (members, others) = (narrow(), narrow());
        for (bits, most) in [(BITS, 300), (BITS_IN_SMALL_RUNS, 40)] {
            let filter = build(&members, bits);
            let count = |positions: &[u64]| {
                positions.iter().filter(|it| Probe::of(**it).passes(&filter)).count()
            };
            assert_eq!(count(&members), 20_000);
            assert!(count(&others) < most, "{}", count(&others));
        }
    }
}
