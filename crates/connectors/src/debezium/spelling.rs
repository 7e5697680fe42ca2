//! How Debezium spells a column's values in JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::EpochUnit;
use crate::value::{Time, Unit, Value};

/// Whether it is what Debezium sends for a large value that an update has left alone. That is a
/// placeholder, in the spelling of the column's type.
fn is_unavailable(json: &Json) -> bool {
    const TEXT: &str = "__debezium_unavailable_value";
    const BASE_64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
    match json {
        Json::String(text) => {
            [TEXT, BASE_64, UUID].contains(&&**text)
                || text.strip_prefix("{\"").is_some_and(|it| it.starts_with(TEXT))
        }
        Json::Array(items) => {
            items.iter().map(Json::as_u64).eq(TEXT.bytes().map(|byte| Some(byte.into())))
        }
        Json::Object(entries) => entries.contains_key(TEXT),
        _ => false,
    }
}

/// The types of columns, for messages that come without their schema.
///
/// There a decimal is base 64 with no scale, and a date or a time is a bare number. A message that
/// has its schema needs none of this.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DebeziumColumns(Vec<(String, Spelling)>);

impl DebeziumColumns {
    /// No column is known yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A `DECIMAL` with `scale` digits after its point.
    pub fn decimal(self, column: impl Into<String>, scale: u16) -> Self {
        self.with(column, Spelling::Decimal(scale.into()))
    }

    /// A `DATE`, which counts days.
    pub fn date(self, column: impl Into<String>) -> Self {
        self.with(column, Spelling::Date)
    }

    /// A `TIMESTAMP` without a zone. PostgreSQL's counts microseconds, unless it has at most three
    /// digits after the second.
    pub fn timestamp(self, column: impl Into<String>, unit: EpochUnit) -> Self {
        self.with(column, Spelling::Time(unit.into()))
    }

    /// A `TIME` of day.
    pub fn time(self, column: impl Into<String>, unit: EpochUnit) -> Self {
        self.with(column, Spelling::TimeOfDay(unit.into()))
    }

    /// A `BYTEA` or a `BLOB`, which is base 64.
    pub fn bytes(self, column: impl Into<String>) -> Self {
        self.with(column, Spelling::Bytes)
    }

    /// A `JSON` or a `JSONB`, which is text.
    pub fn json(self, column: impl Into<String>) -> Self {
        self.with(column, Spelling::Json)
    }

    fn with(mut self, column: impl Into<String>, spelling: Spelling) -> Self {
        self.0.insert(0, (column.into(), spelling));
        self
    }

    pub(super) fn into_spelling(self) -> Spelling {
        Spelling::Struct(self.0)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Spelling {
    Plain,
    Bytes,
    Json,
    Decimal(i64),
    Date,
    Time(Unit),
    TimeOfDay(Unit),
    Array(Box<Self>),
    Struct(Vec<(String, Self)>),
}

impl Spelling {
    /// From a schema of Kafka Connect.
    pub fn of(schema: &Json) -> Self {
        let name = schema["name"].as_str().unwrap_or_default();
        let known = ["io.debezium.time.", "org.apache.kafka.connect.data."];
        match (known.iter().find_map(|it| name.strip_prefix(it)), schema["type"].as_str()) {
            (Some("Decimal"), _) => match &schema["parameters"]["scale"] {
                Json::String(scale) => scale.parse().map_or(Self::Plain, Self::Decimal),
                scale => scale.as_i64().map_or(Self::Plain, Self::Decimal),
            },
            (Some("Date"), _) => Self::Date,
            (Some("Timestamp"), _) => Self::Time(Unit::Millis),
            (Some("MicroTimestamp"), _) => Self::Time(Unit::Micros),
            (Some("NanoTimestamp"), _) => Self::Time(Unit::Nanos),
            (Some("Time"), _) => Self::TimeOfDay(Unit::Millis),
            (Some("MicroTime"), _) => Self::TimeOfDay(Unit::Micros),
            (Some("NanoTime"), _) => Self::TimeOfDay(Unit::Nanos),
            _ if name == "io.debezium.data.Json" => Self::Json,
            (_, Some("bytes")) => Self::Bytes,
            (_, Some("array")) => Self::Array(Box::new(Self::of(&schema["items"]))),
            (_, Some("struct")) => {
                let field = |it: &Json| Some((it["field"].as_str()?.to_owned(), Self::of(it)));
                Self::Struct(
                    schema["fields"].as_array().into_iter().flatten().filter_map(field).collect(),
                )
            }
            _ => Self::Plain,
        }
    }

    pub fn field(&self, name: &str) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Plain };
        fields.iter().find(|field| field.0 == name).map_or(&Self::Plain, |field| &field.1)
    }

    /// A value that cannot be read is an error only for a type that asks for it.
    pub fn read<'a>(&self, json: &'a Json) -> Value<'a> {
        match (self, json) {
            _ if is_unavailable(json) => Value::Unreadable(
                "the database has left this large value out of its log; set the table's REPLICA \
                 IDENTITY to FULL",
            ),
            (Self::Bytes, Json::String(text)) => BASE64_STANDARD
                .decode(text)
                .map_or(Value::Unreadable("it is not base 64"), |it| Value::Bytes(it.into())),
            (Self::Json, Json::String(text)) => Value::Json(text),
            (Self::Decimal(scale), Json::String(text)) => decimal(text, *scale),
            (Self::Date, _) if let Some(Ok(days)) = json.as_i64().map(i32::try_from) => {
                Value::Date(days)
            }
            (&Self::Time(unit), _) if let Some(count) = json.as_i64() => {
                Value::Time(Time { count, unit, is_utc: false })
            }
            (&Self::TimeOfDay(unit), _) if let Some(count) = json.as_i64() => {
                Value::TimeOfDay(count.saturating_mul(unit as i64))
            }
            // With `decimal.handling.mode=string` a number is text, as NaN always is.
            (_, Json::String(text)) => Value::Untyped(text),
            (_, Json::Array(items)) => {
                let item = if let Self::Array(item) = self { item } else { self };
                Value::List(items.iter().map(|json| item.read(json)).collect())
            }
            // A `NUMERIC` whose column has no scale.
            (_, Json::Object(fields))
                if let (2, Some(scale), Some(text)) =
                    (fields.len(), json["scale"].as_i64(), json["value"].as_str()) =>
            {
                decimal(text, scale)
            }
            (_, Json::Object(fields)) => Value::Record(
                fields.iter().map(|(name, json)| (&**name, self.field(name).read(json))).collect(),
            ),
            _ => Value::of_json(json),
        }
    }
}

fn decimal(base64: &str, scale: i64) -> Value<'static> {
    let value =
        BASE64_STANDARD.decode(base64).ok().and_then(|it| Value::decimal_of_bytes(&it, scale).ok());
    value.unwrap_or(Value::Unreadable("it is not a decimal in base 64"))
}
