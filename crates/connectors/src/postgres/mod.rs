//! Writes records to a PostgreSQL table, by `COPY`.

mod address;
mod array;
mod cell;
mod changes;
mod claim;
mod key;
mod load;
mod lookup;
mod parameters;
mod record;
mod refused_rows;
mod rows;
mod runs;
mod sample;
mod server_error;
mod session;
mod statements;
mod table;
mod tls;
mod writer;

use std::fmt;
use std::time::Duration;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::{PartitionKey, Sink};
pub use changes::PostgresChanges;
pub use lookup::PostgresLookup;
use rows::Rows;
use sample::sample;
use writer::TableWriter;

use crate::delivery::{HeldBytes, WriteAheadWriter};

/// A sink that writes each record as a row of a PostgreSQL table.
///
/// Fields go to the columns of the same names, and the other columns get their defaults. An
/// integer for a `timestamp` column counts epoch milliseconds.
///
/// In a job that takes checkpoints it writes exactly once: rows wait in the checkpoint, and leave
/// in one transaction when it is complete. For that it keeps a small table of its own,
/// `chainring_commits`. In any other job it writes at once, and at least once.
///
/// ```
/// # use chainring_connectors::Postgres;
/// let sink = Postgres::new("postgres://shop@db.internal/sales?sslmode=verify-full", "revenue")
///     .upsert(["country", "start"]);
/// ```
#[derive(Clone)]
#[must_use = "a sink does nothing until a job writes to it"]
pub struct Postgres {
    url: String,
    table: String,
    key: Option<Vec<String>>,
    refused_rows: Option<String>,
    exactly_once: bool,
    max_held: Option<usize>,
    retry_for: Duration,
}

impl Postgres {
    /// Appends to `table` or `schema.table`, spelt with the capitals that the catalog has.
    ///
    /// `url` is `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, with libpq's parameters, such as
    /// `sslmode`. What it leaves out comes from libpq's variables, such as `PGPASSWORD`.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            table: table.into(),
            key: None,
            refused_rows: None,
            exactly_once: true,
            max_held: None,
            retry_for: Duration::from_secs(60),
        }
    }

    /// Replaces the row that has the same values in these columns, which need a unique index.
    ///
    /// The last record for a key wins. The plan keeps the records of each key in order.
    pub fn upsert(mut self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        self.key = Some(key.into_iter().map(Into::into).collect());
        self
    }

    /// Puts each row that the server refuses, as for a constraint, into this table and goes on.
    /// Without it such a row fails the job, with all rows of its batch kept in the checkpoint.
    ///
    /// The table is made if it is missing. It gets the row as JSON, and the server's message.
    pub fn set_aside(mut self, table: impl Into<String>) -> Self {
        self.refused_rows = Some(table.into());
        self
    }

    /// Writes without waiting for checkpoints. A restart repeats what came after the last one.
    pub fn at_least_once(mut self) -> Self {
        self.exactly_once = false;
        self
    }

    /// Bounds the bytes of rows that wait for a checkpoint in each subtask, 256 MiB by default.
    ///
    /// At an eighth of this the sink asks for a checkpoint, at half it slows the job down, and at
    /// the whole it fails. Unless this is set, a small memory budget makes it ask and slow sooner.
    pub fn max_held(mut self, bytes: usize) -> Self {
        self.max_held = Some(bytes);
        self
    }

    /// Tries this long to get through a lost connection or a deadlock before it fails the job. The
    /// default is a minute. A server that cannot be reached at the start fails the job at once.
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.retry_for = limit;
        self
    }

    /// Takes [`Change`](crate::Change)s of rows. An insert or an update replaces the row with its
    /// [`upsert`](Self::upsert) key, and a delete removes that row. Call it last.
    pub fn changes(self) -> PostgresChanges {
        PostgresChanges(self)
    }

    fn writer_of<T: Data>(
        &self,
        table: TableWriter<T>,
        subtask: &Subtask,
    ) -> WriteAheadWriter<TableWriter<T>> {
        let held = self.exactly_once.then(|| HeldBytes::new(self.max_held, subtask));
        WriteAheadWriter::new(table, held, subtask)
    }
}

impl<T: Data> Sink<T> for Postgres {
    type Writer = WriteAheadWriter<TableWriter<T>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let check =
            |rows: &mut Rows| sample::<T>().iter().try_for_each(|row| rows.check_types(row));
        let push = Box::new(|rows: &mut Rows, record: &T| rows.push(record));
        Ok(self.writer_of(TableWriter::open(self, subtask, check, push)?, subtask))
    }

    fn name(&self) -> &'static str {
        "write-postgres"
    }

    fn partition_key(&self) -> Option<PartitionKey<T>> {
        let columns = self.key.clone()?;
        Some(PartitionKey::new(move |record| key::hash_of(record, &columns)))
    }
}

/// It leaves out the URL, which may hold a password.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres")
            .field("table", &self.table)
            .field("upsert", &self.key)
            .field("set_aside", &self.refused_rows)
            .field("exactly_once", &self.exactly_once)
            .finish_non_exhaustive()
    }
}
