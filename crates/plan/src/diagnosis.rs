//! The planner's reasons and warnings. These types are part of the JSON explanation.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Origin, Site};

/// A call or a setting that influenced the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The call, such as `.parallelism(1)`, or the setting, such as `parallelism.default=2`.
    pub what: String,
    /// The key, if it is a setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// Where it was given: a line of code, a config file, a flag, or `default`.
    pub origin: String,
}

impl Cause {
    pub(crate) fn call(what: impl Into<String>, at: Site) -> Self {
        Self { what: what.into(), setting: None, origin: Origin::Code(at).to_string() }
    }

    pub(crate) fn setting(key: &str, value: &str, origin: &Origin) -> Self {
        let what = if value.is_empty() { format!("{key} unset") } else { format!("{key}={value}") };
        Self { what, setting: Some(key.to_owned()), origin: origin.to_string() }
    }

    /// The advice to remove it.
    pub(crate) fn removal(&self) -> String {
        match &self.setting {
            Some(key) => format!("unset {key}"),
            None => format!("remove {}", self.what),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.what, self.origin)
    }
}

/// One reason why an edge is not chained. The edge chains once all its reasons are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// The rule that the edge breaks.
    pub code: ReasonCode,
    /// The same in words, with the job's names and figures.
    pub message: String,
    /// The calls and settings behind it.
    pub causes: Vec<Cause>,
    /// What would remove this reason; `None` if it, or another reason of the same edge, is in the
    /// nature of the consumer.
    pub fix: Option<String>,
}

/// The rules of chaining.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// Chaining is off for the whole job.
    ChainingDisabled,
    /// The consumer reads a union, or has two inputs.
    MultipleInputs,
    /// The stream is keyed.
    KeyBy,
    /// The code asks for a partitioning other than forward.
    Partitioning,
    /// The two ends differ in parallelism.
    Parallelism,
    /// The two ends are in different slot sharing groups.
    SlotSharingGroup,
    /// Chaining is disabled on the producer.
    ProducerChainingDisabled,
    /// Chaining is disabled on the consumer.
    ConsumerChainingDisabled,
    /// The consumer starts a new chain.
    StartNewChain,
    /// The two ends differ in max parallelism, and the settings forbid chaining such operators.
    MaxParallelism,
    /// A code from a later version.
    #[serde(other)]
    Unknown,
}

/// Something in a valid job that its author probably did not intend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// The kind of mistake.
    pub code: WarningCode,
    /// The operator at fault, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// What happened.
    pub message: String,
    /// The calls and settings behind it.
    pub causes: Vec<Cause>,
    /// What to do about it.
    pub fix: String,
}

/// The mistakes that the planner looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningCode {
    /// One operator's parallelism cuts a chain on both sides of it.
    ParallelismCutsChain,
    /// A slot sharing group spreads to operators downstream.
    InheritedSlotGroup,
    /// A call, or a setting for one operator, changes nothing.
    NoEffect,
    /// A flag loses to a call on the environment.
    OverriddenSetting,
    /// Nothing reads a source, so it does not run.
    UnusedSource,
    /// A code from a later version.
    #[serde(other)]
    Unknown,
}
