//! Keeps the records of one key in order on their way to a sink that has a key, such as an upsert.
//!
//! Records keep their order for as long as they share a path. So from a source or an operator with
//! keyed state, each of which gives its records an order of its own, up to such a sink, no edge may
//! deal one subtask's records out to several without regard to their key:
//!
//! - The last edge goes by the sink's key instead.
//! - Further up that key is not known. There each subtask sends to only one, so an operator is no
//!   wider than those that it reads.
//!
//! No edge that could be chained is changed, and chaining has no bearing on any of this.

use super::resolve::{Decided, Job, Node};
use crate::Partitioning::{self, Broadcast, Forward, Hash, Rebalance, Rescale, Shuffle};
use crate::{Category, Edge, StreamGraph, Warning, WarningCode};

fn stated(edge: &Edge) -> Option<Partitioning> {
    edge.partitioning.map(|stated| stated.value)
}

/// For each operator, a sink that minds the order of its input: itself, or one further down.
/// `inputs` lists each operator's edges.
pub(super) fn minded_by(graph: &StreamGraph, inputs: &[Vec<usize>]) -> Vec<Option<usize>> {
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

/// Lowers an operator's parallelism to that of the narrowest one that would deal records out to it.
pub(super) fn narrow(job: &Job, node: &mut Node) {
    let is_on_the_way = node.order_minded_by.is_some_and(|sink| sink != node.index);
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

/// How an edge deals out its records: by Flink's rules, unless those would break a key's order.
pub(super) fn strategy(job: &Job, edge: &Edge) -> Partitioning {
    let (from, to) = job.ends(edge);
    let (producers, consumers) = (from.parallelism.value, to.parallelism.value);
    let flinks = stated(edge).unwrap_or(if producers == consumers { Forward } else { Rebalance });
    let Some(sink) = to.order_minded_by.filter(|_| consumers > 1) else { return flinks };
    match flinks {
        Rebalance | Shuffle if sink != to.index => Rescale,
        Rebalance | Shuffle => Hash,
        Rescale if consumers > producers => Hash,
        // Each stream of a union would bring a key to another subtask.
        Forward if sink == to.index && to.inputs.len() > 1 && stated(edge).is_none() => Hash,
        _ => flinks,
    }
}

/// Tells of the first operator in a line that is narrower than it was meant to be.
pub(super) fn narrowing(job: &Job, node: &Node) -> Option<Warning> {
    let meant: &Decided<usize> = node.narrowed_from.as_ref()?;
    let mut upstreams = node.inputs.iter().map(|&edge| &job.nodes[job.graph.edges[edge].from]);
    if upstreams.any(|upstream| upstream.narrowed_from.is_some()) {
        return None;
    }
    let (name, sink) = (&node.name, &job.nodes[node.order_minded_by?].name);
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
