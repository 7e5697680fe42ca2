//! Operators with state and timers for each key.
//!
//! [`Keyed`] is the one shell. It finds keys, in memory or on disk, keeps the clocks, decides what is late, yields, and
//! takes snapshots. An [`Engine`] inside it holds the state: [`PerKey`], which runs a [`Logic`] on
//! one key at a time, or the [panes](crate::window::Sliding) of sliding windows.

mod deduplicate;
mod engine;
mod entry_expiry;
mod expiry;
mod frozen;
mod in_order;
mod late_records;
mod lateness;
mod logic;
mod offline;
mod per_key;
mod process;
mod reduce;
mod runaway;
mod shell;
mod timer_queue;
mod times;

pub use chainring_chain::state::Clock;
pub use deduplicate::Deduplicate;
pub use engine::{Engine, Scope, TimeRules};
pub use entry_expiry::ExpiringEntries;
pub use expiry::TimeToLive;
pub use frozen::FrozenStates;
pub use in_order::InOrder;
pub use lateness::{Fate, LateOutput};
pub use logic::{Logic, RollingStep, Wakes};
pub use offline::OfflineState;
pub use per_key::PerKey;
pub(crate) use process::call;
pub use process::{KeyState, KeyedContext, KeyedFn, KeyedProcess, Processing, Timer};
pub use reduce::{Fold, Reduce};
pub(crate) use runaway::RunawayTimers;
pub use shell::Keyed;
pub(crate) use times::Times;

pub(crate) const CLOCKS: [Clock; 2] = [Clock::Event, Clock::Processing];
