//! The figures of a Flink task and its operators, from their metrics.

use super::chain::ChainedOperator;
use super::metrics::Scope;
use crate::facts::OperatorTraits;
use crate::picture::{KeyedState, Operator, OperatorFigures, OwnTime, Split, TaskFigures, lag};

/// The span of Flink's `...TimeMsPerSecond`. Until one has passed, they call every subtask fully busy.
pub(super) const GAUGE_MS: u64 = 5000;

/// One subtask's metrics.
pub(super) struct Subtask<'a> {
    pub scope: Scope<'a>,
    pub age_ms: u64,
}

pub(super) fn operator(
    link: &ChainedOperator,
    traits: OperatorTraits,
    subtasks: &[Subtask],
    now: i64,
) -> Operator {
    let mut operator = Operator { name: link.name.clone(), traits, ..Operator::default() };
    for (index, Subtask { scope: task, age_ms }) in subtasks.iter().enumerate() {
        let own = task.operator(&link.name);
        // Use the task's metrics for a head's input, since its name may be mangled in metric ids.
        let input = if link.parent.is_none() { task } else { &own };
        let counted =
            |scope: &Scope, name| (scope.count(name).unwrap_or(0), scope.rate(name, *age_ms));
        let (taken, emitted) = (counted(input, "numRecordsIn"), counted(&own, "numRecordsOut"));
        let (records_in, records_in_per_s) = if traits.source { emitted } else { taken };
        let (records_out, records_out_per_s) = if traits.sink { taken } else { emitted };
        let input_watermark = input.watermark("currentInputWatermark");
        let output_watermark = own.watermark("currentOutputWatermark");
        let lag = |watermark| lag(watermark, now);
        // Metrics are seconds old, so Flink's own figure is the better one.
        let measured_lag = own.number("watermarkLag").map(|lag| lag as i64);
        let dropped_records = own.count("numLateRecordsDropped").unwrap_or(0);
        let state = keyed_state(&own);
        operator.subtasks.push(OperatorFigures {
            records_in,
            records_out,
            records_in_per_s,
            records_out_per_s,
            time: own_time(&own, records_in),
            input_watermark,
            output_watermark,
            watermark_lag_ms: lag(input_watermark.or(output_watermark))
                .map(|it| measured_lag.unwrap_or(it)),
            pending_records: own.count("pendingRecords"),
            // Flink's own operators count only those that they drop.
            late_records: own.count("numLateRecords").unwrap_or(dropped_records),
            dropped_records,
            future_records: own.count("numFutureRecords").unwrap_or(0),
            bad_records: own.count("numRecordsInErrors").unwrap_or(0),
            keys: state.and(own.count("numKeys")),
            state,
            ..OperatorFigures::default()
        });
        operator.splits.extend(own.splits().map(|(name, watermark)| Split {
            name: name.into(),
            subtask: index,
            watermark,
            watermark_lag_ms: lag(watermark),
            idle: false,
        }));
    }
    operator.splits.sort_by_key(|split| split.watermark);
    operator.total = operator_total(&operator.subtasks);
    operator
}

/// Only the operators of a chainring job report it.
fn own_time(own: &Scope, records: u64) -> Option<OwnTime> {
    let total_ms = own.count("accumulateOwnTimeMs")?;
    Some(OwnTime {
        busy: (own.number("ownTimeMsPerSecond")? / 1000.0).clamp(0.0, 1.0),
        nanos_per_record: (records > 0).then(|| total_ms as f64 * 1e6 / records as f64),
        total_ms,
        ..OwnTime::default()
    })
}

/// Only the operators of a chainring job report it, once they have had any.
fn keyed_state(own: &Scope) -> Option<KeyedState> {
    Some(KeyedState {
        memory_bytes: own.count("stateMemoryBytes")?,
        disk_bytes: own.count("stateDiskBytes")?,
        reads: own.count("numStateReads")?,
        disk_reads: own.count("numStateDiskReads")?,
        hit_rate: own.number("stateHitRate").map(|rate| rate.clamp(0.0, 1.0)),
        pinned: own.count("statePinned")? > 0,
    })
}

fn state_total(subtasks: &[OperatorFigures]) -> Option<KeyedState> {
    let states = || subtasks.iter().filter_map(|it| it.state);
    states().next()?;
    let count = |figure: fn(KeyedState) -> u64| states().map(figure).fold(0, u64::saturating_add);
    // A subtask's hit rate weighs as much as the records that it takes in.
    let rates =
        || subtasks.iter().filter_map(|it| Some((it.state?.hit_rate?, it.records_in_per_s)));
    let records: f64 = rates().map(|(_, records)| records).sum();
    let hits: f64 = rates().map(|(rate, records)| rate * records).sum();
    Some(KeyedState {
        memory_bytes: count(|it| it.memory_bytes),
        disk_bytes: count(|it| it.disk_bytes),
        reads: count(|it| it.reads),
        disk_reads: count(|it| it.disk_reads),
        hit_rate: (records > 0.0).then(|| hits / records),
        pinned: states().any(|it| it.pinned),
    })
}

/// Sums the own time of each operator of one task, and gives each its share.
pub(super) fn share_time(chain: &mut [Operator]) {
    for subtask in 0..chain.first().map_or(0, |head| head.subtasks.len()) {
        share(chain.iter_mut().filter_map(|it| it.subtasks[subtask].time.as_mut()).collect());
    }
    for Operator { total, subtasks, .. } in chain.iter_mut() {
        let times = || subtasks.iter().filter_map(|it| it.time);
        let total_ms = times().map(|it| it.total_ms).fold(0, u64::saturating_add);
        total.time = times().next().map(|_| OwnTime {
            busy: times().map(|it| it.busy).sum::<f64>() / subtasks.len() as f64,
            nanos_per_record: (total.records_in > 0)
                .then(|| total_ms as f64 * 1e6 / total.records_in as f64),
            total_ms,
            ..OwnTime::default()
        });
    }
    share(chain.iter_mut().filter_map(|it| it.total.time.as_mut()).collect());
}

fn share(times: Vec<&mut OwnTime>) {
    let all = times.iter().map(|time| time.busy).sum::<f64>().max(f64::MIN_POSITIVE);
    times.into_iter().for_each(|time| time.share = time.busy / all);
}

fn operator_total(subtasks: &[OperatorFigures]) -> OperatorFigures {
    let each = || subtasks.iter();
    let count =
        |figure: fn(&OperatorFigures) -> u64| each().map(figure).fold(0, u64::saturating_add);
    OperatorFigures {
        records_in: count(|it| it.records_in),
        records_out: count(|it| it.records_out),
        records_in_per_s: each().map(|it| it.records_in_per_s).sum(),
        records_out_per_s: each().map(|it| it.records_out_per_s).sum(),
        input_watermark: each().map(|it| it.input_watermark).min().flatten(),
        output_watermark: each().map(|it| it.output_watermark).min().flatten(),
        watermark_lag_ms: each().filter_map(|it| it.watermark_lag_ms).max(),
        pending_records: each().filter_map(|it| it.pending_records).reduce(u64::saturating_add),
        late_records: count(|it| it.late_records),
        dropped_records: count(|it| it.dropped_records),
        future_records: count(|it| it.future_records),
        bad_records: count(|it| it.bad_records),
        keys: each().filter_map(|it| it.keys).reduce(u64::saturating_add),
        state: state_total(subtasks),
        ..OperatorFigures::default()
    }
}

pub(super) fn task_figures(&Subtask { ref scope, age_ms }: &Subtask) -> TaskFigures {
    let total = |name| scope.count(name).unwrap_or(0);
    let fraction = |gauge, total| {
        let so_far = scope.number(total).filter(|_| (1..3 * GAUGE_MS).contains(&age_ms));
        let fraction =
            so_far.map(|ms| ms / age_ms as f64).or(scope.number(gauge).map(|ms| ms / 1000.0));
        fraction.map(|it| it.clamp(0.0, 1.0))
    };
    TaskFigures {
        records_in: total("numRecordsIn"),
        records_out: total("numRecordsOut"),
        records_in_per_s: scope.rate("numRecordsIn", age_ms),
        records_out_per_s: scope.rate("numRecordsOut", age_ms),
        busy: fraction("busyTimeMsPerSecond", "accumulateBusyTimeMs"),
        idle: fraction("idleTimeMsPerSecond", "accumulateIdleTimeMs").unwrap_or(0.0),
        backpressured: fraction("backPressuredTimeMsPerSecond", "accumulateBackPressuredTimeMs")
            .unwrap_or(0.0),
        busy_ms: total("accumulateBusyTimeMs"),
        idle_ms: total("accumulateIdleTimeMs"),
        backpressured_ms: total("accumulateBackPressuredTimeMs"),
        ..TaskFigures::default()
    }
}

pub(super) fn task_total(subtasks: &[TaskFigures]) -> TaskFigures {
    let (each, width) = (|| subtasks.iter(), subtasks.len().max(1) as f64);
    let count = |figure: fn(&TaskFigures) -> u64| each().map(figure).fold(0, u64::saturating_add);
    let sum = |figure: fn(&TaskFigures) -> f64| each().map(figure).sum::<f64>();
    TaskFigures {
        records_in: count(|it| it.records_in),
        records_out: count(|it| it.records_out),
        records_in_per_s: sum(|it| it.records_in_per_s),
        records_out_per_s: sum(|it| it.records_out_per_s),
        busy: each().filter_map(|it| it.busy).reduce(|a, b| a + b).map(|sum| sum / width),
        idle: sum(|it| it.idle) / width,
        backpressured: sum(|it| it.backpressured) / width,
        busy_ms: count(|it| it.busy_ms),
        idle_ms: count(|it| it.idle_ms),
        backpressured_ms: count(|it| it.backpressured_ms),
        silent_ms: each().map(|it| it.silent_ms).min().flatten(),
        finished: !subtasks.is_empty() && each().all(|it| it.finished),
        ..TaskFigures::default()
    }
}
