//! Network calls that run on threads of their own, for callers that block.
//!
//! A caller never enters the runtime, so it may be inside another one.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::Error;

/// How often a wait looks whether it is abandoned.
const POLL: Duration = Duration::from_millis(20);

pub fn runtime() -> Result<Handle, Error> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("chainring-s3")
            .enable_all()
            .build()
    });
    let failed = |cause| Error::S3Setup(format!("its threads do not start: {cause}"));
    RUNTIME.as_ref().map(|runtime| runtime.handle().clone()).map_err(failed)
}

/// A call that is under way. Dropping it gives up, though the server may still carry it out.
#[must_use]
pub struct Request<T> {
    action: &'static str,
    path: PathBuf,
    answer: Receiver<io::Result<T>>,
    task: AbortHandle,
    abandoned: Option<Arc<AtomicBool>>,
}

impl<T: Send + 'static> Request<T> {
    /// `action` and `path` are for the message if it fails.
    pub(super) fn spawn(
        runtime: &Handle,
        (action, path): (&'static str, PathBuf),
        abandoned: Option<Arc<AtomicBool>>,
        call: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Self {
        let (sender, answer) = sync_channel(1);
        let task = runtime.spawn(async move { _ = sender.send(call.await) }).abort_handle();
        Self { action, path, answer, task, abandoned }
    }

    /// Blocks until it is answered.
    pub fn wait(self) -> Result<T, Error> {
        loop {
            let answer = match self.answer.recv_timeout(POLL) {
                Ok(answer) => answer,
                Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("the client panicked")),
                Err(_) if self.abandoned.as_ref().is_some_and(|flag| flag.load(Relaxed)) => {
                    return Err(Error::Abandoned);
                }
                Err(_) => {
                    chainring_store::pulse::beat();
                    continue;
                }
            };
            return answer.map_err(Error::io(self.action, &self.path));
        }
    }

    /// None if the object is not there.
    pub fn wait_if_found(self) -> Result<Option<T>, Error> {
        match self.wait() {
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            answer => answer.map(Some),
        }
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
