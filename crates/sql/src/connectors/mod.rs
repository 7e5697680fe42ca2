//! Flink's connectors and formats, on the sources and sinks that any job has.

mod datagen;
mod filesystem;
mod foreign;
mod formats;
mod infer;
#[cfg(feature = "postgres")]
mod jdbc;
#[cfg(feature = "kafka")]
mod kafka;
mod loose;
mod options;
mod print;
mod records;
mod sink;
mod source;
pub mod specs;

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Fallible, Subtask};
use chainring_operators::join::CachePolicy;
pub use infer::table_of_file;
pub use options::{OptionSpec, Options};
pub use records::{RecordsIn, record_fields, records_of};
pub use sink::{ChunkHandler, TableSink};
pub use source::{Changelog, Rowtime, SourceCode, TableSource, values};

use crate::catalog::Table;
use crate::operators::join::{Cache, Lookup};
use crate::settings::SqlSettings;
use crate::{Error, Result};

/// What `'connector' = '…'` names. Its methods only check and prepare, and do no I/O.
pub trait Connector: Send + Sync {
    /// Refuses options that it does not know.
    fn check(&self, table: &Table) -> Result;

    /// Reads the table.
    fn source(&self, _scan: &Scan<'_>) -> Result<TableSource> {
        Err(Error::new("this table cannot be read as a stream"))
    }

    /// Which changes [`sink`](Self::sink) can apply.
    fn accepts(&self, _table: &Table) -> Result<Accepts> {
        Ok(Accepts::Changes)
    }

    /// Writes the table.
    fn sink(&self, _writing: &Writing<'_>) -> Result<TableSink> {
        Err(Error::new("this table cannot be written"))
    }

    /// Finds rows, with all physical columns, by the values of these columns.
    fn lookup(&self, _table: &Table, _keys: &[usize]) -> Result<TableLookup> {
        let error = Error::new("rows cannot be looked up in this table");
        Err(error.help("use the connector jdbc, or join a versioned table AS OF an event time"))
    }
}

/// What a source is asked for.
pub struct Scan<'a> {
    /// Which table.
    pub table: &'a Table,
    /// The columns that its chunks must have, in this order. None is computed.
    pub columns: Vec<usize>,
    pub(crate) settings: &'a SqlSettings,
}

/// What a sink is asked for. Its chunks have all columns that are neither computed nor virtual.
pub struct Writing<'a> {
    /// Which table.
    pub table: &'a Table,
    /// Whether each `-U` is followed by a `+U` with the same primary key.
    pub is_paired: bool,
    pub(crate) settings: &'a SqlSettings,
}

/// Which changes a sink can apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    /// Only new rows.
    Inserts,
    /// It replaces and deletes rows by the table's primary key.
    Upserts,
    /// All, as they are.
    Changes,
}

/// A table for lookups.
pub struct TableLookup {
    pub(crate) open: Box<OpenLookup>,
    pub(crate) cache: Option<Cache>,
}

type OpenLookup = dyn Fn(&Subtask) -> Fallible<Box<dyn Lookup>> + Send + Sync;

impl TableLookup {
    /// Each subtask opens it for itself. The table's options say what is cached.
    pub fn new(
        table: &Table,
        open: impl Fn(&Subtask) -> Fallible<Box<dyn Lookup>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self { open: Box::new(open), cache: cache_of(&table.options)? })
    }
}

fn cache_of(options: &Options) -> Result<Option<Cache>> {
    let (rows, old_rows) = (
        options.parsed("lookup.partial-cache.max-rows")?,
        options.parsed("lookup.cache.max-rows")?,
    );
    let is_partial = options
        .choice("lookup.cache", &["NONE", "PARTIAL"])?
        .map_or(old_rows.is_some(), |it| it == "PARTIAL");
    let policy = CachePolicy {
        capacity: rows.or(old_rows).unwrap_or(specs::DEFAULT_CACHED_ROWS).get(),
        after_write: options
            .duration("lookup.partial-cache.expire-after-write")?
            .or(options.duration("lookup.cache.ttl")?),
        after_access: options.duration("lookup.partial-cache.expire-after-access")?,
    };
    let keeps_misses = options.flag("lookup.partial-cache.cache-missing-key")?.unwrap_or(true);
    Ok(is_partial.then_some(Cache { policy, keeps_misses }))
}

/// The built-in connector with this name.
pub fn built_in(name: &str) -> Result<Arc<dyn Connector>> {
    let absent = |feature| {
        let error = Error::new(format_args!("this build has no connector {name}"));
        Err(error.help(format_args!("build it with `--features {feature}`")))
    };
    Ok(match name {
        "filesystem" => Arc::new(filesystem::Filesystem),
        "datagen" => Arc::new(datagen::Datagen),
        "print" => Arc::new(print::Print),
        "blackhole" => Arc::new(print::Blackhole),
        #[cfg(feature = "kafka")]
        "kafka" | "upsert-kafka" => Arc::new(kafka::KafkaConnector { is_upsert: name != "kafka" }),
        #[cfg(feature = "postgres")]
        "jdbc" => Arc::new(jdbc::Jdbc),
        _ if name.ends_with("kafka") && specs::CONNECTORS.iter().any(|it| it.0 == name) => {
            return absent("kafka");
        }
        _ if name == "jdbc" => return absent("postgres"),
        _ => {
            let error = Error::new(format_args!("the connector '{name}' is not supported"));
            return Err(error.suggest(name, specs::CONNECTORS.iter().map(|(name, _)| *name)));
        }
    })
}

/// The table's connector, once that has checked its options. As in Flink, this waits until the
/// table is used.
pub fn of(table: &Table) -> Result<Arc<dyn Connector>> {
    let connector = match &table.connector {
        Some(connector) => connector.clone(),
        None => {
            built_in(&table.options.required("connector").map_err(|error| error.at(&table.place))?)
                .map_err(|error| table.options.locate("connector", error))?
        }
    };
    connector.check(table).map_err(|error| error.at(&table.place)).map(|()| connector)
}

pub fn idle_timeout(table: &Table) -> Result<Option<Duration>> {
    Ok(table.options.duration("scan.watermark.idle-timeout")?.filter(|timeout| !timeout.is_zero()))
}

pub fn sink_parallelism(table: &Table) -> Result<Option<usize>> {
    Ok(table.options.parsed::<std::num::NonZeroU16>("sink.parallelism")?.map(|it| it.get().into()))
}
