//! What a chain measures. One thread writes each meter, and any thread may read it.

mod counters;
mod histogram;
mod hot_keys;
mod own_metrics;
mod stopwatch;
mod tap;
mod totals;

pub use counters::{Account, Count, EdgeMeter, LateDrop, OperatorMeter, Time};
pub use histogram::Buckets;
pub use hot_keys::{HotKeys, SampledKey};
pub use own_metrics::{Counter, Gauge, Histogram, OwnMetrics, Registry};
pub(crate) use stopwatch::Stopwatch;
pub use tap::Tap;
pub use totals::OperatorTotals;
