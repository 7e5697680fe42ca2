//! The rules of chaining. An edge is chained exactly when no rule gives a reason against it, so the
//! plan and its explanation cannot disagree.

use super::ordering;
use super::resolve::{Decided, Job, Node};
use crate::settings::OperatorKey;
use crate::text::define_flag;
use crate::{Cause, Chaining, Edge, Partitioning, PlannedEdge, Reason, ReasonCode, Stated, keys};

const RULES: [fn(&Job, &Edge) -> Option<Reason>; 8] = [
    chaining_is_on,
    only_input,
    not_repartitioned,
    same_parallelism,
    same_slot_group,
    producer_allows,
    consumer_allows,
    same_max_parallelism,
];

pub(super) fn decide(job: &Job, edge: &Edge) -> PlannedEdge {
    let strategy = ordering::strategy(job, edge);
    let mut reasons: Vec<_> = RULES.iter().filter_map(|rule| rule(job, edge)).collect();
    // If one reason must stay, removing the others gains nothing, and may cut another chain.
    if reasons.iter().any(|reason| reason.fix.is_none()) {
        reasons.iter_mut().for_each(|reason| reason.fix = None);
    }
    PlannedEdge {
        from: edge.from,
        side_output: edge.side_output,
        to: edge.to,
        input: edge.input,
        strategy,
        forward_only: edge.partitioning.is_some() && strategy == Partitioning::Forward,
        chained: reasons.is_empty(),
        reasons,
    }
}

fn chaining_is_on(job: &Job, edge: &Edge) -> Option<Reason> {
    let (_, to) = job.ends(edge);
    if job.chaining.value || to.chaining.value == Chaining::Join {
        return None;
    }
    // The setting may also be off, hidden by the call that overrides it.
    let mut causes = job.chaining.causes();
    if job.graph.chaining_disabled.is_some() && !job.settings.get(&keys::CHAINING) {
        causes.push(job.settings.cause(&keys::CHAINING));
    }
    Some(Reason {
        code: ReasonCode::ChainingDisabled,
        message: "chaining is off for the whole job".to_owned(),
        fix: Some(causes.iter().map(Cause::removal).collect::<Vec<_>>().join(" and ")),
        causes,
    })
}

fn only_input(job: &Job, edge: &Edge) -> Option<Reason> {
    let (_, to) = job.ends(edge);
    let [_, .., last] = to.inputs[..] else { return None };
    let name = &to.name;
    let (message, fix) = if job.graph.edges[last].input > 0 {
        (format!("{name} has two inputs"), None)
    } else {
        let message = format!("{name} reads a union of {} streams", to.inputs.len());
        (message, Some(format!("if it needs no union, give each stream its own {name}")))
    };
    Some(Reason { code: ReasonCode::MultipleInputs, message, causes: vec![to.creation()], fix })
}

fn not_repartitioned(job: &Job, edge: &Edge) -> Option<Reason> {
    let (_, to) = job.ends(edge);
    let Stated { value: partitioning, at } = edge.partitioning?;
    let call = Cause::call(to.declared.sql.clone().unwrap_or_else(|| partitioning.call()), at);
    let removal = Some(call.removal());
    let (message, cause, fix) = match partitioning {
        Partitioning::Forward => return None,
        // An operator over all records is keyed by a constant, with no `key_by` in the code.
        Partitioning::Hash if to.declared.is_non_parallel() => {
            (format!("{} gathers all records in one subtask", to.name), to.creation(), None)
        }
        Partitioning::Hash if to.declared.state.is_some() => {
            (format!("{} keeps state by key, so records are exchanged by key", to.name), call, None)
        }
        Partitioning::Hash => ("records are exchanged by key".to_owned(), call, removal),
        _ => ("the stream is repartitioned".to_owned(), call, removal),
    };
    let keyed = partitioning == Partitioning::Hash;
    let code = if keyed { ReasonCode::KeyBy } else { ReasonCode::Partitioning };
    Some(Reason { code, message, causes: vec![cause], fix })
}

fn same_parallelism(job: &Job, edge: &Edge) -> Option<Reason> {
    let (from, to) = job.ends(edge);
    let (before, after) = (from.parallelism.value, to.parallelism.value);
    (before != after).then(|| Reason {
        code: ReasonCode::Parallelism,
        message: format!("parallelism changes from {before} to {after}"),
        causes: both(&from.parallelism, &to.parallelism),
        fix: Some(format!("make them equal: {}", equalising_flag(from, to))),
    })
}

/// The flag that gives two operators the same parallelism. It changes the one whose parallelism was
/// set individually, if that can change.
pub(super) fn equalising_flag(from: &Node, to: &Node) -> String {
    let follows_job = to.parallelism.owner.is_none();
    let change_producer =
        to.declared.is_non_parallel() || (follows_job && !from.declared.is_non_parallel());
    let (changed, kept) = if change_producer { (from, to) } else { (to, from) };
    changed.flag(&OperatorKey::PARALLELISM, kept.parallelism.value)
}

fn same_slot_group(job: &Job, edge: &Edge) -> Option<Reason> {
    let (from, to) = job.ends(edge);
    let (before, after) = (&from.group.value, &to.group.value);
    (before != after).then(|| Reason {
        code: ReasonCode::SlotSharingGroup,
        message: format!("the slot sharing group changes from {before} to {after}"),
        causes: both(&from.group, &to.group),
        fix: Some(format!("use one group: {}", to.flag(&OperatorKey::SLOT_SHARING_GROUP, before))),
    })
}

fn producer_allows(job: &Job, edge: &Edge) -> Option<Reason> {
    let (from, _) = job.ends(edge);
    (from.chaining.value == Chaining::Disabled)
        .then(|| refusal(from, ReasonCode::ProducerChainingDisabled, "has chaining disabled"))
}

fn consumer_allows(job: &Job, edge: &Edge) -> Option<Reason> {
    let (_, to) = job.ends(edge);
    match to.chaining.value {
        Chaining::Default | Chaining::Join => None,
        Chaining::StartNewChain => {
            Some(refusal(to, ReasonCode::StartNewChain, "starts a new chain"))
        }
        Chaining::Disabled => {
            Some(refusal(to, ReasonCode::ConsumerChainingDisabled, "has chaining disabled"))
        }
    }
}

fn refusal(node: &Node, code: ReasonCode, predicate: &str) -> Reason {
    let flag = node.flag(&OperatorKey::CHAINING, "default");
    let fix = match &node.chaining.cause {
        Some(call @ Cause { setting: None, .. }) => {
            format!("{}, or run with {flag}", call.removal())
        }
        _ => format!("run with {flag}"),
    };
    Reason {
        code,
        message: format!("{} {predicate}", node.name),
        causes: node.chaining.causes(),
        fix: Some(fix),
    }
}

fn same_max_parallelism(job: &Job, edge: &Edge) -> Option<Reason> {
    let key = &keys::CHAIN_DIFFERENT_MAX_PARALLELISM;
    let (from, to) = job.ends(edge);
    let (before, after) = (&from.max_parallelism, &to.max_parallelism);
    let shown = |max: Option<usize>| max.map_or("unset".to_owned(), |max| max.to_string());
    (before.value != after.value && !job.settings.get(key)).then(|| Reason {
        code: ReasonCode::MaxParallelism,
        message: format!(
            "max parallelism changes from {} to {}",
            shown(before.value),
            shown(after.value)
        ),
        causes: [both(before, after), vec![job.settings.cause(key)]].concat(),
        fix: Some(format!("make them equal, or run with {}", define_flag(key.name, true))),
    })
}

fn both<T>(producer: &Decided<T>, consumer: &Decided<T>) -> Vec<Cause> {
    [producer.causes(), consumer.causes()].concat()
}
