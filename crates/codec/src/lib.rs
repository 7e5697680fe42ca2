//! The encoding of state, the hash of keys, and the shape of a subtask's snapshot.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! The bytes and hashes made here are stored in checkpoints, so they must never change.

mod check;
mod dropped;
mod error;
mod key;
mod state;
mod value;

pub use check::{OwnedVariant, RoundTrips, Shapes, Variant, check_copies, check_nothing_skipped};
pub use dropped::{DroppedFields, Fate};
pub use error::Error;
pub use key::{KeyHasher, groups_of, key_group, other_spelling, subtask_of};
pub use state::{KeyedBlock, Original, Originals, SubtaskState};
pub use value::{Json, MAX_DEPTH, decode, encode, from_slice, to_json, to_vec};
