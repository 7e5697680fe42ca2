//! What an operator must know of the plan around it to handle event time.

use std::collections::BTreeSet;

use chainring_plan::{Partitioning, Plan, PlannedOperator, Role};

use crate::Origin;

/// Where an operator's records and watermarks come from. It does not depend on chaining.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The index and name of each source and assigner whose watermarks it gets, or makes.
    makers: Vec<(usize, String)>,
    /// How far ahead of the clock those can be. None if none of them makes watermarks from records.
    pub max_ahead: Option<i64>,
    /// All that decides which of its subtasks a record goes to. None if it has only one.
    pub routing: Option<String>,
    /// Whether an operator after it makes watermarks from its records.
    pub is_timed_later: bool,
}

impl Lineage {
    /// That of the operator with this index.
    pub(crate) fn of(plan: &Plan, operator: usize) -> Self {
        let operator = plan.operator(operator);
        if operator.declared.state.is_none() {
            return Self::default();
        }
        let watermarks = |operator: &PlannedOperator| operator.declared.max_ahead();
        let is_maker =
            |it: &PlannedOperator| it.declared.role() == Role::Source || watermarks(it).is_some();
        let mut makers = upstream(plan, operator, is_maker);
        makers.retain(|it| is_maker(it));
        // Waiting for an untimed source would stall the timers of such an operator.
        let has_time_already = |it: &PlannedOperator| {
            it.declared.state.is_some()
                && !is_maker(it)
                && upstream(plan, it, is_maker).iter().any(|maker| watermarks(maker).is_some())
        };
        let feeds = |later| {
            upstream(plan, later, has_time_already).iter().any(|it| it.index == operator.index)
        };
        Self {
            makers: makers.iter().map(|it| (it.index, it.name.clone())).collect(),
            max_ahead: makers.iter().filter_map(|it| watermarks(it)).max(),
            routing: routing(plan, operator),
            is_timed_later: operator.declared.role() == Role::Source
                && plan.operators().filter(|it| watermarks(it).is_some()).any(feeds),
        }
    }

    /// Names the maker of a watermark, for a message.
    pub fn describe(&self, origin: Origin) -> Option<String> {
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
pub(crate) fn routing(plan: &Plan, last: &PlannedOperator) -> Option<String> {
    let parallel = upstream(plan, last, |it| it.parallelism == 1);
    let mut steps = Vec::new();
    for operator in parallel.iter().filter(|it| it.parallelism > 1) {
        if operator.declared.role() == Role::Source {
            steps.push(format!("{} at {}", operator.id, operator.parallelism));
        }
        let edges = operator.inputs.iter().map(|edge| &plan.edges[*edge]);
        steps.extend(edges.filter(|edge| edge.strategy != Partitioning::Forward).map(|edge| {
            let from = plan.operator(edge.from).parallelism;
            format!("{:?} from {from} to {}", edge.strategy, operator.parallelism)
        }));
    }
    (last.parallelism > 1).then(|| steps.join(", "))
}
