//! Remembers which parts of a type have been written.
//!
//! A *path* is the hash of one part that a value may have or lack: the whole, the inside of a
//! `Some` or a variant, or an element of a list or map. It covers the way there and the kinds of all
//! that lies directly in the part. So a type has few paths, however they combine in its values.

use std::collections::HashSet;

#[derive(Debug)]
pub(super) struct Paths {
    /// Some of `all`, by their highest byte.
    recent: [u64; 256],
    all: HashSet<u64>,
}

impl Default for Paths {
    fn default() -> Self {
        Self { recent: [0; 256], all: HashSet::new() }
    }
}

impl Paths {
    #[inline(always)]
    pub fn add(&mut self, path: u64) {
        if self.recent[(path >> 56) as usize] != path {
            self.add_rare(path);
        }
    }

    #[cold]
    fn add_rare(&mut self, path: u64) {
        self.recent[(path >> 56) as usize] = path;
        self.all.insert(path);
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.all.len()
    }
}

/// A path with one more step.
#[inline(always)]
pub(super) fn extended(path: u64, step: u64) -> u64 {
    (path.rotate_left(23) ^ step).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
