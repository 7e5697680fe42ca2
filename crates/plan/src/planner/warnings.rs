//! Warnings about valid jobs that are probably not planned as their authors intend.

use std::collections::BTreeMap;

use super::ordering::narrowing;
use super::resolve::{Decided, Job, Node};
use crate::settings::OperatorKey;
use crate::text::listed;
use crate::{
    Cause, Chaining, DEFAULT_SLOT_GROUP, IgnoredCall, Key, PlannedEdge, Reason, ReasonCode,
    Warning, WarningCode, keys,
};

pub(super) fn find(job: &Job, edges: &[PlannedEdge]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    warnings.extend(overridden(job, &keys::PARALLELISM, &job.parallelism));
    warnings.extend(overridden(job, &keys::CHAINING, &job.chaining));
    warnings.extend(job.planned().filter_map(|node| cuts_twice(job, edges, node)));
    warnings.extend(job.planned().filter_map(|node| narrowing(job, node)));
    warnings.extend(inherited_groups(job));
    warnings.extend(job.planned().filter_map(|node| idle_chaining_call(edges, node)));
    warnings.extend(job.graph.ignored_calls.iter().map(ignored_call));
    warnings.extend(job.nodes.iter().filter(|node| node.is_unused_source()).map(unused_source));
    warnings
}

fn overridden<T: PartialEq>(job: &Job, key: &Key<T>, decided: &Decided<T>) -> Option<Warning> {
    let lost = job.settings.origin(key).is_command() && job.settings.get(key) != decided.value;
    lost.then(|| Warning {
        code: WarningCode::OverriddenSetting,
        operator: None,
        message: format!("{} has no effect, as the code overrides it", job.settings.cause(key)),
        causes: decided.causes(),
        fix: decided.removal(),
    })
}

fn cuts_twice(job: &Job, edges: &[PlannedEdge], node: &Node) -> Option<Warning> {
    if node.parallelism.owner != Some(node.index) || node.declared.is_non_parallel() {
        return None;
    }
    let cut = |&edge: &usize| {
        let edge = &edges[edge];
        matches!(edge.reasons[..], [Reason { code: ReasonCode::Parallelism, .. }]).then_some(edge)
    };
    let before = &job.nodes[node.inputs.iter().find_map(cut)?.from];
    let around = before.parallelism.value;
    let mut consumers = node.outputs.iter().filter_map(cut).map(|edge| &job.nodes[edge.to]);
    let after = consumers.find(|consumer| consumer.parallelism.value == around)?;
    Some(Warning {
        code: WarningCode::ParallelismCutsChain,
        operator: Some(node.name.clone()),
        message: format!(
            "{} has parallelism {} while {} and {} have {around}, which cuts the chain on both sides",
            node.name, node.parallelism.value, before.name, after.name,
        ),
        causes: node.parallelism.causes(),
        fix: format!("unless it needs that, use {}", node.flag(&OperatorKey::PARALLELISM, around)),
    })
}

fn inherited_groups(job: &Job) -> Vec<Warning> {
    let mut heirs = BTreeMap::<usize, Vec<&str>>::new();
    for node in job.planned().filter(|node| node.group.value != DEFAULT_SLOT_GROUP) {
        if let Some(owner) = node.group.owner.filter(|&owner| owner != node.index) {
            heirs.entry(owner).or_default().push(&node.name);
        }
    }
    let warning = |(owner, heirs): (usize, Vec<&str>)| {
        let Node { name, group, .. } = &job.nodes[owner];
        Warning {
            code: WarningCode::InheritedSlotGroup,
            operator: Some(name.clone()),
            message: format!(
                "the slot sharing group {} of {name} is inherited by {}",
                group.value,
                listed(&heirs)
            ),
            causes: group.causes(),
            fix: format!(
                "if it is for {name} alone, call .slot_sharing_group({DEFAULT_SLOT_GROUP:?}) on {}",
                heirs[0]
            ),
        }
    };
    heirs.into_iter().map(warning).collect()
}

/// A call that cuts only edges that would be cut without it.
fn idle_chaining_call(edges: &[PlannedEdge], node: &Node) -> Option<Warning> {
    use ReasonCode::{ConsumerChainingDisabled, ProducerChainingDisabled, StartNewChain};
    // If two calls cut the same edge, they must not both be reported as having no effect. So
    // `disable_chaining` ignores reasons that come from a neighbour's call.
    let (outputs, discounted): (&[usize], &[ReasonCode]) = match node.chaining.value {
        Chaining::Default | Chaining::Join => return None,
        Chaining::StartNewChain => (&[], &[StartNewChain]),
        Chaining::Disabled => {
            (&node.outputs, &[StartNewChain, ConsumerChainingDisabled, ProducerChainingDisabled])
        }
    };
    let other_reason =
        |&edge: &usize| edges[edge].reasons.iter().find(|why| !discounted.contains(&why.code));
    let others: Vec<_> =
        node.inputs.iter().chain(outputs).map(other_reason).collect::<Option<_>>()?;
    let cause = node.chaining.cause.as_ref()?;
    let why = match (others.first(), outputs) {
        (None, _) => "a source always starts a chain".to_owned(),
        (Some(reason), []) => format!("it starts a chain anyway, as {}", reason.message),
        (Some(_), _) => "none of its edges would be chained anyway".to_owned(),
    };
    Some(Warning {
        code: WarningCode::NoEffect,
        operator: Some(node.name.clone()),
        message: format!("{} has no effect on {}: {why}", cause.what, node.name),
        causes: vec![cause.clone()],
        fix: cause.removal(),
    })
}

fn ignored_call(&IgnoredCall { call, after, at }: &IgnoredCall) -> Warning {
    Warning {
        code: WarningCode::NoEffect,
        operator: None,
        message: format!(".{call}() has no effect after .{after}(), which is not an operator"),
        causes: vec![Cause::call(format!(".{call}()"), at)],
        fix: "call it straight after the operator that it is meant for".to_owned(),
    }
}

fn unused_source(node: &Node) -> Warning {
    Warning {
        code: WarningCode::UnusedSource,
        operator: Some(node.name.clone()),
        message: format!("nothing reads {}, so it will not run", node.name),
        causes: vec![node.creation()],
        fix: "give it a sink, or remove it".to_owned(),
    }
}
