//! Where operators keep state, and how it gets into and out of snapshots.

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

pub use checks::{CHECKED_BYTES, Encoded, Unfit, encode_checked};
pub use collections::{ListState, MapState, ValueState};
pub use frozen::{FrozenKeys, KeyVisitor};
pub use keys::Keys;
pub use layout::Layout;
pub(crate) use loader::{Loader, does_not_load};
pub use loader::{load, load_all};
pub use restore::Restored;
pub use selector::{BorrowedKey, ComputedKey, EitherKey, KeySelector};
pub use slab::{Frozen, Slab};
pub use snapshot::Snapshot;
pub(crate) use spellings::Spellings;
