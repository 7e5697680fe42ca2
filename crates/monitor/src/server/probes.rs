//! `/healthz` and `/readyz`. They need no token, so they answer with a fixed word and no more.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use axum::routing::get;

use super::sampler::{Published, Sampler};
use crate::facts::{Activity, JobState};

/// The job is sampled once a second, so by now the sampling itself has hung.
const STALE_AFTER: Duration = Duration::from_secs(60);

/// The word for what is wrong, if anything is.
type Verdict = Result<(), &'static str>;

pub(super) fn routes(sampler: Arc<Sampler>) -> Router {
    let probe = |judge: fn(&Published) -> Verdict| {
        get(async move |State(it): State<Arc<Sampler>>| answer(judge(&it.latest.borrow())))
    };
    let routes =
        Router::new().route("/healthz", probe(liveness)).route("/readyz", probe(readiness));
    routes.with_state(sampler)
}

fn answer(verdict: Verdict) -> impl IntoResponse {
    let status = verdict.map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::OK);
    (status, [(CACHE_CONTROL, "no-store")], format!("{}\n", verdict.err().unwrap_or("ok")))
}

fn liveness(Published { full, at, .. }: &Published) -> Verdict {
    match full.job.state {
        JobState::Failed => Err("failed"),
        _ if full.job.stall.is_some() || at.elapsed() >= STALE_AFTER => Err("stalled"),
        _ => Ok(()),
    }
}

fn readiness(latest: &Published) -> Verdict {
    liveness(latest)?;
    match (latest.full.job.state, latest.full.job.activity) {
        (_, Some(Activity::StandingBy)) => Err("standing by"),
        (JobState::Cancelling, _) | (_, Some(Activity::Stopping | Activity::Draining)) => {
            Err("stopping")
        }
        (JobState::Running, _) => Ok(()),
        (JobState::Initializing, _) => Err("starting"),
        (JobState::Restarting, _) => Err("restarting"),
        (JobState::Canceled | JobState::Failed | JobState::Finished, _) => Err("ended"),
    }
}
