//! A stream processor with Apache Flink's DataStream model. Neighbouring operators are fused into
//! chains exactly as Flink fuses them, and each one's cost stays visible while they are.
//!
//! ```
//! use chainring::prelude::*;
//!
//! let env = Env::new();
//! let revenue = env
//!     .items([(1_000, 't', 3), (2_000, 't', 4), (61_000, 't', 5)])
//!     .assign_event_time(|sale: &(i64, char, u32)| sale.0, Watermarks::bounded(seconds(5)))
//!     .key_by(|sale| sale.1)
//!     .window(Tumbling::new(minutes(1)))
//!     .sum(|sale| sale.2)
//!     .collect();
//! env.execute("revenue")?;
//! assert_eq!(revenue.map(|window| window.value).collect::<Vec<_>>(), [7, 5]);
//! # Ok::<(), chainring::Error>(())
//! ```
//!
//! Start with [`Env`], which makes [`DataStream`]s and runs them. [`io`] has files and the
//! generator, and [`testing`] a harness with a manual clock.
//!
//! All times are milliseconds since the epoch.
//!
//! Whatever these pages name is kept from release to release. What they hide is not, and neither
//! are the associated types of the built-in sources and sinks, or the feature `failpoints`.

pub mod aggregate;
#[cfg(feature = "mimalloc")]
mod allocator;
mod builder;
#[cfg(doctest)]
mod doctests;
mod env;
mod error;
mod exit;
mod job;
mod keyed;
mod memory;
pub mod pattern;
mod plan;
pub mod savepoint;
mod side_input;
#[cfg(test)]
mod simulation;
#[cfg(feature = "sql")]
pub mod sql;
mod stream;
pub mod testing;
pub mod time;
pub mod window;

pub use chainring_chain::state::{
    Expiring, ExpiringList, ExpiringMap, ListState, MapState, Sweep, ValueState,
};
pub use chainring_chain::{BoxError, Data, Either, Fallible, Key, Permanent, Rejected, Subtask};
pub use chainring_local::Outcome;
pub use chainring_operators::broadcast::UpdateContext;
pub use chainring_operators::keyed::{KeyedContext, KeyedProcess, Timer};
pub use chainring_operators::{Checkpointed, Context, Process, SideOutput};
pub use env::Env;
pub use error::{Error, Result};
pub use exit::exit_code;
pub use job::{Control, EdgeReport, Job, OperatorReport, Report};
pub use keyed::{
    IntervalJoin, KeyedBroadcastConnected, KeyedStream, KeyedWithBroadcast, TemporalJoin,
    WithEntryTtl,
};
pub use memory::{Input, InputError, Results};
pub use plan::Plan;
pub use side_input::SideInput;
pub use stream::{
    BroadcastConnected, Cache, Calls, Connected, DataSink, DataStream, WithBroadcast,
};

/// Files, standard input and output, and generated records. The cargo features `parquet`, `avro`,
/// `s3`, `kafka` and `postgres` add what they are named after.
///
/// ```no_run
/// # use chainring::prelude::*;
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Trip {
///     pickup: Timestamp,
///     total: f64,
/// }
///
/// let env = Env::new();
/// env.source(Csv::<Trip>::new("trips/*.csv.gz"))
///     .skip_errors()
///     .filter(|trip| trip.total > 0.0)
///     .sink(JsonLines::new("paid/"));
/// env.execute("trips")?;
/// # Ok::<(), chainring::Error>(())
/// ```
pub mod io {
    #[cfg(feature = "avro")]
    pub use chainring_connectors::Avro;
    #[cfg(feature = "parquet")]
    pub use chainring_connectors::{
        ArrowBatch, Parquet, ParquetBatches, arrow_array, arrow_schema,
    };
    pub use chainring_connectors::{
        Change, Compression, Csv, DateOrder, DebeziumColumns, DebeziumJson, DecimalMark, EpochUnit,
        Generator, JsonLines, Quoting, Rate, TextLines, from_json,
    };
    #[cfg(all(feature = "avro", feature = "kafka"))]
    pub use chainring_connectors::{ConfluentAvro, SchemaRegistry};
    #[cfg(feature = "kafka")]
    pub use chainring_connectors::{
        Kafka, KafkaMessage, KafkaRecord, KafkaSink, KafkaSource, KafkaStart, OAuthToken,
    };
    #[cfg(feature = "postgres")]
    pub use chainring_connectors::{Postgres, PostgresChanges};

    pub use crate::env::Hybrid;
}

/// The traits for a source of your own.
///
/// ```
/// use chainring::prelude::*;
/// use chainring::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
///
/// struct Countdown;
///
/// impl Source for Countdown {
///     type Record = u32;
///     type Split = u32;
///     type Seen = ();
///     type Reader = Self;
///
///     fn discover(&self, _: &mut (), found: &mut Discovery<u32>) -> Fallible<Found> {
///         found.add(3);
///         Ok(Found::All)
///     }
///
///     fn reader(&self, _: &Subtask) -> Fallible<Self> {
///         Ok(Self)
///     }
/// }
///
/// impl SourceReader for Countdown {
///     type Record = u32;
///     type Split = u32;
///
///     fn poll(&mut self, _: SplitId, left: &mut u32, out: &mut SourceOutput<u32>) -> Fallible<Poll> {
///         while *left > 0 && out.room() > 0 {
///             out.emit(*left);
///             *left -= 1;
///         }
///         Ok(if *left == 0 { Poll::Done } else { Poll::More })
///     }
/// }
///
/// fn main() -> chainring::Result {
///     let env = Env::new();
///     let numbers = env.source(Countdown).collect();
///     env.execute("countdown")?;
///     assert_eq!(numbers.into_vec(), [3, 2, 1]);
///     Ok(())
/// }
/// ```
pub mod source {
    pub use chainring_operators::source::{
        Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId,
    };

    pub use crate::env::{IntoSource, SourceExt, Timed};
}

/// The traits for a sink of your own.
///
/// ```
/// use std::io::{BufWriter, Write};
/// use std::net::TcpStream;
///
/// use chainring::prelude::*;
/// use chainring::sink::{Sink, SinkWriter};
///
/// struct Socket(String);
/// struct Connection(BufWriter<TcpStream>);
///
/// impl Sink<String> for Socket {
///     type Writer = Connection;
///
///     fn writer(&self, _: &Subtask) -> Fallible<Connection> {
///         Ok(Connection(BufWriter::new(TcpStream::connect(&self.0)?)))
///     }
/// }
///
/// impl SinkWriter<String> for Connection {
///     type Commit = ();
///
///     fn write(&mut self, line: String, _event_time: Option<i64>) -> Fallible {
///         Ok(writeln!(self.0, "{line}")?)
///     }
///
///     fn flush(&mut self) -> Fallible {
///         Ok(self.0.flush()?)
///     }
/// }
/// ```
pub mod sink {
    pub use chainring_operators::sink::{OutputClosed, PartitionKey, Prepared, Sink, SinkWriter};
}

/// A job's own metrics, which a [`Subtask`] hands out.
///
/// ```
/// # use chainring::prelude::*;
/// fn measured(lines: DataStream<String>) -> DataStream<String> {
///     lines.map_with(
///         |subtask| Ok(subtask.histogram("line_length")),
///         |lengths, line| {
///             lengths.record(line.len() as u64);
///             Ok(line)
///         },
///     )
/// }
/// ```
pub mod metrics {
    pub use chainring_chain::meter::{Counter, Gauge, Histogram};
}

/// What most jobs need: `use chainring::prelude::*`.
pub mod prelude {
    pub use crate::aggregate::Aggregate;
    pub use crate::io::{Csv, Generator, JsonLines, TextLines};
    pub use crate::source::SourceExt;
    pub use crate::time::{Timestamp, Watermarks, days, hours, millis, minutes, seconds};
    pub use crate::window::{Calendar, Firing, Session, Sliding, Tumbling, Window, Windowed};
    pub use crate::{
        Calls, Checkpointed, Context, Data, DataStream, Either, Env, Fallible, Key, KeyedContext,
        KeyedProcess, KeyedStream, ListState, MapState, Process, SideOutput, Subtask, Timer,
        ValueState,
    };
}

/// Makes mimalloc the program's allocator. Write it once, outside any function of the binary.
///
/// Records that own a `String` or a `Vec` are often freed on another thread than made them, which
/// most system allocators do slowly. Blocks of up to 128 bytes go back to that thread in bulk.
#[cfg(feature = "mimalloc")]
#[macro_export]
macro_rules! use_mimalloc {
    () => {
        #[global_allocator]
        static CHAINRING_ALLOCATOR: $crate::__Allocator = $crate::__Allocator;
    };
}

#[cfg(feature = "mimalloc")]
#[doc(hidden)]
pub use allocator::Allocator as __Allocator;

/// Writes a line to standard error as the table at a job's end is written: as it is, or as an event
/// if the log is JSON.
pub fn remark(message: impl std::fmt::Display) {
    env::remark(&format!("{}\n", chainring_plan::printable(&message.to_string())));
}
