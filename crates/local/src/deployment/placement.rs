//! Tells each chain which operators it runs and which channels it reads and writes.

use chainring_chain::time::{Lineage, Seat};
use chainring_chain::{Blueprint, Exit, MemberPlacement, Pace, Partitioning, Placement, Subtask};
use chainring_checkpoint::OperatorState;
use chainring_codec::SubtaskState;
use chainring_plan::Plan;

use super::{Deployment, SubtaskId, seats};
use crate::exchange::{Lane, Lanes};

/// What one subtask starts with, that no other shares.
pub(crate) struct Assignment {
    pub id: SubtaskId,
    /// For each operator of its chain.
    states: Vec<Option<SubtaskState>>,
    seat: Option<Seat>,
    resets_watermarks: bool,
}

/// Takes the subtasks' parts out of `restored`, which is by index in the graph, or empty.
pub(crate) fn assign(
    deployment: &Deployment,
    blueprint: &Blueprint,
    restored: &mut [OperatorState],
    resets_watermarks: bool,
) -> Vec<Assignment> {
    let mut seats = seats::by_source(&deployment.plan, blueprint);
    let assignment = |id: SubtaskId| {
        let operators = &deployment.plan.tasks[id.task].operators;
        let states = operators.iter().map(|operator| {
            let state = restored.get_mut(*operator).filter(|state| state.restored)?;
            Some(std::mem::take(&mut state.subtasks[id.index]))
        });
        let seat = seats.get_mut(&operators[0]).and_then(Vec::pop);
        Assignment { id, states: states.collect(), seat, resets_watermarks }
    };
    deployment.subtasks().map(assignment).collect()
}

/// The edge of each input channel of a subtask, in order.
pub(super) fn channels(plan: &Plan, id: SubtaskId) -> impl Iterator<Item = usize> {
    let inputs = plan.operator(plan.tasks[id.task].operators[0]).inputs.iter();
    inputs.flat_map(move |edge| plan.producers(*edge, id.index).map(|_| *edge))
}

impl Deployment {
    /// The chain's placement, and every lane out of it.
    pub fn place(
        &self,
        blueprint: &Blueprint,
        assignment: Assignment,
        pace: Pace,
    ) -> (Placement, Vec<Lane>) {
        let Assignment { id, states, seat, resets_watermarks } = assignment;
        let mut all_lanes = Vec::new();
        let operators = self.plan.tasks[id.task].operators.iter();
        let members = operators.zip(states).map(|(index, state)| {
            let operator = self.plan.operator(*index);
            let mut subtask = Subtask::new(id.index, operator.parallelism);
            subtask.operator.clone_from(&operator.name);
            subtask.job.clone_from(&self.job_id);
            subtask.attempt.clone_from(&self.attempt);
            subtask.checkpointing = self.checkpointing;
            let edges = operator.outputs.iter().map(|edge| {
                let exit = (!self.plan.edges[*edge].chained).then(|| {
                    let lanes = self.lanes(*edge, id.index);
                    all_lanes.extend_from_slice(&lanes);
                    let writer = Box::new(Lanes::new(lanes));
                    Exit { partitioning: Partitioning::of(&self.plan, *edge), writer }
                });
                (*edge, self.edges[*edge][id.index].clone(), exit)
            });
            MemberPlacement {
                operator: *index,
                subtask,
                key_groups: operator.key_groups as u32,
                state,
                lineage: Lineage::of(&self.plan, blueprint, *index),
                meter: self.operators[*index][id.index].clone(),
                edges: edges.collect(),
            }
        });
        let placement = Placement {
            members: members.collect(),
            channels: channels(&self.plan, id).collect(),
            pace,
            seat,
            cancelled: self.cancelled.clone(),
            resets_watermarks,
        };
        (placement, all_lanes)
    }

    fn lanes(&self, edge: usize, producer: usize) -> Vec<Lane> {
        let plan = &*self.plan;
        let consumer = plan.operator(plan.edges[edge].to);
        let lane = |index| {
            let earlier = consumer.inputs.iter().take_while(|other| **other != edge);
            let first: usize = earlier.map(|other| plan.producers(*other, index).len()).sum();
            Lane {
                inbox: self.inbox(SubtaskId { task: consumer.task, index }).clone(),
                channel: first + producer - plan.producers(edge, index).start,
            }
        };
        plan.consumers(edge, producer).map(lane).collect()
    }
}
