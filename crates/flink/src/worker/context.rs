//! A worker's fixed context, and how it builds the placement of its operators.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::meter::{EdgeMeter, OperatorMeter};
use chainring_chain::{Blueprint, Failure, MemberPlacement, Permanent};
use chainring_plan::Plan;
use chainring_store::{Spill, SubtaskState};

use super::Assignment;
use super::connection::Connection;
use super::fault::{Fault, Result};
use super::metrics::MetricsReporter;
use super::outputs::Outputs;
use crate::protocol::{Request, Statement, ToWorker};
use crate::state::Restore;

/// What a session works with, and never changes.
#[derive(Clone, Copy)]
pub(super) struct TaskContext<'a> {
    pub plan: &'a Plan,
    pub blueprint: &'a Blueprint,
    pub assignment: &'a Assignment,
    pub connection: &'a Connection,
}

impl TaskContext<'_> {
    /// The state of each operator that has any, from the statements before `Open`.
    pub fn read_states(
        &self,
        requests: &mut impl Read,
        spill: &Arc<Spill>,
    ) -> Result<HashMap<usize, SubtaskState>> {
        let (plan, mut restores) = (self.plan, BTreeMap::new());
        let refusal =
            |index, cause| Failure::new(plan.operator(index), Permanent::new(cause).into());
        // The task reads no reply before it has sent all, so a refusal waits for that.
        let mut outcome = Ok(());
        loop {
            match ToWorker::read(requests)? {
                ToWorker::Statement(Statement::Restore { operator, part }) => {
                    let begin = || {
                        Restore::new(
                            plan,
                            plan.operator(operator),
                            self.assignment.parallelism,
                            spill,
                        )
                    };
                    let restore = restores.entry(operator).or_insert_with(begin);
                    outcome = outcome
                        .and_then(|()| restore.add(part).map_err(|it| refusal(operator, it)));
                }
                ToWorker::Request(Request::Open) => break outcome?,
                _ => return Err(Fault::unexpected("anything but state before `Open`")),
            }
        }
        let finish = |(index, it): (_, Restore<'_>)| {
            Ok((index, it.finish(self.assignment.subtask).map_err(|it| refusal(index, it))?))
        };
        restores.into_iter().map(finish).collect()
    }

    /// Places one operator, and adds its meters to `metrics`.
    pub fn place(
        &self,
        index: usize,
        state: Option<SubtaskState>,
        outputs: &Rc<Outputs>,
        metrics: &mut MetricsReporter,
    ) -> MemberPlacement {
        let (operator, assignment) = (self.plan.operator(index), self.assignment);
        // Flink may restart one subtask and not the others, so each gets a job name of its own.
        // With a shared name, a restarted sink would clean up the others' pending output as if it
        // were left from an earlier attempt.
        let job = format!("{}o{index}s{}", assignment.job_id, assignment.subtask);
        let meter = Arc::<OperatorMeter>::default();
        metrics.operators.push((operator.name.clone(), meter.clone()));
        let edges = operator.outputs.iter().map(|&edge| {
            let (meter, writer) = (Arc::<EdgeMeter>::default(), outputs.writer(edge));
            metrics.outgoing_edges.extend(writer.is_some().then(|| meter.clone()));
            (meter, writer)
        });
        MemberPlacement { operator: index, job, state, meter, edges: edges.collect() }
    }
}
