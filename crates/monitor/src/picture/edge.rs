//! An edge between two operators.

use chainring_plan::ReasonCode;
use serde::{Deserialize, Serialize};

/// An edge between two operators: a call inside a chain, or an exchange between tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edge {
    /// The operator that produces. Flink tells only the task, so there it is the task's last operator.
    pub from: usize,
    /// The operator that consumes.
    pub to: usize,
    /// The task of `from`.
    pub from_task: usize,
    /// The task of `to`.
    pub to_task: usize,
    /// Both ends run on one thread.
    pub chained: bool,
    /// Flink's ship strategy: `FORWARD`, `HASH`, `REBALANCE`, `RESCALE`, `BROADCAST`, `SHUFFLE`, `GLOBAL`, `CUSTOM`.
    pub partitioning: String,
    /// Every reason why it is not chained. Flink gives none, so there they are what its plan implies.
    pub reasons: Vec<Reason>,
    /// Records sent.
    pub records: Option<u64>,
    /// The rate of `records`.
    pub records_per_s: Option<f64>,
    /// Fraction of the producers' time blocked on this edge.
    pub backpressured: Option<f64>,
    /// Fraction of the producers' time spent partitioning records and handing them over.
    pub exchange_cost: Option<f64>,
    /// The keys of a keyed edge that stand out, hottest first. An even load has none.
    pub hot_keys: Vec<HotKey>,
}

/// A reason why an edge is not chained.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// The rule that the edge breaks.
    pub code: ReasonCode,
    /// A sentence for the user.
    pub text: String,
    /// What would remove this reason, if anything would.
    pub fix: Option<String>,
}

/// A frequent key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HotKey {
    /// The key as JSON text; absent unless the server may show user data.
    pub key: Option<String>,
    /// Its estimated part of the edge's records, from 0 to 1.
    pub share: f64,
    /// The downstream subtask that owns it.
    pub subtask: usize,
}
