//! State that a re-plan passes on as values, so that no serde code can change it.

use std::collections::BTreeMap;

use chainring_checkpoint::{OperatorState, Originals, redistribute_originals};
use chainring_plan::Plan;

use crate::deployment::SubtaskId;
use chainring_chain::Acknowledgement;

/// What each subtask of each operator held at a re-plan's barrier.
#[derive(Default)]
pub(crate) struct Handover(BTreeMap<usize, Vec<Originals>>);

impl Handover {
    /// Takes the values in one subtask's part. Unless a restart may need the part, it loses what
    /// they make redundant.
    pub fn take(
        &mut self,
        plan: &Plan,
        id: SubtaskId,
        part: &mut Acknowledgement,
        serves_restarts: bool,
    ) {
        let operators = &plan.tasks[id.task].operators;
        for (operator, snapshot) in operators.iter().zip(&mut part.snapshots) {
            let vacant = || vec![Originals::default(); plan.operator(*operator).parallelism];
            self.0.entry(*operator).or_insert_with(vacant)[id.index] = snapshot.originals();
            if !serves_restarts {
                snapshot.rely_on_originals();
            }
        }
    }

    /// Adds the values to the states that were loaded from the re-plan's snapshot.
    pub fn add_to(&self, states: &mut [OperatorState]) {
        for (operator, held) in &self.0 {
            let subtasks = &mut states[*operator].subtasks;
            let dealt = redistribute_originals(held, subtasks.len());
            subtasks.iter_mut().zip(dealt).for_each(|(subtask, it)| subtask.originals = it);
        }
    }
}
