//! Makes an Arrow array out of values.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryViewBuilder, BooleanArray, BooleanBufferBuilder, ListArray,
    NullArray, NullBufferBuilder, StringViewBuilder, StructArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::Value;

/// Collects the values of one column. They must be of its type.
pub struct ColumnBuilder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    Null,
    Bool(BooleanBufferBuilder),
    Int8(Vec<i8>),
    Int16(Vec<i16>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Decimal(Vec<i128>),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    /// With the length of each list.
    List(Vec<usize>, Box<ColumnBuilder>),
    Row(Vec<ColumnBuilder>),
}

impl ColumnBuilder {
    /// With room for this many rows.
    ///
    /// # Panics
    /// If it is not the Arrow type of some [`Type`](super::Type).
    pub fn new(data_type: &DataType, rows: usize) -> Self {
        use DataType as A;
        let values = match data_type {
            A::Null => Values::Null,
            A::Boolean => Values::Bool(BooleanBufferBuilder::new(rows)),
            A::Int8 => Values::Int8(Vec::with_capacity(rows)),
            A::Int16 => Values::Int16(Vec::with_capacity(rows)),
            A::Int32 | A::Date32 | A::Time32(_) | A::Interval(_) => {
                Values::Int32(Vec::with_capacity(rows))
            }
            A::Int64 | A::Timestamp(..) | A::Duration(_) => Values::Int64(Vec::with_capacity(rows)),
            A::Float32 => Values::Float32(Vec::with_capacity(rows)),
            A::Float64 => Values::Float64(Vec::with_capacity(rows)),
            A::Decimal128(..) => Values::Decimal(Vec::with_capacity(rows)),
            A::Utf8View => Values::Text(StringViewBuilder::with_capacity(rows)),
            A::BinaryView => Values::Bytes(BinaryViewBuilder::with_capacity(rows)),
            A::List(item) => {
                Values::List(Vec::with_capacity(rows), Box::new(Self::new(item.data_type(), rows)))
            }
            A::Struct(fields) => {
                Values::Row(fields.iter().map(|field| Self::new(field.data_type(), rows)).collect())
            }
            other => unreachable!("no SQL type is stored as {other}"),
        };
        Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(rows), values }
    }

    /// Appends a value.
    #[inline]
    pub fn push(&mut self, value: &Value<'_>) {
        self.nulls.append(!value.is_null());
        match &mut self.values {
            Values::Null => {}
            Values::Bool(values) => values.append(value.is_true()),
            Values::Int8(values) => values.push(value.int() as i8),
            Values::Int16(values) => values.push(value.int() as i16),
            Values::Int32(values) => values.push(value.int() as i32),
            Values::Int64(values) => values.push(value.int()),
            Values::Float32(values) => values.push(value.float() as f32),
            Values::Float64(values) => values.push(value.float()),
            Values::Decimal(values) => values.push(value.exact()),
            Values::Text(values) if value.is_null() => values.append_null(),
            Values::Text(values) => values.append_value(value.text()),
            Values::Bytes(values) if value.is_null() => values.append_null(),
            Values::Bytes(values) => values.append_value(value.bytes()),
            Values::List(..) | Values::Row(_) => self.push_nested(value.items()),
        }
    }

    #[inline(never)]
    fn push_nested(&mut self, items: &[Value<'_>]) {
        match &mut self.values {
            Values::List(lengths, values) => {
                lengths.push(items.len());
                items.iter().for_each(|item| values.push(item));
            }
            Values::Row(fields) => {
                for (index, field) in fields.iter_mut().enumerate() {
                    field.push(items.get(index).unwrap_or(&Value::Null));
                }
            }
            _ => {}
        }
    }

    /// The array of all that was pushed.
    pub fn finish(mut self) -> ArrayRef {
        let (rows, nulls) = (self.nulls.len(), self.nulls.finish());
        let numbers = match (self.values, &self.data_type) {
            (Values::Int8(values), _) => Buffer::from_vec(values),
            (Values::Int16(values), _) => Buffer::from_vec(values),
            (Values::Int32(values), _) => Buffer::from_vec(values),
            (Values::Int64(values), _) => Buffer::from_vec(values),
            (Values::Float32(values), _) => Buffer::from_vec(values),
            (Values::Float64(values), _) => Buffer::from_vec(values),
            (Values::Decimal(values), _) => Buffer::from_vec(values),
            (Values::Bool(mut values), _) => {
                return Arc::new(BooleanArray::new(values.finish(), nulls));
            }
            (Values::Text(mut values), _) => return Arc::new(values.finish()),
            (Values::Bytes(mut values), _) => return Arc::new(values.finish()),
            (Values::List(lengths, items), DataType::List(item)) => {
                let offsets = OffsetBuffer::from_lengths(lengths);
                return Arc::new(ListArray::new(item.clone(), offsets, items.finish(), nulls));
            }
            (Values::Row(columns), DataType::Struct(fields)) => {
                let columns = columns.into_iter().map(Self::finish).collect();
                let array = StructArray::try_new_with_length(fields.clone(), columns, nulls, rows);
                return Arc::new(array.expect("each field has a value for each row"));
            }
            _ => return Arc::new(NullArray::new(rows)),
        };
        array_of_numbers(self.data_type, rows, numbers, nulls)
    }
}

pub(super) fn array_of_numbers(
    data_type: DataType,
    rows: usize,
    numbers: Buffer,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let data = ArrayData::builder(data_type).len(rows).add_buffer(numbers).nulls(nulls);
    make_array(data.build().expect("the buffer has a value for each row"))
}

/// An array of these values.
pub fn array_of<'a>(data_type: &DataType, values: impl IntoIterator<Item = Value<'a>>) -> ArrayRef {
    let values = values.into_iter();
    let mut builder = ColumnBuilder::new(data_type, values.size_hint().0);
    values.for_each(|value| builder.push(&value));
    builder.finish()
}
