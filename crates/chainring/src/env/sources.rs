//! How records enter a job.

use std::any::type_name;
use std::sync::Arc;

use chainring_chain::{Factory, OperatorCode, SourceOperator};
use chainring_operators::source::{ReaderOperator, Source, enumerator_of, rehearse};
use chainring_operators::time::EventTime;
use chainring_plan::{Category, ExtraOutputs, OnError, Operator, Scaling, Site, TimeUse};

use super::Env;
use crate::memory::{self, Input, Items};
use crate::time::{EpochMillis, WatermarkStrategy, event_time};
use crate::{Data, DataStream};

impl Env {
    /// Reads a source: one from [`io`](crate::io), or [your own](crate::source).
    ///
    /// A record that it cannot read fails the job, unless the stream
    /// [skips](DataStream::skip_errors) or [keeps](DataStream::errors) such records.
    #[track_caller]
    pub fn source<S: IntoSource>(&self, source: S) -> DataStream<<S::Source as Source>::Record> {
        self.add_source(source.into_timed(), Scaling::Default)
    }

    /// Gives these records, in order, from one subtask. A restore goes on where it was.
    ///
    /// Records own their data, so write `["a", "b"].map(String::from)`. For a `&str` the compiler
    /// says that `Deserialize` is "not general enough".
    #[track_caller]
    pub fn items<T: Data>(&self, items: impl IntoIterator<Item = T>) -> DataStream<T> {
        self.add_source(Items(items.into_iter().collect()).into_timed(), Scaling::NonParallel)
    }

    /// Gives what an iterator gives, which may block or never end. It runs on a thread of its own,
    /// up to 4096 records or about 8 MiB ahead of the job.
    ///
    /// It cannot replay, so a job that reads it does not restart by itself.
    #[track_caller]
    pub fn iter<T: Data>(
        &self,
        records: impl IntoIterator<Item = T> + Send + 'static,
    ) -> DataStream<T> {
        self.add_source(memory::from_iterator(records).into_timed(), Scaling::NonParallel)
    }

    /// A stream that other threads feed. It ends when every clone of the [`Input`] is dropped.
    ///
    /// Up to `capacity` records, at least 1, wait in it; room for them is allocated at once. It
    /// cannot replay, so a job that reads it does not restart by itself.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let (input, numbers) = env.channel::<u32>(64);
    /// let mut doubled = numbers.map(|n| n * 2).collect();
    /// let job = env.start("doubling")?;
    /// input.send(21)?;
    /// assert_eq!(doubled.next(), Some(42));
    /// drop(input);
    /// job.wait()?;
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn channel<T: Data>(&self, capacity: usize) -> (Input<T>, DataStream<T>) {
        let (input, source) = memory::channel(capacity);
        (input, self.add_as(Category::InProcessSource, source.into_timed(), Scaling::NonParallel))
    }

    #[track_caller]
    fn add_source<S: Source>(&self, timed: Timed<S>, scaling: Scaling) -> DataStream<S::Record> {
        let category = match (timed.source.replays(), timed.source.resumes_from_commits()) {
            (true, false) => Category::Source,
            (true, true) => Category::CommittingSource,
            (false, _) => Category::OneShotSource,
        };
        self.add_as(category, timed, scaling)
    }

    #[track_caller]
    fn add_as<S: Source>(
        &self,
        category: Category,
        timed: Timed<S>,
        scaling: Scaling,
    ) -> DataStream<S::Record> {
        let (source, event_time) = (Arc::new(timed.source), timed.event_time);
        let max_ahead = event_time.as_ref().map(|it| it.watermarks().max_ahead_millis());
        let declared = Operator {
            state: Some("source"),
            rust_type: type_name::<ReaderOperator<S>>(),
            scaling,
            time: max_ahead
                .map_or(TimeUse::None, |max_ahead| TimeUse::MakesWatermarks { max_ahead }),
            extra_outputs: ExtraOutputs::Errors(OnError::Fail),
            ..Operator::new(source.name(), category, Site::caller())
        };
        let enumerator = enumerator_of(source.clone());
        let reader: Factory<dyn SourceOperator> = Arc::new(move |setup| {
            if setup.is_rehearsal {
                return rehearse::<S>(&setup);
            }
            Ok(Box::new(ReaderOperator::open(setup, &*source, event_time.clone())?))
        });
        let code = OperatorCode::Source { reader, enumerator };
        DataStream::of(self.builder.add(declared, code, Vec::new()), self.builder.clone())
    }
}

/// Gives any source event time.
pub trait SourceExt: Source + Sized {
    /// Takes each record's event time from the record, and makes watermarks for each split.
    ///
    /// Prefer this to [`assign_event_time`](DataStream::assign_event_time), which sees the splits
    /// only after they are mixed.
    fn event_time<M: EpochMillis>(
        self,
        time_of: impl Fn(&Self::Record) -> M + Send + Sync + 'static,
        watermarks: impl Into<WatermarkStrategy<Self::Record>>,
    ) -> Timed<Self> {
        Timed { source: self, event_time: Some(event_time(time_of, watermarks)) }
    }

    /// Makes watermarks for each split from the times that the source itself gives its records.
    fn watermarks(self, watermarks: impl Into<WatermarkStrategy<Self::Record>>) -> Timed<Self> {
        Timed { source: self, event_time: Some(EventTime::given(watermarks)) }
    }
}

impl<S: Source> SourceExt for S {}

/// A source with its event time.
#[must_use = "a source does nothing until a job reads it"]
pub struct Timed<S: Source> {
    source: S,
    event_time: Option<EventTime<S::Record>>,
}

/// A [`Source`], with or without event time. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "a connector's records must have `#[derive(Clone, Serialize, Deserialize)]`",
    note = "for a collection use `env.items(..)`, and for an iterator `env.iter(..)`"
)]
#[expect(private_bounds, reason = "it is sealed")]
pub trait IntoSource: Sealed {
    /// The source itself.
    type Source: Source;

    #[doc(hidden)]
    fn into_timed(self) -> Timed<Self::Source>;
}

trait Sealed {}

impl<S: Source> Sealed for S {}
impl<S: Source> Sealed for Timed<S> {}

#[diagnostic::do_not_recommend]
impl<S: Source> IntoSource for S {
    type Source = S;

    fn into_timed(self) -> Timed<S> {
        Timed { source: self, event_time: None }
    }
}

#[diagnostic::do_not_recommend]
impl<S: Source> IntoSource for Timed<S> {
    type Source = S;

    fn into_timed(self) -> Self {
        self
    }
}
