//! Makes a sink of records into one of table rows.

use std::sync::Arc;

use chainring_chain::meter::OperatorMeter;
use chainring_chain::state::{Snapshot, StateCount};
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, Factory, Fallible, Flow, NO_TIME, Operator, Result,
    Subtask, Tick,
};
use chainring_operators::sink::{Sink, SinkOperator, SinkWriter, commits};
use chainring_plan::Category;

use crate::data::{Chunk, TableBatch};

/// How a table is written.
pub struct TableSink {
    pub(crate) kind: &'static str,
    pub(crate) category: Category,
    pub(crate) has_state: bool,
    pub(crate) open: Factory<dyn Operator>,
}

/// Takes rows as they come, at least once, from all subtasks.
pub type ChunkHandler = Arc<dyn Fn(&Chunk) -> Fallible + Send + Sync>;

type Convert<T> = dyn Fn(&Chunk, &mut Vec<T>) -> Fallible + Send + Sync;

impl TableSink {
    /// One that calls a function.
    pub fn of_chunks(kind: &'static str, handler: ChunkHandler) -> Self {
        Self::new(kind, Handling(handler), |chunk, chunks| {
            chunks.push(chunk.clone());
            Ok(())
        })
    }

    /// `convert` appends the sink's records for a chunk.
    pub(crate) fn new<T: Data, S: Sink<T>>(
        kind: &'static str,
        sink: S,
        convert: impl Fn(&Chunk, &mut Vec<T>) -> Fallible + Send + Sync + 'static,
    ) -> Self {
        let convert: Arc<Convert<T>> = Arc::new(convert);
        let open: Factory<dyn Operator> = Arc::new(move |setup| {
            if setup.is_rehearsal {
                return Ok(Box::new(SinkOperator::<T, S::Writer>::rehearse(&setup)?));
            }
            let (writer, meter) = (sink.writer(&setup.subtask)?, setup.subtask.meter.clone());
            let operator = Box::new(SinkOperator::<T, _>::open(setup, writer)?);
            Ok(Box::new(Converting {
                operator,
                convert: convert.clone(),
                records: Batch::default(),
                meter,
            }))
        });
        Self { kind, category: Category::Sink, has_state: commits::<T, S::Writer>(), open }
    }
}

struct Handling(ChunkHandler);

impl Sink<Chunk> for Handling {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(Self(self.0.clone()))
    }
}

impl SinkWriter<Chunk> for Handling {
    type Commit = ();

    fn write(&mut self, chunk: Chunk, _: Option<i64>) -> Fallible {
        // It prints, and standard output may be a full pipe.
        chainring_chain::pulse::under_backpressure(|| self.0(&chunk))
    }
}

struct Converting<T> {
    operator: Box<dyn Operator>,
    convert: Arc<Convert<T>>,
    records: Batch<T>,
    meter: Arc<OperatorMeter>,
}

#[deny(clippy::missing_trait_methods)]
impl<T: Data> Operator for Converting<T> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        self.operator.start(out)
    }

    fn may_be_overtaken(&self, input: usize) -> bool {
        self.operator.may_be_overtaken(input)
    }

    fn count_state(&mut self) -> Result<Option<StateCount>> {
        self.operator.count_state()
    }

    fn process(
        &mut self,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (rows, (chunk, signals), records) =
            (batch.records(), TableBatch::of(batch).take(), &mut self.records);
        chunk.map_or(Ok(()), |chunk| (self.convert)(&chunk, &mut records.records))?;
        records.times.resize(records.records.len(), NO_TIME);
        signals.into_iter().for_each(|placed| records.signal(placed.signal));
        // A record may stand for many rows, and it is rows that count.
        self.meter.records_out.add(rows.saturating_sub(records.records.len()) as u64);
        self.operator.process(input, records, out)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        self.operator.tick(out)
    }

    fn flush(&mut self) -> Result {
        self.operator.flush()
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        self.operator.finish(out)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        self.operator.snapshot(barrier)
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.operator.commit(checkpoint)
    }

    fn close(&mut self) -> Result {
        self.operator.close()
    }
}

/// The rows of a chunk that a sink with this key must apply. A `-U` that a `+U` makes good is left out.
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub(super) fn upserts(
    chunk: &Chunk,
    columns: &[crate::data::Column],
    key: &[usize],
    is_paired: bool,
) -> Vec<usize> {
    use crate::data::RowKind;
    let is_replaced = |row: usize| {
        let next = Some(row + 1).filter(|next| *next < chunk.rows() && chunk.kind(*next).adds());
        next.is_some_and(|next| {
            key.iter().all(|key| columns[*key].get(row) == columns[*key].get(next))
        })
    };
    let is_needed = |row: &usize| match chunk.kind(*row) {
        RowKind::UpdateBefore if is_paired => false,
        kind => kind.adds() || !is_replaced(*row),
    };
    (0..chunk.rows()).filter(is_needed).collect()
}
