//! A value as the type that a field asks for.

use std::borrow::Cow;
use std::str::FromStr;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, IntoDeserializer, Visitor};

use super::time::{NANOS_PER_DAY, on_calendar};
use super::{Row, Time, Unit, Value, ValueError};
use crate::message::Excerpt;
use crate::timestamp;

type Result<T> = std::result::Result<T, ValueError>;

fn parse<T: FromStr>(text: &str, what: &str) -> Result<T> {
    text.parse().map_err(|_| ValueError::new(format_args!("{} is not {what}", Excerpt(text))))
}

impl Value<'_> {
    #[inline]
    fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Signed(number, _) => visitor.visit_i64(number),
            Self::Time(Time { count, unit: Unit::Millis, .. }) => visitor.visit_i64(count),
            // Some would expect the column's own unit here, and others milliseconds.
            Self::Time(_) | Self::Date(_) | Self::TimeOfDay(_) => {
                Err(ValueError::new(format_args!(
                    "it is {} that does not count milliseconds since 1970, so an integer would be \
                     ambiguous; read it as a `Timestamp`, or as text",
                    self.kind()
                )))
            }
            Self::Decimal(text) => match text.split_once('.') {
                Some((whole, zeros)) if zeros.bytes().all(|it| it == b'0') => {
                    digits(whole, visitor)
                }
                _ => digits(&text, visitor),
            },
            Self::Untyped(text) => digits(text, visitor),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn float<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Double(number) => visitor.visit_f64(number),
            Self::Decimal(text) => visitor.visit_f64(parse(&text, "a number")?),
            Self::Untyped(text) => visitor.visit_f64(parse(text, "a number")?),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn text<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Text(Cow::Borrowed(text)) | Self::Json(text) => visitor.visit_str(text),
            // A UUID takes its 16 bytes, and a `String` takes any that are UTF-8.
            Self::Bytes(bytes) if bytes.len() == 16 || str::from_utf8(&bytes).is_err() => {
                visitor.visit_bytes(&bytes)
            }
            other => other.deserialize_any(visitor),
        }
    }

    fn bytes<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Bytes(bytes) => visitor.visit_bytes(&bytes),
            other => other.deserialize_any(visitor),
        }
    }

    fn list<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            Self::Record(fields) => Row::of(fields).deserialize_seq(visitor),
            Self::Map(entries) => {
                let pairs = entries.into_iter().map(|(key, value)| Self::List(vec![key, value]));
                SeqDeserializer::new(pairs).deserialize_any(visitor)
            }
            other => other.deserialize_any(visitor),
        }
    }
}

fn digits<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value> {
    let number: i128 = parse(text, "a whole number")?;
    match (number.try_into(), number.try_into()) {
        (Ok(number), _) => visitor.visit_i64(number),
        (_, Ok(number)) => visitor.visit_u64(number),
        _ => visitor.visit_i128(number),
    }
}

macro_rules! forward {
    ($($to:ident: $($method:ident$(($($type:ty),*))?)*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($(_: $type,)*)? visitor: V) -> Result<V::Value> {
            self.$to(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = ValueError;

    forward! {
        integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        float: deserialize_f32 deserialize_f64;
        text: deserialize_char deserialize_str deserialize_string deserialize_identifier;
        bytes: deserialize_bytes deserialize_byte_buf;
        list: deserialize_seq deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize);
        deserialize_any: deserialize_unit_struct(&'static str) deserialize_map
            deserialize_struct(&'static str, &'static [&'static str]);
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Time(time) if timestamp::is_visitor::<V>() => {
                visitor.visit_i128(if time.is_utc { time.millis() } else { in_zone(time.millis()) })
            }
            Self::Date(days) if timestamp::is_visitor::<V>() => {
                visitor.visit_i128(in_zone(i128::from(days) * 86_400_000))
            }
            Self::Null | Self::Skipped => visitor.visit_unit(),
            Self::Bool(truth) => visitor.visit_bool(truth),
            Self::Signed(number, _) => visitor.visit_i64(number),
            Self::Unsigned(number, _) => visitor.visit_u64(number),
            Self::Float(number) => visitor.visit_f32(number),
            Self::Double(number) => visitor.visit_f64(number),
            Self::Text(Cow::Borrowed(text)) | Self::Untyped(text) => visitor.visit_str(text),
            Self::Text(Cow::Owned(text)) | Self::Decimal(text) => visitor.visit_string(text),
            // Impala and Hive store text as plain bytes.
            Self::Bytes(bytes) => match str::from_utf8(&bytes) {
                Ok(text) => visitor.visit_str(text),
                Err(_) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            },
            Self::Time(time) => visitor.visit_string(time.text()?),
            Self::Date(days) => {
                let midnight = on_calendar(i128::from(days) * NANOS_PER_DAY)?;
                visitor.visit_string(midnight.date().to_string())
            }
            Self::TimeOfDay(nanos) if (0..NANOS_PER_DAY).contains(&nanos.into()) => {
                visitor.visit_string(on_calendar(nanos.into())?.time().to_string())
            }
            Self::TimeOfDay(_) => Err(ValueError::new("it is no time between two midnights")),
            Self::List(items) => SeqDeserializer::new(items.into_iter()).deserialize_any(visitor),
            Self::Record(fields) => Row::of(fields).deserialize_any(visitor),
            Self::Map(entries) => {
                let entries = entries.into_iter().map(|(key, value)| (Key(key), value));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            Self::Json(text) => {
                let json = serde_json::Value::from_str(text)
                    .and_then(|json| json.deserialize_any(visitor));
                json.map_err(ValueError::new)
            }
            Self::Unreadable(why) => Err(ValueError::new(why)),
            Self::Wrapped(..) => unreachable!("a sample is never read"),
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            // MySQL has no other bool.
            Self::Signed(number @ (0 | 1), _) => visitor.visit_bool(number == 1),
            Self::Unsigned(number @ (0 | 1), _) => visitor.visit_bool(number == 1),
            Self::Untyped(text) => {
                visitor.visit_bool(parse(&text.to_lowercase(), "true or false")?)
            }
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self, Self::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    /// A variant is its name, or a struct in which only the field of that name is set.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self {
            Self::Record(fields) => Row::of(fields).deserialize_enum(name, variants, visitor),
            text => visitor.visit_enum(String::deserialize(text)?.into_deserializer()),
        }
    }

    /// The field of a variant without data holds `true`.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self == Self::Bool(true) { visitor.visit_unit() } else { self.deserialize_any(visitor) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

impl IntoDeserializer<'_, ValueError> for Value<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A map's key. Avro and JSON have only text for that, whatever the map's type.
struct Key<'a>(Value<'a>);

impl<'a> IntoDeserializer<'_, ValueError> for Key<'a> {
    type Deserializer = Value<'a>;

    fn into_deserializer(self) -> Value<'a> {
        match self.0 {
            Value::Text(Cow::Borrowed(text)) => Value::Untyped(text),
            // A decimal reads as an integer and as text.
            Value::Signed(number, _) => Value::Decimal(number.to_string()),
            Value::Unsigned(number, _) => Value::Decimal(number.to_string()),
            other => other,
        }
    }
}

/// A reading that is too far from 1970 stays so, and is refused.
fn in_zone(reading: i128) -> i128 {
    i64::try_from(reading).map_or(reading, |it| timestamp::zone::instant(it).into())
}
