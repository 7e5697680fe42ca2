//! A picture as named metrics, for Flink's metric routes and for Prometheus alike.
//!
//! Where Flink has a metric, its name and unit are Flink's. The others are named in the same style.

use std::fmt;

use crate::Picture;
use crate::facts::{Activity, CheckpointKind, CheckpointStatus, JobState};
use crate::picture::{KeyedState, Operator, OperatorFigures, OwnTime, Task, UserMetric};

pub(super) struct Metric<'a> {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    /// For a metric that exists several times in its scope, what tells them apart: `("split", "a.csv")`.
    pub group: Option<(&'static str, &'a str)>,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Counter,
    /// A counter that is part of the job's state, and so goes on from a restore by itself.
    RestoredCounter,
    Gauge,
}

/// Whole numbers stay whole, since a watermark does not fit a float.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Whole(i64),
    Real(f64),
}

impl Value {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Whole(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Whole(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

/// Flink's value for a watermark that has not come yet.
const NO_WATERMARK: i64 = i64::MIN;

#[derive(Default)]
struct List<'a> {
    metrics: Vec<Metric<'a>>,
    group: Option<(&'static str, &'a str)>,
}

impl List<'_> {
    fn counter(&mut self, name: &'static str, value: u64, help: &'static str) {
        self.metrics.push(Metric {
            name,
            kind: Kind::Counter,
            help,
            group: self.group,
            value: value.into(),
        });
    }

    fn restored_counter(&mut self, name: &'static str, value: u64, help: &'static str) {
        self.counter(name, value, help);
        self.metrics.last_mut().expect("it was just added").kind = Kind::RestoredCounter;
    }

    fn gauge(&mut self, name: &'static str, value: impl Into<Value>, help: &'static str) {
        self.metrics.push(Metric {
            name,
            kind: Kind::Gauge,
            help,
            group: self.group,
            value: value.into(),
        });
    }

    fn gauge_if(
        &mut self,
        name: &'static str,
        value: Option<impl Into<Value>>,
        help: &'static str,
    ) {
        if let Some(value) = value {
            self.gauge(name, value, help);
        }
    }
}

fn ms_per_second(fraction: f64) -> f64 {
    fraction * 1000.0
}

#[rustfmt::skip]
pub(super) fn of_job(picture: &Picture) -> Vec<Metric<'_>> {
    let (mut list, counts) = (List::default(), picture.checkpoints.counts);
    let uptime = if picture.job.state == JobState::Running { picture.uptime_ms } else { 0 };
    let since_checkpoint = picture.time_ms - picture.checkpoints.last_completed_time_ms.unwrap_or(picture.job.start_time_ms);
    let last = picture.checkpoints.recent.iter()
        .find(|it| it.status == CheckpointStatus::Completed && it.kind == CheckpointKind::Checkpoint);

    list.gauge("uptime", uptime, "Milliseconds since the last start, restart or re-plan; 0 unless running");
    list.counter("numRestarts", picture.job.restarts, "Restarts after a failure");
    list.counter("numReplans", picture.job.replans, "Re-plans that have taken effect");
    list.counter(SOURCE_RECORDS, source_records(picture), "Records from all sources");
    list.gauge("standby", u64::from(picture.job.activity == Some(Activity::StandingBy)), "1 while it waits for the checkpoint directory");
    list.gauge("stalled", u64::from(picture.job.stall.is_some()), "1 while something has hung");
    list.gauge("numFindings", picture.findings.len() as u64, "Findings of the doctor");
    list.gauge_if("availableCores", picture.machine.map(|it| it.cores as u64), "Cores that the process may use");
    list.gauge_if("usedCores", picture.machine.map(|it| it.used_cores), "Cores that the process keeps busy");
    list.gauge_if("memoryBudget", picture.machine.map(|it| it.memory_budget as u64), "Bytes of the memory budget");
    list.gauge_if("usedMemory", picture.machine.map(|it| it.used_memory as u64), "Bytes that count against the memory budget");
    list.gauge_if("residentMemory", picture.machine.and_then(|it| it.resident_memory), "Bytes of the process in physical memory");
    list.gauge_if("openFiles", picture.machine.and_then(|it| it.open_files), "File descriptors of the process");
    list.gauge_if("maxOpenFiles", picture.machine.and_then(|it| it.max_open_files), "How many file descriptors it may have");
    list.gauge_if("lastCheckpointAge", picture.checkpoints.settings.map(|_| since_checkpoint.max(0)), "Milliseconds since the last checkpoint, or since the start");
    list.counter("totalNumberOfCheckpoints", counts.total(), "Checkpoints triggered");
    list.counter("numberOfCompletedCheckpoints", counts.completed, "Checkpoints completed");
    list.counter("numberOfFailedCheckpoints", counts.failed, "Checkpoints failed");
    list.gauge("numberOfInProgressCheckpoints", counts.in_progress, "Checkpoints under way");
    list.gauge_if("lastCompletedCheckpointId", last.map(|it| it.id), "The last checkpoint's id");
    list.gauge_if("lastCheckpointDuration", last.map(|it| it.duration_ms), "The last checkpoint's milliseconds");
    list.gauge_if("lastCheckpointSize", last.map(|it| it.written_bytes), "Bytes that the last checkpoint wrote");
    list.gauge_if("lastCheckpointFullSize", last.map(|it| it.bytes), "The last checkpoint's bytes, with those that it shares with earlier ones");
    list.gauge_if("lastCheckpointCompletedTimestamp", last.map(|it| it.end_time_ms()), "When the last checkpoint completed");
    list.gauge_if("lastCheckpointRestoreTimestamp", picture.checkpoints.restored.as_ref().map(|it| it.time_ms), "When state was last restored");
    if let Some(it) = picture.machine.map(|it| it.memory_users) {
        for (user, bytes) in [("state", it.state), ("channels", it.channels), ("sources", it.sources), ("sinks", it.sinks)] {
            list.group = Some(("memory", user));
            list.gauge("used", bytes as u64, "Bytes of the memory budget that one of its users has");
        }
    }
    list.metrics
}

/// The one counter of the job that is of a generation.
pub(super) const SOURCE_RECORDS: &str = "numSourceRecords";

pub(super) fn source_records(picture: &Picture) -> u64 {
    picture.operators.iter().filter(|it| it.traits.source).map(|it| it.total.records_out).sum()
}

#[rustfmt::skip]
pub(super) fn of_task<'a>(picture: &'a Picture, task: &Task, subtask: usize) -> Vec<Metric<'a>> {
    let mut list = List::default();
    let Some(figures) = task.subtasks.get(subtask) else { return list.metrics };
    let snapshot = picture.checkpoints.last_completed()
        .and_then(|last| last.subtasks.iter().find(|it| it.task == task.name && it.subtask == subtask));

    list.counter("numRecordsIn", figures.records_in, "Records read from exchanges");
    list.counter("numRecordsOut", figures.records_out, "Records written to exchanges");
    list.gauge("numRecordsInPerSecond", figures.records_in_per_s, "Rate of records read from exchanges");
    list.gauge("numRecordsOutPerSecond", figures.records_out_per_s, "Rate of records written to exchanges");
    list.gauge_if("busyTimeMsPerSecond", figures.busy.map(ms_per_second), "Time neither idle nor backpressured");
    list.gauge("idleTimeMsPerSecond", ms_per_second(figures.idle).round() as u64, "Time with nothing to read");
    list.gauge("backPressuredTimeMsPerSecond", ms_per_second(figures.backpressured).round() as u64, "Time blocked on a full output");
    list.counter("accumulateBusyTimeMs", figures.busy_ms, "All time neither idle nor backpressured");
    list.counter("accumulateIdleTimeMs", figures.idle_ms, "All time with nothing to read");
    list.counter("accumulateBackPressuredTimeMs", figures.backpressured_ms, "All time blocked on a full output");
    list.gauge_if("cpuTimeMsPerSecond", figures.cpu.map(ms_per_second), "Time on a core");
    list.gauge_if("runQueueTimeMsPerSecond", figures.run_queue.map(ms_per_second), "Time waiting for a core");
    list.gauge_if("inputQueueUsage", figures.queue_fill, "How full the input is, from 0 to 1");
    list.gauge_if("latencyMs_median", figures.latency_ms.map(|it| it.p50), "Median time from a source to here");
    list.gauge_if("latencyMs_p99", figures.latency_ms.map(|it| it.p99), "99th percentile of time from a source to here");
    list.gauge_if("currentInputWatermark", input_watermark(picture, task, subtask), "The last watermark received");
    list.gauge_if("checkpointStartDelayNanos", snapshot.map(|it| it.start_delay_nanos), "From the last checkpoint's trigger to its first barrier");
    list.gauge_if("checkpointAlignmentTime", snapshot.map(|it| it.alignment_nanos), "Nanoseconds from the last checkpoint's first barrier to its last");
    list.metrics
}

/// Absent for a source task, which has no input.
pub(super) fn input_watermark(picture: &Picture, task: &Task, subtask: usize) -> Option<i64> {
    let head = picture.operators_of(task).next().filter(|head| !head.traits.source)?;
    Some(head.subtasks.get(subtask)?.input_watermark.unwrap_or(NO_WATERMARK))
}

#[rustfmt::skip]
pub(super) fn of_operator(picture: &Picture, index: usize, subtask: usize) -> Vec<Metric<'_>> {
    let (mut list, operator) = (List::default(), &picture.operators[index]);
    let Some(figures) = operator.subtasks.get(subtask) else { return list.metrics };
    let hot_keys = picture.edges.iter().filter(|edge| edge.to == index).flat_map(|edge| &edge.hot_keys);
    let hottest = hot_keys.filter(|hot| hot.subtask == subtask).map(|hot| hot.share).reduce(f64::max);
    let snapshot = picture.checkpoints.last_completed()
        .and_then(|last| last.parts_of(&operator.id).find(|(it, _)| it.subtask == subtask))
        .map(|(_, part)| part);

    list.counter("numRecordsIn", figures.records_in, "Records taken in");
    list.counter("numRecordsOut", figures.records_out, "Records handed on");
    list.gauge("numRecordsInPerSecond", figures.records_in_per_s, "Rate of records taken in");
    list.gauge("numRecordsOutPerSecond", figures.records_out_per_s, "Rate of records handed on");
    list.restored_counter("numLateRecordsDropped", figures.dropped_records, "Records dropped for coming too late");
    list.restored_counter("numLateRecords", figures.late_records, "Records that came too late, dropped or set aside");
    list.counter("numFutureRecords", figures.future_records, "Records too far in the future to move the watermark");
    list.counter("numRecordsInErrors", figures.bad_records, "Records set aside as bad");
    list.gauge_if("pendingRecords", figures.pending_records, "Records that wait to be read by a source");
    list.gauge_if("commitDelay", figures.commit_delay_ms, "Milliseconds that a sink's oldest output has waited for its commit");
    list.gauge_if("numKeys", figures.keys, "Keys that have state");
    list.gauge_if("hottestKeyShare", hottest, "The part of an input's records that has this subtask's hottest key");
    list.gauge_if("stateSize", figures.state_bytes, "Bytes of state in the last checkpoint");
    list.gauge_if("checkpointSyncTimeNanos", snapshot.map(|it| it.sync_nanos), "How long the last snapshot stopped records");
    list.gauge_if("checkpointAsyncTimeNanos", snapshot.map(|it| it.async_nanos), "How long the last snapshot was written in the background");
    if let Some(time) = figures.time {
        add_own_time(&mut list, time);
    }
    if let Some(state) = figures.state {
        add_state(&mut list, state);
    }
    add_watermarks(&mut list, operator, figures, subtask);
    add_user_metrics(&mut list, figures);
    list.metrics
}

#[rustfmt::skip]
fn add_own_time(list: &mut List, time: OwnTime) {
    list.gauge("ownTimeMsPerSecond", ms_per_second(time.busy), "Time in this operator alone");
    list.gauge("computingTimeMsPerSecond", ms_per_second(time.computing), "Own time on a core");
    list.gauge("waitingTimeMsPerSecond", ms_per_second(time.waiting), "Own time blocked in a call");
    list.gauge("runQueueTimeMsPerSecond", ms_per_second(time.run_queue), "Own time waiting for a core");
    list.counter("accumulateOwnTimeMs", time.total_ms, "All time in this operator alone");
}

#[rustfmt::skip]
fn add_state(list: &mut List, state: KeyedState) {
    list.gauge("stateMemoryBytes", state.memory_bytes, "Estimated bytes of keyed state in memory");
    list.gauge("stateDiskBytes", state.disk_bytes, "Bytes of keyed state on disk, obsolete rows included");
    list.counter("numStateReads", state.reads, "Keys looked up");
    list.counter("numStateDiskReads", state.disk_reads, "Keys that had to be loaded from disk");
    list.gauge_if("stateHitRate", state.hit_rate, "The part of the keys looked up that needed no disk");
    list.gauge("statePinned", u64::from(state.pinned), "1 if state is over its share of the budget and cannot be spilled");
}

#[rustfmt::skip]
fn add_watermarks<'a>(list: &mut List<'a>, operator: &'a Operator, figures: &OperatorFigures, subtask: usize) {
    let input = (!operator.traits.source).then_some(figures.input_watermark.unwrap_or(NO_WATERMARK));
    // Only an operator that depends on event time can be stalled by it.
    let still = figures.watermark_still_ms.filter(|_| operator.traits.event_time && !figures.idle);
    list.gauge_if("currentInputWatermark", input, "The watermark in force");
    list.gauge("currentOutputWatermark", figures.output_watermark.unwrap_or(NO_WATERMARK), "The last watermark sent");
    list.gauge_if("watermarkLag", figures.watermark_lag_ms, "Milliseconds that the watermark is behind the wall clock");
    list.gauge_if("watermarkStillTimeMs", still, "How long the watermark has not moved");
    for split in operator.splits.iter().filter(|split| split.subtask == subtask) {
        list.group = Some(("split", &split.name));
        list.gauge("watermark.currentWatermark", split.watermark.unwrap_or(NO_WATERMARK), "A split's watermark");
        list.gauge_if("watermark.lag", split.watermark_lag_ms, "Milliseconds that a split's watermark is behind the wall clock");
    }
}

fn add_user_metrics<'a>(list: &mut List<'a>, figures: &'a OperatorFigures) {
    for (name, metric) in &figures.user_metrics {
        list.group = Some(("user", name));
        match *metric {
            UserMetric::Counter { value, .. } => {
                list.counter("counter", value, "A counter of the job's own")
            }
            UserMetric::Gauge { value } => {
                list.gauge_if("gauge", value, "A gauge of the job's own")
            }
            UserMetric::Histogram(values) => {
                list.counter(
                    "histogram_size",
                    values.count,
                    "Values in a histogram of the job's own",
                );
                list.gauge(
                    "histogram_median",
                    values.p50,
                    "The median of a histogram of the job's own",
                );
                list.gauge(
                    "histogram_p99",
                    values.p99,
                    "The 99th percentile of a histogram of the job's own",
                );
            }
        }
    }
}
