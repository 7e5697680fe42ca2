//! Looks up a value for each record, and remembers the latest answers.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Permanence, describe};
use chainring_operators::join::{CachePolicy, LookupCache};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};

use super::{Calls, DataStream};
use crate::{BoxError, Data, Key, Permanent};

/// How many answers each subtask of a [`lookup`](DataStream::lookup) remembers, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Cache(CachePolicy);

impl Cache {
    /// Up to `entries` answers, of which the least recently used goes first. Each lasts for
    /// `time_to_live` from when it was asked for.
    pub fn new(entries: usize, time_to_live: Duration) -> Self {
        Self(CachePolicy { capacity: entries, after_write: Some(time_to_live), after_access: None })
    }
}

/// A call that any number of records wait for, or its outcome.
type Answer<V> = Shared<LocalBoxFuture<'static, Result<V, Arc<BoxError>>>>;

impl<T: Data> DataStream<T> {
    /// Pairs each record with what an async call gives for its key. See [`async_map`](Self::async_map).
    ///
    /// Records of one key share a call that is under way, and an answer that is in the `cache`. Errors
    /// are not kept, and a restore starts with an empty cache. The counters `cache_hits` and
    /// `cache_misses` show how well it works.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// use chainring::Cache;
    ///
    /// let env = Env::new();
    /// let named = env
    ///     .items([7, 7, 8])
    ///     .lookup(Calls::ordered(100), Cache::new(10_000, minutes(5)), |id: &u32| *id, |id| async move {
    ///         Fallible::Ok(format!("user {id}"))
    ///     })
    ///     .collect();
    /// env.execute("names")?;
    /// assert_eq!(named.into_vec()[1], (7, "user 7".to_owned()));
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn lookup<K: Key, V: Data, E: Into<BoxError>, F: Future<Output = Result<V, E>> + Send>(
        self,
        calls: Calls,
        cache: Cache,
        key_of: impl Fn(&T) -> K + Send + Sync + 'static,
        call: impl Fn(K) -> F + Send + Sync + 'static,
    ) -> DataStream<(T, V)> {
        self.look_up(calls, cache, key_of, call, |_, error| Err(error))
    }

    /// The same, but a record whose call has failed for good gets the value that `fallback` makes of it
    /// and the last error. That value is not kept.
    #[track_caller]
    pub fn lookup_or<
        K: Key,
        V: Data,
        E: Into<BoxError>,
        F: Future<Output = Result<V, E>> + Send,
    >(
        self,
        calls: Calls,
        cache: Cache,
        key_of: impl Fn(&T) -> K + Send + Sync + 'static,
        call: impl Fn(K) -> F + Send + Sync + 'static,
        fallback: impl Fn(&T, BoxError) -> V + Send + Sync + 'static,
    ) -> DataStream<(T, V)> {
        self.look_up(calls, cache, key_of, call, move |record, error| Ok(fallback(record, error)))
    }

    #[track_caller]
    fn look_up<K: Key, V: Data, E: Into<BoxError>, F: Future<Output = Result<V, E>> + Send>(
        self,
        calls: Calls,
        Cache(policy): Cache,
        key_of: impl Fn(&T) -> K + Send + Sync + 'static,
        call: impl Fn(K) -> F + Send + Sync + 'static,
        recover: impl Fn(&T, BoxError) -> Result<V, BoxError> + Send + Sync + 'static,
    ) -> DataStream<(T, V)> {
        let functions = (Arc::new(key_of), Arc::new(call), Arc::new(recover));
        self.async_map_by(calls, "lookup", move |setup| {
            let ((key_of, call, recover), host) = (functions.clone(), setup.host.clone());
            let [hits, misses] = ["cache_hits", "cache_misses"].map(|it| setup.subtask.counter(it));
            let mut cache = LookupCache::<K, Answer<V>>::new(policy);
            Box::new(move |record: T| {
                let (key, now, recover) = (key_of(&record), host.uptime(), recover.clone());
                let cached =
                    cache.get(&key, now).filter(|it| !matches!(it.peek(), Some(Err(_)))).cloned();
                if cached.is_some() { &hits } else { &misses }.add(1);
                let answer = cached.unwrap_or_else(|| {
                    let reply = calls.start(call.clone(), key.clone());
                    let answer = reply.map(|reply| reply.map_err(Arc::new)).boxed_local().shared();
                    cache.put(key, answer.clone(), 1, now);
                    answer
                });
                Box::pin(answer.map(move |answer| {
                    let value = answer.or_else(|error| recover(&record, copy_of(&error)))?;
                    Ok((record, value))
                }))
            })
        })
    }
}

/// An error for each record that has waited for one call.
fn copy_of(error: &BoxError) -> BoxError {
    match (Permanence::of(&**error), describe(&**error)) {
        (Permanence::Permanent, text) => Permanent::new(text).into(),
        (_, text) => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Failed(Permanent);

    impl std::fmt::Display for Failed {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cannot look up")
        }
    }

    impl std::error::Error for Failed {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    #[test]
    fn an_error_with_a_permanent_cause_stays_permanent_for_each_record() {
        let copy = copy_of(&Failed(Permanent::new("no such table")).into());
        assert!(copy.is::<Permanent>());
        assert_eq!(copy.to_string(), "cannot look up: no such table");
    }
}
