//! Joins of two keyed streams in event time, and the cache of lookups.
//!
//! SQL's joins keep their state in the same [`Sides`], [`History`] and [`LookupCache`].

mod interval;
mod lookup_cache;
mod outer_interval;
mod temporal;

pub use interval::IntervalJoin;
pub use lookup_cache::{CachePolicy, LookupCache};
pub use outer_interval::{Interval, OuterIntervalJoin, Sides};
pub use temporal::{History, IsDeletion, TemporalJoin};
