//! The state of a keyed function, reached through accessors alone so that it can lie anywhere.

mod list;
mod map;
mod value;

pub use list::ListState;
pub use map::MapState;
pub use value::ValueState;
