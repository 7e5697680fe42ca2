//! The cluster, the job, its plan and its exceptions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use chainring_plan::keys;
use serde_json::{Value, json};

use super::{Addressed, merged, setting, vertices};
use crate::Picture;
use crate::facts::{Exception, JobState};
use crate::picture::Task;
use crate::server::monitor::MonitorState;

/// The version whose routes these are. Clients choose their dialect by it.
const FLINK_VERSION: &str = "2.3.0";
const REVISION: &str = concat!("chainring ", env!("CARGO_PKG_VERSION"));

const JOB_STATES: [&str; 11] = [
    "INITIALIZING",
    "CREATED",
    "RUNNING",
    "FAILING",
    "FAILED",
    "CANCELLING",
    "CANCELED",
    "FINISHED",
    "RESTARTING",
    "SUSPENDED",
    "RECONCILING",
];

pub(super) async fn dashboard_config() -> Json<Value> {
    Json(json!({
        "refresh-interval": 1000,
        "timezone-name": "Coordinated Universal Time",
        "timezone-offset": 0,
        "flink-version": FLINK_VERSION,
        "flink-revision": REVISION,
        "features": { "web-submit": false, "web-cancel": true, "web-rescale": false, "web-history": false },
    }))
}

pub(super) async fn cluster_overview(State(monitor): MonitorState) -> Json<Value> {
    let picture = monitor.picture();
    let state = picture.job.state;
    let mut slots = BTreeMap::new();
    for task in &picture.tasks {
        let widest = slots.entry(&task.slot_sharing_group).or_insert(0);
        *widest = task.parallelism.max(*widest);
    }
    Json(json!({
        "taskmanagers": 1,
        "slots-total": slots.values().sum::<usize>(),
        "slots-available": 0,
        "jobs-running": u8::from(!state.has_ended()),
        "jobs-finished": u8::from(state == JobState::Finished),
        "jobs-cancelled": u8::from(state == JobState::Canceled),
        "jobs-failed": u8::from(state == JobState::Failed),
        "flink-version": FLINK_VERSION,
        "flink-commit": REVISION,
    }))
}

pub(super) async fn ids(State(monitor): MonitorState) -> Json<Value> {
    let job = &monitor.picture().job;
    Json(json!({ "jobs": [{ "id": job.id, "status": job.state }] }))
}

pub(super) async fn overview(State(monitor): MonitorState) -> Json<Value> {
    let picture = monitor.picture();
    let states = picture.tasks.iter().flat_map(|task| vertices::subtask_states(&picture, task));
    let mut tasks: BTreeMap<_, _> = vertices::count_states(states)
        .into_iter()
        .map(|(state, count)| (state.to_lowercase(), count))
        .collect();
    tasks.insert("total".into(), tasks.values().sum());
    let more = json!({ "jobType": "STREAMING", "last-modification": state_since(&picture), "tasks": tasks });
    Json(json!({ "jobs": [merged(heading(&picture), more)] }))
}

pub(super) async fn details(picture: Addressed) -> Json<Value> {
    let mut timestamps = BTreeMap::from(JOB_STATES.map(|state| (state, 0)));
    timestamps.extend(
        ["INITIALIZING", "CREATED", "RUNNING"].map(|state| (state, picture.job.start_time_ms)),
    );
    timestamps.insert(picture.job.state.as_str(), state_since(&picture));
    let more = json!({
        "application-id": picture.job.id,
        "isStoppable": false,
        "job-type": "STREAMING",
        "maxParallelism": -1,
        "now": picture.time_ms,
        "timestamps": timestamps,
        "vertices": picture.tasks.iter().map(|task| vertices::summary(&picture, task)).collect::<Value>(),
        "status-counts": vertices::count_states(picture.tasks.iter().map(|it| vertices::state(&picture, &it.total))),
        "plan": plan_of(&picture),
    });
    Json(merged(heading(&picture), more))
}

/// The fields that a job has both in the overview and in its details.
fn heading(picture: &Picture) -> Value {
    let job = &picture.job;
    let fields = json!({
        "jid": job.id, "name": job.name, "state": job.state, "schedulerType": "Default", "pending-operators": 0,
    });
    merged(fields, lifetime(picture, job.start_time_ms))
}

/// The times of something that began at `start` and ends with the job.
pub(super) fn lifetime(picture: &Picture, start: i64) -> Value {
    let end = picture.job.end_time_ms;
    json!({ "start-time": start, "end-time": end.unwrap_or(-1), "duration": (end.unwrap_or(picture.time_ms) - start).max(0) })
}

/// When the current generation's tasks started.
pub(super) fn tasks_start(picture: &Picture) -> i64 {
    match picture.job.generation {
        0 => picture.job.start_time_ms,
        _ => picture.time_ms.saturating_sub_unsigned(picture.uptime_ms),
    }
}

fn state_since(picture: &Picture) -> i64 {
    picture.job.end_time_ms.unwrap_or_else(|| tasks_start(picture))
}

pub(super) async fn status(picture: Addressed) -> Json<Value> {
    Json(json!({ "status": picture.job.state }))
}

pub(super) async fn config(picture: Addressed) -> Json<Value> {
    let settings = picture.settings.iter().filter(|setting| !setting.value.is_empty());
    let settings: BTreeMap<_, _> =
        settings.map(|setting| (setting.key.as_str(), setting.value.as_str())).collect();
    Json(json!({
        "jid": picture.job.id,
        "name": picture.job.name,
        "execution-config": {
            "restart-strategy": settings.get(keys::RESTART_STRATEGY.name).unwrap_or(&"default"),
            "job-parallelism": setting(&picture, keys::PARALLELISM.name).unwrap_or(1),
            "object-reuse-mode": false,
            "user-config": settings,
        },
    }))
}

pub(super) async fn plan(picture: Addressed) -> Json<Value> {
    Json(json!({ "plan": plan_of(&picture) }))
}

fn plan_of(picture: &Picture) -> Value {
    let node = |(index, task): (usize, &Task)| {
        let mut description = String::new();
        describe(picture, task.operators[0], "", &mut description);
        let mut node = json!({
            "id": task.id,
            "parallelism": task.parallelism,
            "operator": "",
            "operator_strategy": "",
            "description": description,
            "optimizer_properties": {},
        });
        let input = |(num, edge): (usize, &crate::picture::Edge)| {
            let id = &picture.tasks[edge.from_task].id;
            json!({ "num": num, "id": id, "ship_strategy": edge.partitioning, "exchange": "pipelined_bounded" })
        };
        let inputs: Vec<_> = picture.inputs_of(index).enumerate().map(input).collect();
        if !inputs.is_empty() {
            node["inputs"] = inputs.into();
        }
        node
    };
    let nodes: Value = picture.tasks.iter().enumerate().map(node).collect();
    json!({ "jid": picture.job.id, "name": picture.job.name, "type": "STREAMING", "nodes": nodes })
}

/// Draws a chain as Flink's tree, which is HTML.
fn describe(picture: &Picture, operator: usize, indent: &str, html: &mut String) {
    let name = &picture.operators[operator].name;
    html.push_str(
        &name
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;"),
    );
    html.push_str("<br/>");
    let mut chained =
        picture.edges.iter().filter(|edge| edge.chained && edge.from == operator).peekable();
    while let Some(edge) = chained.next() {
        let (branch, below) =
            if chained.peek().is_some() { (":- ", ":  ") } else { ("+- ", "   ") };
        html.extend([indent, branch]);
        describe(picture, edge.to, &format!("{indent}{below}"), html);
    }
}

pub(super) async fn exceptions(picture: Addressed) -> Json<Value> {
    let entry = |exception: &Exception| {
        let task_name = exception.task.as_ref().map(|name| {
            let task = picture.tasks.iter().find(|task| &task.name == name);
            match (exception.subtask, task) {
                (Some(subtask), Some(task)) => {
                    format!("{name} ({}/{})", subtask + 1, task.parallelism)
                }
                _ => name.clone(),
            }
        });
        json!({
            "exceptionName": exception.message.lines().next().unwrap_or_default(),
            "stacktrace": exception.message,
            "timestamp": exception.time_ms,
            "failureLabels": {},
            "taskName": task_name,
            "concurrentExceptions": [],
        })
    };
    let entries: Value = picture.exceptions.iter().map(entry).collect();
    let truncated = picture.job.restarts > picture.exceptions.len() as u64;
    Json(json!({ "exceptionHistory": { "entries": entries, "truncated": truncated } }))
}
