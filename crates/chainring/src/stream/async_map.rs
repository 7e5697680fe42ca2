//! Calls to other services, many at a time.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chainring_operators::{AsyncMap, Call, Order};
use chainring_plan::Category;
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use super::DataStream;
use crate::builder::StreamNode;
use crate::{BoxError, Data, Fallible};

/// A runtime of our own, since the program's may have a single thread that is blocked in `execute`.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    runtime::Builder::new_multi_thread().thread_name("chainring-async").enable_all().build()
});

/// How an [`async_map`](DataStream::async_map) makes its calls.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Calls {
    order: Order,
    capacity: usize,
    timeout: Option<Duration>,
}

impl Calls {
    /// Up to `capacity` calls at a time in each subtask. Results keep the order of the records.
    pub fn ordered(capacity: usize) -> Self {
        Self { order: Order::Input, capacity, timeout: None }
    }

    /// The same, with results as they come. None is overtaken by a watermark.
    pub fn unordered(capacity: usize) -> Self {
        Self { order: Order::Completion, ..Self::ordered(capacity) }
    }

    /// Drops a call that takes longer, and makes that its error.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl<T: Data> DataStream<T> {
    /// Maps each record through a future, which runs on a tokio runtime, so that tokio's clients
    /// work in it. Errors are handled as those of [`try_map`](Self::try_map).
    ///
    /// Calls in flight are part of a checkpoint, and a restore or a re-plan makes them again.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let doubled = env
    ///     .items([30, 20, 10])
    ///     .async_map(Calls::ordered(100).timeout(seconds(5)), |n: u64| async move {
    ///         tokio::time::sleep(millis(n)).await;
    ///         Fallible::Ok(n * 2)
    ///     })
    ///     .collect();
    /// env.execute("lookups")?;
    /// assert_eq!(doubled.into_vec(), [60, 40, 20]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn async_map<U: Data, E: Into<BoxError>, F: Future<Output = Result<U, E>> + Send>(
        self,
        calls: Calls,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> DataStream<U> {
        let call = Arc::new(call);
        let start: Arc<Call<T, U>> = Arc::new(move |record| {
            let call = call.clone();
            Box::pin(spawn(calls.timeout, async move { call(record).await.map_err(Into::into) }))
        });
        self.async_map_by(calls, start)
    }

    #[track_caller]
    pub(crate) fn async_map_by<U: Data>(
        self,
        calls: Calls,
        start: Arc<Call<T, U>>,
    ) -> DataStream<U> {
        let Calls { order, capacity, .. } = calls;
        if capacity == 0 {
            self.builder.refuse("an async map needs a capacity of at least 1");
        }
        let node = StreamNode::new("async_map", move |setup| {
            AsyncMap::open(setup, start.clone(), order, capacity)
        });
        self.then(node.category(Category::AsyncMap).stateful("async_map").with_errors())
    }
}

/// Starts a call at once. Dropping the result drops the call.
fn spawn<U: Send + 'static>(
    timeout: Option<Duration>,
    call: impl Future<Output = Fallible<U>> + Send + 'static,
) -> impl Future<Output = Fallible<U>> {
    let limited = async move {
        let Some(timeout) = timeout else { return call.await };
        let reply = tokio::time::timeout(timeout, call).await;
        reply.unwrap_or_else(|_| Err(format!("the call took longer than {timeout:?}").into()))
    };
    let task = RUNTIME.as_ref().map(|runtime| runtime.spawn(limited));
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
