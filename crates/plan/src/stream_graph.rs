//! A job as its code declares it.

use std::fmt;
use std::panic::Location;

use serde::{Deserialize, Serialize};

use crate::Operator;

/// The place of a call in the user's code, or of a clause in their script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    file: &'static str,
    line: u32,
}

impl Site {
    /// Lines count from 1.
    pub const fn new(file: &'static str, line: u32) -> Self {
        Self { file, line }
    }

    /// That of the caller.
    #[track_caller]
    pub const fn caller() -> Self {
        let location = Location::caller();
        Self::new(location.file(), location.line())
    }

    /// The file's name.
    pub fn file(&self) -> &'static str {
        self.file
    }

    /// The line in it.
    pub fn line(&self) -> u32 {
        self.line
    }
}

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
        Self { value, at: Site::caller() }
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

/// A stream from one operator to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The producer's index.
    pub from: usize,
    /// The tag of the producer's side output; `None` for its main output.
    pub side_output: Option<&'static str>,
    /// The consumer's index.
    pub to: usize,
    /// The consumer's input, 0 or 1.
    pub input: usize,
    /// The last partitioning called on the stream; `key_by` is [`Partitioning::Hash`].
    pub partitioning: Option<Stated<Partitioning>>,
    /// Whether it has retractions, which must take the same way as the rows that they retract.
    pub is_changelog: bool,
}

/// How a stream's records are distributed over the consumer's subtasks: Flink's ship strategy.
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
