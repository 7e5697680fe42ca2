//! Keeps the records of one key in order on their way to a keyed sink, such as an upsert.
//!
//! Records keep their order while they share a path. That order starts at a source or at an
//! operator with keyed state. From there to the sink, no edge may spread one subtask's records over
//! several subtasks without regard to their key. So:
//!
//! - The last edge is partitioned by the sink's key.
//! - Further upstream that key is not known. There each subtask sends to only one other, so an
//!   operator's parallelism is at most that of its inputs.
//!
//! No edge that could be chained is changed, and none of this depends on chaining.

use super::resolve::{Decided, Job, Node};
use crate::Partitioning::{self, Broadcast, Forward, Hash, Rebalance, Rescale, Shuffle};
use crate::{Category, Edge, StreamGraph, Warning, WarningCode};

fn stated(edge: &Edge) -> Option<Partitioning> {
    edge.partitioning.map(|stated| stated.value)
}

/// For each operator, a keyed sink that depends on the order of its input: itself, or one
/// downstream. `inputs` lists each operator's input edges.
pub(super) fn keyed_sinks(graph: &StreamGraph, inputs: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut sinks = vec![None; inputs.len()];
    for (index, operator) in graph.operators.iter().enumerate().rev() {
        let edges = || inputs[index].iter().map(|&edge| &graph.edges[edge]);
        if operator.category == Category::KeyedSink {
            sinks[index] = Some(index);
        } else if operator.state.is_some() && edges().any(|edge| stated(edge) == Some(Hash)) {
            sinks[index] = None;
        }
        for edge in edges().filter(|edge| stated(edge) != Some(Broadcast)) {
            sinks[edge.from] = sinks[edge.from].or(sinks[index]);
        }
    }
    sinks
}

/// Lowers an operator's parallelism to that of its narrowest input that would otherwise spread
/// records.
pub(super) fn narrow(job: &Job, node: &mut Node) {
    let is_on_the_way = node.keyed_sink.is_some_and(|sink| sink != node.index);
    let limit = |&edge: &usize| {
        let edge = &job.graph.edges[edge];
        let from = &job.nodes[edge.from];
        let is_limit = match stated(edge) {
            None | Some(Rebalance | Shuffle | Rescale) => is_on_the_way,
            // It must follow its producer, or the job would be refused.
            Some(Forward) => from.narrowed_from.is_some(),
            _ => false,
        };
        is_limit.then_some(&from.parallelism)
    };
    let narrowest = node.inputs.iter().filter_map(limit).min_by_key(|it| it.value);
    if let Some(narrowest) = narrowest.filter(|it| it.value < node.parallelism.value) {
        node.narrowed_from = Some(std::mem::replace(&mut node.parallelism, narrowest.clone()));
    }
}

/// An edge's partitioning: by Flink's rules, unless those would break a key's order.
pub(super) fn strategy(job: &Job, edge: &Edge) -> Partitioning {
    let (from, to) = job.ends(edge);
    let (producers, consumers) = (from.parallelism.value, to.parallelism.value);
    let flinks = stated(edge).unwrap_or(if producers == consumers { Forward } else { Rebalance });
    if edge.is_changelog && consumers > 1 && flinks == Rebalance {
        return Hash;
    }
    let Some(sink) = to.keyed_sink.filter(|_| consumers > 1) else { return flinks };
    match flinks {
        Rebalance | Shuffle if sink != to.index => Rescale,
        Rebalance | Shuffle => Hash,
        Rescale if consumers > producers => Hash,
        // Forwarding would send one key to a different subtask from each stream of a union.
        Forward if sink == to.index && to.inputs.len() > 1 && stated(edge).is_none() => Hash,
        _ => flinks,
    }
}

/// Warns of the first operator on a path whose parallelism was lowered.
pub(super) fn narrowing(job: &Job, node: &Node) -> Option<Warning> {
    let meant: &Decided<usize> = node.narrowed_from.as_ref()?;
    let mut upstreams = node.inputs.iter().map(|&edge| &job.nodes[job.graph.edges[edge].from]);
    if upstreams.any(|upstream| upstream.narrowed_from.is_some()) {
        return None;
    }
    let (name, sink) = (&node.name, &job.nodes[node.keyed_sink?].name);
    Some(Warning {
        code: WarningCode::NoEffect,
        operator: Some(name.clone()),
        message: format!(
            "{name} has parallelism {} like its input, not {}, since {sink} needs the records of \
             each key in order",
            node.parallelism.value, meant.value,
        ),
        causes: meant.causes(),
        fix: format!("to run it wider, call .key_by() straight before {name}"),
    })
}
