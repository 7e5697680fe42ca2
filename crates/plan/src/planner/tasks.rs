//! Gathers chained operators into tasks.

use super::resolve::{Job, Node};
use crate::{PlannedEdge, Task};

/// The tasks, not yet placed in slots, and the index of each planned operator's task.
pub(super) fn form(job: &Job, edges: &[PlannedEdge]) -> (Vec<Task>, Vec<usize>) {
    let mut tasks: Vec<Task> = Vec::new();
    let mut task_of = vec![0; job.nodes.len()];
    for node in job.planned() {
        let chained_input = node.inputs.iter().map(|&edge| &edges[edge]).find(|edge| edge.chained);
        let task = chained_input.map_or(tasks.len(), |edge| task_of[edge.from]);
        if chained_input.is_none() {
            tasks.push(Task {
                name: name(job, edges, node),
                operators: Vec::new(),
                parallelism: node.parallelism.value,
                max_parallelism: node.max_parallelism.value,
                slot_sharing_group: node.group.value.clone(),
                first_slot: 0,
            });
        }
        tasks[task].operators.push(node.index);
        task_of[node.index] = task;
    }
    (tasks, task_of)
}

/// Flink's name for the task that `head` starts, such as `a -> (b -> c, d)`.
fn name(job: &Job, edges: &[PlannedEdge], head: &Node) -> String {
    enum Piece {
        Tree(usize),
        Text(&'static str),
    }

    let mut name = String::new();
    // An explicit stack, as recursion could overflow on a long chain.
    let mut pending = vec![Piece::Tree(head.index)];
    while let Some(piece) = pending.pop() {
        let node = match piece {
            Piece::Tree(operator) => &job.nodes[operator],
            Piece::Text(text) => {
                name.push_str(text);
                continue;
            }
        };
        name.push_str(&node.declared.role().label(&node.name));
        let outputs = node.outputs.iter().map(|&edge| &edges[edge]);
        let consumers: Vec<_> = outputs.filter(|edge| edge.chained).map(|edge| edge.to).collect();
        let fork = consumers.len() > 1;
        if fork {
            pending.push(Piece::Text(")"));
        }
        for (place, &consumer) in consumers.iter().enumerate().rev() {
            let lead = match place {
                0 if fork => " -> (",
                0 => " -> ",
                _ => ", ",
            };
            pending.extend([Piece::Tree(consumer), Piece::Text(lead)]);
        }
    }
    name
}
