//! An operator's traits, and its reports of late records.

use chainring_plan::{Category, Expiry, Operator, Role, Scaling, TimeUse};
use serde::{Deserialize, Serialize};

/// The properties of an operator that decide which advice applies to it, as REST shows them.
///
/// They follow from its declaration. For a Java job on Flink, they are guessed from its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorTraits {
    /// It brings records into the job.
    pub source: bool,
    /// It takes records out of the job.
    pub sink: bool,
    /// It keeps several calls in flight.
    pub asynchronous: bool,
    /// Each subtask opens resources of its own, so more subtasks mean more connections or copies.
    pub owns_resources: bool,
    /// Unless it is given a parallelism, it takes that of its first upstream.
    pub inherits_parallelism: bool,
    /// It makes watermarks, or waits for them to produce output.
    pub event_time: bool,
    /// It can set timers, which may or may not be in event time.
    pub timers: bool,
    /// It is a window whose partial results can be merged in any order.
    pub commutative_window: bool,
    /// It is a time window or a join, which clears its own state.
    pub windowed: bool,
    /// It forgets keys that have gone quiet, by `state_ttl`.
    pub time_to_live: bool,
}

impl From<&Operator> for OperatorTraits {
    fn from(declared: &Operator) -> Self {
        Self {
            source: declared.role() == Role::Source,
            sink: declared.role() == Role::Sink,
            asynchronous: declared.category == Category::AsyncMap,
            owns_resources: declared.owns_resources,
            inherits_parallelism: declared.scaling == Scaling::Inherited,
            event_time: matches!(
                declared.time,
                TimeUse::MakesWatermarks { .. } | TimeUse::EventTime
            ),
            timers: declared.waits_for_watermarks(),
            commutative_window: declared.category == Category::CommutativeWindow,
            windowed: declared.expiry == Expiry::Window,
            time_to_live: declared.expiry == Expiry::TimeToLive,
        }
    }
}

/// Late records that an operator has dropped and reported together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LateDrop {
    /// When it reported them.
    pub time_ms: i64,
    /// How far the latest of them was behind the watermark.
    pub behind_ms: u64,
    /// The source or assigner that had moved the watermark there, with its subtask.
    pub watermark_from: Option<String>,
}
