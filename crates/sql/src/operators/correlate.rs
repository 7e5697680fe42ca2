//! Repeats each row with any number of further values, as `UNNEST`, windows and lookups do.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use chainring_chain::{AnyBatch, Downstream, Fallible, Flow, Operator, PlacedSignal, Result};

use crate::data::{Chunk, ChunkBuilder, Column, RowKind, TableBatch, Value};

/// What a [`Correlate`] adds to a row.
pub trait Expansion: 'static {
    /// Sees the rows before any is expanded. If it gives a table of further values, of these
    /// `types`, `expand` then [picks](Added::pick) from that.
    fn prepare(
        &mut self,
        _columns: &[Column],
        _rows: usize,
        _types: &[DataType],
    ) -> Fallible<Option<Vec<ArrayRef>>> {
        Ok(None)
    }

    /// Adds the further values of each output row.
    fn expand(&mut self, columns: &[Column], row: usize, added: &mut Added) -> Fallible;
}

/// The further values of some output rows.
pub struct Added {
    rows: usize,
    values: ChunkBuilder,
    picks: Vec<u32>,
}

impl Added {
    #[inline]
    pub fn push(&mut self, values: &[Value<'_>]) {
        self.rows += 1;
        self.values.push(RowKind::Insert, values);
    }

    /// Adds a row of the table that was [prepared](Expansion::prepare).
    #[inline]
    pub fn pick(&mut self, row: u32) {
        self.rows += 1;
        self.picks.push(row);
    }
}

pub struct Correlate<E> {
    pub expansion: E,
    /// The first of the input's columns that is passed on.
    pub first_kept: usize,
    /// The types of those that follow them.
    pub added: Vec<DataType>,
}

impl<E: Expansion> Correlate<E> {
    /// The output for rows from `*next` on, until there is about a batch of it.
    fn piece(
        &mut self,
        (chunk, columns, table): (&Chunk, &[Column], Option<&Chunk>),
        next: &mut usize,
        signals: &mut Vec<PlacedSignal>,
        size: usize,
    ) -> Fallible<TableBatch> {
        let (mut sources, mut passed) = (Vec::with_capacity(size), 0);
        let values = ChunkBuilder::new(if table.is_some() { &[] } else { &self.added }, size);
        let mut added = Added { rows: 0, values, picks: Vec::new() };
        loop {
            while let Some(placed) = signals.get_mut(passed).filter(|placed| placed.at <= *next) {
                (placed.at, passed) = (sources.len(), passed + 1);
            }
            if *next == chunk.rows() || sources.len() >= size {
                break;
            }
            self.expansion.expand(columns, *next, &mut added)?;
            (sources.len()..added.rows).for_each(|_| sources.push(*next as u32));
            *next += 1;
        }
        let kept = chunk.with_columns(chunk.columns[self.first_kept..].to_vec());
        let is_one_to_one = sources.iter().copied().eq(0..chunk.rows() as u32);
        let mut output = if is_one_to_one { kept } else { kept.take(sources) };
        let added = table.map_or_else(|| added.values.finish(), |table| table.take(added.picks));
        output.columns.extend(added.columns);
        Ok(TableBatch::new(output, signals.drain(..passed).collect()))
    }
}

impl<E: Expansion> Operator for Correlate<E> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        if batch.records() == 0 {
            return out.emit_last(0, batch).map(|()| Flow::Done);
        }
        let (chunk, mut signals) = TableBatch::of(batch).take();
        let (chunk, mut next) = (chunk.unwrap_or_default(), 0);
        let columns = Column::all(&chunk.columns);
        let table = self.expansion.prepare(&columns, chunk.rows(), &self.added)?;
        let table = table.map(|it| {
            let rows = it.first().map_or(0, |column| column.len());
            Chunk::new(it, rows)
        });
        let input = (&chunk, &columns[..], table.as_ref());
        loop {
            let size = out.batch_size(0);
            out.emit(0, &mut self.piece(input, &mut next, &mut signals, size)?)?;
            if next == chunk.rows() || out.should_yield() {
                break;
            }
        }
        signals.iter_mut().for_each(|placed| placed.at -= next);
        *TableBatch::of(batch) = TableBatch::new(chunk.slice(next, chunk.rows() - next), signals);
        Ok(Flow::done_if(batch.is_empty()))
    }
}
