//! Between our columns and Arrow's usual types, as Parquet and records of the program have them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;

use crate::data::time::{self, Zone};
use crate::data::{Column, Field, Type, array_of};

/// The type that other tools expect.
fn usual(ty: &Type) -> DataType {
    match ty {
        _ if ty.is_text() => DataType::Utf8,
        _ if ty.is_binary() => DataType::Binary,
        Type::Array(element) => DataType::new_list(usual(element), true),
        Type::Row(fields) => DataType::Struct(usual_fields(fields)),
        _ if let Some((key, value)) = ty.entry() => {
            let pair = vec![
                ArrowField::new("key", usual(key), false),
                ArrowField::new("value", usual(value), true),
            ];
            DataType::Map(
                ArrowField::new("key_value", DataType::Struct(pair.into()), false).into(),
                false,
            )
        }
        _ => ty.arrow(),
    }
}

fn usual_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, usual(&field.ty), true)).collect()
}

pub fn usual_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(usual_fields(fields)))
}

/// The schema to read by. Its times are fine enough for any file, and are cut afterwards.
pub fn reading_schema(fields: &[Field]) -> SchemaRef {
    let finer = |field: &Field| match field.ty {
        Type::Timestamp(..=6) => Field::new(&field.name, Type::Timestamp(6)),
        Type::TimestampLtz(..=6) => Field::new(&field.name, Type::TimestampLtz(6)),
        _ => field.clone(),
    };
    usual_schema(&Vec::from_iter(fields.iter().map(finer)))
}

/// Gives an array another type of the same shape. Maps and lists of pairs turn into each other.
pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let pairs = |entries: &dyn Array, to: &DataType| {
        convert(&arrow::array::make_array(entries.to_data()), to)
    };
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let rows = array.as_struct();
            let columns = rows
                .columns()
                .iter()
                .zip(fields)
                .map(|(column, field)| convert(column, field.data_type()));
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns.collect::<Result<_, _>>()?,
                rows.nulls().cloned(),
            )?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                convert(list.values(), item.data_type())?,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(..), DataType::List(item)) => {
            let map = array.as_map();
            Arc::new(ListArray::try_new(
                item.clone(),
                map.offsets().clone(),
                pairs(map.entries(), item.data_type())?,
                map.nulls().cloned(),
            )?)
        }
        (DataType::List(_), DataType::Map(entry, _)) => {
            let list = array.as_list::<i32>();
            let entries = pairs(list.values(), entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(
                entry.clone(),
                list.offsets().clone(),
                entries,
                list.nulls().cloned(),
                false,
            )?)
        }
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}

/// Our column for a foreign one. Digits of a time that the type has no room for are cut off.
pub fn adopt(array: &ArrayRef, ty: &Type) -> Result<ArrayRef, ArrowError> {
    let Some(from) = Type::of_arrow(array.data_type())
        .filter(|from| from.is_timestamp() && time::precision(from) > time::precision(ty))
    else {
        return convert(array, &ty.arrow());
    };
    let times = Column::new(&convert(array, &from.arrow())?);
    let cut = |row| {
        times
            .int(row)
            .and_then(|it| time::value_of(Zone::utc().reading(&it.into(), &from), ty).ok())
            .into()
    };
    Ok(array_of(&ty.arrow(), (0..array.len()).map(cut)))
}
