//! Estimates the bytes of a run of records from a few of them.

use chainring_chain::memory::bytes_of;

use crate::Data;

/// A prime, so that it does not keep step with a pattern in the records.
const LONGEST_STRIDE: usize = 31;

/// Records are sampled at least once in this many bytes.
const STRIDE_BYTES: usize = 16 << 10;

/// Says which record to look at next: every one while they are large.
pub(super) struct Sampler {
    stride: usize,
}

impl Sampler {
    pub fn new() -> Self {
        Self { stride: 1 }
    }

    /// How many records on from the last sample the next one is.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Estimates the bytes of `records` records from one of them.
    pub fn bytes_of<T: Data>(&mut self, records: usize, sample: &T) -> usize {
        let bytes = bytes_of(sample).max(1);
        self.stride = (STRIDE_BYTES / bytes).clamp(1, LONGEST_STRIDE.min(2 * self.stride));
        bytes.saturating_mul(records)
    }
}
