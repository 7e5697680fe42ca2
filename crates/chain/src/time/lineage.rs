//! What an operator must know of the plan around it to handle event time.

use std::collections::BTreeSet;

use chainring_plan::{Partitioning, Plan, PlannedOperator, Role};
use serde::{Deserialize, Serialize};

use crate::Blueprint;

/// The subtask of a source or assigner that made a watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    // Small, as every watermark carries one.
    operator: u16,
    subtask: u16,
}

impl Origin {
    /// That of a restored watermark, and of the end of time.
    pub(crate) const UNKNOWN: Self = Self { operator: u16::MAX, subtask: u16::MAX };

    pub(crate) fn new(operator: usize, subtask: usize) -> Self {
        match (operator.try_into(), subtask.try_into()) {
            (Ok(operator), Ok(subtask)) => Self { operator, subtask },
            _ => Self::UNKNOWN,
        }
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

/// Where an operator's records and watermarks come from. It does not depend on chaining.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The index and name of each source and assigner whose watermarks it gets, or makes.
    makers: Vec<(usize, String)>,
    /// How far ahead of the clock those can be. None if none of them has [`Watermarks`](super::Watermarks).
    pub(crate) max_ahead: Option<i64>,
    /// All that decides which of its subtasks a record goes to. None if it has only one.
    pub(crate) routing: Option<String>,
    /// Whether an operator after it makes watermarks from its records.
    pub(crate) is_timed_later: bool,
    /// The edges over which each of its subtasks hears only some of the producer's.
    pub(crate) pointwise_edges: Vec<usize>,
}

impl Lineage {
    /// That of the operator with this index.
    pub fn of(plan: &Plan, blueprint: &Blueprint, operator: usize) -> Self {
        let operator = plan.operator(operator);
        let is_pointwise = |edge: &usize| {
            plan.producers(*edge, 0).len() < plan.operator(plan.edges[*edge].from).parallelism
        };
        let pointwise_edges = operator.inputs.iter().copied().filter(is_pointwise).collect();
        if operator.state.is_none() {
            return Self { pointwise_edges, ..Self::default() };
        }
        let watermarks =
            |operator: &PlannedOperator| blueprint.operators[operator.index].watermarks;
        let is_maker = |it: &PlannedOperator| it.role == Role::Source || watermarks(it).is_some();
        let mut makers = upstream(plan, operator, is_maker);
        makers.retain(|it| is_maker(it));
        // Waiting for an untimed source would stall the timers of such an operator.
        let has_time_already = |it: &PlannedOperator| {
            it.state.is_some()
                && !is_maker(it)
                && upstream(plan, it, is_maker).iter().any(|maker| watermarks(maker).is_some())
        };
        let feeds = |later| {
            upstream(plan, later, has_time_already).iter().any(|it| it.index == operator.index)
        };
        Self {
            makers: makers.iter().map(|it| (it.index, it.name.clone())).collect(),
            max_ahead: makers.iter().filter_map(|it| Some(watermarks(it)?.max_ahead)).max(),
            routing: (operator.parallelism > 1).then(|| routing(plan, operator)),
            is_timed_later: operator.role == Role::Source
                && plan.operators().filter(|it| watermarks(it).is_some()).any(feeds),
            pointwise_edges,
        }
    }

    /// Names the maker of a watermark, for a message.
    pub(crate) fn describe(&self, origin: Origin) -> Option<String> {
        let (_, name) =
            self.makers.iter().find(|(index, _)| *index == usize::from(origin.operator))?;
        Some(format!("`{name}` (subtask {})", origin.subtask))
    }
}

/// `last` and all that it reads, directly or not, without looking past those that `stop` picks.
fn upstream<'a>(
    plan: &'a Plan,
    last: &PlannedOperator,
    stop: impl Fn(&PlannedOperator) -> bool,
) -> Vec<&'a PlannedOperator> {
    let (mut unvisited, mut found) = (BTreeSet::from([last.index]), Vec::new());
    // Producers have lower indices than their consumers, so each is visited once.
    while let Some(operator) = unvisited.pop_last().map(|index| plan.operator(index)) {
        found.push(operator);
        if !stop(operator) {
            unvisited.extend(operator.inputs.iter().map(|edge| plan.edges[*edge].from));
        }
    }
    found
}

/// The parallel sources and the exchanges on the way to an operator. One subtask alone sees all
/// records whatever comes before it, so the way starts there.
fn routing(plan: &Plan, last: &PlannedOperator) -> String {
    let parallel = upstream(plan, last, |it| it.parallelism == 1);
    let mut steps = Vec::new();
    for operator in parallel.iter().filter(|it| it.parallelism > 1) {
        if operator.role == Role::Source {
            steps.push(format!("{} at {}", operator.id, operator.parallelism));
        }
        let edges = operator.inputs.iter().map(|edge| &plan.edges[*edge]);
        steps.extend(edges.filter(|edge| edge.strategy != Partitioning::Forward).map(|edge| {
            let from = plan.operator(edge.from).parallelism;
            format!("{:?} from {from} to {}", edge.strategy, operator.parallelism)
        }));
    }
    steps.join(", ")
}
