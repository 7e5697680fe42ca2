//! From Debezium's JSON to a change.

use std::marker::PhantomData;

use chainring_chain::Data;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::spelling::{DebeziumColumns, Spelling};
use crate::Change;
use crate::cell::Shape;
use crate::lines::decode_line;
use crate::message::Excerpt;
use crate::read::{Decoder, Outcome, Rest, Step};

/// A message with or without its envelope, and what is inside that.
#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "present")]
    payload: Option<&'a RawValue>,
    op: Option<String>,
    before: Option<Json>,
    after: Option<Json>,
}

/// A `null` payload is a tombstone in an envelope, so it must differ from none.
fn present<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

#[derive(Clone)]
pub struct DebeziumDecoder<T, K> {
    /// That of a row, for a message without a schema.
    given: Spelling,
    /// The last message's schema as text, and what it says. Mostly the next has the same.
    last: Option<(String, Spelling)>,
    record: PhantomData<fn() -> (T, K)>,
}

impl<T: Data, K: Data> DebeziumDecoder<T, K> {
    pub(crate) fn new(columns: DebeziumColumns) -> Self {
        Self { given: columns.into_spelling(), last: None, record: PhantomData }
    }

    /// A tombstone is no change, as the delete before it has said it all.
    pub(crate) fn message(&mut self, bytes: &[u8]) -> Result<Option<Change<T, K>>, String> {
        let parse = |text| {
            serde_json::from_str::<Option<Message>>(text)
                .map_err(|error| format!("not Debezium's JSON: {error}"))
        };
        let text = str::from_utf8(bytes).map_err(|error| format!("not valid JSON: {error}"))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        let Some(outer) = (if text.is_empty() { None } else { parse(text)? }) else {
            return Ok(None);
        };
        let schema = outer.schema.filter(|_| outer.payload.is_some()).map(RawValue::get);
        let Some(message) = outer.payload.map_or(Ok(Some(outer)), |it| parse(it.get()))? else {
            return Ok(None);
        };
        if let Some(text) =
            schema.filter(|text| self.last.as_ref().is_none_or(|last| last.0 != *text))
        {
            let json = serde_json::from_str(text)
                .map_err(|error| format!("its schema is not valid: {error}"))?;
            self.last = Some((text.to_owned(), Spelling::of(&json)));
        }
        let rows =
            Rows { given: &self.given, schema: schema.and(self.last.as_ref()).map(|last| &last.1) };
        let (before, after) = (message.before.as_ref(), message.after.as_ref());
        Ok(Some(match message.op.as_deref() {
            Some("c" | "r") => Change::Insert(rows.read("after", after)?),
            Some("u") => {
                let before = before.map(|_| rows.read("before", before)).transpose()?;
                Change::Update { before, after: rows.read("after", after)? }
            }
            Some("d") => Change::Delete(rows.read("before", before)?),
            // A note that an application has put into the database's log.
            Some("m") => return Ok(None),
            Some("t") => {
                return Err("the table has been truncated, which no change to a row can say".into());
            }
            Some(other) => return Err(format!("{} is no `op` of Debezium", Excerpt(other))),
            None => {
                return Err(
                    "it has no `op`, so it is no change; read a flattened row as plain JSON".into(),
                );
            }
        }))
    }
}

struct Rows<'a> {
    given: &'a Spelling,
    schema: Option<&'a Spelling>,
}

impl Rows<'_> {
    fn read<R: Data>(&self, side: &str, row: Option<&Json>) -> Result<R, String> {
        let row = row.ok_or_else(|| format!("it has no row in `{side}`"))?;
        if matches!(Shape::of::<R>(), Shape::Positional) {
            return Err(
                "the columns of a row have no order, so read it as a struct or a map".to_owned()
            );
        }
        let spelling = self.schema.map_or(self.given, |schema| schema.field(side));
        R::deserialize(spelling.read(row)).map_err(|error| {
            let advice = match (side, self.schema) {
                ("before", _) => "; if the database logs only the key of an old row, give the change a type for its key",
                (_, None) => "; without its schema, a decimal, a date or a time needs `DebeziumColumns`",
                _ => "",
            };
            format!("{}{advice}", error.within(side))
        })
    }
}

impl<T: Data, K: Data> Decoder for DebeziumDecoder<T, K> {
    type Record = Change<T, K>;

    // Changes must stay in their order.
    const CAN_CUT: bool = false;

    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<Change<T, K>>>, String> {
        Ok(decode_line(text, rest, |line| match self.message(line) {
            Ok(change) => change.map_or(Outcome::Nothing, Outcome::Record),
            Err(why) => Outcome::Bad(why),
        }))
    }

    fn is_whole(line: &[u8]) -> bool {
        serde_json::from_slice::<Message>(line).is_ok()
    }
}
