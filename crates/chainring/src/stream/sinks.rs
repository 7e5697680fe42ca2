//! How records leave a job.

use std::fmt;
use std::sync::Arc;

use chainring_operators::sink::{SinkOperator, SinkRouter, commits};
use chainring_plan::{Category, Scaling};

use super::{DataStream, Producer, operator_options};
use crate::builder::{Builder, StreamNode};
use crate::io::JsonLines;
use crate::memory::{ForEach, Reading, collector};
use crate::sink::Sink;
use crate::{BoxError, Data, Results};

impl<T: Data> DataStream<T> {
    /// Writes to a sink: one from [`io`](crate::io), or [your own](crate::sink).
    #[track_caller]
    pub fn sink(mut self, sink: impl Sink<T>) -> DataSink {
        let router = sink.partition_key().map(|key| Arc::new(SinkRouter(key)));
        let mut node = sink_node(sink).owning_resources();
        if let Some(router) = router {
            node.declared.category = Category::KeyedSink;
            // Always attach the router, since a re-plan may partition this edge by the sink's key.
            for edge in &mut self.edges {
                edge.code.router.get_or_insert(router.clone());
            }
        }
        self.end(node)
    }

    /// Writes each record to standard output, as a line of JSON.
    #[track_caller]
    pub fn print(self) -> DataSink {
        let mut node = sink_node(JsonLines::<T>::stdout());
        node.declared.kind = "print";
        // It commits nothing, so adding it to a job must not shift the positions of other sinks.
        node.declared.state = None;
        self.end(node)
    }

    /// Calls a function for each record. After a restart it sees again those since the checkpoint.
    #[track_caller]
    pub fn for_each(self, take: impl Fn(T) + Send + Sync + 'static) -> DataSink {
        self.try_for_each(move |record| {
            take(record);
            Ok::<(), BoxError>(())
        })
    }

    /// A [`for_each`](Self::for_each) whose error fails the job.
    #[track_caller]
    pub fn try_for_each<E: Into<BoxError>>(
        self,
        take: impl Fn(T) -> Result<(), E> + Send + Sync + 'static,
    ) -> DataSink {
        self.end(sink_node(ForEach(Arc::new(move |record| take(record).map_err(Into::into)))))
    }

    /// Keeps all records in memory, to be read while the job runs or after it has ended.
    #[track_caller]
    pub fn collect(self) -> Results<T> {
        self.results(Reading::Later)
    }

    /// Hands records to a reader that keeps up with a [started](crate::Env::start) job. The job
    /// waits for the reader, and is cancelled when that is dropped.
    ///
    /// A checkpoint or a stop waits for the reader too, so read on another thread than the one that
    /// stops the job. With checkpoints, it asks for one early when enough records wait for it.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let squares = env.iter(1u64..).map(|n| n * n).collect_lazily();
    /// let job = env.start("squares")?;
    /// assert_eq!(squares.take(3).collect::<Vec<_>>(), [1, 4, 9]);
    /// job.wait()?;
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn collect_lazily(self) -> Results<T> {
        self.results(Reading::Lazily)
    }

    #[track_caller]
    fn results(self, reading: Reading) -> Results<T> {
        let (sink, results) = collector(reading);
        self.end(sink_node(sink).category(Category::InProcessSink).scaling(Scaling::Inherited));
        results
    }

    fn end(self, node: StreamNode) -> DataSink {
        DataSink { operator: node.add_to(&self.builder, vec![self.edges]), builder: self.builder }
    }
}

#[track_caller]
fn sink_node<T: Data, S: Sink<T>>(sink: S) -> StreamNode {
    let node = StreamNode::new(sink.name(), move |setup| {
        sink.writer(&setup.subtask).and_then(|writer| SinkOperator::open(setup, writer))
    });
    let stand_in = StreamNode::new("", |setup| SinkOperator::<T, S::Writer>::rehearse(&setup));
    let node = node.rehearsed_by(stand_in).category(Category::Sink);
    if commits::<T, S::Writer>() { node.stateful("sink") } else { node }
}

/// The operator at the end of a stream, to be named and placed like any other.
pub struct DataSink {
    builder: Builder,
    operator: usize,
}

impl DataSink {
    operator_options!();

    fn producer(&self) -> (&Builder, Producer) {
        (&self.builder, Producer::Operator(self.operator))
    }
}

impl fmt::Debug for DataSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataSink").finish_non_exhaustive()
    }
}
