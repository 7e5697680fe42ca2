//! Filters and projections, as one operator.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use chainring_chain::{AnyBatch, Downstream, Flow, NO_TIME, Operator, PlacedSignal, Result};

use crate::data::{Chunk, TableBatch, array_of};
use crate::functions::{Program, filter_mask};

/// One step of a [`Calc`].
pub enum Stage {
    /// Keeps the rows for which the one expression is true, and of them only so many columns.
    Filter(Program, usize),
    Project(Program),
    /// Appends a column with the watermark that is in force at each row.
    Watermark(DataType),
}

pub struct Calc {
    stages: Arc<[Stage]>,
    watermark: i64,
}

impl Calc {
    pub fn new(stages: Arc<[Stage]>) -> Self {
        Self { stages, watermark: NO_TIME }
    }

    fn watermarks(&self, data_type: &DataType, rows: usize, signals: &[PlacedSignal]) -> ArrayRef {
        let (mut watermark, mut signals) = (self.watermark, signals.iter().peekable());
        let in_force = |row| {
            while let Some(placed) = signals.next_if(|placed| placed.at <= row) {
                watermark = placed.signal.watermark().unwrap_or(watermark);
            }
            Some(watermark).filter(|time| *time != NO_TIME).into()
        };
        array_of(data_type, (0..rows).map(in_force))
    }

    /// None if no row is left.
    fn apply(
        &self,
        stage: &Stage,
        mut chunk: Chunk,
        signals: &mut [PlacedSignal],
    ) -> Result<Option<Chunk>> {
        Ok(match stage {
            Stage::Project(program) => Some(chunk.with_columns(program.evaluate(&chunk)?)),
            Stage::Watermark(data_type) => {
                chunk.columns.push(self.watermarks(data_type, chunk.rows(), signals));
                Some(chunk)
            }
            Stage::Filter(condition, kept) => {
                let mask = filter_mask(&condition.evaluate(&chunk)?[0]);
                move_signals(signals, &mask);
                chunk.columns.truncate(*kept);
                Some(chunk.filter(&mask)).filter(|chunk| chunk.rows() > 0)
            }
        })
    }
}

/// Keeps each signal before the first row that followed it and remains.
fn move_signals(signals: &mut [PlacedSignal], mask: &BooleanArray) {
    let (mut seen, mut kept) = (0, 0);
    for placed in signals {
        kept += mask.values().slice(seen, placed.at - seen).count_set_bits();
        (seen, placed.at) = (placed.at, kept);
    }
}

impl Operator for Calc {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (mut chunk, mut signals) = TableBatch::of(batch).take();
        for stage in &*self.stages {
            chunk = chunk.map_or(Ok(None), |chunk| self.apply(stage, chunk, &mut signals))?;
        }
        self.watermark =
            signals.iter().rev().find_map(|it| it.signal.watermark()).unwrap_or(self.watermark);
        out.emit_last(0, &mut TableBatch::new(chunk.unwrap_or_default(), signals))
            .map(|()| Flow::Done)
    }
}
