//! From a stream graph to a plan, by Flink's rules. Each step is one pass over the graph.

mod chaining;
mod checks;
mod identity;
mod ordering;
mod overridden;
mod resolve;
mod tasks;
mod warnings;

pub use checks::PlanError;
pub use overridden::overridden;
use resolve::Job;

use crate::{
    DEFAULT_KEY_GROUPS, Plan, PlannedOperator, Settings, StreamGraph, execution_graph, keys,
};

/// Decides how `graph` runs under `settings`.
///
/// # Panics
/// If an edge does not lead from an operator to a later one.
pub fn plan(graph: &StreamGraph, settings: &Settings) -> Result<Plan, PlanError> {
    let job = Job::resolve(graph, settings);
    checks::operators(&job)?;

    let edges: Vec<_> = graph.edges.iter().map(|edge| chaining::decide(&job, edge)).collect();
    let (mut tasks, task_of) = tasks::form(&job, &edges);
    checks::max_parallelism(&job, &tasks)?;

    let slot_groups = execution_graph::place(&mut tasks);
    checks::slots(settings, &slot_groups)?;

    let warnings = warnings::find(&job, &edges);
    let ids = identity::ids(&job);
    let operators = job.nodes.iter().zip(ids).map(|(node, id)| {
        Some(PlannedOperator {
            index: node.index,
            name: node.name.clone(),
            id: id?,
            declared: node.declared.clone(),
            parallelism: node.parallelism.value,
            max_parallelism: node.max_parallelism.value,
            key_groups: node.max_parallelism.value.unwrap_or(DEFAULT_KEY_GROUPS),
            keyed: job.is_keyed(node),
            slot_sharing_group: node.group.value.clone(),
            task: task_of[node.index],
            inputs: node.inputs.clone(),
            outputs: node.outputs.clone(),
        })
    });
    let name = settings.get(&keys::PIPELINE_NAME).or_else(|| graph.name.clone());
    Ok(Plan {
        name: name.unwrap_or_else(|| "job".to_owned()),
        operators: operators.collect(),
        edges,
        tasks,
        slot_groups,
        warnings,
        settings: settings.clone(),
    })
}
