//! From a key to its hash, its key group and its subtask.

mod groups;
mod hasher;
mod spelling;

pub use groups::{groups_of, key_group, subtask_of};
pub use hasher::KeyHasher;
pub use spelling::other_spelling;
