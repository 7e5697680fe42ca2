//! Where a worker finds itself, and how its operators are placed there.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::meter::{EdgeMeter, OperatorMeter};
use chainring_chain::{Blueprint, Failure, MemberPlacement, Permanent};
use chainring_codec::SubtaskState;
use chainring_plan::Plan;

use super::Assignment;
use super::fault::{Fault, Result};
use super::figures::Figures;
use super::link::Link;
use super::outputs::Outputs;
use crate::frame::{Frame, Kind};
use crate::state;

/// What a session works with, and never changes.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub plan: &'a Plan,
    pub blueprint: &'a Blueprint,
    pub assignment: &'a Assignment,
    pub link: &'a Link,
}

impl Setting<'_> {
    /// The state of each operator that has any, from the statements before `Open`.
    pub fn read_states(&self, requests: &mut impl Read) -> Result<HashMap<usize, SubtaskState>> {
        let (mut states, mut in_flight) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let empty = || SubtaskState {
            droppable_fields: self.plan.settings.get(&chainring_plan::keys::DROP_FIELDS),
            ..SubtaskState::default()
        };
        loop {
            let frame = Frame::read(requests)?;
            match frame.kind {
                Kind::Open => break,
                Kind::InFlight => {
                    in_flight.entry(frame.subject).or_default().push(frame.body);
                    continue;
                }
                Kind::Item | Kind::Block | Kind::Shared => {}
                other => return Err(Fault::unexpected(other)),
            }
            let operator = self.plan.operator(frame.subject);
            let state = states.entry(operator.index).or_insert_with(empty);
            state::restore(self.plan, operator, self.assignment.parallelism, frame, state)
                .map_err(|cause| Failure::new(operator, Permanent::new(cause).into()))?;
        }
        for (operator, batches) in in_flight {
            states.entry(operator).or_insert_with(empty).in_flight = batches.into();
        }
        Ok(states)
    }

    /// Places one operator, and adds its meters to `figures`.
    pub fn place(
        &self,
        index: usize,
        state: Option<SubtaskState>,
        outputs: &Rc<Outputs>,
        figures: &mut Figures,
    ) -> MemberPlacement {
        let (operator, assignment) = (self.plan.operator(index), self.assignment);
        // Flink may restart one subtask and not its peers. If they shared a name, its sink would
        // take what they are writing for the garbage of an earlier attempt.
        let job = format!("{}o{index}s{}", assignment.job_id, assignment.subtask);
        let meter = Arc::<OperatorMeter>::default();
        figures.operators.push((operator.name.clone(), meter.clone()));
        let edges = operator.outputs.iter().map(|&edge| {
            let (meter, writer) = (Arc::<EdgeMeter>::default(), outputs.writer(edge));
            figures.exits.extend(writer.is_some().then(|| meter.clone()));
            (meter, writer)
        });
        MemberPlacement { operator: index, job, state, meter, edges: edges.collect() }
    }
}
