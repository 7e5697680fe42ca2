//! Records in a snapshot: the backlogs and the held output that an overdue barrier has overtaken.
//!
//! They belong to the operator that was behind, so they do not depend on chaining. At the same
//! parallelism each subtask gets its own back. At another, input that is routed by key goes to the
//! owner of the key. All else stays together and goes to one subtask, where newer records of the
//! same key or split may no longer come. [`Stage`] keeps those in order.

mod restore;
mod store;

use chainring_plan::Plan;
pub(super) use restore::Stored;
use serde::{Deserialize, Serialize};
pub(crate) use store::InFlight;

use super::Chain;
use super::member::Member;
use super::queue::Entry;
use crate::partition::Partitioning;

/// The input or the output of an operator. Stages are ordered from the sources to the sinks.
///
/// After a restore, older records may lie at a late stage in one subtask while newer ones come
/// through another. So the job runs from the last stage that has such records, and all before it
/// is paused. Once a checkpoint has found that stage empty, the job runs from the next such stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage(usize);

impl Stage {
    /// Before all others. To run from here is to pause nothing.
    pub const FIRST: Self = Self(0);

    /// The input of the operator with this index in the graph.
    pub fn input_of(operator: usize) -> Self {
        Self(2 * operator + 1)
    }

    pub(super) fn output_of(operator: usize) -> Self {
        Self(2 * operator + 2)
    }
}

/// What is stored ahead of the records of one batch. These names must never change.
#[derive(Clone, Serialize, Deserialize)]
struct Header {
    subtask: usize,
    parallelism: usize,
    /// All that decided which subtask got a record.
    routing: Option<String>,
    place: Place,
    /// The last watermark that the operator had passed on.
    watermark: i64,
    /// Each run of equal event times: the time, and how many records have it.
    times: Vec<(i64, usize)>,
    /// Each watermark: how many records come before it, and its time.
    watermarks: Vec<(usize, i64)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    /// The backlog of this input.
    Input(usize),
    /// The held output of the side output with this name, or of the main one.
    Output(Option<String>),
}

/// An edge into an operator's `input`, if all of them decide by the record where it goes.
fn deciding_edge(plan: &Plan, operator: usize, input: usize) -> Option<(usize, Partitioning)> {
    let edges = plan.operator(operator).inputs.iter().filter(|it| plan.edges[**it].input == input);
    let mut edges = edges.map(|edge| (*edge, Partitioning::of(plan, *edge)));
    let first = edges.next()?;
    let decides = matches!(first.1, Partitioning::Routed { .. } | Partitioning::Broadcast);
    (decides && edges.all(|(_, other)| other == first.1)).then_some(first)
}

/// Whether an operator decides by its watermark what is late for each key.
fn has_keyed_state(plan: &Plan, operator: usize) -> bool {
    plan.operator(operator).keyed && plan.operator(operator).declared.state.is_some()
}

impl Chain {
    /// The last stage with records in flight that a restore could not route anew.
    pub fn last_unrouted_stage(&self) -> Stage {
        let has_records = |entry: &Entry| entry.batch.records() > 0;
        let stage = |member: &Member| {
            let operator = member.identity.operator;
            if member.output.held.entries.iter().any(has_records) {
                return Some(Stage::output_of(operator));
            }
            let mut inputs = member.backlog.entries.iter().filter(|entry| has_records(entry));
            let is_unrouted = |it: &Entry| deciding_edge(&self.plan, operator, it.index).is_none();
            inputs.any(is_unrouted).then(|| Stage::input_of(operator))
        };
        self.members.iter().rev().find_map(stage).unwrap_or(Stage::FIRST)
    }
}
