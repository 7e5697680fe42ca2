//! A planned job: its operators, grouped into tasks, and the edges between them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Operator, Partitioning, Reason, Settings, SlotGroup, Warning};

/// How a job will run. Operators and edges keep the indices they have in the stream graph.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The job's name.
    pub name: String,
    /// `None` for a source that nothing reads.
    pub(crate) operators: Vec<Option<PlannedOperator>>,
    /// Every edge of the stream graph, chained or not.
    pub edges: Vec<PlannedEdge>,
    /// In the order in which their heads were declared, so producers come before consumers.
    pub tasks: Vec<Task>,
    /// The slot sharing groups in use, in order of first use.
    pub slot_groups: Vec<SlotGroup>,
    /// Likely mistakes.
    pub warnings: Vec<Warning>,
    /// The settings that it was planned with.
    pub settings: Settings,
}

impl Plan {
    /// The operators that will run, in declaration order.
    pub fn operators(&self) -> impl Iterator<Item = &PlannedOperator> {
        self.operators.iter().flatten()
    }

    /// The operator with this index in the stream graph.
    ///
    /// # Panics
    /// If it is a source that nothing reads. No task or edge refers to one.
    pub fn operator(&self, index: usize) -> &PlannedOperator {
        self.operators[index].as_ref().expect("tasks and edges refer only to planned operators")
    }
}

/// An operator with everything about it decided.
#[derive(Clone, Debug)]
pub struct PlannedOperator {
    /// Its index in the stream graph.
    pub index: usize,
    /// Unique in the job. Settings for one operator use it.
    pub name: String,
    /// What its state is stored under.
    pub id: OperatorId,
    /// What the code says about it, before any setting is applied.
    pub declared: Operator,
    /// How many subtasks run it.
    pub parallelism: usize,
    /// Its max parallelism, if set.
    pub max_parallelism: Option<usize>,
    /// How many groups its keys fall into. Chaining and parallelism have no bearing on it.
    pub key_groups: usize,
    /// Whether it reads a keyed stream.
    pub keyed: bool,
    /// Its slot sharing group.
    pub slot_sharing_group: String,
    /// The index of its task.
    pub task: usize,
    /// The indices of the edges that it reads: by input, then by place in the union.
    pub inputs: Vec<usize>,
    /// The indices of the edges that it feeds, in the order in which their consumers were declared.
    pub outputs: Vec<usize>,
}

/// An operator's identity, which no change of chaining or parallelism alters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OperatorId {
    /// Unique in the job. Passing it to `.uid()` pins it, whatever its form.
    pub text: String,
    /// What it was made from.
    pub form: IdForm,
}

impl fmt::Display for OperatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// What an operator's id was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IdForm {
    /// Its uid.
    Uid,
    /// Its given name, which no other stateful operator has.
    Name,
    /// Its kind of state and its place among the operators with that kind, such as `window#2`.
    /// Adding or removing one of those can move it.
    Position,
    /// Its name in the plan. It has no uid and keeps no state, so nothing is stored under the id.
    Stateless,
}

/// A stream between two operators, and how its records travel.
#[derive(Clone, Debug)]
pub struct PlannedEdge {
    /// The producer's index.
    pub from: usize,
    /// The tag of the producer's side output; `None` for its main output.
    pub side_output: Option<&'static str>,
    /// The consumer's index.
    pub to: usize,
    /// The consumer's input, 0 or 1.
    pub input: usize,
    /// As stated, else forward between equal parallelisms and rebalance between others; unless
    /// that would bring the records of a sink's key out of order.
    pub strategy: Partitioning,
    /// The code calls `.forward()`, so both ends must have one parallelism.
    pub forward_only: bool,
    /// Whether both ends are in one task.
    pub chained: bool,
    /// Every reason why they are not.
    pub reasons: Vec<Reason>,
}

/// A tree of chained operators. Each of its subtasks runs all of them on one thread.
#[derive(Clone, Debug)]
pub struct Task {
    /// Flink's name for it, such as `Source: orders -> parse`.
    pub name: String,
    /// The indices of its operators in declaration order, so the head is first.
    pub operators: Vec<usize>,
    /// How many subtasks it has.
    pub parallelism: usize,
    /// Its head's max parallelism, if set.
    pub max_parallelism: Option<usize>,
    /// Its slot sharing group.
    pub slot_sharing_group: String,
    /// The slot of its first subtask. The others are in the slots that follow.
    pub first_slot: usize,
}
