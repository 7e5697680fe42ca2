//! Some rows of a changelog, column by column.

use std::borrow::Borrow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt8Array,
    UInt32Array,
};
use arrow::compute::{FilterBuilder, concat, take_arrays};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{ColumnBuilder, Value};

/// What a row of a changelog does to its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RowKind {
    /// `+I`: a new row.
    Insert,
    /// `-U`: a row is taken back, and another follows in its place.
    UpdateBefore,
    /// `+U`: the row that takes that place.
    UpdateAfter,
    /// `-D`: a row is taken back.
    Delete,
}

impl RowKind {
    const ALL: [Self; 4] = [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete];

    /// Whether it adds its row to the table, as opposed to removing it.
    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    /// `+I`, `-U`, `+U` or `-D`.
    pub fn as_str(self) -> &'static str {
        ["+I", "-U", "+U", "-D"][self as usize]
    }

    /// By how much it changes the number of rows.
    #[inline]
    pub(crate) fn weight(self) -> i64 {
        if self.adds() { 1 } else { -1 }
    }
}

/// Rows without a schema: operators know their columns by position.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub(crate) columns: Vec<ArrayRef>,
    /// Of each row, unless all are inserts.
    kinds: Option<UInt8Array>,
    rows: usize,
}

impl Chunk {
    /// So many inserts. Each column must be that long.
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { columns, kinds: None, rows }
    }

    /// A row of each of these kinds.
    pub(crate) fn of_changes(columns: Vec<ArrayRef>, kinds: &[RowKind]) -> Self {
        let has_updates = kinds.iter().any(|kind| *kind != RowKind::Insert);
        let numbers = || UInt8Array::from_iter_values(kinds.iter().map(|kind| *kind as u8));
        Self { columns, kinds: has_updates.then(numbers), rows: kinds.len() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The columns.
    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// The kind of a row.
    #[inline]
    pub fn kind(&self, row: usize) -> RowKind {
        self.kinds.as_ref().map_or(RowKind::Insert, |it| RowKind::ALL[it.value(row) as usize % 4])
    }

    /// The same rows with other columns.
    pub(crate) fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        Self { columns, kinds: self.kinds.clone(), rows: self.rows }
    }

    /// It fails if the columns are not of the schema's types.
    pub(crate) fn record_batch(&self, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        RecordBatch::try_new_with_options(schema.clone(), self.columns.clone(), &options)
    }

    /// Applies `change` to the kinds as to any column.
    fn reshaped(&self, rows: usize, mut change: impl FnMut(&dyn Array) -> ArrayRef) -> Self {
        let kinds = self.kinds.as_ref().map(|kinds| change(kinds).as_primitive().clone());
        Self { columns: self.columns.iter().map(|it| change(it)).collect(), kinds, rows }
    }

    pub(crate) fn slice(&self, first: usize, rows: usize) -> Self {
        self.reshaped(rows, |column| column.slice(first, rows))
    }

    pub(crate) fn take(&self, rows: Vec<u32>) -> Self {
        let (rows, why) = (UInt32Array::from(rows), "the rows are in the chunk");
        let take_kinds = |kinds| arrow::compute::take(kinds, &rows, None).expect(why);
        Self {
            columns: take_arrays(&self.columns, &rows, None).expect(why),
            kinds: self.kinds.as_ref().map(|kinds| take_kinds(kinds).as_primitive().clone()),
            rows: rows.len(),
        }
    }

    /// The rows for which `keep` is true.
    pub(crate) fn filter(&self, keep: &BooleanArray) -> Self {
        let keep = FilterBuilder::new(keep).optimize().build();
        self.reshaped(keep.count(), |column| keep.filter(column).expect("the mask fits the chunk"))
    }

    /// # Panics
    /// If their columns differ in type.
    pub(crate) fn concat(mut chunks: Vec<Self>) -> Self {
        if chunks.len() <= 1 {
            return chunks.pop().unwrap_or_default();
        }
        let column = |index: usize| {
            let parts = Vec::from_iter(chunks.iter().map(|chunk| &*chunk.columns[index]));
            concat(&parts).expect("the chunks of one stream have the same types")
        };
        let kinds = chunks.iter().flat_map(|it| (0..it.rows).map(|row| it.kind(row) as u8));
        Self {
            columns: (0..chunks[0].columns.len()).map(column).collect(),
            kinds: chunks.iter().any(|it| it.kinds.is_some()).then(|| kinds.collect()),
            rows: chunks.iter().map(Self::rows).sum(),
        }
    }

    /// Appends it in Arrow's stream format, with the kinds as a last column.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        let kinds = self.kinds.clone().unwrap_or_else(|| vec![0; self.rows].into());
        let mut columns = Vec::from_iter(self.columns.iter().map(compacted));
        columns.push(Arc::new(kinds));
        let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let mut writer = StreamWriter::try_new(out, &schema)?;
        writer.write(&RecordBatch::try_new(schema, columns)?)?;
        writer.finish()
    }

    /// Takes one off the front of `bytes`.
    pub(crate) fn decode(bytes: &mut &[u8]) -> Result<Self, ArrowError> {
        let chunk = |batch: Result<RecordBatch, _>| {
            let (_, mut columns, rows) = batch?.into_parts();
            let kinds = columns.pop().and_then(|it| it.as_primitive_opt::<UInt8Type>().cloned());
            let kinds = kinds.filter(|kinds| kinds.values().iter().any(|kind| *kind != 0));
            Ok(Self { columns, kinds, rows })
        };
        let chunks = StreamReader::try_new(bytes, None)?.map(chunk);
        chunks.collect::<Result<_, _>>().map(Self::concat)
    }
}

/// A column of views may point into buffers that are much larger than what it shows.
fn compacted(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        DataType::Struct(_) | DataType::List(_) => {
            let values = super::Column::new(column);
            super::array_of(column.data_type(), (0..column.len()).map(|row| values.get(row)))
        }
        _ => column.clone(),
    }
}

impl Serialize for Chunk {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes).map_err(ser::Error::custom)?;
        out.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Chunk {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::decode(&mut &serde_bytes::ByteBuf::deserialize(input)?[..]).map_err(de::Error::custom)
    }
}

/// Makes a chunk row by row.
pub struct ChunkBuilder {
    columns: Vec<ColumnBuilder>,
    kinds: Vec<RowKind>,
}

impl ChunkBuilder {
    /// For columns of these types, with room for this many rows.
    pub fn new(types: &[DataType], rows: usize) -> Self {
        let columns = types.iter().map(|it| ColumnBuilder::new(it, rows)).collect();
        Self { columns, kinds: Vec::with_capacity(rows) }
    }

    /// Appends a row.
    pub fn push<'a>(&mut self, kind: RowKind, values: impl IntoIterator<Item: Borrow<Value<'a>>>) {
        self.kinds.push(kind);
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value.borrow()));
    }

    /// The chunk of all that was pushed.
    pub fn finish(self) -> Chunk {
        Chunk::of_changes(
            self.columns.into_iter().map(ColumnBuilder::finish).collect(),
            &self.kinds,
        )
    }
}
