//! Phrases that several findings share.

use chainring_plan::{define_flag, listed};

use crate::figures::bytes;
use crate::picture::{KeyedState, Operator, Task};
use crate::{Finding, FindingKind, Picture};

/// A finding whose evidence and fix are given sentence by sentence.
pub(super) fn finding(
    kind: FindingKind,
    task: &Task,
    operator: Option<&Operator>,
    evidence: impl IntoIterator<Item = String>,
    fix: impl IntoIterator<Item = String>,
) -> Finding {
    Finding {
        kind,
        task: task.name.clone(),
        operator: operator.map(|it| it.name.clone()),
        evidence: Vec::from_iter(evidence).join(" "),
        fix: Vec::from_iter(fix).join(" "),
    }
}

/// A task's operator, if it has only one. Then whatever the task does is that operator's doing.
pub(super) fn sole_operator<'a>(picture: &'a Picture, task: &Task) -> Option<&'a Operator> {
    let [only] = task.operators[..] else { return None };
    picture.operators.get(only)
}

/// `` `parse`, `enrich`, `filter` ``.
pub(super) fn operator_names(picture: &Picture, task: &Task) -> String {
    list(picture.operators_of(task).map(|operator| format!("`{}`", operator.name)))
}

/// `a, b, c`, cut short where it would drown its sentence.
pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    listed(&items.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The flag that sets one property of a chainring job's operator.
pub(super) fn flag(operator: &Operator, property: &str, value: impl std::fmt::Display) -> String {
    format!("`{}`", define_flag(&format!("chainring.operator.{}.{property}", operator.name), value))
}

/// The sentence on where an operator's state lies.
pub(super) fn state_size(state: &KeyedState) -> String {
    let on_disk =
        (state.disk_bytes > 0).then(|| format!(" and {} on disk", bytes(state.disk_bytes)));
    format!(
        "It has {} of state in memory{}.",
        bytes(state.memory_bytes),
        on_disk.unwrap_or_default()
    )
}

/// The first line of an error, which is all that fits into a finding.
pub(super) fn first_line(message: &str) -> &str {
    message.lines().next().unwrap_or_default().trim().trim_end_matches('.')
}
