//! Where operators keep state, and how it gets into and out of snapshots.

mod agenda;
mod blocks;
mod checks;
mod collections;
mod frozen;
mod index;
mod keys;
mod layout;
mod loader;
mod restore;
mod selector;
mod slab;
mod snapshot;
mod spellings;

pub(crate) use agenda::Agenda;
pub use checks::{CHECKED_BYTES, Encoded, Unfit};
pub(crate) use checks::{encode_checked, short_name};
pub use collections::{ListState, MapState, ValueState};
pub(crate) use frozen::{FrozenKeys, KeyVisitor};
pub use keys::Keys;
pub use layout::Layout;
pub(crate) use loader::{load, load_all};
pub(crate) use restore::{restore_keys, restore_layout};
pub use selector::{BorrowedKey, ComputedKey, EitherKey, KeySelector};
pub(crate) use slab::{Frozen, Slab};
pub use snapshot::Snapshot;
pub(crate) use spellings::Spellings;
