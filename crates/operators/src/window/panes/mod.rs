//! Sliding windows that share their work: a record costs one update, and a result a few merges,
//! however small the slide.
//!
//! A *pane* is the stretch between one window bound and the next. State lies pane by pane, where
//! other keyed operators have it key by key. So records touch only the newest panes, which stay in
//! the processor's cache, and a firing reads memory in order.
//!
//! That needs all keys in memory. While some are on disk, the state lies key by key instead.

mod by_key;
mod engine;
mod out_of_turn;
mod pane;
mod stored;
mod table;
mod totals;

pub use engine::Sliding;
