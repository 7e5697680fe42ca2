//! What a job has done.

use std::time::Duration;

use chainring_local::Totals;
use chainring_plan::{Plan, Role};

use crate::Outcome;

/// Exact counts and times for each operator, chained or not. It displays as a table.
///
/// They cover this process only. Records that a restart has read again count twice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The job's name.
    pub name: String,
    /// How it ended. None in a report taken through a [`Control`](crate::Control).
    pub outcome: Option<Outcome>,
    /// How long it has run.
    pub elapsed: Duration,
    /// Restarts after a failure.
    pub restarts: u64,
    /// Checkpoints and savepoints completed.
    pub checkpoints: u64,
    /// In the order in which they were declared.
    pub operators: Vec<OperatorReport>,
    /// In the order of their consumers.
    pub edges: Vec<EdgeReport>,
}

/// One operator, over all its subtasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorReport {
    /// Its name in the plan.
    pub name: String,
    /// Which task of the plan it is in, from 0.
    pub task: usize,
    /// How many subtasks run it.
    pub parallelism: usize,
    /// Records taken in. For a source, records read.
    pub records_in: u64,
    /// Records emitted, to all outputs. For a sink, records written.
    pub records_out: u64,
    /// Records that came too late for their window or join, also before the job was last resumed.
    pub late_records: u64,
    /// Records whose times were too far ahead of the clock to move the watermark.
    pub future_records: u64,
    /// Records that it rejected.
    pub bad_records: u64,
    /// Its own time, without operators downstream and without waiting for room.
    pub time: Duration,
    role: Role,
}

/// One stream between two operators.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EdgeReport {
    /// The producer's name.
    pub from: String,
    /// The consumer's name.
    pub to: String,
    /// Records sent. A broadcast record counts once.
    pub records: u64,
    /// Time spent partitioning and sending. Zero while it is chained.
    pub time: Duration,
}

impl Report {
    pub(crate) fn new(plan: &Plan, totals: &Totals, outcome: Option<Outcome>) -> Self {
        let operators = plan.operators().map(|operator| {
            let counts = totals.operators.get(&operator.index).copied().unwrap_or_default();
            OperatorReport {
                name: operator.name.clone(),
                task: operator.task,
                parallelism: operator.parallelism,
                records_in: counts.records_in,
                records_out: counts.records_out,
                late_records: counts.late_records,
                future_records: counts.future_records,
                bad_records: counts.bad_records,
                time: counts.own_time,
                role: operator.declared.role(),
            }
        });
        let edges = plan.edges.iter().enumerate().map(|(index, edge)| {
            let counts = totals.edges.get(&index).copied().unwrap_or_default();
            EdgeReport {
                from: plan.operator(edge.from).name.clone(),
                to: plan.operator(edge.to).name.clone(),
                records: counts.records,
                time: counts.sending_time,
            }
        });
        Self {
            name: plan.name.clone(),
            outcome,
            elapsed: totals.elapsed,
            restarts: totals.restarts,
            checkpoints: totals.checkpoints,
            operators: operators.collect(),
            edges: edges.collect(),
        }
    }

    /// The operator of this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorReport> {
        self.operators.iter().find(|operator| operator.name == name)
    }

    /// Records that all sources have read.
    pub fn records_read(&self) -> u64 {
        self.of_role(Role::Source).map(|source| source.records_in).sum()
    }

    /// Records that all sinks have written.
    pub fn records_written(&self) -> u64 {
        self.of_role(Role::Sink).map(|sink| sink.records_out).sum()
    }

    fn of_role(&self, role: Role) -> impl Iterator<Item = &OperatorReport> {
        self.operators.iter().filter(move |operator| operator.role == role)
    }
}
