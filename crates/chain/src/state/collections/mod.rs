//! The state of a keyed function, reached through accessors alone so that it can lie anywhere.

mod expiring;
mod expiring_list;
mod expiring_map;
mod list;
mod map;
mod value;

pub use expiring::{Expiring, Sweep};
pub use expiring_list::ExpiringList;
pub use expiring_map::ExpiringMap;
pub use list::ListState;
pub use map::MapState;
pub use value::ValueState;
