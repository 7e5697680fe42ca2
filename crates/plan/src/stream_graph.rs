//! A job as its code declares it.

use std::fmt;
use std::panic::Location;

use serde::{Deserialize, Serialize};

/// The place of a call in the user's code.
pub type Site = &'static Location<'static>;

/// A value that the user's code states, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stated<T> {
    /// What was stated.
    pub value: T,
    /// The call that stated it.
    pub at: Site,
}

impl<T> Stated<T> {
    /// `value`, stated by the caller.
    #[track_caller]
    pub fn here(value: T) -> Self {
        Self { value, at: Location::caller() }
    }
}

/// Operators and the streams between them, before any setting is applied.
#[derive(Clone, Debug, Default)]
pub struct StreamGraph {
    /// The job's name, unless `pipeline.name` gives another.
    pub name: Option<String>,
    /// In declaration order. An operator reads only from earlier ones.
    pub operators: Vec<Operator>,
    /// One per stream that an operator reads. Those of one input are in the order of their union.
    pub edges: Vec<Edge>,
    /// `env.parallelism(n)`.
    pub parallelism: Option<Stated<usize>>,
    /// `env.disable_operator_chaining()`.
    pub chaining_disabled: Option<Site>,
    /// Calls that had no operator to apply to. Each becomes a warning.
    pub ignored_calls: Vec<IgnoredCall>,
}

/// One operator, with the calls made on it.
#[derive(Clone, Debug)]
pub struct Operator {
    /// What it does, such as `map` or `window`; also its name when it is given none.
    pub kind: &'static str,
    /// Whether it is a source, a sink or neither.
    pub role: Role,
    /// The call that created it.
    pub at: Site,
    /// The kind of state that it keeps, if any.
    pub state: Option<&'static str>,
    /// The name of its Rust type, which has those of its records, state and functions in it.
    pub rust_type: &'static str,
    /// It runs as exactly one subtask, as `window_all` does.
    pub non_parallel: bool,
    /// Unless given a parallelism, it takes that of its first upstream, as a timestamp assigner does.
    pub inherits_parallelism: bool,
    /// It is a sink that needs the records of each of its keys in order, as an upsert does.
    pub has_sink_key: bool,
    /// `.name()`.
    pub name: Option<String>,
    /// `.uid()`.
    pub uid: Option<Stated<String>>,
    /// `.parallelism()`.
    pub parallelism: Option<Stated<usize>>,
    /// `.max_parallelism()`.
    pub max_parallelism: Option<Stated<usize>>,
    /// `.slot_sharing_group()`.
    pub slot_sharing_group: Option<Stated<String>>,
    /// `.start_new_chain()` or `.disable_chaining()`.
    pub chaining: Option<Stated<Chaining>>,
}

impl Operator {
    /// A stateless, parallel operator on which nothing has been called.
    pub fn new(kind: &'static str, role: Role, at: Site) -> Self {
        Self {
            kind,
            role,
            at,
            state: None,
            rust_type: "",
            non_parallel: false,
            inherits_parallelism: false,
            has_sink_key: false,
            name: None,
            uid: None,
            parallelism: None,
            max_parallelism: None,
            slot_sharing_group: None,
            chaining: None,
        }
    }
}

/// An operator's place in the flow of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It brings records into the job.
    Source,
    /// It reads streams and makes others.
    Transform,
    /// It takes records out of the job.
    Sink,
}

impl Role {
    /// What Flink calls an operator of this role.
    pub fn label(self, name: &str) -> String {
        match self {
            Self::Source => format!("Source: {name}"),
            Self::Transform => name.to_owned(),
            Self::Sink => format!("{name}: Writer"),
        }
    }
}

/// Which neighbours an operator may share a chain with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chaining {
    /// Those on both sides.
    Default,
    /// Only those downstream.
    StartNewChain,
    /// None.
    Disabled,
}

/// A stream from one operator to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The producer's index.
    pub from: usize,
    /// The tag of the producer's side output; `None` for its main output.
    pub side_output: Option<String>,
    /// The consumer's index.
    pub to: usize,
    /// The consumer's input, 0 or 1.
    pub input: usize,
    /// The last partitioning called on the stream; `key_by` is [`Partitioning::Hash`].
    pub partitioning: Option<Stated<Partitioning>>,
}

/// How a stream's records are dealt to the consumer's subtasks. Flink calls it the ship strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Partitioning {
    /// To the subtask with the producer's own index.
    Forward,
    /// To the subtask that owns the record's key.
    Hash,
    /// To each subtask in turn.
    Rebalance,
    /// To each of the producer's share of the subtasks in turn.
    Rescale,
    /// To a random subtask.
    Shuffle,
    /// To every subtask.
    Broadcast,
    /// To the first subtask.
    Global,
    /// To the subtask that the user's function picks.
    Custom,
}

impl Partitioning {
    /// Flink's name for it, such as `HASH`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Forward => "FORWARD",
            Self::Hash => "HASH",
            Self::Rebalance => "REBALANCE",
            Self::Rescale => "RESCALE",
            Self::Shuffle => "SHUFFLE",
            Self::Broadcast => "BROADCAST",
            Self::Global => "GLOBAL",
            Self::Custom => "CUSTOM",
        }
    }

    /// Which subtasks it wires together.
    pub fn distribution(self) -> Distribution {
        match self {
            Self::Forward | Self::Rescale => Distribution::Pointwise,
            _ => Distribution::AllToAll,
        }
    }

    /// The call that asks for it.
    pub(crate) fn call(self) -> String {
        match self {
            Self::Hash => ".key_by()".to_owned(),
            Self::Custom => ".partition_custom()".to_owned(),
            _ => format!(".{}()", self.as_str().to_lowercase()),
        }
    }
}

impl fmt::Display for Partitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Which subtasks an edge wires together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Distribution {
    /// Each subtask on the narrower side has its own share of those on the wider side.
    Pointwise,
    /// Every producer is wired to every consumer.
    AllToAll,
}

/// A call meant for an operator, made on a stream that does not come straight from one.
#[derive(Clone, Debug)]
pub struct IgnoredCall {
    /// The method, such as `start_new_chain`.
    pub call: &'static str,
    /// The method that made the stream, such as `key_by` or `union`.
    pub after: &'static str,
    /// Where it was called.
    pub at: Site,
}
