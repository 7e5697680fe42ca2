//! The bodies of chainring's own routes, shared by the server and its clients.

use chainring_plan::Explanation;
use serde::{Deserialize, Serialize};

use crate::tuner::Concern;

/// What the own routes' paths start with.
pub const PREFIX: &str = "/chainring/v1";

/// Asks for some of the records that pass an edge.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TapRequest {
    /// An index into the picture's edges.
    pub edge: usize,
    /// How many records to take at most.
    pub max_records: Option<usize>,
    /// How long to wait for them.
    pub timeout_ms: Option<u64>,
}

impl TapRequest {
    /// The most records that one tap takes.
    pub const MAX_RECORDS: usize = 1000;
    /// The longest that one tap waits.
    pub const MAX_TIMEOUT_MS: u64 = 30_000;
}

/// The answer to a [`TapRequest`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tapped {
    /// Each record as JSON.
    pub records: Vec<serde_json::Value>,
}

/// Asks for another plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplanRequest {
    /// Keys and values, as `-D` takes them.
    pub settings: Vec<(String, String)>,
    /// Only say what the plan would be.
    #[serde(default)]
    pub dry_run: bool,
}

/// The answer to a [`ReplanRequest`].
#[derive(Debug, Clone, Serialize)]
pub struct Replanned {
    /// The plan that runs now, or that would.
    #[serde(flatten)]
    pub plan: Explanation,
    /// What the tuner would ask consent for, to get there from the plan that ran before.
    pub concerns: Vec<Concern>,
}

/// Asks for a savepoint of a job that runs on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavepointRequest {
    /// A folder under the job's savepoint directory; by default that directory.
    pub dir: Option<String>,
}

/// Asks the job to take a last snapshot and end.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StopRequest {
    /// A folder under the job's savepoint directory; by default that directory, if it has one.
    pub dir: Option<String>,
    /// Run event time to its end first, so that every window fires.
    #[serde(default)]
    pub drain: bool,
}

/// The answer to a [`SavepointRequest`] or a [`StopRequest`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Saved {
    /// The savepoint's folder; absent after a stop without one.
    pub path: Option<String>,
}

/// The body of every refusal, ours and Flink's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Errors {
    /// Messages for the user.
    pub errors: Vec<String>,
}
