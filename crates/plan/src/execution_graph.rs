//! Subtasks: the slots they are placed in and the channels between them.
//!
//! Both are computed on demand, as an all-to-all edge has as many channels as the product of its
//! two parallelisms.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Distribution, Plan, Task};

/// Tasks that share slots. A slot holds at most one subtask of each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlotGroup {
    /// The slot sharing group's name.
    pub name: String,
    /// Its first slot, counting from 0 over the whole job.
    pub first_slot: usize,
    /// How many slots it needs: the highest parallelism in it.
    pub slots: usize,
}

/// One subtask in its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The index of its task.
    pub task: usize,
    /// Its index among that task's subtasks.
    pub subtask: usize,
    /// Its slot, counting from 0 over the whole job.
    pub slot: usize,
}

/// Gives each slot sharing group its own range of slots, and starts each task at its group's first.
pub(crate) fn place(tasks: &mut [Task]) -> Vec<SlotGroup> {
    let mut groups: Vec<SlotGroup> = Vec::new();
    let mut positions = HashMap::new();
    for task in tasks.iter() {
        let name = &task.slot_sharing_group;
        let position = *positions.entry(name.clone()).or_insert_with(|| {
            groups.push(SlotGroup { name: name.clone(), first_slot: 0, slots: 0 });
            groups.len() - 1
        });
        groups[position].slots = groups[position].slots.max(task.parallelism);
    }
    let mut next = 0;
    for group in &mut groups {
        group.first_slot = next;
        next += group.slots;
    }
    for task in tasks {
        task.first_slot = groups[positions[&task.slot_sharing_group]].first_slot;
    }
    groups
}

impl Plan {
    /// How many slots it takes to run all tasks at once.
    pub fn required_slots(&self) -> usize {
        self.slot_groups.iter().map(|group| group.slots).sum()
    }

    /// Every subtask, task by task.
    pub fn subtasks(&self) -> impl Iterator<Item = Placement> {
        self.tasks.iter().enumerate().flat_map(|(task, &Task { parallelism, first_slot, .. })| {
            (0..parallelism).map(move |subtask| Placement {
                task,
                subtask,
                slot: first_slot + subtask,
            })
        })
    }

    /// The consumer's subtasks that subtask `producer` is wired to, on the edge with index `edge`.
    pub fn consumers(&self, edge: usize, producer: usize) -> Range<usize> {
        match self.shape(edge) {
            (Distribution::AllToAll, _, consumers) => 0..consumers,
            (_, producers, consumers) if producers < consumers => {
                let start = |producer: usize| (producer * consumers).div_ceil(producers);
                start(producer)..start(producer + 1)
            }
            (_, producers, consumers) => only(((producer + 1) * consumers - 1) / producers),
        }
    }

    /// The producer's subtasks that are wired to subtask `consumer`: the inverse of
    /// [`consumers`](Self::consumers).
    pub fn producers(&self, edge: usize, consumer: usize) -> Range<usize> {
        let (distribution, producers, consumers) = self.shape(edge);
        let start = |consumer: usize| consumer * producers / consumers;
        match distribution {
            Distribution::AllToAll => 0..producers,
            Distribution::Pointwise if producers < consumers => only(start(consumer)),
            Distribution::Pointwise => start(consumer)..start(consumer + 1),
        }
    }

    fn shape(&self, edge: usize) -> (Distribution, usize, usize) {
        let edge = &self.edges[edge];
        let width = |operator| self.operator(operator).parallelism;
        (edge.strategy.distribution(), width(edge.from), width(edge.to))
    }
}

fn only(subtask: usize) -> Range<usize> {
    subtask..subtask + 1
}
