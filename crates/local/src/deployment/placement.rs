//! Tells each chain which operators it runs and which channels it reads and writes.

use std::sync::Arc;

use chainring_chain::time::AlignmentHandle;
use chainring_chain::{MemberPlacement, Placement, Subtask, Writer};
use chainring_checkpoint::OperatorState;
use chainring_plan::Plan;
use chainring_store::SubtaskState;

use super::{Deployment, SubtaskId, alignment};
use crate::Program;
use crate::exchange::{ChannelAddress, ExchangeWriter};

/// What one subtask starts with.
pub(crate) struct Assignment {
    pub deployment: Arc<Deployment>,
    pub program: Arc<Program>,
    pub id: SubtaskId,
    /// For each operator of its chain.
    states: Vec<Option<SubtaskState>>,
    alignment: Option<AlignmentHandle>,
    resets_watermarks: bool,
}

/// Takes the subtasks' parts out of `restored`, which is by index in the graph, or empty.
pub(crate) fn assign(
    deployment: &Arc<Deployment>,
    program: &Arc<Program>,
    restored: &mut [OperatorState],
    resets_watermarks: bool,
) -> Vec<Assignment> {
    let mut handles = alignment::by_source(&deployment.plan);
    let assignment = |id: SubtaskId| {
        let operators = &deployment.plan.tasks[id.task].operators;
        let states = operators.iter().map(|operator| {
            let state = restored.get_mut(*operator).filter(|state| state.restored)?;
            Some(std::mem::take(&mut state.subtasks[id.index]))
        });
        let alignment = handles.get_mut(&operators[0]).and_then(Vec::pop);
        let (deployment, program) = (deployment.clone(), program.clone());
        Assignment {
            deployment,
            program,
            id,
            states: states.collect(),
            alignment,
            resets_watermarks,
        }
    };
    deployment.subtasks().map(assignment).collect()
}

/// The edge of each input channel of a subtask, in order.
pub(super) fn channels(plan: &Plan, id: SubtaskId) -> impl Iterator<Item = usize> {
    let inputs = plan.operator(plan.tasks[id.task].operators[0]).inputs.iter();
    inputs.flat_map(move |edge| plan.producers(*edge, id.index).map(|_| *edge))
}

impl Deployment {
    pub fn place(&self, assignment: Assignment) -> Placement {
        let Assignment { id, states, alignment, resets_watermarks, .. } = assignment;
        let task = &self.plan.tasks[id.task];
        let mut subtask = Subtask::new(id.index, task.parallelism);
        subtask.attempt.clone_from(&self.attempt);
        (subtask.checkpointing, subtask.outlives_its_input) = (self.checkpointing, true);
        (subtask.cancelled, subtask.budget) = (self.cancelled.clone(), self.budget.clone());
        let edge = |edge: &usize| {
            let writer = (!self.plan.edges[*edge].chained).then(|| self.writer(*edge, id.index));
            (self.edges[*edge][id.index].clone(), writer)
        };
        let members = task.operators.iter().zip(states).map(|(&operator, state)| MemberPlacement {
            operator,
            job: self.job_id.clone(),
            state,
            meter: self.operators[operator][id.index].clone(),
            edges: self.plan.operator(operator).outputs.iter().map(edge).collect(),
        });
        Placement {
            plan: self.plan.clone(),
            subtask,
            members: members.collect(),
            channels: channels(&self.plan, id).collect(),
            pace: self.pace(),
            alignment,
            resets_watermarks,
        }
    }

    fn writer(&self, edge: usize, producer: usize) -> Box<dyn Writer> {
        let plan = &*self.plan;
        let consumer = plan.operator(plan.edges[edge].to);
        let address = |index| {
            let earlier = consumer.inputs.iter().take_while(|other| **other != edge);
            let first: usize = earlier.map(|other| plan.producers(*other, index).len()).sum();
            ChannelAddress {
                inbox: self.inbox(SubtaskId { task: consumer.task, index }).clone(),
                channel: first + producer - plan.producers(edge, index).start,
            }
        };
        Box::new(ExchangeWriter::new(plan.consumers(edge, producer).map(address).collect()))
    }
}
