//! A plan as plain data, and its renderings: text, JSON, DOT and Flink's execution plan.
//!
//! The JSON form of [`Explanation`] is a promise: fields may be added, but none is removed or
//! changes its meaning.

mod dot;
mod flink;
mod json;
mod text;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{
    Distribution, IdForm, Origin, Partitioning, Plan, PlannedEdge, PlannedOperator, Reason, Role,
    SlotGroup, Task, Warning,
};

/// How a job is chained, and why. `Display` gives the text for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The job's name.
    pub job: String,
    /// The operators that will run, in declaration order.
    pub operators: Vec<ExplainedOperator>,
    /// The streams between operators: by consumer, then input, then place in the union.
    pub edges: Vec<ExplainedEdge>,
    /// The chains, in the order in which their heads were declared.
    pub tasks: Vec<ExplainedTask>,
    /// One for each edge that is not chained: by producer, then consumer, then strategy's name.
    pub task_edges: Vec<TaskEdge>,
    /// The slot sharing groups in use.
    pub slot_groups: Vec<SlotGroup>,
    /// How many slots it takes to run all tasks at once.
    pub required_slots: usize,
    /// Likely mistakes.
    pub warnings: Vec<Warning>,
}

/// An operator in an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExplainedOperator {
    /// Unique in the job. Edges, tasks and settings refer to the operator by it.
    pub name: String,
    /// What its state is stored under.
    pub id: String,
    /// What the id was made from.
    pub id_form: IdForm,
    /// What it does, such as `map`.
    pub kind: String,
    /// Whether it is a source, a sink or neither.
    pub role: Role,
    /// The kind of state that it keeps, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Its piece of the SQL, if it was planned from any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// Whether it is an operator of SQL whose state no window and no time-to-live clears.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_state_for_ever: bool,
    /// The file and line that created it.
    pub location: String,
    /// How many subtasks run it.
    pub parallelism: usize,
    /// Its max parallelism, if set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_parallelism: Option<usize>,
    /// How many groups its keys fall into, if it is keyed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_groups: Option<usize>,
    /// Whether it can only run as one subtask.
    pub non_parallel: bool,
    /// Its slot sharing group.
    pub slot_sharing_group: String,
    /// The index of its task.
    pub task: usize,
}

/// A stream between two operators in an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExplainedEdge {
    /// The producer's name.
    pub from: String,
    /// The tag of the producer's side output; `None` for its main output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side_output: Option<String>,
    /// The consumer's name.
    pub to: String,
    /// The consumer's input, 0 or 1.
    pub input: usize,
    /// How records are distributed over the consumer's subtasks.
    pub ship_strategy: Partitioning,
    /// The code calls `.forward()`, so both ends must have one parallelism.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forward_only: bool,
    /// Whether both ends are in one task.
    pub chained: bool,
    /// Every reason why they are not.
    pub reasons: Vec<Reason>,
}

/// A chain of operators in an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExplainedTask {
    /// Flink's name for it, such as `Source: orders -> parse`.
    pub name: String,
    /// How many subtasks it has.
    pub parallelism: usize,
    /// Its head's max parallelism, if set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_parallelism: Option<usize>,
    /// The names of its operators in declaration order, so the head is first.
    pub operators: Vec<String>,
    /// Its slot sharing group.
    pub slot_sharing_group: String,
    /// The slot of its first subtask, counting from 0. The others are in the slots that follow.
    pub first_slot: usize,
}

/// An exchange between two tasks in an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskEdge {
    /// The index of the producing task.
    pub from: usize,
    /// The index of the consuming task.
    pub to: usize,
    /// How records are distributed over the consumer's subtasks.
    pub ship_strategy: Partitioning,
    /// Which subtasks are wired together.
    pub distribution: Distribution,
}

impl Plan {
    /// The plan as plain data, to print or to send.
    pub fn explain(&self) -> Explanation {
        let inputs = self.operators().flat_map(|operator| &operator.inputs);
        let exchanges = self.edges.iter().filter(|edge| !edge.chained);
        let mut task_edges: Vec<_> = exchanges.map(|edge| task_edge(self, edge)).collect();
        task_edges.sort_by_key(|edge| (edge.from, edge.to, edge.ship_strategy.as_str()));
        Explanation {
            job: self.name.clone(),
            operators: self.operators().map(operator).collect(),
            edges: inputs.map(|&index| edge(self, &self.edges[index])).collect(),
            tasks: self.tasks.iter().map(|planned| task(self, planned)).collect(),
            task_edges,
            slot_groups: self.slot_groups.clone(),
            required_slots: self.required_slots(),
            warnings: self.warnings.clone(),
        }
    }
}

fn operator(operator: &PlannedOperator) -> ExplainedOperator {
    ExplainedOperator {
        name: operator.name.clone(),
        id: operator.id.text.clone(),
        id_form: operator.id.form,
        kind: operator.declared.kind.to_owned(),
        role: operator.declared.role(),
        state: operator.declared.state.map(str::to_owned),
        sql: operator.declared.sql.clone(),
        keeps_state_for_ever: operator.declared.sql.is_some()
            && operator.declared.role() == Role::Transform
            && operator.declared.state.is_some()
            && operator.keyed
            && operator.declared.expiry == crate::Expiry::Never,
        location: Origin::Code(operator.declared.at).to_string(),
        parallelism: operator.parallelism,
        max_parallelism: operator.max_parallelism,
        key_groups: operator.keyed.then_some(operator.key_groups),
        non_parallel: operator.declared.is_non_parallel(),
        slot_sharing_group: operator.slot_sharing_group.clone(),
        task: operator.task,
    }
}

fn edge(plan: &Plan, edge: &PlannedEdge) -> ExplainedEdge {
    ExplainedEdge {
        from: plan.operator(edge.from).name.clone(),
        side_output: edge.side_output.map(str::to_owned),
        to: plan.operator(edge.to).name.clone(),
        input: edge.input,
        ship_strategy: edge.strategy,
        forward_only: edge.forward_only,
        chained: edge.chained,
        reasons: edge.reasons.clone(),
    }
}

fn task(plan: &Plan, task: &Task) -> ExplainedTask {
    ExplainedTask {
        name: task.name.clone(),
        parallelism: task.parallelism,
        max_parallelism: task.max_parallelism,
        operators: task.operators.iter().map(|&index| plan.operator(index).name.clone()).collect(),
        slot_sharing_group: task.slot_sharing_group.clone(),
        first_slot: task.first_slot,
    }
}

fn task_edge(plan: &Plan, edge: &PlannedEdge) -> TaskEdge {
    TaskEdge {
        from: plan.operator(edge.from).task,
        to: plan.operator(edge.to).task,
        ship_strategy: edge.strategy,
        distribution: edge.strategy.distribution(),
    }
}

impl Explanation {
    /// `task 2 · parallelism 4`, and whatever else sets the task apart.
    fn task_heading(&self, index: usize, task: &ExplainedTask) -> String {
        let mut heading = format!("task {} · parallelism {}", index + 1, task.parallelism);
        if let Some(max) = task.max_parallelism {
            heading += &format!(" (max {max})");
        }
        if self.slot_groups.len() > 1 {
            heading += &format!(" · group {}", task.slot_sharing_group);
        }
        heading
    }

    /// Each edge, with the indices of its producer and consumer in `operators`. An explanation may
    /// come from outside, so edges that name an unknown operator are left out.
    fn links(&self) -> impl Iterator<Item = (usize, usize, &ExplainedEdge)> {
        let places: HashMap<&str, usize> =
            self.operators.iter().map(|operator| operator.name.as_str()).zip(0..).collect();
        self.edges.iter().filter_map(move |edge| {
            Some((*places.get(edge.from.as_str())?, *places.get(edge.to.as_str())?, edge))
        })
    }

    /// The indices in `operators` of each task's operators.
    fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.tasks.len()];
        for (place, operator) in self.operators.iter().enumerate() {
            if let Some(task) = members.get_mut(operator.task) {
                task.push(place);
            }
        }
        members
    }
}
