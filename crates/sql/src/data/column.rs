//! Reads values out of an Arrow array.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::Value;
use super::packed::{self, pack};

/// An array of a [`Type`](super::Type), downcast once so that each value is quick to get.
pub struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Null,
    /// False where it is `NULL`.
    Bool(BooleanBuffer),
    Int8(ScalarBuffer<i8>),
    Int16(ScalarBuffer<i16>),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Float32(ScalarBuffer<f32>),
    Float64(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
    Text(StringViewArray),
    Bytes(BinaryViewArray),
    List(OffsetBuffer<i32>, Box<Column>),
    Row(Vec<Column>),
}

fn numbers<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

impl Column {
    /// # Panics
    /// If the array is not of the Arrow type of some `Type`.
    pub fn new(array: &dyn Array) -> Self {
        use DataType as A;
        let values = match array.data_type() {
            A::Null => Values::Null,
            A::Boolean => Values::Bool(match (array.as_boolean().values(), array.nulls()) {
                (truths, Some(nulls)) => truths & nulls.inner(),
                (truths, None) => truths.clone(),
            }),
            A::Int8 => Values::Int8(numbers(array)),
            A::Int16 => Values::Int16(numbers(array)),
            A::Int32 | A::Date32 | A::Time32(_) | A::Interval(_) => Values::Int32(numbers(array)),
            A::Int64 | A::Timestamp(..) | A::Duration(_) => Values::Int64(numbers(array)),
            A::Float32 => Values::Float32(numbers(array)),
            A::Float64 => Values::Float64(numbers(array)),
            A::Decimal128(..) => Values::Decimal(numbers(array)),
            A::Utf8View => Values::Text(array.as_string_view().clone()),
            A::BinaryView => Values::Bytes(array.as_binary_view().clone()),
            A::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.offsets().clone(), Box::new(Self::new(list.values())))
            }
            A::Struct(_) => Values::Row(Self::all(array.as_struct().columns())),
            other => unreachable!("no SQL type is stored as {other}"),
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), values }
    }

    /// One for each array.
    pub fn all(arrays: &[ArrayRef]) -> Vec<Self> {
        arrays.iter().map(|array| Self::new(array)).collect()
    }

    /// Whether the value at `row` is `NULL`.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        match &self.nulls {
            Some(nulls) => nulls.is_null(row),
            None => matches!(self.values, Values::Null),
        }
    }

    /// The count at `row` of a column of integers or times. It is cheaper than [`get`](Self::get).
    #[inline(always)]
    pub fn int(&self, row: usize) -> Option<i64> {
        match &self.values {
            _ if self.is_null(row) => None,
            Values::Int64(values) => Some(values[row]),
            Values::Int32(values) => Some(values[row].into()),
            Values::Int16(values) => Some(values[row].into()),
            Values::Int8(values) => Some(values[row].into()),
            _ => None,
        }
    }

    /// Whether [`int`](Self::int) gives its values.
    pub(crate) fn is_integral(&self) -> bool {
        use Values::{Int8, Int16, Int32, Int64};
        matches!(self.values, Int64(_) | Int32(_) | Int16(_) | Int8(_))
    }

    /// All values, if they are counts of 64 bits and none is `NULL`.
    #[inline]
    pub(crate) fn ints(&self) -> Option<&[i64]> {
        if let (Values::Int64(values), None) = (&self.values, &self.nulls) {
            Some(values)
        } else {
            None
        }
    }

    /// All values, if they are texts and none is `NULL`.
    #[inline]
    pub(crate) fn texts(&self) -> Option<&StringViewArray> {
        if let (Values::Text(values), None) = (&self.values, &self.nulls) {
            Some(values)
        } else {
            None
        }
    }

    /// Whether the value at `row` is `TRUE`.
    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        matches!(&self.values, Values::Bool(values) if values.value(row))
    }

    /// The value at `row`.
    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        match &self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Null => Value::Null,
            Values::Bool(values) => values.value(row).into(),
            Values::Int8(values) => Value::Int(values[row].into()),
            Values::Int16(values) => Value::Int(values[row].into()),
            Values::Int32(values) => Value::Int(values[row].into()),
            Values::Int64(values) => Value::Int(values[row]),
            Values::Float32(values) => Value::Float(values[row].into()),
            Values::Float64(values) => Value::Float(values[row]),
            Values::Decimal(values) => Value::Decimal(values[row]),
            Values::Text(values) => values.value(row).into(),
            Values::Bytes(values) => values.value(row).into(),
            Values::List(..) | Values::Row(_) => self.nested(row),
        }
    }

    #[inline(never)]
    fn nested(&self, row: usize) -> Value<'_> {
        match &self.values {
            Values::List(offsets, items) => {
                (offsets[row]..offsets[row + 1]).map(|item| items.get(item as usize)).collect()
            }
            Values::Row(fields) => fields.iter().map(|field| field.get(row)).collect(),
            _ => Value::Null,
        }
    }

    /// Appends the value at `row` in its packed form.
    #[inline(always)]
    pub fn pack(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Int64(values) if !self.is_null(row) => packed::pack_int(values[row], out),
            Values::Text(values) if !self.is_null(row) => packed::pack_text(values.value(row), out),
            _ => self.pack_any(row, out),
        }
    }

    #[inline(never)]
    fn pack_any(&self, row: usize, out: &mut Vec<u8>) {
        pack(&self.get(row), out);
    }
}
