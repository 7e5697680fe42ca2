//! Makes a source of records into one of table rows.
//!
//! The engine's source operator deals out splits, and makes a watermark for each. It sees only the
//! number and the time of each row. The columns travel beside it, and join them again as they leave.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, AsArray};
use arrow::datatypes::TimestampMillisecondType;
use chainring_chain::source::SourceMail;
use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Downstream, Fallible, OperatorCode, PendingEdge, Permanent, Result,
    SourceOperator, Subtask, Tick,
};
use chainring_connectors::Generator;
use chainring_operators::source::{
    Discovery, Found, Poll, ReaderOperator, Source, SourceOutput, SourceReader, SplitId,
    enumerator_of, rehearse,
};
use chainring_operators::time::{EventTime, TimeZone, Watermarks};
use chainring_plan::Category;
use parking_lot::Mutex;

use crate::data::{Chunk, Column, RowKind, TableBatch};
use crate::functions::Program;

/// The time of a tombstone that has none. It moves no watermark.
const LONG_AGO: i64 = -(1 << 61);

/// Which changes a source has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changelog {
    /// Only inserts.
    Append,
    /// Any, each retraction with its whole row.
    Retract,
    /// New rows and deletes, by primary key.
    Upsert,
}

/// A table's time attribute.
#[derive(Clone)]
pub struct Rowtime {
    /// What gives it, if it is a computed column. It is then appended.
    pub computed: Option<Program>,
    pub column: usize,
    pub name: String,
    pub watermarks: Watermarks,
}

/// How a table is read.
pub struct TableSource {
    pub(crate) kind: &'static str,
    pub(crate) changelog: Changelog,
    pub(crate) is_bounded: bool,
    /// Whether its splits can be read in any order.
    pub(crate) is_parallel: bool,
    pub(crate) skips_errors: bool,
    pub(crate) build: Box<dyn FnOnce(Option<Rowtime>) -> SourceCode>,
}

pub struct SourceCode {
    pub category: Category,
    pub code: OperatorCode,
    /// For a table that is a stream of the program's.
    pub input: Option<Vec<PendingEdge>>,
}

type Gather<T> = dyn Fn(Vec<T>) -> Fallible<Chunk> + Send + Sync;

impl TableSource {
    /// A bounded and append-only one. `gather` makes a chunk of up to `most` records.
    pub fn new<S: Source>(
        kind: &'static str,
        source: S,
        most: usize,
        gather: impl Fn(Vec<S::Record>) -> Fallible<Chunk> + Send + Sync + 'static,
    ) -> Self {
        let category = match (source.replays(), source.resumes_from_commits()) {
            (true, false) => Category::Source,
            (true, true) => Category::CommittingSource,
            (false, _) => Category::OneShotSource,
        };
        let build = move |rowtime: Option<Rowtime>| {
            let source = Arc::new(source);
            let rows = RowSource {
                source: source.clone(),
                most,
                gather: Arc::new(gather),
                rowtime,
                columns: Arc::default(),
            };
            let reader = Arc::new(move |setup: chainring_chain::Setup| {
                if setup.is_rehearsal {
                    return rehearse::<S>(&setup);
                }
                let rows = RowSource { columns: Arc::default(), ..rows.clone() };
                let event_time = rows.rowtime.as_ref().map(|it| EventTime::given(it.watermarks));
                let operator = Box::new(ReaderOperator::open(setup, &rows, event_time)?);
                Ok(Box::new(WithColumns { operator, columns: rows.columns })
                    as Box<dyn SourceOperator>)
            });
            SourceCode {
                category,
                code: OperatorCode::Source { reader, enumerator: enumerator_of(source) },
                input: None,
            }
        };
        Self {
            kind,
            changelog: Changelog::Append,
            is_bounded: true,
            is_parallel: true,
            skips_errors: false,
            build: Box::new(build),
        }
    }
}

/// The rows of `VALUES`.
pub fn values(chunk: Arc<Chunk>) -> TableSource {
    let rows = Generator::new(chunk.rows() as u64, |row| row as u32);
    TableSource {
        is_parallel: false,
        ..TableSource::new("values", rows, usize::MAX, move |rows| Ok(chunk.take(rows)))
    }
}

impl Rowtime {
    /// Appends the column if it is computed, and gives the time of each row.
    pub(super) fn times(&self, chunk: &mut Chunk) -> Fallible<Vec<i64>> {
        if let Some(program) = &self.computed {
            let computed = program.evaluate(chunk)?;
            chunk.columns.extend(computed);
        }
        let millis = chunk.columns[self.column].as_primitive_opt::<TimestampMillisecondType>();
        if let Some(times) = millis.filter(|times| times.null_count() == 0) {
            return Ok(times.values().to_vec());
        }
        let (times, has_nulls) =
            (Column::new(&chunk.columns[self.column]), chunk.columns[self.column].null_count() > 0);
        if let Some(row) = (0..chunk.rows())
            .find(|row| has_nulls && times.is_null(*row) && chunk.kind(*row) != RowKind::Delete)
        {
            let (name, row) = (
                &self.name,
                crate::error::shortened(&chunk.render(row, 0..chunk.columns.len()), 200),
            );
            return Err(Permanent::new(format!("the time attribute `{name}` is NULL in the row {row}; give it a default with COALESCE, in a computed column")).into());
        }
        Ok((0..chunk.rows()).map(|row| times.int(row).unwrap_or(LONG_AGO)).collect())
    }
}

struct RowSource<S: Source> {
    source: Arc<S>,
    most: usize,
    gather: Arc<Gather<S::Record>>,
    rowtime: Option<Rowtime>,
    /// Those of the rows that were just read.
    columns: Arc<Mutex<Chunk>>,
}

impl<S: Source> Clone for RowSource<S> {
    fn clone(&self) -> Self {
        let Self { source, most, gather, rowtime, columns } = self;
        Self {
            source: source.clone(),
            most: *most,
            gather: gather.clone(),
            rowtime: rowtime.clone(),
            columns: columns.clone(),
        }
    }
}

#[deny(clippy::missing_trait_methods)]
impl<S: Source> Source for RowSource<S> {
    type Record = u32;
    type Split = S::Split;
    type Seen = S::Seen;
    type Reader = RowReader<S>;

    fn discover(&self, seen: &mut S::Seen, found: &mut Discovery<S::Split>) -> Fallible<Found> {
        self.source.discover(seen, found)
    }

    fn reader(&self, subtask: &Subtask) -> Fallible<RowReader<S>> {
        Ok(RowReader { reader: self.source.reader(subtask)?, rows: self.clone() })
    }

    fn name(&self) -> &'static str {
        self.source.name()
    }

    fn replays(&self) -> bool {
        self.source.replays()
    }

    fn resumes_from_commits(&self) -> bool {
        self.source.resumes_from_commits()
    }

    fn reopens(&self) -> bool {
        self.source.reopens()
    }

    fn sequential(&self) -> bool {
        self.source.sequential()
    }

    fn lacks_older_records(&self, split: &S::Split, needed_from: i64) -> bool {
        self.source.lacks_older_records(split, needed_from)
    }

    fn local_zone(&self) -> Option<TimeZone> {
        self.source.local_zone()
    }
}

struct RowReader<S: Source> {
    reader: S::Reader,
    rows: RowSource<S>,
}

impl<S: Source> RowReader<S> {
    fn read<R>(
        &mut self,
        out: &mut SourceOutput<u32>,
        read: impl FnOnce(&mut S::Reader, &mut SourceOutput<S::Record>) -> Fallible<R>,
    ) -> Fallible<R> {
        let mut records = SourceOutput::new(out.room().min(self.rows.most), out.waker().clone());
        let answer = read(&mut self.reader, &mut records)?;
        let (records, rejected) = records.take();
        rejected.into_iter().for_each(|rejected| out.reject(rejected));
        if !records.is_empty() {
            let mut chunk = (self.rows.gather)(records)?;
            match &self.rows.rowtime {
                Some(rowtime) => (0..)
                    .zip(rowtime.times(&mut chunk)?)
                    .for_each(|(row, time)| out.emit_at(row, time)),
                None => out.extend(0..chunk.rows() as u32),
            }
            *self.rows.columns.lock() = chunk;
        }
        Ok(answer)
    }
}

#[deny(clippy::missing_trait_methods)]
impl<S: Source> SourceReader for RowReader<S> {
    type Record = u32;
    type Split = S::Split;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut S::Split,
        out: &mut SourceOutput<u32>,
    ) -> Fallible<Poll> {
        self.read(out, |reader, records| reader.poll(id, split, records))
    }

    fn drained(
        &mut self,
        id: SplitId,
        split: &mut S::Split,
        out: &mut SourceOutput<u32>,
    ) -> Fallible {
        self.read(out, |reader, records| reader.drained(id, split, records))
    }

    fn is_current(&mut self, since: Instant) -> bool {
        self.reader.is_current(since)
    }

    fn revise(&mut self, id: SplitId, split: &mut S::Split, news: S::Split) -> Fallible {
        self.reader.revise(id, split, news)
    }

    fn restored(&mut self, split: &S::Split) -> Fallible {
        self.reader.restored(split)
    }

    fn describe(&self, split: &S::Split) -> Option<String> {
        self.reader.describe(split)
    }

    fn committed(&mut self, splits: &[S::Split]) -> Fallible {
        self.reader.committed(splits)
    }
}

struct WithColumns {
    operator: Box<dyn SourceOperator>,
    columns: Arc<Mutex<Chunk>>,
}

impl SourceOperator for WithColumns {
    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        self.operator.start(&mut Joining(out, &self.columns))
    }

    fn poll(&mut self, out: &mut dyn Downstream) -> Result<Option<Tick>> {
        self.operator.poll(&mut Joining(out, &self.columns))
    }

    fn tell(&mut self, mail: SourceMail) -> Result {
        self.operator.tell(mail)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        self.operator.snapshot(barrier)
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.operator.commit(checkpoint)
    }
}

/// Gives the numbers of rows their columns.
pub(super) struct Joining<'a>(pub &'a mut dyn Downstream, pub &'a Mutex<Chunk>);

impl Downstream for Joining<'_> {
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        let (rows, mut chunk) = (batch.typed::<u32>(), std::mem::take(&mut *self.1.lock()));
        if rows.records.len() < chunk.rows() {
            chunk = chunk.take(rows.records.clone());
        }
        let mut table = TableBatch::new(chunk, std::mem::take(&mut rows.signals));
        rows.clear();
        self.0.emit(port, &mut table)
    }

    fn batch_size(&self, port: usize) -> usize {
        self.0.batch_size(port)
    }

    fn should_yield(&mut self) -> bool {
        self.0.should_yield()
    }

    fn is_replaying(&self) -> bool {
        self.0.is_replaying()
    }
}
