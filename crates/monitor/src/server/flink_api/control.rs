//! Savepoint, stop, checkpoint and cancel, as Flink's CLI asks for them.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Addressed, throwable};
use crate::Job;
use crate::server::monitor::{Monitor, MonitorState};
use crate::server::refusal::{Answer, Body, Query, Refusal};

type Accepted = Result<(StatusCode, Json<Value>), Refusal>;

/// The field of a failed operation's cause. With the other spelling, Flink's CLI polls until it times out.
const SAVEPOINT_FAILURE: &str = "failure-cause";
const CHECKPOINT_FAILURE: &str = "failureCause";

/// The body of all three triggers. Flink spells the directory one way for a savepoint and another for a stop.
#[derive(Deserialize)]
pub(super) struct Trigger {
    #[serde(rename = "triggerId")]
    id: Option<String>,
    #[serde(rename = "target-directory", alias = "targetDirectory")]
    dir: Option<String>,
    #[serde(rename = "cancel-job")]
    cancel_job: Option<bool>,
    drain: Option<bool>,
}

pub(super) async fn savepoint(
    State(monitor): MonitorState,
    _: Addressed,
    body: Body<Trigger>,
) -> Accepted {
    let Json(trigger) = body?;
    let dir = monitor.savepoint_dir.resolve(trigger.dir.as_deref())?;
    start(&monitor, trigger.id, SAVEPOINT_FAILURE, move |job| match trigger.cancel_job {
        // A stop ends the job as well, and unlike a cancel it commits what the savepoint covers.
        Some(true) => job.stop(Some(&dir), false).map(location),
        _ => job.savepoint(&dir).map(Some).map(location),
    })
}

pub(super) async fn stop(
    State(monitor): MonitorState,
    _: Addressed,
    body: Body<Trigger>,
) -> Accepted {
    let Json(trigger) = body?;
    let dir = monitor.savepoint_dir.resolve(trigger.dir.as_deref())?;
    start(&monitor, trigger.id, SAVEPOINT_FAILURE, move |job| {
        job.stop(Some(&dir), trigger.drain == Some(true)).map(location)
    })
}

pub(super) async fn checkpoint(
    State(monitor): MonitorState,
    _: Addressed,
    body: Body<Trigger>,
) -> Accepted {
    start(&monitor, body?.0.id, CHECKPOINT_FAILURE, |job| {
        job.checkpoint().map(|id| json!({ "checkpointId": id }))
    })
}

fn location(path: Option<PathBuf>) -> Value {
    json!({ "location": path.map(|path| file_uri(&path.to_string_lossy())) })
}

/// A path as Flink writes it. Only `%` is encoded, since only that would be misread by `--from-savepoint`.
pub(super) fn file_uri(path: &str) -> String {
    if path.starts_with("s3://") {
        return path.to_owned();
    }
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    format!("file:{}", path.to_string_lossy().replace('%', "%25"))
}

/// Starts an operation that the client then polls. A trigger id that is known already starts nothing, so a retry is safe.
fn start(
    monitor: &Arc<Monitor>,
    id: Option<String>,
    failure: &'static str,
    call: impl FnOnce(&dyn Job) -> Result<Value, String> + Send + 'static,
) -> Accepted {
    let id = id.unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
    if id.len() != 32 || !id.bytes().all(|it| it.is_ascii_hexdigit()) {
        return Err(Refusal::bad_request("triggerId must be 32 hexadecimal digits"));
    }
    if !monitor.operations.knows(&id) {
        let running = monitor.call(call)?;
        monitor.operations.begin(&id);
        let (monitor, id) = (monitor.clone(), id.clone());
        tokio::spawn(async move {
            let outcome = running
                .await
                .unwrap_or_else(|refusal| json!({ failure: throwable::of(&refusal.message) }));
            monitor.operations.end(&id, outcome);
        });
    }
    Ok((StatusCode::ACCEPTED, Json(json!({ "request-id": id }))))
}

pub(super) async fn outcome(State(monitor): MonitorState, request: Addressed) -> Answer {
    let id = request.parameter("trigger");
    if !monitor.operations.knows(id) {
        return Err(Refusal::not_found(format!("There is no operation with triggerId={id}.")));
    }
    Ok(Json(match monitor.operations.collect(id) {
        Some(outcome) => json!({ "status": { "id": "COMPLETED" }, "operation": outcome }),
        None => json!({ "status": { "id": "IN_PROGRESS" }, "operation": null }),
    }))
}

#[derive(Deserialize)]
pub(super) struct Termination {
    mode: Option<String>,
}

pub(super) async fn cancel(
    State(monitor): MonitorState,
    _: Addressed,
    query: Query<Termination>,
) -> Accepted {
    if query?.mode.as_ref().is_some_and(|mode| !mode.eq_ignore_ascii_case("cancel")) {
        return Err(Refusal::bad_request(
            "the only mode is cancel; to stop with a savepoint, POST to /jobs/ID/stop",
        ));
    }
    monitor.cancel().await?;
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}
