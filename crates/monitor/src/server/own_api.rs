//! chainring's own routes: the picture, and what Flink's routes cannot ask for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use chainring_plan::Explanation;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::monitor::{Monitor, MonitorState};
use super::refusal::{Answer, Body, Query, Refusal};
use crate::Picture;
use crate::requests::{
    ReplanRequest, Replanned, Saved, SavepointRequest, StopRequest, TapRequest, Tapped,
};
use crate::tuner::concerns_of;

pub(super) fn routes() -> Router<Arc<Monitor>> {
    Router::new()
        .route("/picture", get(picture))
        .route("/end", get(end))
        .route("/plan", get(plan))
        .route("/tap", post(tap))
        .route("/replan", post(replan))
        .route("/savepoint", post(savepoint))
        .route("/stop", post(stop))
        .route("/checkpoint", post(checkpoint))
        .route("/cancel", post(cancel))
}

#[derive(Deserialize)]
struct Since {
    since: Option<i64>,
}

async fn picture(State(monitor): MonitorState, query: Query<Since>) -> Answer<Picture> {
    let since = query?.since;
    let latest = if since.is_some() { monitor.picture_for_follower() } else { monitor.picture() };
    let mut picture = Picture::clone(&latest);
    picture.history.retain(|moment| Some(moment.time_ms) > since);
    Ok(Json(picture))
}

async fn end(State(monitor): MonitorState) -> Result<Json<Picture>, StatusCode> {
    /// Shorter than the time after which proxies commonly cut a silent request off.
    const PATIENCE: Duration = Duration::from_secs(25);
    let last = monitor.end(PATIENCE).await.ok_or(StatusCode::NO_CONTENT)?;
    Ok(Json(Picture { history: Vec::new(), ..Picture::clone(&last) }))
}

async fn plan(State(monitor): MonitorState) -> Json<Option<Arc<Explanation>>> {
    Json(monitor.picture().plan.clone())
}

async fn tap(State(monitor): MonitorState, body: Body<TapRequest>) -> Answer<Tapped> {
    let Json(TapRequest { edge, max_records, timeout_ms }) = body?;
    let (max_records, timeout_ms) = (max_records.unwrap_or(10), timeout_ms.unwrap_or(2000));
    let picture = monitor.picture();
    if !picture.access.tap {
        return Err(Refusal::forbidden(
            "the tap shows user data and is off; start the job with -D chainring.ui.tap=true",
        ));
    }
    if edge >= picture.edges.len() {
        return Err(Refusal::bad_request(format!(
            "there is no edge {edge}; the job has {}",
            picture.edges.len()
        )));
    }
    if !(1..=TapRequest::MAX_RECORDS).contains(&max_records)
        || timeout_ms > TapRequest::MAX_TIMEOUT_MS
    {
        let (records, ms) = (TapRequest::MAX_RECORDS, TapRequest::MAX_TIMEOUT_MS);
        return Err(Refusal::bad_request(format!(
            "a tap takes 1 to {records} records and waits at most {ms} ms"
        )));
    }
    let records = monitor
        .call(move |job| job.tap(edge, max_records, Duration::from_millis(timeout_ms)))?
        .await?;
    Ok(Json(Tapped { records }))
}

async fn replan(State(monitor): MonitorState, body: Body<ReplanRequest>) -> Answer<Replanned> {
    let Json(ReplanRequest { settings, dry_run }) = body?;
    let before = monitor.picture();
    let plan = monitor.call(move |job| job.replan(settings, dry_run))?.await?;
    Ok(Json(Replanned { concerns: concerns_of(&before, &plan), plan }))
}

async fn savepoint(State(monitor): MonitorState, body: Body<SavepointRequest>) -> Answer<Saved> {
    let dir = monitor.savepoint_dir.resolve(body?.dir.as_deref())?;
    Ok(saved(Some(monitor.call(move |job| job.savepoint(&dir))?.await?)))
}

async fn stop(State(monitor): MonitorState, body: Body<StopRequest>) -> Answer<Saved> {
    let Json(StopRequest { dir, drain }) = body?;
    let with_savepoint = dir.is_some() || monitor.savepoint_dir.is_set();
    let dir = with_savepoint.then(|| monitor.savepoint_dir.resolve(dir.as_deref())).transpose()?;
    Ok(saved(monitor.call(move |job| job.stop(dir.as_deref(), drain))?.await?))
}

fn saved(path: Option<PathBuf>) -> Json<Saved> {
    Json(Saved { path: path.map(|path| path.display().to_string()) })
}

// These two routes need no body, but require JSON, which a form on another site cannot send.

async fn checkpoint(State(monitor): MonitorState, body: Body<IgnoredAny>) -> Answer {
    let Json(IgnoredAny) = body?;
    Ok(Json(json!({ "id": monitor.call(|job| job.checkpoint())?.await? })))
}

async fn cancel(State(monitor): MonitorState, body: Body<IgnoredAny>) -> Answer {
    let Json(IgnoredAny) = body?;
    monitor.cancel().await?;
    Ok(Json(json!({})))
}
