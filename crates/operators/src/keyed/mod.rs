//! Operators with state and timers for each key.
//!
//! [`Keyed`] is the one shell. It finds keys, in memory or on disk, keeps the clocks, decides what is late, yields, and
//! takes snapshots. An [`Engine`] inside it holds the state: [`PerKey`], which runs a [`Logic`] on
//! one key at a time, or the [panes](crate::window::Sliding) of sliding windows.

mod engine;
mod frozen;
mod interval_join;
mod late_records;
mod lateness;
mod logic;
mod per_key;
mod process;
mod reduce;
mod runaway;
mod shell;
mod timer_queue;
mod times;

pub use chainring_chain::state::Clock;
pub use engine::{Engine, Scope, TimeRules};
pub use frozen::FrozenStates;
pub use interval_join::IntervalJoin;
pub use lateness::{Fate, LateOutput};
pub use logic::{Logic, Wakes};
pub use per_key::PerKey;
pub use process::{KeyedContext, KeyedFn, KeyedProcess, Processing, Timer};
pub use reduce::{Fold, Reduce};
pub use shell::Keyed;
