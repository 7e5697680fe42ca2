//! Debezium's change events in JSON.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Metadata;
use super::json::{JsonReader, not_json};
use crate::data::{RowKind, Type, Value};

pub(super) fn metadata() -> [(&'static str, Type); 5] {
    [
        ("ingestion-timestamp", Type::TimestampLtz(3)),
        ("source.timestamp", Type::TimestampLtz(3)),
        ("source.database", Type::STRING),
        ("source.schema", Type::STRING),
        ("source.table", Type::STRING),
    ]
}

#[derive(Deserialize)]
struct Event<'a> {
    /// The event itself, if this is the envelope that also has its schema.
    #[serde(borrow)]
    payload: Option<Box<Event<'a>>>,
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    op: Option<String>,
    ts_ms: Option<i64>,
    source: Option<Origin>,
}

#[derive(Default, Deserialize)]
struct Origin {
    ts_ms: Option<i64>,
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
}

pub(super) fn read(
    bytes: &[u8],
    rows: &JsonReader,
    metadata: &[Metadata],
    each: &mut dyn FnMut(RowKind, &[u8]),
) -> Result<(), String> {
    // A tombstone follows a delete, and says nothing more.
    if matches!(bytes.trim_ascii(), b"" | b"null") {
        return Ok(());
    }
    let mut event: Event<'_> = serde_json::from_slice(bytes).map_err(|error| not_json(&error))?;
    let Event { before, after, op, ts_ms, source, .. } =
        event.payload.take().map_or(event, |payload| *payload);
    let changes: &[_] = match op.as_deref() {
        Some("c" | "r") => &[(RowKind::Insert, after)],
        Some("u") => &[(RowKind::UpdateBefore, before), (RowKind::UpdateAfter, after)],
        Some("d") => &[(RowKind::Delete, before)],
        _ => return Err("its `op` is not c, r, u or d".to_owned()),
    };
    let source = source.unwrap_or_default();
    let offered: [Value<'_>; 5] = [
        ts_ms.into(),
        source.ts_ms.into(),
        source.db.into(),
        source.schema.into(),
        source.table.into(),
    ];
    let pack = |(kind, json): &(RowKind, Option<&RawValue>)| {
        let json = json.ok_or("it lacks a row; for the old rows of PostgreSQL, set REPLICA IDENTITY FULL on the table")?;
        let mut row = Vec::new();
        rows.pack_row(json.get(), &mut row)?;
        metadata
            .iter()
            .try_for_each(|column| column.pack(&offered[column.which], &mut row))
            .map(|()| (*kind, row))
    };
    // Half an update must not get through.
    changes
        .iter()
        .map(pack)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .for_each(|(kind, row)| each(kind, &row));
    Ok(())
}

/// As in Flink, an update is written as a delete and an insert.
pub(super) fn write(out: &mut String, kind: RowKind, row: impl FnOnce(&mut String)) {
    out.push_str(if kind.adds() { r#"{"before":null,"after":"# } else { r#"{"before":"# });
    row(out);
    out.push_str(if kind.adds() { r#","op":"c"}"# } else { r#","after":null,"op":"d"}"# });
}
