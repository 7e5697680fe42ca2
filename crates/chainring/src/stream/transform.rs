//! Operators with one input and no keys.

use std::sync::Arc;

use chainring_operators::attempt;
use chainring_operators::time::Timestamps;
use chainring_operators::{ProcessFn, ProcessOperator};
use chainring_plan::{Scaling, TimeUse};

use super::DataStream;
use super::nodes::{
    checkpointed_node, fallible_node, filter_node, flat_map_node, map_node, owning_node,
    process_node,
};
use crate::builder::StreamNode;
use crate::time::{EpochMillis, WatermarkStrategy, event_time};
use crate::{BoxError, Checkpointed, Context, Data, Fallible, Process, Subtask};

impl<T: Data> DataStream<T> {
    /// Turns each record into one other.
    #[track_caller]
    pub fn map<U: Data>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> DataStream<U> {
        self.then(map_node("map", map))
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.then(filter_node(keep))
    }

    /// Turns each record into one other or none.
    #[track_caller]
    pub fn filter_map<U: Data>(
        self,
        map: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.then(flat_map_node("filter_map", map))
    }

    /// Turns each record into any number of others. They are handed on in pieces, so a huge
    /// iterator takes no memory.
    ///
    /// The iterator cannot borrow from the record, so collect one that would.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// fn words(lines: DataStream<String>) -> DataStream<String> {
    ///     lines.flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>())
    /// }
    /// ```
    #[track_caller]
    pub fn flat_map<I: IntoIterator<Item: Data>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        self.then(flat_map_node("flat_map", map))
    }

    /// Looks at each record, and passes it on.
    #[track_caller]
    pub fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Self {
        self.then(map_node("inspect", move |record: T| {
            look(&record);
            record
        }))
    }

    /// A [`map`](Self::map) that may fail. An error fails the job, unless the stream
    /// [skips](Self::skip_errors) or [keeps](Self::errors) such records.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let numbers = env.items(["1", "two", "3"].map(String::from)).try_map(|text| text.parse::<u8>());
    /// let rejected = numbers.errors().map(|bad| bad.record).collect();
    /// let numbers = numbers.collect();
    /// env.execute("parse")?;
    /// assert_eq!(numbers.into_vec(), [1, 3]);
    /// assert_eq!(rejected.into_vec(), ["two"]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Data, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let node = process_node("map", move |record, context| {
            attempt(context, record, &map, |mapped, context| context.emit(mapped))
        });
        self.then(node.with_errors())
    }

    /// A [`filter`](Self::filter) that may fail, as [`try_map`](Self::try_map) does.
    #[track_caller]
    pub fn try_filter<E: Into<BoxError>>(
        self,
        keep: impl Fn(&T) -> Result<bool, E> + Send + Sync + 'static,
    ) -> Self {
        self.then(fallible_node("filter", move |it: T| keep(&it).map(|keep| keep.then_some(it))))
    }

    /// A [`filter_map`](Self::filter_map) that may fail, as [`try_map`](Self::try_map) does.
    #[track_caller]
    pub fn try_filter_map<U: Data, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<Option<U>, E> + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.then(fallible_node("filter_map", map))
    }

    /// A [`flat_map`](Self::flat_map) that may fail, as [`try_map`](Self::try_map) does.
    #[track_caller]
    pub fn try_flat_map<I: IntoIterator<Item: Data>, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<I, E> + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        self.then(fallible_node("flat_map", map))
    }

    /// Calls a function that sees the time, and emits what it likes, also to
    /// [side outputs](Self::side_output). An error fails the job.
    #[track_caller]
    pub fn process<U: Data>(
        self,
        process: impl Fn(T, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.then(process_node("process", process).with_side_outputs())
    }

    /// Runs a function that owns something in each subtask, which `open` makes on its thread.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// /// Numbers the records that each subtask sees. It starts again from 0 at a restart.
    /// struct Numbering(u64);
    ///
    /// impl Process<char> for Numbering {
    ///     type Out = (u64, char);
    ///
    ///     fn process(&mut self, letter: char, context: &mut Context<'_, (u64, char)>) -> Fallible {
    ///         self.0 += 1;
    ///         context.emit((self.0, letter));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let env = Env::new();
    /// let numbered = env.items(['a', 'b']).process_with(|_| Ok(Numbering(0))).collect();
    /// env.execute("numbering")?;
    /// assert_eq!(numbered.into_vec(), [(1, 'a'), (2, 'b')]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn process_with<P: Process<T>>(
        self,
        open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
    ) -> DataStream<P::Out> {
        self.then(owning_node("process", open))
    }

    /// Like [`process_with`](Self::process_with), for a function that keeps a list in checkpoints.
    #[track_caller]
    pub fn process_checkpointed<P: Process<T> + Checkpointed>(
        self,
        open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
    ) -> DataStream<P::Out> {
        self.then(checkpointed_node("process", open))
    }

    /// A [`try_map`](Self::try_map) with something that each subtask owns, such as a connection.
    /// `open` makes it on the subtask's thread, and it is dropped when the subtask ends.
    #[track_caller]
    pub fn map_with<R: 'static, U: Data>(
        self,
        open: impl Fn(&Subtask) -> Fallible<R> + Send + Sync + 'static,
        map: impl Fn(&mut R, T) -> Fallible<U> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let map = Arc::new(map);
        let node = StreamNode::new("map", move |setup| {
            let (mut resource, map) = (open(&setup.subtask)?, map.clone());
            let function = ProcessFn::new(move |record: T, context| {
                let map = |record| map(&mut resource, record);
                attempt(context, record, map, |mapped: U, context| context.emit(mapped))
            });
            Ok(ProcessOperator::new(setup, function))
        });
        self.then(node.owning_resources().with_errors())
    }

    /// Takes each record's event time from the record, and replaces the stream's watermarks.
    ///
    /// Each subtask makes them from what it sees, so the splits of a source are mixed by then. Where
    /// you can, give the [source](crate::source::SourceExt::event_time) the time instead.
    #[track_caller]
    pub fn assign_event_time<M: EpochMillis>(
        self,
        time_of: impl Fn(&T) -> M + Send + Sync + 'static,
        watermarks: impl Into<WatermarkStrategy<T>>,
    ) -> Self {
        let event_time = event_time(time_of, watermarks);
        let max_ahead = event_time.watermarks().max_ahead_millis();
        let node =
            StreamNode::new("timestamps", move |setup| Timestamps::open(setup, event_time.clone()));
        let time = TimeUse::MakesWatermarks { max_ahead };
        self.then(node.stateful("timestamps").time(time).scaling(Scaling::Inherited))
    }
}
