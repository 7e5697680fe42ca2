//! State that goes by itself.

use std::sync::Arc;
use std::time::Duration;

use chainring_operators::keyed::{
    Clock, Deduplicate, ExpiringEntries, InOrder, KeyedFn, TimeToLive,
};
use chainring_plan::TimeUse;

use super::KeyedStream;
use super::process::{no_timer_function, unopened};
use crate::builder::StreamNode;
use crate::{
    Data, DataStream, Expiring, Fallible, Key, KeyedContext, KeyedProcess, SideOutput, Subtask,
    Timer, ValueState,
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Forgets a key's state this long after its latest record, in processing time, so that a job
    /// with ever-new keys stays bounded. Timers still fire, and find no value.
    ///
    /// Time windows and joins clear up after themselves, and refuse it.
    #[track_caller]
    pub fn state_ttl(self, time_to_live: Duration) -> Self {
        Self { time_to_live: Some(self.lifetime(time_to_live, Clock::Processing)), ..self }
    }

    /// The same in event time, so that a replay of history forgets what the live job forgot.
    ///
    /// The state goes when the watermark gets that far past the key's latest event time, or a record
    /// of the key does. For the same results in every run, put the records
    /// [in order](Self::in_event_time_order) first.
    #[track_caller]
    pub fn state_ttl_in_event_time(self, time_to_live: Duration) -> Self {
        Self { time_to_live: Some(self.lifetime(time_to_live, Clock::Event)), ..self }
    }

    /// Gives each entry of the next function's [`Expiring`] state a time-to-live of its own, in
    /// processing time. Entries go even if their key gets no more records.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// use chainring::ExpiringMap;
    ///
    /// /// At each login, from how many countries the user has logged in within an hour.
    /// fn countries(logins: KeyedStream<u64, String>) -> DataStream<usize> {
    ///     logins.entry_ttl(hours(1)).process(|country, seen: &mut ValueState<ExpiringMap<String, ()>>, context| {
    ///         let seen = seen.or_default();
    ///         seen.insert(country, ());
    ///         context.emit(seen.len());
    ///         Ok(())
    ///     })
    /// }
    /// ```
    #[track_caller]
    pub fn entry_ttl(self, time_to_live: Duration) -> WithEntryTtl<K, T> {
        WithEntryTtl { time_to_live: self.lifetime(time_to_live, Clock::Processing), keyed: self }
    }

    /// The same in event time. The function gets its records [in order](Self::in_event_time_order), so
    /// each sees the entries that were written less than that before it.
    #[track_caller]
    pub fn entry_ttl_in_event_time(self, time_to_live: Duration) -> WithEntryTtl<K, T> {
        WithEntryTtl { time_to_live: self.lifetime(time_to_live, Clock::Event), keyed: self }
    }

    /// Drops a record if one of its key has passed whose event time is less than `period` from its
    /// own. The others pass at once.
    ///
    /// A record that is a whole period behind the watermark is late, as what it repeats may be
    /// forgotten: it is counted and dropped.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let first = env
    ///     .items([(7, 0), (7, 59_000), (8, 59_000), (7, 60_000)])
    ///     .assign_event_time(|(_, time): &(u32, i64)| *time, Watermarks::ascending())
    ///     .key_by(|(id, _)| *id)
    ///     .deduplicate(minutes(1))
    ///     .collect();
    /// env.execute("first")?;
    /// assert_eq!(first.into_vec(), [(7, 0), (8, 59_000), (7, 60_000)]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn deduplicate(self, period: Duration) -> DataStream<T> {
        self.drop_repeats(period, Clock::Event, None)
    }

    /// The same, and sends late records to a [side output](DataStream::side_output).
    #[track_caller]
    pub fn deduplicate_with_late_records(
        self,
        period: Duration,
        late: SideOutput<T>,
    ) -> DataStream<T> {
        self.drop_repeats(period, Clock::Event, Some(late))
    }

    /// Drops a record if one of its key has passed less than `period` ago on the machine's clock.
    #[track_caller]
    pub fn deduplicate_in_processing_time(self, period: Duration) -> DataStream<T> {
        self.drop_repeats(period, Clock::Processing, None)
    }

    #[track_caller]
    fn drop_repeats(
        self,
        period: Duration,
        clock: Clock,
        late: Option<SideOutput<T>>,
    ) -> DataStream<T> {
        self.refuse_time_to_live();
        let period = self.lifetime(period, clock);
        let node = self.late_node("deduplicate", late, move |_| Ok(Deduplicate::new(period)));
        self.inputs.then(node.time_to_live(Some(period)).with_side_outputs())
    }

    #[track_caller]
    fn lifetime(&self, length: Duration, clock: Clock) -> TimeToLive {
        if length < Duration::from_millis(1) {
            self.inputs.builder.refuse("a time-to-live must be at least a millisecond");
        }
        TimeToLive::new(length, clock)
    }
}

/// A keyed stream whose next function has [entries that expire](KeyedStream::entry_ttl).
#[must_use = "a keyed stream does nothing until an operator reads it"]
pub struct WithEntryTtl<K, T> {
    keyed: KeyedStream<K, T>,
    time_to_live: TimeToLive,
}

impl<K: Key, T: Data> WithEntryTtl<K, T> {
    /// See [`KeyedStream::process`].
    #[track_caller]
    pub fn process<S: Expiring, U: Data, F>(self, on_record: F) -> DataStream<U>
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
    {
        self.process_with_timers(on_record, |_, _, _| Err(no_timer_function()))
    }

    /// See [`KeyedStream::process_with_timers`].
    #[track_caller]
    pub fn process_with_timers<S: Expiring, U: Data, F, G>(
        self,
        on_record: F,
        on_timer: G,
    ) -> DataStream<U>
    where
        F: Fn(T, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        F: Send + Sync + 'static,
        G: Fn(Timer, &mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
        G: Send + Sync + 'static,
    {
        let (on_record, on_timer) = (Arc::new(on_record), Arc::new(on_timer));
        let node = self.node(move |_| {
            let (on_record, on_timer) = (on_record.clone(), on_timer.clone());
            Ok(KeyedFn::new(
                move |record: T, state, context| on_record(record, state, context),
                move |timer, state, context| on_timer(timer, state, context),
            ))
        });
        self.keyed.inputs.then(node)
    }

    /// See [`KeyedStream::process_with`].
    #[track_caller]
    pub fn process_with<P: KeyedProcess<K, T, State: Expiring>>(
        self,
        open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
    ) -> DataStream<P::Out> {
        let stand_in = self.node(|_| Ok(unopened::<K, T, P>()));
        let node = self.node(open).rehearsed_by(stand_in).owning_resources();
        self.keyed.inputs.then(node)
    }

    #[track_caller]
    fn node<P: KeyedProcess<K, T, State: Expiring>>(
        &self,
        open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
    ) -> StreamNode {
        let time_to_live = self.time_to_live;
        let sorts = time_to_live.clock == Clock::Event;
        let open = move |subtask: &_| {
            Ok(InOrder { inner: ExpiringEntries::new(open(subtask)?, time_to_live), sorts })
        };
        let node = self.keyed.node("process", open).stateful("process_with_entry_ttl");
        node.time_to_live(Some(time_to_live)).time(TimeUse::Timers).with_side_outputs()
    }
}
