//! Where operators keep state, how it moves to disk and back, and how it gets into snapshots.

mod cache;
mod checks;
mod collections;
mod count;
mod index;
mod keys;
mod layout;
mod loader;
pub mod paged;
mod restore;
mod selector;
mod slab;
mod slot_table;
mod snapshot;
mod spellings;
mod values;

pub use cache::{Cache, KeyListing, Usage};
pub use chainring_store::{Clock, KeyedState, SubtaskState, Times};
pub use checks::{CHECKED_BYTES, Encoded, Unfit, encode_checked};
pub use collections::{
    Expiring, ExpiringList, ExpiringMap, ListState, MapState, Sweep, ValueState,
};
pub use count::StateCount;
pub use keys::Keys;
pub use layout::Layout;
pub(crate) use loader::{Loader, does_not_load};
pub use loader::{load, load_all};
pub use restore::Restored;
pub use selector::{BorrowedKey, ComputedKey, EitherKey, KeySelector};
pub use slab::{Frozen, Slab};
pub use snapshot::{Snapshot, WriteOptions};
pub(crate) use spellings::Spellings;
pub use values::{FrozenKeys, KeyVisitor, Values};
