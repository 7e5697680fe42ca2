//! The encoding of state and the hash of keys.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! The bytes and hashes made here are stored in checkpoints, so they must never change. Only
//! [`compact`] may, which is for the network.

mod check;
pub mod compact;
mod dropped;
mod error;
mod key;
mod value;

pub use check::{OwnedVariant, RoundTrips, Shapes, Variant, check_nothing_skipped};
pub use dropped::{DroppedFields, Fate};
pub use error::Error;
pub use key::{KeyHasher, groups_of, key_group, other_spelling, subtask_of};
pub use value::{Json, MAX_DEPTH, decode, encode, from_slice, to_json, to_vec};
pub use value::{PAGED_LIST, PAGED_MAP, array_header, inline_pages};
