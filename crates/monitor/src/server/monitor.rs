//! What every route shares: the job's latest picture, and the way to call it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::carry::Carry;
use super::flink_api::Operations;
use super::guard::Role;
use super::refusal::Refusal;
use super::sampler::{Published, Sampler};
use super::savepoint_dir::SavepointDir;
use crate::facts::Activity;
use crate::{Job, Picture};

/// Each call that waits for the job holds a thread.
const CONCURRENT_CALLS: usize = 8;
/// A page asks once a second. So it has gone if it has not asked for this long.
const FOLLOWER_GONE_AFTER: Duration = Duration::from_millis(1500);

/// How a route takes the monitor.
pub(super) type MonitorState = State<Arc<Monitor>>;

/// There is one for each role, so no route can show a client what is another's.
pub(super) struct Monitor {
    sampler: Arc<Sampler>,
    role: Role,
    calls: Arc<Semaphore>,
    /// When a client that follows the job last got a picture from before its end.
    followed: Mutex<Option<Instant>>,
    pub savepoint_dir: SavepointDir,
    pub operations: Operations,
}

impl Monitor {
    pub fn new(sampler: Arc<Sampler>, role: Role, savepoint_dir: SavepointDir) -> Self {
        Self {
            sampler,
            role,
            calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            followed: Mutex::default(),
            savepoint_dir,
            operations: Operations::default(),
        }
    }

    fn view(&self, published: &Published) -> Arc<Picture> {
        match self.role {
            Role::Controller => published.full.clone(),
            Role::Reader => published.redacted.clone(),
        }
    }

    pub fn picture(&self) -> Arc<Picture> {
        self.view(&self.sampler.latest.borrow())
    }

    pub fn picture_with_carry(&self) -> (Arc<Picture>, Arc<Carry>) {
        let latest = self.sampler.latest.borrow();
        (self.view(&latest), latest.carry.clone())
    }

    /// The picture, for a client that will ask again until it has seen the end.
    pub fn picture_for_follower(&self) -> Arc<Picture> {
        let picture = self.picture();
        if !picture.job.state.has_ended() {
            *self.followed.lock() = Some(Instant::now());
        }
        picture
    }

    /// The picture of the job's end, if that comes within `patience`.
    pub async fn end(&self, patience: Duration) -> Option<Arc<Picture>> {
        let mut latest = self.sampler.latest.subscribe();
        let is_over = |it: &Published| it.is_last || it.full.job.state.has_ended();
        let _ = timeout(patience, async { latest.wait_for(is_over).await.map(drop) }).await;
        Some(self.picture()).filter(|it| it.job.state.has_ended())
    }

    /// Waits while a client may still come to learn how the job has ended.
    pub async fn linger(&self) {
        self.operations.linger().await;
        if self.end(FOLLOWER_GONE_AFTER).await.is_some() {
            let since = self.followed.lock().map_or(Duration::MAX, |at| at.elapsed());
            sleep(FOLLOWER_GONE_AFTER.saturating_sub(since)).await;
        }
    }

    /// Starts a blocking call to the job on a thread of its own, or refuses at once. Its outcome comes with
    /// a fresh picture, so that the client's next request sees what it did.
    pub fn call<T: Send + 'static, F: FnOnce(&dyn Job) -> Result<T, String> + Send + 'static>(
        self: &Arc<Self>,
        call: F,
    ) -> Result<impl Future<Output = Result<T, Refusal>> + use<T, F>, Refusal> {
        self.refuse_if_ended()?;
        let permit = self.calls.clone().try_acquire_owned().map_err(|_| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many requests are waiting for the job; try again later",
            )
        })?;
        Ok(self.start(move |job| {
            let _permit = permit;
            call(job)
        }))
    }

    /// Unlike other calls it takes no permit: a job that answers nothing else must still be cancellable.
    pub async fn cancel(self: &Arc<Self>) -> Result<(), Refusal> {
        self.refuse_if_ended()?;
        if self.picture().job.activity == Some(Activity::StandingBy) {
            let message = "this process is a standby, and has no job to cancel; SIGTERM ends it";
            return Err(Refusal::new(StatusCode::CONFLICT, message));
        }
        self.start(|job| {
            job.cancel();
            Ok(())
        })
        .await
    }

    fn start<T: Send + 'static, F: FnOnce(&dyn Job) -> Result<T, String> + Send + 'static>(
        self: &Arc<Self>,
        call: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let monitor = self.clone();
        let running = spawn_blocking(move || {
            let outcome = call(&*monitor.sampler.job);
            monitor.sampler.refresh();
            outcome
        });
        async {
            let outcome = running
                .await
                .map_err(|panic| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, panic))?;
            outcome.map_err(|message| Refusal::new(StatusCode::CONFLICT, message))
        }
    }

    fn refuse_if_ended(&self) -> Result<(), Refusal> {
        let state = self.picture().job.state;
        if state.has_ended() {
            return Err(Refusal::new(
                StatusCode::CONFLICT,
                format!("the job has already ended as {}", state.as_str()),
            ));
        }
        Ok(())
    }
}
