//! What every route shares: the job, its latest picture, and the way to call it.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::Options;
use super::flink_api::Operations;
use super::refusal::Refusal;
use super::savepoint_dir::SavepointDir;
use crate::picture::Access;
use crate::{Job, Picture, Recorder, doctor};

/// Each call that waits for the job holds a thread.
const CONCURRENT_CALLS: usize = 8;

/// How a route takes the monitor.
pub(super) type MonitorState = State<Arc<Monitor>>;

pub(super) struct Monitor {
    job: Arc<dyn Job>,
    access: Access,
    recorder: Mutex<Recorder>,
    latest: Mutex<Arc<Picture>>,
    calls: Arc<Semaphore>,
    pub savepoint_dir: SavepointDir,
    pub operations: Operations,
}

impl Monitor {
    pub fn new(job: Arc<dyn Job>, options: &Options, key_values: bool) -> Self {
        let savepoint_dir = SavepointDir::new(options.savepoint_dir.as_deref());
        let monitor = Self {
            job,
            access: Access { tap: options.tap, key_values, savepoint_dir: savepoint_dir.display() },
            recorder: Mutex::default(),
            latest: Mutex::default(),
            calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            savepoint_dir,
            operations: Operations::default(),
        };
        monitor.refresh();
        monitor
    }

    pub fn picture(&self) -> Arc<Picture> {
        self.latest.lock().clone()
    }

    /// Samples the job and publishes its new picture.
    pub fn refresh(&self) {
        // Held to the end, so that samples are recorded and published in the order they were taken.
        let mut recorder = self.recorder.lock();
        let mut picture = recorder.record(self.job.sample());
        picture.access = self.access.clone();
        // Before anything else reads the picture, so that a finding cannot quote a hidden key.
        if !self.access.key_values {
            picture
                .edges
                .iter_mut()
                .flat_map(|edge| &mut edge.hot_keys)
                .for_each(|hot| hot.key = None);
        }
        picture.findings = doctor::diagnose(&picture);
        *self.latest.lock() = Arc::new(picture);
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
            let outcome = call(&*monitor.job);
            monitor.refresh();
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
