//! Resolves a value that was written with one schema against a reader's, as Avro's specification
//! says. Names of records are not compared, and a time or a decimal keeps its own unit.

use serde_json::Value as Json;

use super::schema::{Id, Node, Schema};
use crate::value::{Time, Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

impl Node {
    /// Whether it holds such values as they are.
    pub(super) fn is_kind_of(&self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::Null, Value::Null)
                | (Self::Bool, Value::Bool(_))
                | (Self::Int, Value::Signed(_, ..=32) | Value::Unsigned(_, ..=16))
                | (Self::Long, Value::Signed(..) | Value::Unsigned(..))
                | (Self::Float, Value::Float(_))
                | (Self::Double, Value::Float(_) | Value::Double(_))
                | (Self::String | Self::Enum { .. } | Self::Uuid(_), Value::Text(_))
                | (Self::Bytes(_), Value::Bytes(_))
                | (Self::Decimal { .. } | Self::BigDecimal, Value::Decimal(_))
                | (Self::Date, Value::Date(_))
                | (Self::TimeOfDay(_), Value::TimeOfDay(_))
                | (Self::Time { .. }, Value::Time(_))
                | (Self::Array(_), Value::List(_))
                | (Self::Map(_), Value::Map(_))
                | (Self::Record { .. }, Value::Record(_))
        )
    }
}

impl Schema {
    pub(super) fn resolve<'a>(&'a self, value: Value<'a>, id: Id) -> Result<Value<'a>> {
        Ok(match (&self.nodes[id], value) {
            (Node::Union(branches), value) => {
                let mut branches = branches.clone();
                branches.sort_by_key(|id| !self.nodes[*id].is_kind_of(&value));
                let mut tries = branches.iter().map(|id| self.resolve(value.clone(), *id));
                let first = tries.next().unwrap_or_else(|| Err(value.misfit("in an empty union")));
                return first.or_else(|error| tries.find(Result::is_ok).unwrap_or(Err(error)));
            }
            (Node::Record { names, fields }, Value::Record(mut written)) => {
                let resolved = names.iter().zip(fields).map(|(name, field)| {
                    let place = |name: &String| written.iter().position(|it| it.0 == name);
                    let value = match (
                        place(name).or_else(|| field.aliases.iter().find_map(place)),
                        &field.default,
                    ) {
                        (Some(at), _) => self.resolve(written.swap_remove(at).1, field.node),
                        (None, Some(json)) => self.default(json, field.node),
                        (None, None) => Err(ValueError::new(
                            "the writer's schema lacks it, and the reader's has no default",
                        )),
                    };
                    Ok((&**name, value.map_err(|error| error.within(name))?))
                });
                Value::Record(resolved.collect::<Result<_>>()?)
            }
            (Node::Array(item), Value::List(items)) => Value::List(
                items.into_iter().map(|it| self.resolve(it, *item)).collect::<Result<_>>()?,
            ),
            (Node::Map(node), Value::Map(entries)) => {
                let entries =
                    entries.into_iter().map(|(key, it)| Ok((key, self.resolve(it, *node)?)));
                Value::Map(entries.collect::<Result<_>>()?)
            }
            (Node::Enum { symbols, default }, value @ Value::Text(_)) => {
                let symbol =
                    symbols.iter().find(|it| value.as_text().is_ok_and(|text| text == *it));
                let symbol = symbol.or(default.as_ref());
                Value::Text(
                    symbol.ok_or_else(|| value.misfit("a symbol of the reader's enum"))?.into(),
                )
            }
            (Node::Float | Node::Double, Value::Signed(number, _)) => Value::Double(number as f64),
            (Node::String, value @ Value::Bytes(_))
            | (Node::Bytes(None), value @ Value::Text(_)) => value,
            (Node::Long, Value::Time(time)) => Value::Signed(time.count, 64),
            (Node::Int | Node::Long, Value::Date(days)) => Value::Signed(days.into(), 32),
            // The name of a folder.
            (_, value @ Value::Untyped(_)) => value,
            (node, Value::Signed(number, _)) if let Some(value) = counted(node, number) => value,
            (node, value) if node.is_kind_of(&value) => value,
            (_, value) => return Err(value.misfit("what the reader's schema has")),
        })
    }

    /// A field's default, which is spelt as its underlying type is in JSON.
    pub(super) fn default<'a>(&'a self, json: &'a Json, id: Id) -> Result<Value<'a>> {
        let bytes = |text: &str| Vec::from_iter(text.chars().map(|letter| letter as u8));
        Ok(match (&self.nodes[id], json) {
            (Node::Union(_), Json::Null) => Value::Null,
            (Node::Union(branches), _) => {
                let first = branches.iter().find(|id| !matches!(self.nodes[**id], Node::Null));
                return first.map_or(Ok(Value::Null), |id| self.default(json, *id));
            }
            (Node::Bytes(_), Json::String(text)) => Value::Bytes(bytes(text).into()),
            (Node::Decimal { scale, .. }, Json::String(text)) => {
                Value::decimal_of_bytes(&bytes(text), *scale as i64)?
            }
            (Node::Array(item), Json::Array(items)) => {
                Value::List(items.iter().map(|it| self.default(it, *item)).collect::<Result<_>>()?)
            }
            (Node::Map(node), Json::Object(entries)) => {
                let entries = entries
                    .iter()
                    .map(|(key, it)| Ok((Value::Text(key.into()), self.default(it, *node)?)));
                Value::Map(entries.collect::<Result<_>>()?)
            }
            (Node::Record { names, fields }, Json::Object(given)) => {
                let fields = names.iter().zip(fields).filter_map(|(name, field)| {
                    let json = given.get(name).or(field.default.as_ref())?;
                    Some(self.default(json, field.node).map(|value| (&**name, value)))
                });
                Value::Record(fields.collect::<Result<_>>()?)
            }
            (node, _) => json
                .as_i64()
                .and_then(|it| counted(node, it))
                .unwrap_or_else(|| Value::of_json(json)),
        })
    }
}

/// A plain number as the time or the date that `node` says it counts.
fn counted(node: &Node, count: i64) -> Option<Value<'static>> {
    Some(match *node {
        Node::Time { unit, is_utc } => Value::Time(Time { count, unit, is_utc }),
        Node::TimeOfDay(unit) => Value::TimeOfDay(count.checked_mul(unit as i64)?),
        Node::Date => Value::Date(count.try_into().ok()?),
        _ => return None,
    })
}
