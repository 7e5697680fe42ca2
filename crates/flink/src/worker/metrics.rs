//! Sends metrics to `WorkerMetrics.java`, and requests for ticks, from a thread of its own so that
//! a busy chain does not delay them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use chainring_chain::meter::{EdgeMeter, OperatorMeter};
use serde_json::{Value, json};

use super::connection::Connection;
use crate::protocol::Notice;
use crate::totals;

const INTERVAL: Duration = Duration::from_millis(500);

/// Rates cover this many reports: 10 s, as in the embedded host.
const RATE_REPORTS: usize = 20;

#[derive(Clone, Default)]
pub(super) struct MetricsReporter {
    /// Each member's name and meter.
    pub operators: Vec<(String, Arc<OperatorMeter>)>,
    /// Of the edges that leave the task.
    pub outgoing_edges: Vec<Arc<EdgeMeter>>,
    /// The bytes that this worker may hold.
    pub budget: usize,
    /// The members' counts at earlier reports.
    history: VecDeque<(Instant, Vec<Counts>)>,
}

/// The counts of an operator that are shown as rates.
#[derive(Clone, Copy)]
struct Counts {
    own_nanos: u64,
    reads: u64,
    disk_reads: u64,
}

impl Counts {
    fn of(meter: &OperatorMeter) -> Self {
        Self {
            own_nanos: meter.own.total.get(),
            reads: meter.state_reads.get(),
            disk_reads: meter.state_disk_reads.get(),
        }
    }

    /// Absent if nothing was read since `earlier`.
    fn hit_rate(self, earlier: Self) -> Option<f64> {
        let reads = self.reads.saturating_sub(earlier.reads);
        let misses = self.disk_reads.saturating_sub(earlier.disk_reads);
        (reads > 0).then(|| reads.saturating_sub(misses) as f64 / reads as f64)
    }
}

impl MetricsReporter {
    /// Starts the thread that sends `Wake` and `Metrics` for as long as the task listens.
    pub fn spawn(mut self, connection: &Connection) -> io::Result<()> {
        let (ticks, notices) = (connection.ticks.clone(), connection.notices.clone());
        let body = move || -> io::Result<()> {
            loop {
                notices.send([Notice::Metrics { json: &self.report() }])?;
                let next_report = Instant::now() + INTERVAL;
                while Instant::now() < next_report && ticks.is_due_before(next_report) {
                    notices.send([Notice::Wake])?;
                }
            }
        };
        thread::Builder::new().name("chainring-notices".into()).spawn(body).map(drop)
    }

    /// The meters as JSON.
    pub fn report(&mut self) -> String {
        if self.history.len() > RATE_REPORTS {
            self.history.pop_front();
        }
        let counts = self.operators.iter().map(|(_, meter)| Counts::of(meter));
        self.history.push_back((Instant::now(), counts.collect()));
        let [(then, before), (now, after)] =
            [0, self.history.len() - 1].map(|at| &self.history[at]);
        let seconds = (*now - *then).max(INTERVAL).as_secs_f64();

        let operators = self.operators.iter().enumerate().map(|(at, (_, meter))| {
            let own_ms = (after[at].own_nanos - before[at].own_nanos) as f64 / 1e6;
            of_operator(meter, own_ms / seconds, after[at].hit_rate(before[at]), self.budget)
        });
        let totals = self.operators.iter().flat_map(|(name, it)| totals::accumulators(name, it));
        let report = json!({
            "sent": self.outgoing_edges.iter().map(|edge| edge.records.get()).sum::<u64>(),
            "operators": operators.collect::<Vec<_>>(),
            "totals": totals.collect::<BTreeMap<_, _>>(),
        });
        report.to_string()
    }
}

fn of_operator(
    meter: &OperatorMeter,
    own_ms_per_second: f64,
    hit_rate: Option<f64>,
    budget: usize,
) -> Value {
    let own = &meter.own_metrics;
    let counters = own.counters.all().into_iter().map(|(name, it)| (name, json!(it.get())));
    let gauges = own.gauges.all().into_iter().map(|(name, it)| (name, json!(it.get())));
    let mut report = json!({
        "recordsIn": meter.records_in.get(),
        "recordsOut": meter.records_out.get(),
        "badRecords": meter.bad_records.get(),
        "watermark": meter.watermark_out.get(),
        "idle": meter.idle.load(Relaxed),
        "gauges": {
            "ownTimeMsPerSecond": own_ms_per_second,
            "accumulateOwnTimeMs": meter.own.total.get() / 1_000_000,
            "numLateRecordsDropped": meter.dropped_records.get(),
            "numLateRecords": meter.late_records.get(),
            "numFutureRecords": meter.future_records.get(),
            "numKeys": meter.keys.get(),
        },
        "own": counters.chain(gauges).collect::<BTreeMap<_, _>>(),
    });
    // Gauges that would always be 0 are not worth their room in Flink's metric store.
    if meter.state_reads.get() + meter.state_memory_bytes.get() + meter.state_disk_bytes.get() > 0 {
        let gauges = &mut report["gauges"];
        gauges["memoryBudget"] = json!(budget);
        gauges["stateMemoryBytes"] = json!(meter.state_memory_bytes.get());
        gauges["stateDiskBytes"] = json!(meter.state_disk_bytes.get());
        gauges["numStateReads"] = json!(meter.state_reads.get());
        gauges["numStateDiskReads"] = json!(meter.state_disk_reads.get());
        gauges["stateHitRate"] = json!(hit_rate);
        gauges["statePinned"] = json!(u8::from(meter.state_is_pinned.load(Relaxed)));
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_is_reported_once_there_is_any_with_its_recent_hit_rate() {
        let meter = Arc::<OperatorMeter>::default();
        let operators = vec![("profile".to_owned(), meter.clone())];
        let mut reporter = MetricsReporter { operators, ..MetricsReporter::default() };
        let mut gauges = || {
            serde_json::from_str::<Value>(&reporter.report()).unwrap()["operators"][0]["gauges"]
                .take()
        };
        assert_eq!(gauges().get("stateDiskBytes"), None);

        meter.state_disk_bytes.set(5000);
        meter.state_reads.set(100);
        meter.state_disk_reads.set(25);
        let busy = gauges();
        assert_eq!((&busy["stateDiskBytes"], &busy["stateHitRate"]), (&json!(5000), &json!(0.75)));

        (0..RATE_REPORTS).for_each(|_| drop(gauges()));
        assert_eq!(gauges().get("stateHitRate"), Some(&Value::Null));
    }
}
