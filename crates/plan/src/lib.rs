//! Settings, and the way from a job as declared to its chains and slots, with the reasons.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! [`plan`] turns a [`StreamGraph`] and [`Settings`] into a [`Plan`], and [`Plan::explain`] turns
//! that into an [`Explanation`] for people and tools. Nothing here does I/O or knows a record type.

mod diagnosis;
mod execution_graph;
pub mod explain;
mod job_graph;
mod likeness;
mod operator;
mod planner;
mod settings;
mod stream_graph;
mod suggest;
mod text;

pub use diagnosis::{Cause, Reason, ReasonCode, Warning, WarningCode};
pub use execution_graph::{Placement, SlotGroup};
pub use explain::Explanation;
pub use job_graph::{IdForm, OperatorId, Plan, PlannedEdge, PlannedOperator, Task};
pub use likeness::Likeness;
pub use operator::{
    Category, Chaining, Expiry, ExtraOutputs, OnError, Operator, Role, Scaling, TimeUse,
};
pub use planner::{PlanError, overridden, plan};
pub use settings::{
    EffectiveSetting, Key, Notice, Origin, ParseDurationError, RestartStrategy, Settings,
    SettingsError, keys, parse_duration, parse_size,
};
pub use stream_graph::{Distribution, Edge, IgnoredCall, Partitioning, Site, Stated, StreamGraph};
pub use suggest::closest;
pub use text::{counted, define_flag, listed, printable};

/// The highest parallelism and max parallelism, as in Flink.
pub const PARALLELISM_LIMIT: usize = 32_768;

/// The number of key groups of an operator whose max parallelism is not set.
pub const DEFAULT_KEY_GROUPS: usize = 128;

/// The slot sharing group of an operator that neither names nor inherits another.
pub const DEFAULT_SLOT_GROUP: &str = "default";
