//! Tasks, which Flink's routes call vertices: their subtasks, backpressure and watermarks.

use std::collections::BTreeMap;

use axum::Json;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::jobs::{lifetime, tasks_start};
use super::{Addressed, mean, merged, percentile};
use crate::Picture;
use crate::facts::JobState;
use crate::picture::{Task, TaskFigures};
use crate::server::metrics::input_watermark;
use crate::server::refusal::Answer;

const EXECUTION_STATES: [&str; 10] = [
    "CREATED",
    "SCHEDULED",
    "DEPLOYING",
    "INITIALIZING",
    "RUNNING",
    "FINISHED",
    "CANCELING",
    "CANCELED",
    "FAILED",
    "RECONCILING",
];

type Counter = fn(&TaskFigures) -> u64;

/// Exchanges move records without serialising them, so no bytes are read or written.
const COUNTERS: [(&str, Counter); 7] = [
    ("read-bytes", |_| 0),
    ("write-bytes", |_| 0),
    ("read-records", |it| it.records_in),
    ("write-records", |it| it.records_out),
    ("accumulated-backpressured-time", |it| it.backpressured_ms),
    ("accumulated-idle-time", |it| it.idle_ms),
    ("accumulated-busy-time", |it| it.busy_ms),
];

pub(super) fn state(picture: &Picture, figures: &TaskFigures) -> &'static str {
    match picture.job.state {
        _ if figures.finished => "FINISHED",
        JobState::Restarting => "CREATED",
        JobState::Cancelling => "CANCELING",
        state => state.as_str(),
    }
}

pub(super) fn subtask_states(picture: &Picture, task: &Task) -> impl Iterator<Item = &'static str> {
    (0..task.parallelism)
        .map(|index| state(picture, task.subtasks.get(index).unwrap_or(&task.total)))
}

pub(super) fn count_states(
    states: impl Iterator<Item = &'static str>,
) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::from(EXECUTION_STATES.map(|state| (state, 0)));
    states.for_each(|state| *counts.entry(state).or_default() += 1);
    counts
}

/// A vertex as the job's details list it.
pub(super) fn summary(picture: &Picture, task: &Task) -> Value {
    let more = json!({
        "slotSharingGroupId": format!("{:032x}", xxh3_128(task.slot_sharing_group.as_bytes())),
        "tasks": count_states(subtask_states(picture, task)),
    });
    merged(merged(heading(task), execution(picture, &task.total)), more)
}

fn heading(task: &Task) -> Value {
    json!({ "id": task.id, "name": task.name, "parallelism": task.parallelism, "maxParallelism": task.max_parallelism })
}

/// The fields that a vertex and a subtask have in common: state, times and counters.
fn execution(picture: &Picture, figures: &TaskFigures) -> Value {
    let mut metrics = json!({});
    for (name, counter) in COUNTERS {
        metrics[name] = counter(figures).into();
        if !name.starts_with("accumulated") {
            metrics[format!("{name}-complete")] = true.into();
        }
    }
    merged(
        lifetime(picture, tasks_start(picture)),
        json!({ "status": state(picture, figures), "metrics": metrics }),
    )
}

pub(super) async fn details(picture: Addressed) -> Answer {
    let task = picture.vertex()?;
    let durations = [
        ("CREATED", 0),
        ("SCHEDULED", 0),
        ("DEPLOYING", 0),
        ("INITIALIZING", 0),
        ("RUNNING", picture.uptime_ms),
    ];
    let subtask = |(index, figures)| {
        let more = json!({
            "subtask": index,
            "attempt": picture.job.generation,
            "endpoint": "localhost",
            "taskmanager-id": "chainring",
            "start_time": tasks_start(&picture),
            "status-duration": BTreeMap::from(durations),
        });
        merged(execution(&picture, figures), more)
    };
    let over_subtasks =
        |value: &dyn Fn(&TaskFigures) -> u64| spread(task.subtasks.iter().map(value).collect());
    let more = json!({
        "now": picture.time_ms,
        "subtasks": task.subtasks.iter().enumerate().map(subtask).collect::<Value>(),
        "aggregated": {
            "metrics": BTreeMap::from(COUNTERS.map(|(name, counter)| (name, over_subtasks(&counter)))),
            "status-duration": BTreeMap::from(durations.map(|(state, ms)| (state, over_subtasks(&|_| ms)))),
        },
    });
    Ok(Json(merged(heading(task), more)))
}

fn spread(mut values: Vec<u64>) -> Value {
    values.sort_unstable();
    let points = [
        ("min", 0.0),
        ("p25", 25.0),
        ("median", 50.0),
        ("p75", 75.0),
        ("p95", 95.0),
        ("max", 100.0),
    ];
    let points =
        points.into_iter().map(|(name, percent)| (name, percentile(&values, percent))).collect();
    merged(points, json!({ "avg": mean(&values), "sum": values.iter().sum::<u64>() }))
}

pub(super) async fn backpressure(picture: Addressed) -> Answer {
    let task = picture.vertex()?;
    let subtask = |(index, figures): (usize, &TaskFigures)| {
        let more = json!({
            "subtask": index, "ratio": figures.backpressured, "idleRatio": figures.idle, "busyRatio": figures.busy,
        });
        merged(level(figures.backpressured), more)
    };
    let worst = task.subtasks.iter().map(|figures| figures.backpressured).fold(0.0, f64::max);
    let subtasks: Value = task.subtasks.iter().enumerate().map(subtask).collect();
    Ok(Json(merged(
        level(worst),
        json!({ "status": "ok", "end-timestamp": picture.time_ms, "subtasks": subtasks }),
    )))
}

/// Flink's thresholds, under both of its spellings.
fn level(backpressured: f64) -> Value {
    let level = match backpressured {
        ratio if ratio <= 0.1 => "ok",
        ratio if ratio <= 0.5 => "low",
        _ => "high",
    };
    json!({ "backpressureLevel": level, "backpressure-level": level })
}

pub(super) async fn watermarks(picture: Addressed) -> Answer {
    let task = picture.vertex()?;
    let of_subtask = |index| {
        let value = input_watermark(&picture, task, index)?.to_string();
        Some(json!({ "id": format!("{index}.currentInputWatermark"), "value": value }))
    };
    Ok(Json((0..task.parallelism).filter_map(of_subtask).collect()))
}
