//! The values in an Arrow array.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};
use serde::de::DeserializeSeed;

use crate::value::{Field, Time, Unit, Value, ValueError};

/// An array whose type has been looked at once, rather than for each value.
pub(super) struct Cells {
    nulls: Option<NullBuffer>,
    values: Box<dyn Values>,
}

/// A row of an array. It is made a [`Value`] only as it is read, since moving one is slow.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a>(pub &'a Cells, pub usize);

impl<'a> Cell<'a> {
    #[inline]
    pub fn value(self) -> Value<'a> {
        self.0.get(self.1)
    }
}

impl<'de> Field<'de> for Cell<'_> {
    fn is_null(&self) -> bool {
        self.value().is_null()
    }

    #[inline]
    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ValueError> {
        seed.deserialize(self.value())
    }
}

trait Values {
    fn get(&self, row: usize) -> Value<'_>;
}

impl<A, F: for<'a> Fn(&'a A, usize) -> Value<'a>> Values for (A, F) {
    fn get(&self, row: usize) -> Value<'_> {
        (self.1)(&self.0, row)
    }
}

fn values<A: 'static>(
    array: A,
    get: impl for<'a> Fn(&'a A, usize) -> Value<'a> + 'static,
) -> Box<dyn Values> {
    Box::new((array, get))
}

fn numbers<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    make: impl Fn(T::Native) -> Value<'static> + 'static,
) -> Box<dyn Values> {
    values(array.as_primitive::<T>().values().clone(), move |numbers, row| make(numbers[row]))
}

fn between(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

pub(super) fn unit_of(unit: TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second => Unit::Seconds,
        TimeUnit::Millisecond => Unit::Millis,
        TimeUnit::Microsecond => Unit::Micros,
        TimeUnit::Nanosecond => Unit::Nanos,
    }
}

impl Cells {
    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.nulls.as_ref().is_some_and(|it| it.is_null(row)) {
            Value::Null
        } else {
            self.values.get(row)
        }
    }

    pub fn of(array: &ArrayRef) -> Result<Self, String> {
        let values = match array.data_type() {
            DataType::Null => values((), |(), _| Value::Null),
            DataType::Boolean => {
                values(array.as_boolean().clone(), |it, row| Value::Bool(it.value(row)))
            }
            DataType::Int8 => numbers::<Int8Type>(array, |it| Value::Signed(it.into(), 8)),
            DataType::Int16 => numbers::<Int16Type>(array, |it| Value::Signed(it.into(), 16)),
            DataType::Int32 => numbers::<Int32Type>(array, |it| Value::Signed(it.into(), 32)),
            DataType::Int64 => numbers::<Int64Type>(array, |it| Value::Signed(it, 64)),
            DataType::UInt8 => numbers::<UInt8Type>(array, |it| Value::Unsigned(it.into(), 8)),
            DataType::UInt16 => numbers::<UInt16Type>(array, |it| Value::Unsigned(it.into(), 16)),
            DataType::UInt32 => numbers::<UInt32Type>(array, |it| Value::Unsigned(it.into(), 32)),
            DataType::UInt64 => numbers::<UInt64Type>(array, |it| Value::Unsigned(it, 64)),
            DataType::Float16 => numbers::<Float16Type>(array, |it| Value::Float(it.into())),
            DataType::Float32 => numbers::<Float32Type>(array, Value::Float),
            DataType::Float64 => numbers::<Float64Type>(array, Value::Double),
            &DataType::Decimal128(_, scale) => {
                numbers::<Decimal128Type>(array, move |it| Value::decimal(it, scale.into()))
            }
            &DataType::Decimal256(_, scale) => {
                numbers::<Decimal256Type>(array, move |it| Value::decimal(it, scale.into()))
            }
            DataType::Date32 => numbers::<Date32Type>(array, Value::Date),
            DataType::Time32(TimeUnit::Millisecond) => {
                numbers::<Time32MillisecondType>(array, |it| {
                    Value::TimeOfDay(i64::from(it) * Unit::Millis as i64)
                })
            }
            DataType::Time64(TimeUnit::Microsecond) => {
                numbers::<Time64MicrosecondType>(array, |it| {
                    Value::TimeOfDay(it.saturating_mul(Unit::Micros as i64))
                })
            }
            DataType::Time64(_) => numbers::<Time64NanosecondType>(array, Value::TimeOfDay),
            DataType::Timestamp(unit, zone) => {
                let (unit, is_utc) = (unit_of(*unit), zone.is_some());
                let time = move |count| Value::Time(Time { count, unit, is_utc });
                match unit {
                    Unit::Seconds => numbers::<TimestampSecondType>(array, time),
                    Unit::Millis => numbers::<TimestampMillisecondType>(array, time),
                    Unit::Micros => numbers::<TimestampMicrosecondType>(array, time),
                    Unit::Nanos => numbers::<TimestampNanosecondType>(array, time),
                }
            }
            DataType::Utf8 => values(array.as_string::<i32>().clone(), |it, row| {
                Value::Text(it.value(row).into())
            }),
            DataType::LargeUtf8 => values(array.as_string::<i64>().clone(), |it, row| {
                Value::Text(it.value(row).into())
            }),
            DataType::Utf8View => {
                values(array.as_string_view().clone(), |it, row| Value::Text(it.value(row).into()))
            }
            DataType::Binary => values(array.as_binary::<i32>().clone(), |it, row| {
                Value::Bytes(it.value(row).into())
            }),
            DataType::FixedSizeBinary(_) => {
                values(array.as_fixed_size_binary().clone(), |it, row| {
                    Value::Bytes(it.value(row).into())
                })
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                let parts = (dictionary.normalized_keys(), Self::of(dictionary.values())?);
                values(parts, |(keys, values), row| values.get(keys[row]))
            }
            DataType::Dictionary(..) => values((), |(), _| Value::Null),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                values(
                    (list.offsets().clone(), Self::of(list.values())?),
                    |(offsets, items), row| {
                        Value::List(between(offsets, row).map(|at| items.get(at)).collect())
                    },
                )
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let parts = (map.offsets().clone(), Self::of(map.keys())?, Self::of(map.values())?);
                values(parts, |(offsets, keys, values), row| {
                    Value::Map(
                        between(offsets, row).map(|at| (keys.get(at), values.get(at))).collect(),
                    )
                })
            }
            DataType::Struct(fields) => {
                let columns: Vec<_> =
                    array.as_struct().columns().iter().map(Self::of).collect::<Result<_, _>>()?;
                values((fields.clone(), columns), |(fields, columns), row| {
                    Value::Record(
                        fields
                            .iter()
                            .zip(columns)
                            .map(|(field, it)| (&**field.name(), it.get(row)))
                            .collect(),
                    )
                })
            }
            other => {
                return Err(format!(
                    "values of the type {other} can only be read in Arrow batches"
                ));
            }
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }
}
