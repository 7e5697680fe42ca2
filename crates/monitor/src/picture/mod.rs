//! One plain-data picture of a job, ours or Flink's. Its JSON form is a promise; `docs/rest.md` describes it.
//!
//! Tasks, operators and edges refer to each other by their index in the picture's lists. Counts are totals of the
//! current generation. Rates and fractions cover the last [`Picture::window_ms`]; a fraction is of one subtask's
//! wall time, from 0 to 1. What the job's engine does not measure is absent, never zero.

mod edge;
mod finding;
mod history;
mod operator;
mod state;
mod task;

use std::sync::Arc;

use chainring_plan::{EffectiveSetting, Explanation};
use serde::{Deserialize, Serialize};

pub use edge::{Edge, HotKey, Reason};
pub use finding::{Finding, FindingKind};
pub use history::{Moment, OperatorMoment};
pub(crate) use operator::lag;
pub use operator::{Operator, OperatorFigures, OwnTime, Split, UserMetric};
pub use state::{KeyedState, StateFloor};
pub use task::{Quantiles, Task, TaskFigures};

use crate::facts::{Checkpoints, Exception, JobInfo, MemoryUsers};

/// A job at one instant, with the minutes before it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Picture {
    /// What runs the job.
    pub engine: Engine,
    /// Which job this is and how it stands.
    pub job: JobInfo,
    /// Flink runs it in batch mode, where every task is meant to run flat out.
    pub batch: bool,
    /// When the picture was taken, in milliseconds since the epoch.
    pub time_ms: i64,
    /// How long the counters have been counting: the age of the current generation.
    pub uptime_ms: u64,
    /// The span that rates and fractions cover.
    pub window_ms: u64,
    /// The machine, where the job runs on one.
    pub machine: Option<Machine>,
    /// The plan of a chainring job. Its tasks, operators and edges are in the order of the picture's.
    pub plan: Option<Arc<Explanation>>,
    /// The settings of a chainring job, with where each came from.
    pub settings: Vec<EffectiveSetting>,
    /// The chains, upstream first.
    pub tasks: Vec<Task>,
    /// The operators of all tasks.
    pub operators: Vec<Operator>,
    /// The edges between operators, chained or not.
    pub edges: Vec<Edge>,
    /// Checkpoints and savepoints.
    pub checkpoints: Checkpoints,
    /// The last few failures, newest first.
    pub exceptions: Vec<Exception>,
    /// About one moment a second, oldest first.
    pub history: Vec<Moment>,
    /// What the doctor makes of all this, most important first.
    pub findings: Vec<Finding>,
    /// What the server lets a client see and do.
    pub access: Access,
}

impl Picture {
    /// The operators of a task, head first.
    pub fn operators_of<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Operator> {
        task.operators.iter().filter_map(|&index| self.operators.get(index))
    }

    /// The exchanges that lead into the task with this index.
    pub fn inputs_of(&self, task: usize) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| !edge.chained && edge.to_task == task)
    }

    /// The exchanges that leave the task with this index.
    pub fn outputs_of(&self, task: usize) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| !edge.chained && edge.from_task == task)
    }
}

/// What runs a job, and so in which terms advice is given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// A chainring job.
    #[default]
    Chainring,
    /// A Java job on Apache Flink.
    Flink,
}

/// The machine that the job runs on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The cores that the process may use.
    pub cores: usize,
    /// How many of them the process keeps busy.
    pub used_cores: f64,
    /// The bytes of the job's memory budget.
    #[serde(default)]
    pub memory_budget: usize,
    /// The bytes that count against it.
    #[serde(default)]
    pub used_memory: usize,
    /// The same bytes, by who uses them.
    #[serde(default)]
    pub memory_users: MemoryUsers,
    /// The bytes of the process in physical memory.
    pub resident_memory: Option<u64>,
    /// Its file descriptors.
    pub open_files: Option<u64>,
    /// How many of those it may have.
    pub max_open_files: Option<u64>,
}

/// What the server lets a client see and do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// The job can be steered, and its records, keys and settings seen.
    pub control: bool,
    /// Records can be sampled from edges.
    pub tap: bool,
    /// Hot keys come with their values.
    pub key_values: bool,
    /// The directory under which savepoints can be written.
    pub savepoint_dir: Option<String>,
}
