//! An operator's meters, added up.

use std::time::Duration;

use super::OperatorMeter;

/// What one operator has done, over all its subtasks.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "they are the meter's")]
pub struct OperatorTotals {
    pub records_in: u64,
    pub records_out: u64,
    pub late_records: u64,
    pub future_records: u64,
    pub bad_records: u64,
    pub own_time: Duration,
}

impl OperatorTotals {
    /// Adds one subtask's counts.
    pub fn add(&mut self, meter: &OperatorMeter) {
        self.records_in += meter.records_in.get();
        self.records_out += meter.records_out.get();
        self.late_records += meter.late_records.get();
        self.future_records += meter.future_records.get();
        self.bad_records += meter.bad_records.get();
        self.own_time += Duration::from_nanos(meter.own.total.get());
    }
}
