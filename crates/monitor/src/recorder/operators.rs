//! Each operator's rates, own time, watermarks and state.

use std::collections::BTreeMap;

use super::histogram::quantiles;
use super::span::{Span, Subtasks, ratio};
use crate::Picture;
use crate::facts::{Checkpoint, OperatorTraits};
use crate::picture::{
    KeyedState, Operator, OperatorFigures, OwnTime, Split, TaskFigures, UserMetric, lag,
};
use crate::sample::{OperatorSubtaskSample, StateSample, UserMetricSample};

type Counters<'a> = Subtasks<'a, OperatorSubtaskSample>;

const SPLITS: usize = 100;

pub(super) fn measure(picture: &mut Picture, span: &Span) {
    let now = picture.time_ms;
    for (index, (operator, sample)) in
        picture.operators.iter_mut().zip(&span.after.operators).enumerate()
    {
        let all = span.subtasks(|sample| Some(&sample.operators.get(index)?.subtasks));
        let traits = OperatorTraits {
            source: operator.traits.source,
            sink: operator.traits.sink,
            ..sample.traits
        };
        operator.traits = traits;
        operator.total = figures(&all, traits, now);
        operator.subtasks = all.each().map(|one| figures(&one, traits, now)).collect();
        operator.split_count = traits.source.then(|| all.total(|it| it.split_count));
        operator.splits = splits(&sample.subtasks, now);
        if let Some(checkpoint) = picture.checkpoints.last_completed() {
            add_state_sizes(operator, checkpoint);
        }
    }
    for task in &picture.tasks {
        share_out(&mut picture.operators, &task.operators, |operator| Some(&mut operator.total));
        for subtask in 0..task.parallelism {
            share_out(&mut picture.operators, &task.operators, |operator| {
                operator.subtasks.get_mut(subtask)
            });
        }
    }
}

/// The watermark that tells how far an operator has come.
pub(super) fn watermark(traits: OperatorTraits, figures: &OperatorFigures) -> Option<i64> {
    if traits.source {
        figures.output_watermark
    } else {
        figures.input_watermark.or(figures.output_watermark)
    }
}

/// Says how long each watermark has stood still, counting on from the picture before.
pub(super) fn time_watermarks(picture: &mut Picture, previous: &Picture) {
    let previous = Some(previous).filter(|it| it.job.generation == picture.job.generation);
    let uptime = picture.uptime_ms;
    let passed = uptime.saturating_sub(previous.map_or(0, |it| it.uptime_ms));
    for (index, operator) in picture.operators.iter_mut().enumerate() {
        let traits = operator.traits;
        let still = |now: &OperatorFigures, before: Option<&OperatorFigures>| match (
            watermark(traits, now),
            before,
        ) {
            (None, _) => Some(uptime),
            (Some(i64::MAX), _) => None,
            (mark, Some(before)) if mark == watermark(traits, before) => {
                before.watermark_still_ms.map(|ms| ms + passed)
            }
            _ => Some(0),
        };
        let before = previous.and_then(|it| it.operators.get(index));
        operator.total.watermark_still_ms = still(&operator.total, before.map(|it| &it.total));
        for (subtask, figures) in operator.subtasks.iter_mut().enumerate() {
            figures.watermark_still_ms =
                still(figures, before.and_then(|it| it.subtasks.get(subtask)));
        }
    }
}

fn figures(counters: &Counters, traits: OperatorTraits, now: i64) -> OperatorFigures {
    let subtasks = counters.after;
    let idle = !subtasks.is_empty() && subtasks.iter().all(|it| it.idle);
    let counting = || subtasks.iter().filter(|it| idle || !it.idle);
    let mut figures = OperatorFigures {
        records_in: counters.total(|it| it.records_in),
        records_out: counters.total(|it| it.records_out),
        records_in_per_s: counters.rate(|it| it.records_in),
        records_out_per_s: counters.rate(|it| it.records_out),
        time: Some(own_time(counters)),
        input_watermark: counting().map(|it| it.input_watermark).min().flatten(),
        output_watermark: counting().map(|it| it.output_watermark).min().flatten(),
        idle,
        in_call: subtasks.iter().any(|it| it.in_call),
        late_records: counters.total(|it| it.late_records),
        dropped_records: counters.total(|it| it.dropped_records),
        last_drop: subtasks
            .iter()
            .flat_map(|it| &it.last_drop)
            .max_by_key(|it| it.time_ms)
            .cloned(),
        future_records: counters.total(|it| it.future_records),
        bad_records: counters.total(|it| it.bad_records),
        commit_delay_ms: subtasks.iter().filter_map(|it| it.commit_delay_ms).max(),
        keys: subtasks.iter().filter_map(|it| it.keys).reduce(|a, b| a + b),
        state: keyed_state(counters),
        user_metrics: user_metrics(counters),
        ..OperatorFigures::default()
    };
    if let Some(UserMetric::Gauge { value }) = figures.user_metrics.get("pendingRecords") {
        figures.pending_records = value.map(|records| records as u64);
    }
    figures.watermark_lag_ms = lag(watermark(traits, &figures), now);
    figures
}

fn keyed_state(counters: &Counters) -> Option<KeyedState> {
    let states = || counters.after.iter().filter_map(|it| it.state);
    states().next()?;
    let of = |figure: fn(StateSample) -> u64| {
        move |it: &OperatorSubtaskSample| it.state.map_or(0, figure)
    };
    let (reads, disk_reads) = (of(|it| it.reads), of(|it| it.disk_reads));
    let recent = counters.rise(reads);
    Some(KeyedState {
        memory_bytes: counters.total(of(|it| it.memory_bytes)),
        disk_bytes: counters.total(of(|it| it.disk_bytes)),
        reads: counters.total(reads),
        disk_reads: counters.total(disk_reads),
        // The two counters are not read at one instant.
        hit_rate: (recent > 0.0).then(|| (1.0 - counters.rise(disk_reads) / recent).max(0.0)),
        pinned: states().any(|it| it.pinned),
    })
}

fn own_time(counters: &Counters) -> OwnTime {
    let mut time =
        OwnTime { total_ms: counters.total(|it| it.own_nanos) / 1_000_000, ..OwnTime::default() };
    let subtasks = counters.after.len() as f64;
    // Subtask by subtask, since a busy one and a quiet one may have sampled equally much.
    for one in counters.each() {
        let busy = one.fraction(|it| it.own_nanos) / subtasks;
        let (waiting, run_queue) = off_core_parts(&one);
        time.busy += busy;
        time.waiting += busy * waiting;
        time.run_queue += busy * run_queue;
        time.computing += busy * (1.0 - waiting - run_queue).max(0.0);
    }
    let records = counters.rise(|it| it.records_in);
    time.nanos_per_record = (records > 0.0).then(|| counters.rise(|it| it.own_nanos) / records);
    time
}

/// The fractions of sampled time spent blocked and queuing for a core. If the span has no samples,
/// older ones are used.
fn off_core_parts(one: &Counters) -> (f64, f64) {
    let fresh = one.rise(|it| it.sampled.wall_nanos) > 0.0;
    let read = |clock: fn(&OperatorSubtaskSample) -> u64| {
        if fresh { one.rise(clock) } else { one.total(clock) as f64 }
    };
    let wall = read(|it| it.sampled.wall_nanos);
    let off_core = (wall - read(|it| it.sampled.cpu_nanos)).max(0.0);
    let run_queue = read(|it| it.sampled.run_queue_nanos).min(off_core);
    (ratio(off_core - run_queue, wall), ratio(run_queue, wall))
}

/// Corrects the sampled division of each operator's time by its thread's own totals, which are exact.
/// Sampling mostly misses a call that is rare and long, and on a full machine much of the queuing.
pub(super) fn bound_by_threads(picture: &mut Picture) {
    for (index, task) in picture.tasks.iter().enumerate() {
        for (subtask, thread) in task.subtasks.iter().enumerate() {
            let members = picture.operators.iter_mut().filter(|it| it.task == index);
            bound(
                members.filter_map(|it| it.subtasks.get_mut(subtask)?.time.as_mut()).collect(),
                thread,
            );
        }
    }
    for operator in &mut picture.operators {
        let mean = |part: fn(OwnTime) -> f64| {
            let parts = operator.subtasks.iter().filter_map(|it| it.time).map(part);
            ratio(parts.sum(), operator.subtasks.len() as f64)
        };
        operator.total.time = operator.total.time.map(|time| OwnTime {
            computing: mean(|it| it.computing),
            waiting: mean(|it| it.waiting),
            run_queue: mean(|it| it.run_queue),
            ..time
        });
    }
}

fn bound(mut chain: Vec<&mut OwnTime>, thread: &TaskFigures) {
    // Some systems have no clocks for a thread.
    let (Some(busy), Some(cpu), Some(queued)) =
        (thread.busy, thread.cpu.filter(|&it| it > 0.0), thread.run_queue)
    else {
        return;
    };
    // The waiting that sampling has missed goes to the costliest operators first.
    let mut missed = busy - cpu - queued - chain.iter().map(|time| time.waiting).sum::<f64>();
    chain.sort_by(|a, b| b.busy.total_cmp(&a.busy));
    for time in chain {
        time.computing = time.computing.min(cpu);
        let off_core = time.busy - time.computing - time.waiting;
        let found = missed.min(off_core - time.run_queue.min(queued)).max(0.0);
        missed -= found;
        time.waiting += found;
        time.run_queue = (off_core - found).max(0.0);
    }
}

/// Gives each operator of a chain its share of their time together.
fn share_out(
    operators: &mut [Operator],
    chain: &[usize],
    pick: impl Fn(&mut Operator) -> Option<&mut OperatorFigures>,
) {
    let whole: f64 =
        chain.iter().filter_map(|&index| Some(pick(&mut operators[index])?.time?.busy)).sum();
    for &index in chain {
        if let Some(time) = pick(&mut operators[index]).and_then(|figures| figures.time.as_mut()) {
            time.share = ratio(time.busy, whole);
        }
    }
}

fn splits(subtasks: &[OperatorSubtaskSample], now: i64) -> Vec<Split> {
    let mut splits = Vec::new();
    for (subtask, sample) in subtasks.iter().enumerate() {
        splits.extend(sample.splits.iter().map(|split| Split {
            name: split.name.clone(),
            subtask,
            watermark: split.watermark,
            watermark_lag_ms: lag(split.watermark, now),
            idle: split.idle,
        }));
    }
    splits.sort_by_key(|split| split.watermark);
    splits.truncate(SPLITS);
    splits
}

fn add_state_sizes(operator: &mut Operator, checkpoint: &Checkpoint) {
    let parts: Vec<_> = checkpoint.parts_of(&operator.id).collect();
    operator.total.state_bytes = parts.iter().map(|(_, part)| part.bytes).reduce(|a, b| a + b);
    // After a rescale, the checkpoint's subtasks are not today's.
    if parts.len() == operator.subtasks.len() {
        for (subtask, part) in parts {
            if let Some(figures) = operator.subtasks.get_mut(subtask.subtask) {
                figures.state_bytes = Some(part.bytes);
            }
        }
    }
}

fn user_metrics(counters: &Counters) -> BTreeMap<String, UserMetric> {
    let mut metrics = BTreeMap::new();
    for (name, kind) in counters.after.iter().flat_map(|subtask| &subtask.user_metrics) {
        if !metrics.contains_key(name) {
            metrics.insert(name.clone(), user_metric(counters, name, kind));
        }
    }
    metrics
}

fn user_metric(counters: &Counters, name: &str, kind: &UserMetricSample) -> UserMetric {
    fn find<'a>(subtask: &'a OperatorSubtaskSample, name: &str) -> Option<&'a UserMetricSample> {
        subtask.user_metrics.iter().find(|(it, _)| it == name).map(|(_, metric)| metric)
    }
    let values = counters.after.iter().filter_map(|subtask| find(subtask, name));
    match kind {
        UserMetricSample::Counter(_) => {
            let count = |subtask: &OperatorSubtaskSample| match find(subtask, name) {
                Some(UserMetricSample::Counter(count)) => *count,
                _ => 0,
            };
            UserMetric::Counter { value: counters.total(count), per_s: counters.rate(count) }
        }
        UserMetricSample::Gauge(_) => {
            let sum: f64 = values
                .map(|it| if let UserMetricSample::Gauge(value) = it { *value } else { 0.0 })
                .sum();
            UserMetric::Gauge { value: sum.is_finite().then_some(sum) }
        }
        UserMetricSample::Histogram(_) => {
            let histograms = values.filter_map(|it| {
                if let UserMetricSample::Histogram(it) = it { Some(it) } else { None }
            });
            UserMetric::Histogram(quantiles([], histograms).unwrap_or_default())
        }
    }
}
