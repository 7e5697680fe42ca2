//! Builds an Arrow array of values.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, PrimitiveArray,
    StringArray, StructArray, cast::AsArray, downcast_primitive,
};
use arrow_buffer::{ArrowNativeType, Buffer, MutableBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use chainring_chain::{Data, Fallible};

use super::cells::unit_of;
use crate::message::Excerpt;
use crate::value::{Choice, Type, Unit, Value, ValueError};

type Result<T = usize> = std::result::Result<T, ValueError>;

/// A key in the metadata of a field. See [`Type::BlankIfAbsent`].
const BLANK_IF_ABSENT: &str = "chainring:blank_if_absent";

/// The columns of `T`, but for those that go into the names of `folders`.
pub(super) fn schema_of<T: Data>(choices: &[Choice], folders: &[String]) -> Fallible<SchemaRef> {
    Ok(Schema::new(fields_of(&Type::columns_of::<T>(choices, folders)?)).into())
}

fn fields_of(fields: &[(String, Type)]) -> Fields {
    fields.iter().map(|(name, of)| field_of(name, of)).collect()
}

/// A struct of all columns.
pub(super) fn record_of(schema: &Schema) -> FieldRef {
    Arc::new(Field::new("record", DataType::Struct(schema.fields().clone()), false))
}

/// Lists and maps get the names that Parquet's specification has for their parts.
fn field_of(name: &str, of: &Type) -> Field {
    let data_type = match of {
        Type::Optional(inner) => return field_of(name, inner).with_nullable(true),
        Type::BlankIfAbsent(inner) => {
            return field_of(name, inner).with_metadata([(BLANK_IF_ABSENT, "true")]);
        }
        Type::Bool => DataType::Boolean,
        Type::Signed(8) => DataType::Int8,
        Type::Signed(16) => DataType::Int16,
        Type::Signed(32) => DataType::Int32,
        Type::Signed(_) => DataType::Int64,
        Type::Unsigned(8) => DataType::UInt8,
        Type::Unsigned(16) => DataType::UInt16,
        Type::Unsigned(32) => DataType::UInt32,
        Type::Unsigned(_) => DataType::UInt64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Text => DataType::Utf8,
        Type::Bytes => DataType::Binary,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Time { unit, is_utc } => {
            let unit = match unit {
                Unit::Seconds | Unit::Millis => TimeUnit::Millisecond,
                Unit::Micros => TimeUnit::Microsecond,
                Unit::Nanos => TimeUnit::Nanosecond,
            };
            DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))
        }
        Type::Date => DataType::Date32,
        Type::List(item) => DataType::List(field_of("element", item).into()),
        Type::Map(key, value) => {
            let (key, value) =
                (field_of("key", key).with_nullable(false), field_of("value", value));
            return Field::new_map(name, "key_value", key, value, false, false);
        }
        Type::Record(fields) => DataType::Struct(fields_of(fields)),
    };
    Field::new(name, data_type, false)
}

/// After an error it has part of a value, and is of no further use.
pub(super) struct Column {
    field: FieldRef,
    nulls: NullBufferBuilder,
    /// Numbers, or the bytes of all values.
    values: MutableBuffer,
    /// Where each value of text, bytes, a list or a map ends.
    offsets: Vec<i32>,
    children: Vec<Self>,
    names: Vec<String>,
}

impl Column {
    pub fn new(field: &FieldRef) -> std::result::Result<Self, String> {
        use DataType::*;
        let children = match field.data_type() {
            List(item) | Map(item, _) => vec![item.clone()],
            Struct(fields) if !fields.is_empty() => fields.to_vec(),
            Boolean
            | Utf8
            | Binary
            | FixedSizeBinary(_)
            | Float32
            | Float64
            | Decimal128(_, 0..) => vec![],
            Date32 | Time32(_) | Time64(_) | Timestamp(..) => vec![],
            other if other.is_integer() => vec![],
            other => {
                return Err(format!(
                    "column {} cannot be made with the type {other}",
                    Excerpt(field.name())
                ));
            }
        };
        Ok(Self {
            field: field.clone(),
            nulls: NullBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            offsets: vec![0],
            names: children.iter().map(|child| child.name().clone()).collect(),
            children: children.iter().map(Self::new).collect::<std::result::Result<_, _>>()?,
        })
    }

    /// Adds a value, and gives the bytes that it takes.
    #[inline]
    pub fn push(&mut self, value: &Value) -> Result {
        let size = match (self.field.data_type(), value) {
            (_, Value::Null) if self.field.is_nullable() => return self.push_nothing(),
            (DataType::Boolean, _) => self.number(u8::from(value.as_bool()?)),
            (DataType::Int8, _) => self.number(value.as_integer::<i8>()?),
            (DataType::Int16, _) => self.number(value.as_integer::<i16>()?),
            (DataType::Int32, _) => self.number(value.as_integer::<i32>()?),
            (DataType::Int64, _) => self.number(value.as_integer::<i64>()?),
            (DataType::UInt8, _) => self.number(value.as_integer::<u8>()?),
            (DataType::UInt16, _) => self.number(value.as_integer::<u16>()?),
            (DataType::UInt32, _) => self.number(value.as_integer::<u32>()?),
            (DataType::UInt64, _) => self.number(value.as_integer::<u64>()?),
            (DataType::Float32, _) => self.number(value.as_float()?),
            (DataType::Float64, _) => self.number(value.as_double()?),
            (DataType::Utf8, _) => self.bytes(value.as_text()?.as_bytes())?,
            (&DataType::Timestamp(unit, _), _) => self.number(value.as_time(unit_of(unit))?),
            _ => self.push_rarer(value)?,
        };
        self.nulls.append_non_null();
        Ok(size)
    }

    fn push_rarer(&mut self, value: &Value) -> Result {
        Ok(match (self.field.data_type(), value) {
            (DataType::Date32, _) => self.number(value.as_date()?),
            (&DataType::Time32(unit), _) => {
                self.number(value.as_time_of_day::<i32>(unit_of(unit))?)
            }
            (&DataType::Time64(unit), _) => {
                self.number(value.as_time_of_day::<i64>(unit_of(unit))?)
            }
            (&DataType::Decimal128(precision, scale), _) => {
                self.number(value.as_decimal(precision, scale as u8)?)
            }
            (DataType::Binary, _) => self.bytes(&value.as_bytes()?)?,
            (&DataType::FixedSizeBinary(size), _) => {
                let bytes = value
                    .as_uuid()
                    .map_or_else(|_| value.as_bytes(), |uuid| Ok(uuid.to_vec().into()))?;
                if bytes.len() != size as usize {
                    return Err(value.misfit(&format!("{size} bytes")));
                }
                self.values.extend_from_slice(&bytes);
                bytes.len()
            }
            (DataType::List(_), Value::List(items)) => {
                items.iter().map(|item| self.children[0].push(item)).sum::<Result>()?
                    + self.end_items()?
            }
            (DataType::List(_), _) => return Err(value.misfit("a list")),
            (DataType::Map(..), Value::Map(entries)) => {
                let pairs = &mut self.children[0];
                let push = |(key, value): &(Value, Value)| {
                    pairs.nulls.append_non_null();
                    Ok(pairs.children[0].push(key)? + pairs.children[1].push(value)?)
                };
                entries.iter().map(push).sum::<Result>()? + self.end_items()?
            }
            (DataType::Map(..), _) => return Err(value.misfit("a map")),
            _ => self.push_fields(value, &[])?,
        })
    }

    /// Adds a record to a column of structs, without its fields that are `spare`.
    #[inline]
    pub fn push_record(&mut self, record: &Value, spare: &[String]) -> Result {
        self.nulls.append_non_null();
        self.push_fields(record, spare)
    }

    #[inline]
    fn push_fields(&mut self, record: &Value, spare: &[String]) -> Result {
        let mut size = 0;
        record.for_fields(&self.names, spare, |at, value| {
            let child = &mut self.children[at];
            size += match (value, child.field.data_type()) {
                (Some(value), _) => child.push(value),
                // As `skip_serializing_if` leaves out an empty one.
                (None, DataType::List(_) | DataType::Map(..)) => child.push_nothing(),
                (None, _) if child.field.is_nullable() => child.push_nothing(),
                (None, _) if child.field.metadata().contains_key(BLANK_IF_ABSENT) => {
                    child.push_nothing()
                }
                (None, _) => Err(ValueError::absent()),
            }?;
            Ok(())
        })?;
        Ok(size)
    }

    /// Adds a null, or a blank where it cannot be null, as inside a struct that is.
    fn push_nothing(&mut self) -> Result {
        self.nulls.append(!self.field.is_nullable());
        let width = match self.field.data_type() {
            DataType::Utf8 | DataType::Binary => return self.bytes(&[]),
            DataType::List(_) | DataType::Map(..) => return self.end_items(),
            DataType::Struct(_) => return self.children.iter_mut().map(Self::push_nothing).sum(),
            DataType::FixedSizeBinary(size) => *size as usize,
            other => other.primitive_width().unwrap_or(1),
        };
        self.values.extend_zeros(width);
        Ok(width)
    }

    #[inline]
    fn number<N: ArrowNativeType>(&mut self, number: N) -> usize {
        self.values.push(number);
        size_of::<N>()
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) -> Result {
        self.values.extend_from_slice(bytes);
        Ok(bytes.len() + self.end_at(self.values.len())?)
    }

    fn end_items(&mut self) -> Result {
        self.end_at(self.children[0].len())
    }

    #[inline]
    fn end_at(&mut self, end: usize) -> Result {
        self.offsets.push(end.try_into().map_err(|_| ValueError::new("it has more than 2 GiB"))?);
        Ok(size_of::<i32>())
    }

    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    pub fn finish(mut self) -> std::result::Result<ArrayRef, ArrowError> {
        let (nulls, values, data_type) =
            (self.nulls.finish(), Buffer::from(self.values), self.field.data_type());
        let offsets = OffsetBuffer::new(self.offsets.into());
        let mut children: Vec<_> =
            self.children.into_iter().map(Self::finish).collect::<std::result::Result<_, _>>()?;
        macro_rules! numbers {
            ($type:ty) => {
                Arc::new(
                    PrimitiveArray::<$type>::try_new(values.into(), nulls)?
                        .with_data_type(data_type.clone()),
                )
            };
        }
        Ok(downcast_primitive! {
            data_type => (numbers),
            DataType::Boolean => Arc::new(BooleanArray::new(values.iter().map(|it| *it != 0).collect(), nulls)),
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets, values, nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets, values, nulls)?),
            DataType::FixedSizeBinary(size) => Arc::new(FixedSizeBinaryArray::try_new(*size, values, nulls)?),
            DataType::List(item) => Arc::new(ListArray::try_new(item.clone(), offsets, children.remove(0), nulls)?),
            DataType::Map(entry, is_sorted) => {
                Arc::new(MapArray::try_new(entry.clone(), offsets, children[0].as_struct().clone(), nulls, *is_sorted)?)
            }
            DataType::Struct(fields) => Arc::new(StructArray::try_new(fields.clone(), children, nulls)?),
            other => unreachable!("no column is made with the type {other}"),
        })
    }
}
