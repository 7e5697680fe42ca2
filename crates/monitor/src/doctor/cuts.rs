//! Chains that are cut for no gain.

use chainring_plan::ReasonCode;

use super::wording::finding;
use crate::figures::{count, percent};
use crate::picture::{Edge, Engine, Task};
use crate::{Finding, FindingKind, Picture};

/// A cut pays off if one subtask would otherwise be busier than this.
const FULL: f64 = 0.7;
/// A thread of its own gains nothing for less work than this.
const SLIGHT: f64 = 0.1;

pub(super) fn examine(picture: &Picture) -> impl Iterator<Item = Finding> {
    let exchanges = (0..picture.tasks.len()).flat_map(|task| picture.inputs_of(task));
    exchanges.filter_map(|edge| examine_edge(picture, edge))
}

fn examine_edge(picture: &Picture, edge: &Edge) -> Option<Finding> {
    let (from, to) = (&picture.tasks[edge.from_task], &picture.tasks[edge.to_task]);
    let kind = kind(edge)?;
    if is_forced(picture, edge) || pays_off(picture, from, to) || to.total.finished {
        return None;
    }
    let [producer, consumer] = [edge.from, edge.to].map(|index| &picture.operators[index]);
    let reasons: Vec<_> = edge.reasons.iter().map(|reason| reason.text.as_str()).collect();
    let mut evidence = vec![format!(
        "The {} edge from `{}` to `{}` is not chained: {}.",
        edge.partitioning,
        if picture.engine == Engine::Flink { &from.name } else { &producer.name },
        consumer.name,
        reasons.join(", and "),
    )];
    let (records, rate) = (count(to.total.records_in as f64), count(to.total.records_in_per_s));
    evidence.push(match edge.exchange_cost {
        Some(cost) => format!(
            "{records} records have changed threads there, {rate} a second, for {} of the producer's time.",
            percent(cost)
        ),
        None => format!(
            "{records} records have been serialised there, {rate} a second. Flink cannot show what that \
             costs, nor which call is behind it."
        ),
    });
    let fixes: Vec<_> = edge.reasons.iter().filter_map(|reason| reason.fix.as_deref()).collect();
    let fix = format!(
        "The present load does not need this cut. Unless a peak does, {}.",
        fixes.join(", and ")
    );
    let operator = at_fault(picture, edge).map(|index| &picture.operators[index]);
    let caution = (picture.engine == Engine::Flink).then(|| {
        "Generated operator ids change with the chains, so state survives that only under a `.uid(..)`.".into()
    });
    Some(finding(kind, to, operator, evidence, [fix].into_iter().chain(caution)))
}

/// The kind of finding for a cut. `None` if any of its reasons is part of the job's design.
fn kind(edge: &Edge) -> Option<FindingKind> {
    use ReasonCode::*;
    let kinds = edge.reasons.iter().map(|reason| match reason.code {
        _ if reason.fix.is_none() => None,
        Parallelism => Some(FindingKind::ParallelismBreak),
        ChainingDisabled
        | ProducerChainingDisabled
        | ConsumerChainingDisabled
        | StartNewChain
        | MaxParallelism => Some(FindingKind::ChainingDisabled),
        _ => None,
    });
    kinds.min().flatten()
}

/// Whether the parallelism changes because one end can only run as one subtask.
fn is_forced(picture: &Picture, edge: &Edge) -> bool {
    let is_single = |task: usize| {
        let task = &picture.tasks[task];
        let mut planned = picture
            .plan
            .iter()
            .flat_map(|plan| task.operators.iter().map(|&it| &plan.operators[it]));
        task.max_parallelism == 1 || planned.any(|operator| operator.non_parallel)
    };
    edge.reasons.iter().any(|reason| reason.code == ReasonCode::Parallelism)
        && (is_single(edge.from_task) || is_single(edge.to_task))
}

/// Whether the two tasks do more than one chain could, as after taking the advice on a bottleneck.
fn pays_off(picture: &Picture, from: &Task, to: &Task) -> bool {
    let (narrow, wide) = if from.parallelism <= to.parallelism { (from, to) } else { (to, from) };
    let [narrow_load, wide_load] =
        [narrow, wide].map(|task| work(picture, task) / narrow.parallelism as f64);
    if narrow.parallelism < wide.parallelism {
        wide_load >= FULL
    } else {
        narrow_load + wide_load >= FULL && narrow_load.min(wide_load) >= SLIGHT
    }
}

/// How many threads a task's operators keep busy, without what its exchanges cost where that is known.
fn work(picture: &Picture, task: &Task) -> f64 {
    let own = picture.operators_of(task).map(|it| it.total.time.map(|time| time.busy));
    own.sum::<Option<f64>>().or(task.total.busy).unwrap_or(0.0) * task.parallelism as f64
}

/// The operator whose own setting cuts the edge, if that is known.
fn at_fault(picture: &Picture, edge: &Edge) -> Option<usize> {
    let plan = picture.plan.as_ref()?;
    edge.reasons.iter().find_map(|reason| match reason.code {
        ReasonCode::ConsumerChainingDisabled | ReasonCode::StartNewChain => Some(edge.to),
        ReasonCode::ProducerChainingDisabled => Some(edge.from),
        // The end whose parallelism is the rarer in the job.
        ReasonCode::Parallelism => [edge.to, edge.from].into_iter().min_by_key(|&end| {
            let width = plan.operators[end].parallelism;
            plan.operators.iter().filter(|it| it.parallelism == width).count()
        }),
        _ => None,
    })
}
