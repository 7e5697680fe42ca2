//! Operators with state and timers for each key.
//!
//! [`Keyed`] finds keys, keeps time, expires state and takes snapshots.
//! Reduce, process functions, windows and joins are each a [`Logic`] that it runs.

mod interval_join;
mod logic;
mod operator;
mod process;
mod reduce;
mod runaway;
mod store;
mod times;

pub use interval_join::IntervalJoin;
pub use logic::{Clock, Logic, Scope, Wakes};
pub(crate) use operator::KEYS_PER_TICK;
pub use operator::Keyed;
pub use process::{KeyedContext, KeyedFn, KeyedProcess, Processing, Timer};
pub use reduce::{Fold, Reduce};
