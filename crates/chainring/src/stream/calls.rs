//! How calls to other services are made: how many at a time, for how long, and how often.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chainring_operators::Order;
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use crate::{BoxError, Data, Fallible, Permanent};

/// A runtime of our own, since the program's may have a single thread that is blocked in `execute`.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    runtime::Builder::new_multi_thread().thread_name("chainring-async").enable_all().build()
});

/// Pauses double up to this, unless the first is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// How an [`async_map`](crate::DataStream::async_map) or a [`lookup`](crate::DataStream::lookup) makes
/// its calls.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Calls {
    pub(super) order: Order,
    pub(super) capacity: usize,
    timeout: Option<Duration>,
    retries: u32,
    backoff: Duration,
}

impl Calls {
    /// Up to `capacity` calls at a time in each subtask. Results keep the order of the records.
    pub fn ordered(capacity: usize) -> Self {
        Self { order: Order::Input, capacity, timeout: None, retries: 0, backoff: Duration::ZERO }
    }

    /// The same, with results as they come. None is overtaken by a watermark.
    pub fn unordered(capacity: usize) -> Self {
        Self { order: Order::Completion, ..Self::ordered(capacity) }
    }

    /// Drops a call that takes longer, and makes that its error. Each retry has this long again.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Repeats a call that fails or times out, up to so many times, unless its error is
    /// [`Permanent`].
    ///
    /// The first pause is `backoff`, and each is twice the last, up to 30 seconds. Up to a quarter is
    /// added at random, so that calls which failed together do not return together.
    pub fn retries(self, retries: u32, backoff: Duration) -> Self {
        Self { retries, backoff, ..self }
    }

    /// The pause after so many retries.
    fn pause(self, retries: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(retries));
        let pause = doubled.min(LONGEST_BACKOFF.max(self.backoff));
        pause.saturating_add(pause.mul_f64(fastrand::f64() / 4.0))
    }

    async fn once<U, E: Into<BoxError>>(
        self,
        call: impl Future<Output = Result<U, E>>,
    ) -> Fallible<U> {
        let Some(timeout) = self.timeout else { return call.await.map_err(Into::into) };
        match tokio::time::timeout(timeout, call).await {
            Ok(reply) => reply.map_err(Into::into),
            Err(_) => Err(format!("the call took longer than {timeout:?}").into()),
        }
    }

    /// Starts a call at once. Dropping the result drops the call.
    pub(super) fn start<
        T: Data,
        U: Data,
        E: Into<BoxError>,
        F: Future<Output = Result<U, E>> + Send,
    >(
        self,
        call: Arc<impl Fn(T) -> F + Send + Sync + 'static>,
        input: T,
    ) -> Pin<Box<dyn Future<Output = Fallible<U>>>> {
        Box::pin(spawn(async move {
            for retries in 0..self.retries {
                match self.once(call(input.clone())).await {
                    Err(error) if !error.is::<Permanent>() => {}
                    outcome => return outcome,
                }
                tokio::time::sleep(self.pause(retries)).await;
            }
            self.once(call(input)).await
        }))
    }
}

fn spawn<U: Send + 'static>(
    call: impl Future<Output = Fallible<U>> + Send + 'static,
) -> impl Future<Output = Fallible<U>> {
    let task = RUNTIME.as_ref().map(|runtime| runtime.spawn(call));
    let abort = task.as_ref().ok().map(|task| AbortOnDrop(task.abort_handle()));
    async move {
        let _abort = abort;
        let task = task.map_err(|error| format!("cannot start the async runtime: {error}"))?;
        // A panic is a bug and not a bad record, so it goes on to fail the subtask.
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{minutes, seconds};

    #[test]
    fn pauses_double_up_to_a_limit_and_differ() {
        let calls = Calls::ordered(1).retries(u32::MAX, seconds(1));
        for (retries, least) in [(0, 1), (1, 2), (4, 16), (5, 30), (u32::MAX, 30)] {
            let (pause, least) = (calls.pause(retries), seconds(least));
            assert!((least..=least + least / 4).contains(&pause), "{pause:?}");
        }
        assert!((0..9).any(|_| calls.pause(0) != calls.pause(0)));
        assert!(calls.retries(1, minutes(5)).pause(3) >= minutes(5));
    }
}
