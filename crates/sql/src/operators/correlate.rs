//! Repeats each row with any number of further values, as `UNNEST`, windows and lookups do.

use arrow::datatypes::DataType;
use chainring_chain::{AnyBatch, Downstream, Fallible, Flow, Operator, PlacedSignal, Result};

use crate::data::{Chunk, ChunkBuilder, Column, RowKind, TableBatch, Value};

/// What a [`Correlate`] adds to a row.
pub trait Expansion: 'static {
    /// Sees the rows before any is expanded.
    fn prepare(&mut self, _columns: &[Column], _rows: usize) -> Fallible {
        Ok(())
    }

    /// Calls `add` with the further values of each output row.
    fn expand(
        &mut self,
        columns: &[Column],
        row: usize,
        add: &mut dyn FnMut(&[Value<'_>]),
    ) -> Fallible;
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
        (chunk, columns): (&Chunk, &[Column]),
        next: &mut usize,
        signals: &mut Vec<PlacedSignal>,
        size: usize,
    ) -> Fallible<TableBatch> {
        let (mut sources, mut passed) = (Vec::with_capacity(size), 0);
        let mut added = ChunkBuilder::new(&self.added, size);
        loop {
            while let Some(placed) = signals.get_mut(passed).filter(|placed| placed.at <= *next) {
                (placed.at, passed) = (sources.len(), passed + 1);
            }
            if *next == chunk.rows() || sources.len() >= size {
                break;
            }
            self.expansion.expand(columns, *next, &mut |values| {
                sources.push(*next as u32);
                added.push(RowKind::Insert, values);
            })?;
            *next += 1;
        }
        let kept = chunk.with_columns(chunk.columns[self.first_kept..].to_vec());
        let is_one_to_one = sources.iter().copied().eq(0..chunk.rows() as u32);
        let mut output = if is_one_to_one { kept } else { kept.take(sources) };
        output.columns.extend(added.finish().columns);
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
        self.expansion.prepare(&columns, chunk.rows())?;
        loop {
            let size = out.batch_size(0);
            out.emit(0, &mut self.piece((&chunk, &columns), &mut next, &mut signals, size)?)?;
            if next == chunk.rows() || out.should_yield() {
                break;
            }
        }
        signals.iter_mut().for_each(|placed| placed.at -= next);
        *TableBatch::of(batch) = TableBatch::new(chunk.slice(next, chunk.rows() - next), signals);
        Ok(Flow::done_if(batch.is_empty()))
    }
}
