//! Finds the setting of a re-plan that cannot have its effect, because something else overrides it.
//!
//! A setting that asks for what holds anyway is never reported, and neither is one that an earlier
//! re-plan has made already. So a request can be repeated after a lost answer.

use super::resolve::{Decided, Job, Node};
use crate::settings::OperatorKey;
use crate::{Cause, Chaining, Key, Origin, Plan, StreamGraph, keys, printable};

/// Why going from one plan of `graph` to the other would not do what its new settings ask for.
///
/// A setting that loses to a call on the environment is always reported, as it can never win. Any
/// other may win after a later re-plan, and is reported only if the tasks stay as they are.
pub fn overridden(graph: &StreamGraph, before: &Plan, after: &Plan) -> Option<String> {
    let job = Job::resolve(graph, &after.settings);
    let mut losses = Vec::from_iter(to_the_code(&job, &keys::PARALLELISM, &job.parallelism));
    losses.extend(to_the_code(&job, &keys::CHAINING, &job.chaining));
    if layout(before).eq(layout(after)) {
        losses.extend(unused_default(&job));
        losses.extend(job.planned().filter_map(|node| narrowed(&job, node)));
        losses.extend(job.planned().filter_map(|node| still_cut(&job, after, node)));
    }

    let (held, replan) = (before.settings.effective(), Origin::Replan.to_string());
    let mut new = after.settings.effective();
    new.retain(|setting| setting.origin == replan && !held.contains(setting));
    losses.into_iter().find_map(|Loss { key, why }| {
        let value = &new.iter().find(|setting| setting.key == key)?.value;
        Some(printable(&format!("{key}={value} would have no effect: {why}")).into_owned())
    })
}

/// A key that does not get its way.
struct Loss {
    key: String,
    why: String,
}

fn layout(plan: &Plan) -> impl Iterator<Item = (&[usize], usize, &str)> {
    plan.tasks.iter().map(|it| (&it.operators[..], it.parallelism, &it.slot_sharing_group[..]))
}

fn to_the_code<T: PartialEq>(job: &Job, key: &Key<T>, decided: &Decided<T>) -> Option<Loss> {
    let call = decided.cause.as_ref().filter(|_| job.settings.get(key) != decided.value)?;
    Some(Loss { key: key.name.to_owned(), why: format!("{call} overrides it") })
}

/// `parallelism.default`, when no operator runs with it.
fn unused_default(job: &Job) -> Option<Loss> {
    if job.planned().any(|node| node.parallelism.value == job.parallelism.value) {
        return None;
    }
    let example = job.planned().max_by_key(|node| !node.declared.is_non_parallel())?;
    let why = format!(
        "other settings or calls decide every operator's parallelism; that of {} is {}",
        example.name,
        example.parallelism.describe(example.parallelism.value),
    );
    Some(Loss { key: keys::PARALLELISM.name.to_owned(), why })
}

fn narrowed(job: &Job, node: &Node) -> Option<Loss> {
    let Cause { setting, .. } = node.narrowed_from.as_ref()?.cause.as_ref()?;
    let (name, sink) = (&node.name, &job.nodes[node.keyed_sink?].name);
    let key = OperatorKey::PARALLELISM.of(name);
    let why = format!(
        "{name} cannot be wider than its input, since {sink} needs the records of each key in order"
    );
    (setting.as_ref() == Some(&key)).then_some(Loss { key, why })
}

/// A setting that lets an operator chain, while it still starts a chain.
fn still_cut(job: &Job, plan: &Plan, node: &Node) -> Option<Loss> {
    let reason = node.inputs.iter().flat_map(|&edge| &plan.edges[edge].reasons).next();
    let why = match (node.chaining.value, &job.chaining.cause) {
        (Chaining::Join, _) if node.inputs.is_empty() => "a source always starts a chain".into(),
        (Chaining::Join, _) => reason?.message.clone(),
        (Chaining::Default, Some(call)) if job.graph.chaining_disabled.is_some() => format!(
            "{call} turns chaining off; to chain {} to its input, use {}",
            node.name,
            node.flag(&OperatorKey::CHAINING, "join"),
        ),
        _ => return None,
    };
    Some(Loss { key: OperatorKey::CHAINING.of(&node.name), why })
}
