//! Jobs that cannot run. Where Flink refuses a job too, the checks come in Flink's order.

use std::collections::{HashMap, HashSet};

use super::chaining::equalising_flag;
use super::resolve::{Decided, Job, Node};
use crate::text::{counted, define_flag, listed};
use crate::{
    Cause, DEFAULT_KEY_GROUPS, Origin, PARALLELISM_LIMIT, Partitioning, Settings, SlotGroup,
    Stated, Task, closest, keys, printable,
};

/// Why a job cannot be planned, and what to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", printable(.message))]
pub struct PlanError {
    class: &'static str,
    message: String,
}

impl PlanError {
    /// A stable name for the kind of error: `unknown_operator`, `non_parallel_operator`,
    /// `invalid_parallelism`, `no_operators`, `forward_parallelism_mismatch`, `duplicate_uid`,
    /// `parallelism_exceeds_max` or `not_enough_slots`.
    pub fn class(&self) -> &'static str {
        self.class
    }
}

type Checked = Result<(), PlanError>;

fn refuse(class: &'static str, message: String) -> Checked {
    Err(PlanError { class, message })
}

/// The checks that do not depend on chaining.
pub(super) fn operators(job: &Job) -> Checked {
    settings_name_operators(job)?;
    in_range("the job", "parallelism", job.parallelism.value, &job.parallelism)?;
    job.nodes.iter().try_for_each(widths)?;
    if job.planned().next().is_none() {
        let message = "the job has nothing to run; add an operator or a sink that reads a source";
        return refuse("no_operators", message.to_owned());
    }
    forward_edges(job)?;
    uids(job)
}

fn settings_name_operators(job: &Job) -> Checked {
    let names: Vec<&str> = job.nodes.iter().map(|node| node.name.as_str()).collect();
    let known: HashSet<&str> = names.iter().copied().collect();
    let unknown = job.settings.operators_named().find(|(name, _)| !known.contains(name));
    let Some((name, cause)) = unknown else { return Ok(()) };
    let advice = match closest(name, names.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the operators are {}", listed(&names)),
    };
    refuse("unknown_operator", format!("{cause}: no operator is named `{name}`; {advice}"))
}

fn widths(node: &Node) -> Checked {
    width(node, "parallelism", node.parallelism.value, &node.parallelism)?;
    let max = &node.max_parallelism;
    max.value.map_or(Ok(()), |value| width(node, "max parallelism", value, max))
}

fn width<T>(node: &Node, property: &str, value: usize, decided: &Decided<T>) -> Checked {
    if node.declared.is_non_parallel() && value != 1 {
        let (name, found, fix) = (&node.name, decided.describe(value), decided.removal());
        let message = format!("{name} runs as one subtask, but has {property} {found}; {fix}");
        return refuse("non_parallel_operator", message);
    }
    in_range(&node.name, property, value, decided)
}

fn in_range<T>(subject: &str, property: &str, value: usize, decided: &Decided<T>) -> Checked {
    if (1..=PARALLELISM_LIMIT).contains(&value) {
        return Ok(());
    }
    let found = decided.describe(value);
    let message = format!("{subject} has {property} {found}; it must be 1 to {PARALLELISM_LIMIT}");
    refuse("invalid_parallelism", message)
}

fn forward_edges(job: &Job) -> Checked {
    for edge in &job.graph.edges {
        let (from, to) = job.ends(edge);
        if let Some(Stated { value: Partitioning::Forward, at }) = edge.partitioning
            && from.parallelism.value != to.parallelism.value
        {
            let message = format!(
                "{} needs the same parallelism on both sides, but {}, and {}; \
                 use .rebalance() or .rescale(), or make them equal: {}",
                Cause::call(".forward()", at),
                has_parallelism(from),
                has_parallelism(to),
                equalising_flag(from, to),
            );
            return refuse("forward_parallelism_mismatch", message);
        }
    }
    Ok(())
}

fn uids(job: &Job) -> Checked {
    let mut owners = HashMap::new();
    for node in job.planned() {
        let Some(uid) = &node.declared.uid else { continue };
        let owner = format!("{} ({})", node.name, Origin::Code(uid.at));
        if let Some(first) = owners.insert(&uid.value, owner.clone()) {
            let uid = &uid.value;
            let message = format!("{first} and {owner} both have the uid `{uid}`; change one");
            return refuse("duplicate_uid", message);
        }
    }
    Ok(())
}

/// As in Flink, only the head of a task is held to its max parallelism. Keyed operators always head
/// one.
pub(super) fn max_parallelism(job: &Job, tasks: &[Task]) -> Checked {
    for task in tasks {
        let head = &job.nodes[task.operators[0]];
        let (limit, fix) = match task.max_parallelism {
            Some(max) if task.parallelism > max => (
                format!("its max parallelism of {}", head.max_parallelism.describe(max)),
                "lower the first or raise the second".to_owned(),
            ),
            None if task.parallelism > DEFAULT_KEY_GROUPS && job.is_keyed(head) => {
                let enough = task.parallelism.next_power_of_two();
                let flag = define_flag(keys::MAX_PARALLELISM.name, enough);
                (
                    format!("its {DEFAULT_KEY_GROUPS} key groups"),
                    format!("give it .max_parallelism({enough}), or run with {flag}"),
                )
            }
            _ => continue,
        };
        let message = format!("{}, which is more than {limit}; {fix}", has_parallelism(head));
        return refuse("parallelism_exceeds_max", message);
    }
    Ok(())
}

pub(super) fn slots(settings: &Settings, groups: &[SlotGroup]) -> Checked {
    let needed: usize = groups.iter().map(|group| group.slots).sum();
    let Some(available) = settings.get(&keys::TASK_SLOTS).filter(|&slots| slots < needed) else {
        return Ok(());
    };
    let terms: Vec<_> = groups.iter().map(|g| format!("{} for `{}`", g.slots, g.name)).collect();
    let message = format!(
        "the job needs {}, the highest parallelism in each slot sharing group ({}), but {} gives \
         it {available}; lower the parallelism{}, or run with {}",
        counted(needed, "slot"),
        terms.join(" + "),
        settings.cause(&keys::TASK_SLOTS),
        if groups.len() > 1 { ", use fewer groups" } else { "" },
        define_flag(keys::TASK_SLOTS.name, needed),
    );
    refuse("not_enough_slots", message)
}

fn has_parallelism(node: &Node) -> String {
    format!("{} has parallelism {}", node.name, node.parallelism.describe(node.parallelism.value))
}
