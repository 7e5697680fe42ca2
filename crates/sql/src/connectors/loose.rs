//! Rows as serde sees them, for the connectors that take any serde type: Avro and PostgreSQL.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::data::decimal::Decimal;
use crate::data::text::json::{Style, write_time};
use crate::data::{Fault, Field, Type, Value};
use crate::functions::Context;

/// Times and decimals are text, which those connectors convert to and from their own types.
#[derive(Clone, Debug)]
pub enum Loose {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Loose>),
    Map(Vec<(String, Loose)>),
}

impl Loose {
    pub fn row<'a>(fields: &[Field], values: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::Map(
            fields
                .iter()
                .zip(values)
                .map(|(field, value)| (field.name.clone(), Self::of(value, &field.ty)))
                .collect(),
        )
    }

    fn of(value: Value<'_>, ty: &Type) -> Self {
        match (value, ty) {
            (Value::Null, _) => Self::Null,
            (Value::Bool(truth), _) => Self::Bool(truth),
            (value @ Value::Int(_), _) if ty.is_temporal() => {
                let mut text = String::new();
                write_time(
                    &mut text,
                    &value,
                    ty,
                    Style { iso_timestamps: true, ..Style::default() },
                );
                Self::Text(text)
            }
            (Value::Int(number), _) => Self::Int(number),
            // With the digits that the float has, and not those of its widening.
            (Value::Float(number), Type::Float) => {
                Self::Float((number as f32).to_string().parse().unwrap_or(number))
            }
            (Value::Float(number), _) => Self::Float(number),
            (Value::Decimal(digits), _) => Self::Text(Decimal::new(digits, ty.scale()).to_string()),
            (Value::Text(text), _) => Self::Text(text.into_owned()),
            (Value::Bytes(bytes), _) => Self::Bytes(bytes.into_owned()),
            (Value::List(items), Type::Row(fields)) => Self::row(fields, items),
            (map, _) if let Some((_, ty)) = ty.entry() => Self::Map(
                map.entries()
                    .map(|(key, value)| (key.text().to_owned(), Self::of(value.clone(), ty)))
                    .collect(),
            ),
            (Value::List(items), _) => Self::List(
                items
                    .into_iter()
                    .map(|it| Self::of(it, &ty.item().unwrap_or(Type::Null)))
                    .collect(),
            ),
        }
    }

    /// The values of these fields of a record. One that it lacks is `NULL`.
    pub fn fields(&self, fields: &[Field], context: &Context) -> Result<Vec<Value<'_>>, Fault> {
        let Self::Map(members) = self else { return Err(Fault::new("it is no record")) };
        let value = |Field { name, ty }: &Field| {
            let value = members
                .iter()
                .find(|(other, _)| other == name)
                .map_or(Ok(Value::Null), |(_, it)| it.value(ty, context));
            value.map_err(|fault| Fault::new(format_args!("field `{name}`: {fault}")))
        };
        fields.iter().map(value).collect()
    }

    fn value(&self, ty: &Type, context: &Context) -> Result<Value<'_>, Fault> {
        let read = |text: &str| super::formats::scalar(text, ty, context).map(Value::into_owned);
        match (self, ty) {
            (Self::Null, _) => Ok(Value::Null),
            (Self::Text(text), _) if ty.is_text() => Ok(text.as_str().into()),
            (Self::Text(text), _) if ty.is_binary() => Ok(text.as_bytes().into()),
            // A file does not say whether its times are instants.
            (Self::Text(text), _) if ty.is_timestamp() => super::formats::scalar(
                text.trim_end_matches('Z'),
                &Type::Timestamp(crate::data::time::precision(ty)),
                context,
            ),
            (Self::Text(text), _) => read(text),
            (Self::Bool(truth), _) => read(&truth.to_string()),
            (Self::Int(millis), _) if ty.is_timestamp() => {
                crate::data::time::value_of(i128::from(*millis) * crate::data::time::MILLI, ty)
            }
            (Self::Int(number), _) => read(&number.to_string()),
            (Self::Float(number), _) if ty.is_approximate() => Ok((*number).into()),
            (Self::Bytes(bytes), _) if ty.is_binary() => Ok(bytes[..].into()),
            (Self::List(bytes), _) if ty.is_binary() => Ok(Vec::from_iter(
                bytes.iter().map(|it| if let Self::Int(byte) = it { *byte as u8 } else { 0 }),
            )
            .into()),
            (Self::List(items), Type::Array(element)) => {
                items.iter().map(|item| item.value(element, context)).collect()
            }
            (Self::Map(_), Type::Row(fields)) => self.fields(fields, context).map(Value::List),
            (Self::Map(members), _) if let Some((key, value)) = ty.entry() => {
                let entry = |(name, it): &'_ (String, Self)| {
                    Ok(vec![
                        super::formats::scalar(name, key, context)?.into_owned(),
                        it.value(value, context)?.into_owned(),
                    ])
                };
                members.iter().map(entry).collect()
            }
            _ => Err(Fault::new(format_args!("it is not a valid {ty}"))),
        }
    }
}

impl Serialize for Loose {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(truth) => out.serialize_bool(*truth),
            Self::Int(number) => out.serialize_i64(*number),
            Self::Float(number) => out.serialize_f64(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::List(items) => out.collect_seq(items),
            Self::Map(members) => {
                out.collect_map(members.iter().map(|(name, value)| (name, value)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Loose {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Any)
    }
}

struct Any;

macro_rules! visit {
    ($($method:ident($type:ty) => $variant:ident,)*) => {$(
        fn $method<E>(self, value: $type) -> Result<Loose, E> {
            Ok(Loose::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Loose;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit! {
        visit_bool(bool) => Bool,
        visit_i64(i64) => Int,
        visit_f64(f64) => Float,
        visit_str(&str) => Text,
        visit_bytes(&[u8]) => Bytes,
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<Loose, E> {
        number.try_into().map(Loose::Int).map_err(E::custom)
    }

    fn visit_unit<E>(self) -> Result<Loose, E> {
        Ok(Loose::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Loose, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Loose::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Loose, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Loose::Map)
    }
}
