//! Avro files.

use chainring_chain::Permanent;
use chainring_connectors::{Avro, Compression};
use serde_json::{Value as Json, json};

use super::{reading, writing};
use crate::catalog::Table;
use crate::connectors::formats::refuse_metadata;
use crate::connectors::loose::Loose;
use crate::connectors::{Scan, TableSink, TableSource};
use crate::data::{ChunkBuilder, Column, Field, RowKind, Type};
use crate::{Error, Result};

pub(super) fn source(
    path: &str,
    Scan { table, columns, settings }: &Scan<'_>,
) -> Result<TableSource> {
    refuse_metadata(table, columns, &[])?;
    let (fields, context, name) =
        (table.fields(columns), settings.context.clone(), path.to_owned());
    let types = Vec::from_iter(fields.iter().map(|field| field.ty.arrow()));
    Ok(TableSource::new(
        "filesystem",
        reading!(Avro::<Loose>::new(path), table),
        usize::MAX,
        move |records: Vec<Loose>| {
            let mut chunk = ChunkBuilder::new(&types, records.len());
            for record in &records {
                let values = record
                    .fields(&fields, &context)
                    .map_err(|fault| Permanent::new(format!("a record of {name}: {fault}")))?;
                chunk.push(RowKind::Insert, values);
            }
            Ok(chunk.finish())
        },
    ))
}

pub(super) fn sink(path: &str, table: &Table) -> Result<TableSink> {
    let stored = Vec::from_iter(
        table.physical().into_iter().filter(|column| !table.partition_keys.contains(column)),
    );
    let files =
        Avro::<Loose>::new(path).schema(record("record", &table.fields(&stored))?.to_string());
    let codecs = [
        ("snappy", Compression::Snappy),
        ("deflate", Compression::Gzip),
        ("zstandard", Compression::Zstd),
        ("null", Compression::None),
    ];
    let chosen = table.options.choice("avro.codec", &codecs.map(|(name, _)| name))?;
    let codec = codecs
        .into_iter()
        .find(|(name, _)| Some(*name) == chosen)
        .map_or(Compression::Snappy, |(_, codec)| codec);
    let fields = table.fields(&table.physical());
    Ok(TableSink::new(
        "filesystem-sink",
        writing!(files.compression(codec), table),
        move |chunk, records| {
            let columns = Column::all(&chunk.columns);
            records.extend(
                (0..chunk.rows())
                    .map(|row| Loose::row(&fields, columns.iter().map(|column| column.get(row)))),
            );
            Ok(())
        },
    ))
}

fn record(name: &str, fields: &[Field]) -> Result<Json> {
    let field = |field: &Field| {
        Ok(
            json!({"name": field.name, "type": nullable(&format!("{name}_{}", field.name), &field.ty)?, "default": null}),
        )
    };
    Ok(
        json!({"type": "record", "name": name, "fields": fields.iter().map(field).collect::<Result<Vec<_>>>()?}),
    )
}

fn nullable(name: &str, ty: &Type) -> Result<Json> {
    let logical = |stored, meaning: &str| json!({"type": stored, "logicalType": meaning});
    let unit = ["millis", "micros", "nanos"]
        [usize::from(crate::data::time::precision(ty).saturating_sub(1) / 3)];
    let schema = match ty {
        Type::Boolean => json!("boolean"),
        Type::TinyInt | Type::SmallInt | Type::Int => json!("int"),
        Type::BigInt => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        _ if ty.is_text() => json!("string"),
        _ if ty.is_binary() => json!("bytes"),
        Type::Date => logical("int", "date"),
        Type::Time(_) => logical("int", "time-millis"),
        // As Flink does by default, it does not mark a `TIMESTAMP` as local.
        _ if ty.is_timestamp() => logical("long", &format!("timestamp-{unit}")),
        Type::Array(element) => json!({"type": "array", "items": nullable(name, element)?}),
        Type::Row(fields) => record(name, fields)?,
        _ if let Some((_, value)) = ty.entry().filter(|(key, _)| key.is_text()) => {
            json!({"type": "map", "values": nullable(name, value)?})
        }
        _ => return Err(Error::new(format_args!("Avro has no type for {ty}"))),
    };
    Ok(json!(["null", schema]))
}
