//! Arrow columns as a batch of a chain, in which each row is a record.

use std::any::Any;
use std::mem;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use chainring_chain::{
    AnyBatch, BoxBatch, Decoder, Encoder, Fallible, NO_TIME, Permanent, PlacedSignal, Signal,
    push_signal,
};

use super::{Chunk, Column, Field, Type, text};

/// What flows between SQL operators.
///
/// Its event times are unused, as a time attribute is a column.
#[derive(Default)]
pub struct TableBatch {
    /// They are joined only when an operator takes them, so a shuffle copies a row twice at most.
    chunks: Vec<Chunk>,
    times: Vec<i64>,
    signals: Vec<PlacedSignal>,
}

impl TableBatch {
    /// These rows, with signals between them.
    pub(crate) fn new(chunk: Chunk, signals: Vec<PlacedSignal>) -> Self {
        let mut batch = Self { signals, ..Self::default() };
        batch.push(chunk);
        batch
    }

    /// For an [`EdgeCode`](chainring_chain::EdgeCode).
    pub(crate) fn boxed() -> BoxBatch {
        Box::new(Self::default())
    }

    /// # Panics
    /// If the batch is of another type, which the planner rules out.
    pub(crate) fn of(batch: &mut dyn AnyBatch) -> &mut Self {
        (batch as &mut dyn Any).downcast_mut().expect("SQL operators exchange tables")
    }

    fn push(&mut self, chunk: Chunk) {
        if chunk.rows() > 0 {
            self.times.resize(self.times.len() + chunk.rows(), NO_TIME);
            self.chunks.push(chunk);
        }
    }

    /// All rows as one chunk, if there are any.
    pub(crate) fn chunk(&mut self) -> Option<&Chunk> {
        if self.chunks.len() > 1 {
            self.chunks = vec![Chunk::concat(mem::take(&mut self.chunks))];
        }
        self.chunks.first()
    }

    /// Takes out the rows, if there are any, and the signals.
    pub(crate) fn take(&mut self) -> (Option<Chunk>, Vec<PlacedSignal>) {
        self.chunk();
        self.times.clear();
        (self.chunks.pop(), mem::take(&mut self.signals))
    }

    fn append_signals(&mut self, signals: &[PlacedSignal]) {
        let offset = self.times.len();
        signals.iter().for_each(|it| push_signal(&mut self.signals, offset + it.at, it.signal));
    }

    /// The chunk that has a row, and its place there.
    pub(crate) fn find_row(&self, mut index: usize) -> Option<(&Chunk, usize)> {
        for chunk in &self.chunks {
            match index.checked_sub(chunk.rows()) {
                Some(later) => index = later,
                None => return Some((chunk, index)),
            }
        }
        None
    }
}

/// About the bytes that a value takes in its column.
fn weigh(column: &dyn Array, row: usize) -> usize {
    match column.data_type() {
        _ if column.is_null(row) => 8,
        DataType::Utf8View => 16 + column.as_string_view().value(row).len(),
        DataType::BinaryView => 16 + column.as_binary_view().value(row).len(),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|it| weigh(it, row)).sum(),
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            4 + (0..items.len()).map(|item| weigh(&items, item)).sum::<usize>()
        }
        _ => 8,
    }
}

impl Chunk {
    /// The values of a row in these columns, as a JSON array.
    pub(crate) fn render(&self, row: usize, columns: impl Iterator<Item = usize>) -> String {
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for column in columns.map(|index| &self.columns[index]) {
            let ty = Type::of_arrow(column.data_type()).unwrap_or(Type::BigInt);
            values.push(Column::new(column).get(row).into_owned());
            fields.push(Field::new("", ty));
        }
        let mut json = String::new();
        text::json::write_array(
            &mut json,
            &values,
            fields.iter().map(|it| &it.ty),
            Default::default(),
        );
        json
    }
}

impl AnyBatch for TableBatch {
    fn records(&self) -> usize {
        self.times.len()
    }

    fn len(&self) -> usize {
        self.times.len() + self.signals.len()
    }

    fn new_empty(&self) -> BoxBatch {
        Self::boxed()
    }

    fn clear(&mut self) {
        self.chunks.clear();
        self.times.clear();
        self.signals.clear();
    }

    fn signal(&mut self, signal: Signal) {
        push_signal(&mut self.signals, self.times.len(), signal);
    }

    fn signals(&mut self) -> &mut Vec<PlacedSignal> {
        &mut self.signals
    }

    fn times(&mut self) -> &mut Vec<i64> {
        &mut self.times
    }

    fn bytes_of(&self, index: usize) -> usize {
        let Some((chunk, row)) = self.find_row(index) else { return 0 };
        size_of::<i64>() + chunk.columns.iter().map(|column| weigh(column, row)).sum::<usize>()
    }

    fn render(&self, index: usize) -> String {
        let Some((chunk, row)) = self.find_row(index) else { return String::new() };
        let values = chunk.render(row, 0..chunk.columns.len());
        format!(r#"{{"kind":"{}","row":{values}}}"#, chunk.kind(row).as_str())
    }

    fn move_to(&mut self, target: &mut dyn AnyBatch) {
        self.append_to(target);
    }

    fn append_to(&mut self, target: &mut dyn AnyBatch) {
        let target = Self::of(target);
        target.append_signals(&self.signals);
        self.chunks.drain(..).for_each(|chunk| target.push(chunk));
        self.clear();
    }

    fn move_front_to(&mut self, records: usize, target: &mut dyn AnyBatch) {
        let (target, (chunk, mut signals)) = (Self::of(target), self.take());
        let front = signals.partition_point(|placed| placed.at < records);
        target.append_signals(signals.drain(..front).as_slice());
        signals.iter_mut().for_each(|placed| placed.at -= records);
        self.signals = signals;
        if let Some(chunk) = chunk {
            target.push(chunk.slice(0, records));
            self.push(chunk.slice(records, chunk.rows() - records));
        }
    }

    fn copy_to(&self, target: &mut dyn AnyBatch) {
        let target = Self::of(target);
        target.append_signals(&self.signals);
        self.chunks.iter().for_each(|chunk| target.push(chunk.clone()));
    }

    fn scatter(&mut self, choices: &[u32], targets: &mut [BoxBatch]) {
        let (chunk, signals) = self.take();
        let choices = &choices[..chunk.as_ref().map_or(0, Chunk::rows)];
        let share = (choices.len() * 5).div_ceil(targets.len() * 4);
        let mut rows = Vec::from_iter(targets.iter().map(|_| Vec::with_capacity(share)));
        for (row, choice) in (0..).zip(choices) {
            rows[*choice as usize].push(row);
        }
        for (target, rows) in targets.iter_mut().map(|it| Self::of(&mut **it)).zip(rows) {
            let moved = |it: &PlacedSignal| PlacedSignal {
                at: rows.partition_point(|row| (*row as usize) < it.at),
                ..*it
            };
            target.append_signals(&Vec::from_iter(signals.iter().map(moved)));
            match &chunk {
                Some(chunk) if rows.len() == chunk.rows() => target.push(chunk.clone()),
                Some(chunk) if !rows.is_empty() => target.push(chunk.take(rows)),
                _ => {}
            }
        }
    }

    fn encode_records(&self, _: &mut Encoder, out: &mut Vec<u8>) -> Fallible {
        if !self.chunks.is_empty() {
            Chunk::concat(self.chunks.clone()).encode(out).map_err(Permanent::new)?;
        }
        Ok(())
    }

    fn decode_records(&mut self, _: &mut Decoder, bytes: &mut &[u8]) -> Fallible {
        while self.chunks.iter().map(Chunk::rows).sum::<usize>() < self.times.len() {
            self.chunks.push(Chunk::decode(bytes).map_err(Permanent::new)?);
        }
        Ok(())
    }
}
