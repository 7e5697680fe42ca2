//! Counts over a job's whole life in this process.

use std::collections::BTreeMap;
use std::time::Duration;

use chainring_chain::meter::OperatorTotals;

use crate::deployment::Deployment;

/// Counts over all subtasks and generations. Records that a restart read again count twice,
/// but not as late.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Since the start, or from the start to the end.
    pub elapsed: Duration,
    /// Restarts after a failure.
    pub restarts: u64,
    /// Checkpoints and savepoints completed.
    pub checkpoints: u64,
    /// By index in the graph.
    pub operators: BTreeMap<usize, OperatorTotals>,
    /// By index in the graph.
    pub edges: BTreeMap<usize, EdgeTotals>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EdgeTotals {
    pub records: u64,
    pub sending_time: Duration,
}

impl Totals {
    pub(crate) fn add(&mut self, deployment: &Deployment) {
        for (operator, meters) in deployment.operators.iter().enumerate() {
            let totals = self.operators.entry(operator).or_default();
            // The count of late records is state, so each generation's includes the earlier ones'.
            let late_before = std::mem::take(&mut totals.late_records);
            meters.iter().for_each(|meter| totals.add(meter));
            totals.late_records = totals.late_records.max(late_before);
        }
        for (edge, meters) in deployment.edges.iter().enumerate() {
            let totals = self.edges.entry(edge).or_default();
            for meter in meters {
                totals.records += meter.records.get();
                totals.sending_time += Duration::from_nanos(meter.sending.total.get());
            }
        }
    }
}
