//! Remembers which parts and shapes of a type have been written.
//!
//! A *path* is the hash of one part that a value may have or lack: the whole, the inside of a
//! `Some` or a variant, or an element of a list or map. It covers the way there and the kinds of all
//! that lies directly in the part. So a type has few paths, however they combine in its values.

use std::collections::HashSet;

use crate::Shapes;

#[derive(Debug)]
pub(super) struct Seen {
    /// Some of `paths`, by their highest byte.
    recent_paths: [u64; 256],
    paths: HashSet<u64>,
    /// They find a type that changes only some values, such as those that are not zero.
    pub shapes: Shapes,
}

impl Default for Seen {
    fn default() -> Self {
        Self { recent_paths: [0; 256], paths: HashSet::new(), shapes: Shapes::default() }
    }
}

impl Seen {
    #[inline(always)]
    pub fn add_path(&mut self, path: u64) {
        if self.recent_paths[(path >> 56) as usize] != path {
            self.add_rare_path(path);
        }
    }

    #[cold]
    fn add_rare_path(&mut self, path: u64) {
        self.recent_paths[(path >> 56) as usize] = path;
        self.paths.insert(path);
    }

    #[inline(always)]
    pub fn paths(&self) -> usize {
        self.paths.len()
    }
}

/// A path with one more step.
#[inline(always)]
pub(super) fn extended(path: u64, step: u64) -> u64 {
    (path.rotate_left(23) ^ step).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
