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
    /// The members' own times at earlier reports.
    history: VecDeque<(Instant, Vec<u64>)>,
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
        let own_times = self.operators.iter().map(|(_, meter)| meter.own.total.get());
        self.history.push_back((Instant::now(), own_times.collect()));
        let [(then, before), (now, after)] =
            [0, self.history.len() - 1].map(|at| &self.history[at]);
        let seconds = (*now - *then).max(INTERVAL).as_secs_f64();

        let operators = self.operators.iter().enumerate().map(|(at, (_, meter))| {
            of_operator(meter, (after[at] - before[at]) as f64 / 1e6 / seconds)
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

fn of_operator(meter: &OperatorMeter, own_ms_per_second: f64) -> Value {
    let own = &meter.own_metrics;
    let counters = own.counters.all().into_iter().map(|(name, it)| (name, json!(it.get())));
    let gauges = own.gauges.all().into_iter().map(|(name, it)| (name, json!(it.get())));
    json!({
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
    })
}
