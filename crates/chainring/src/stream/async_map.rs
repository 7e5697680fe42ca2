//! Calls to other services, many at a time.

use std::sync::Arc;

use chainring_chain::Setup;
use chainring_operators::{AsyncMap, Call};
use chainring_plan::Category;
use futures_util::FutureExt;

use super::{Calls, DataStream};
use crate::builder::StreamNode;
use crate::{BoxError, Data};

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
        self.async_map_by(calls, "async_map", move |_| {
            let call = call.clone();
            Box::new(move |record| calls.start(call.clone(), record))
        })
    }

    /// The same, but a record whose call has failed for good gets what `fallback` makes of it and
    /// the last error.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let calls = Calls::ordered(100).timeout(seconds(5)).retries(2, millis(1));
    /// let scores = env
    ///     .items([1, 2])
    ///     .async_map_or(
    ///         calls,
    ///         |id: u32| async move { if id == 1 { Ok(Some(99)) } else { Err("no route") } },
    ///         |_id, _error| None,
    ///     )
    ///     .collect();
    /// env.execute("scores")?;
    /// assert_eq!(scores.into_vec(), [Some(99), None]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn async_map_or<U: Data, E: Into<BoxError>, F: Future<Output = Result<U, E>> + Send>(
        self,
        calls: Calls,
        call: impl Fn(T) -> F + Send + Sync + 'static,
        fallback: impl Fn(T, BoxError) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        let (call, fallback) = (Arc::new(call), Arc::new(fallback));
        self.async_map_by(calls, "async_map", move |_| {
            let (call, fallback) = (call.clone(), fallback.clone());
            Box::new(move |record: T| {
                let (reply, fallback) =
                    (calls.start(call.clone(), record.clone()), fallback.clone());
                Box::pin(reply.map(move |reply| reply.or_else(|error| Ok(fallback(record, error)))))
            })
        })
    }

    /// `open` makes the function that starts the calls of one subtask.
    #[track_caller]
    pub(crate) fn async_map_by<U: Data>(
        self,
        calls: Calls,
        kind: &'static str,
        open: impl Fn(&Setup) -> Box<Call<T, U>> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let Calls { order, capacity, .. } = calls;
        if capacity == 0 {
            self.builder.refuse("an async map needs a capacity of at least 1");
        }
        let node = StreamNode::new(kind, move |setup| {
            let call = open(&setup);
            AsyncMap::open(setup, call, order, capacity)
        });
        self.then(node.category(Category::AsyncMap).stateful("async_map").with_errors())
    }
}
