//! A vertex's metrics: which to ask for, and how to find one among them.
//!
//! An id is `SUBTASK.NAME` for the task and `SUBTASK.OPERATOR.NAME` for one of its operators.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::answers::{Metric, Vertex};
use crate::metric_id::id_part;

/// The ends of the ids that a picture needs.
const WANTED: [&str; 31] = [
    "numRecordsIn",
    "numRecordsOut",
    "numRecordsInPerSecond",
    "numRecordsOutPerSecond",
    "busyTimeMsPerSecond",
    "idleTimeMsPerSecond",
    "backPressuredTimeMsPerSecond",
    "accumulateBusyTimeMs",
    "accumulateIdleTimeMs",
    "accumulateBackPressuredTimeMs",
    "currentInputWatermark",
    "currentOutputWatermark",
    "currentWatermark",
    "watermarkLag",
    "sourceIdleTime",
    "pendingRecords",
    "numLateRecords",
    "numLateRecordsDropped",
    "numFutureRecords",
    "numRecordsInErrors",
    "checkpointStartDelayNanos",
    "checkpointAlignmentTime",
    "ownTimeMsPerSecond",
    "accumulateOwnTimeMs",
    "numKeys",
    "stateMemoryBytes",
    "stateDiskBytes",
    "numStateReads",
    "numStateDiskReads",
    "stateHitRate",
    "statePinned",
];
/// Flink refuses a request line of over 4096 bytes, which also holds the path and any proxy's prefix.
const LONGEST_QUERY: usize = 3500;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
/// Flink's rates are means over this long, so they read low in a younger task.
const METER_MS: u64 = 60_000;

/// The values of `get=` that ask for the wanted ones of these ids.
pub(super) fn queries<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut queries = Vec::<String>::new();
    for id in ids.filter(|id| id.rsplit('.').next().is_some_and(|name| WANTED.contains(&name))) {
        let id = utf8_percent_encode(id, ESCAPED).to_string();
        match queries.last_mut() {
            Some(query) if query.len() + id.len() < LONGEST_QUERY => *query += &format!(",{id}"),
            _ => queries.push(id),
        }
    }
    queries
}

/// Values by id. They are text, as a watermark has more digits than a float.
#[derive(Default)]
pub(super) struct Metrics(BTreeMap<String, String>);

impl FromIterator<Metric> for Metrics {
    fn from_iter<I: IntoIterator<Item = Metric>>(metrics: I) -> Self {
        Self(metrics.into_iter().map(|metric| (metric.id, metric.value)).collect())
    }
}

impl Metrics {
    pub fn of(&self, subtask: usize) -> Scope<'_> {
        Scope { metrics: self, prefix: format!("{subtask}.") }
    }
}

/// The metrics of one subtask, or of one operator in it.
pub(super) struct Scope<'a> {
    metrics: &'a Metrics,
    prefix: String,
}

impl<'a> Scope<'a> {
    /// Operators of one name share their metrics.
    pub fn operator(&self, name: &str) -> Self {
        Self { metrics: self.metrics, prefix: format!("{}{}.", self.prefix, id_part(name)) }
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        self.metrics.0.get(&format!("{}{name}", self.prefix)).map(String::as_str)
    }

    /// Absent also where Flink says `NaN`.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.text(name)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn count(&self, name: &str) -> Option<u64> {
        self.number(name).map(|number| number as u64)
    }

    pub fn watermark(&self, name: &str) -> Option<i64> {
        parse_watermark(self.text(name)?)
    }

    /// The rate of a counter in a subtask of this age.
    pub fn rate(&self, counter: &str, age_ms: u64) -> f64 {
        let rate = match age_ms {
            1..METER_MS => self.number(counter).map(|count| count * 1000.0 / age_ms as f64),
            _ => self.number(&format!("{counter}PerSecond")),
        };
        rate.unwrap_or(0.0)
    }

    /// A source on the old interface runs a loop of its own, which Flink cannot time.
    pub fn is_legacy_source(&self) -> bool {
        self.text("busyTimeMsPerSecond") == Some("NaN")
    }

    /// How long a subtask had run when its metrics were gathered. Absent if it has none.
    pub fn age_ms(&self, vertex: &Vertex) -> Option<u64> {
        self.text("numRecordsIn")?;
        let totals =
            ["accumulateBusyTimeMs", "accumulateIdleTimeMs", "accumulateBackPressuredTimeMs"];
        let timed =
            totals.iter().try_fold(0, |sum: u64, name| Some(sum.saturating_add(self.count(name)?)));
        timed.or(u64::try_from(vertex.duration).ok())
    }

    /// The names and watermarks of a source operator's splits.
    pub fn splits(&self) -> impl Iterator<Item = (&'a str, Option<i64>)> + use<'a> {
        let prefix = format!("{}split.", self.prefix);
        let from_there = self.metrics.0.range(prefix.clone()..);
        let splits =
            from_there.map_while(move |(id, value)| Some((id.strip_prefix(&prefix)?, value)));
        splits.filter_map(|(id, value)| {
            Some((id.strip_suffix(".watermark.currentWatermark")?, parse_watermark(value)))
        })
    }
}

fn parse_watermark(text: &str) -> Option<i64> {
    text.parse().ok().filter(|&time| time != i64::MIN)
}
