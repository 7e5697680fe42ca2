//! Operator counters that reach the client as Flink accumulators, summed over subtasks.

use std::time::Duration;

use chainring_chain::meter::{OperatorMeter, OperatorTotals};

const NAMES: [&str; 6] =
    ["recordsIn", "recordsOut", "lateRecords", "futureRecords", "badRecords", "ownTimeNanos"];

/// What one operator has done since its subtasks last started.
pub(crate) fn read(operator: &str, accumulator: impl Fn(&str) -> u64) -> OperatorTotals {
    let [records_in, records_out, late_records, future_records, bad_records, nanos] =
        names(operator).map(|name| accumulator(&name));
    let own_time = Duration::from_nanos(nanos);
    OperatorTotals { records_in, records_out, late_records, future_records, bad_records, own_time }
}

/// An operator's accumulators. They include the user's counters, since Flink's metrics are gone
/// once the job ends.
pub(crate) fn accumulators(operator: &str, meter: &OperatorMeter) -> Vec<(String, i64)> {
    let OperatorMeter {
        records_in,
        records_out,
        late_records,
        future_records,
        bad_records,
        own,
        ..
    } = meter;
    let counts = [records_in, records_out, late_records, future_records, bad_records, &own.total];
    let ours = names(operator).into_iter().zip(counts.map(|count| count.get()));
    let counters = meter.own_metrics.counters.all().into_iter();
    let users = counters.map(|(name, it)| (format!("{operator}.user.{name}"), it.get()));
    // Java has no unsigned numbers.
    ours.chain(users).map(|(name, count)| (name, count as i64)).collect()
}

fn names(operator: &str) -> [String; 6] {
    NAMES.map(|name| format!("{operator}.{name}"))
}
