//! Typed values, between a user's serde type and a format that has a schema.
//!
//! Parquet, Avro and Debezium all go through [`Value`], so a time or a decimal means the same in
//! each. No conversion here loses anything silently, except that a float or a `Timestamp` holds
//! only the digits that it has.

mod de;
#[cfg(any(feature = "avro", feature = "parquet"))]
mod fit;
mod row;
#[cfg(any(feature = "avro", feature = "parquet"))]
mod sample;
mod ser;
mod time;
#[cfg(any(feature = "avro", feature = "parquet"))]
mod types;

use std::borrow::Cow;
use std::fmt;

pub(crate) use row::{Field, Row};
pub(crate) use ser::to_value;
pub(crate) use time::{Time, Unit};
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) use types::{Choice, Type};

use crate::message::Excerpt;

/// In bytes. The time to print a decimal grows with the square of this.
const LONGEST_DECIMAL: usize = 512;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(not(all(feature = "avro", feature = "parquet")), allow(dead_code))]
pub(crate) enum Value<'a> {
    Null,
    /// A field that `skip_serializing_if` has left out.
    Skipped,
    Bool(bool),
    /// With its width in bits.
    Signed(i64, u8),
    Unsigned(u64, u8),
    Float(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Its digits, with a sign and a point if it needs them.
    Decimal(String),
    Time(Time),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    TimeOfDay(i64),
    /// Text that is read as whichever type asks for it, as a folder's name is.
    Untyped(&'a str),
    /// It is an error, for this reason, if a type asks for it.
    Unreadable(&'static str),
    /// The text of a JSON column, which is parsed unless a type asks for text.
    Json(&'a str),
    List(Vec<Self>),
    Record(Vec<(&'a str, Self)>),
    Map(Vec<(Self, Self)>),
    /// Only in a sample of a type, which shows what an ordinary value leaves out.
    Wrapped(Wrapper, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wrapper {
    Some,
    Tuple,
    Variant(&'static str),
}

impl<'a> Value<'a> {
    /// The decimal `unscaled` × 10^-`scale`.
    pub fn decimal(unscaled: impl fmt::Display, scale: i32) -> Self {
        let text = unscaled.to_string();
        let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
        let places = scale.unsigned_abs() as usize;
        Self::Decimal(match scale {
            ..=0 if digits == "0" => text,
            ..=0 => text + &"0".repeat(places),
            1.. => {
                let digits = format!("{digits:0>width$}", width = places + 1);
                let (whole, fraction) = digits.split_at(digits.len() - places);
                format!("{sign}{whole}.{fraction}")
            }
        })
    }

    /// The same from a big-endian two's complement, as Avro and Debezium have it.
    pub fn decimal_of_bytes(bytes: &[u8], scale: i64) -> Result<Self, ValueError> {
        if bytes.len() > LONGEST_DECIMAL || scale.unsigned_abs() > 3 * LONGEST_DECIMAL as u64 {
            return Err(ValueError::new("the decimal has thousands of digits"));
        }
        Ok(Self::decimal(num_bigint::BigInt::from_signed_bytes_be(bytes), scale as i32))
    }

    /// JSON as it is, with no time or decimal in it.
    pub fn of_json(json: &'a serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) if let Some(number) = number.as_i64() => Self::Signed(number, 64),
            Json::Number(number) if let Some(number) = number.as_u64() => {
                Self::Unsigned(number, 64)
            }
            Json::Number(number) => Self::Double(number.as_f64().unwrap_or(f64::NAN)),
            Json::String(text) => Self::Text(text.into()),
            Json::Array(items) => Self::List(items.iter().map(Self::of_json).collect()),
            Json::Object(fields) => {
                Self::Record(fields.iter().map(|(name, it)| (&**name, Self::of_json(it))).collect())
            }
        }
    }

    /// What it is, for a message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Skipped => "left out by `skip_serializing_if`",
            Self::Bool(_) => "a bool",
            Self::Signed(..) | Self::Unsigned(..) => "an integer",
            Self::Float(_) | Self::Double(_) => "a float",
            Self::Text(_) | Self::Untyped(_) | Self::Json(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Decimal(_) => "a decimal",
            Self::Time(_) => "a time",
            Self::Date(_) => "a date",
            Self::TimeOfDay(_) => "a time of day",
            Self::Unreadable(_) => "unreadable",
            Self::List(_) => "a list",
            Self::Record(_) => "a struct",
            Self::Map(_) => "a map",
            Self::Wrapped(_, inner) => inner.kind(),
        }
    }

    /// As JSON, for the report of a bad record.
    #[cfg(any(feature = "avro", feature = "parquet"))]
    pub fn render(self) -> String {
        let json: Result<serde_json::Value, _> = serde::Deserialize::deserialize(self);
        json.map(|json| json.to_string()).unwrap_or_default()
    }
}

/// Why a value does not fit a type. It is boxed, so that a `Result` of a number stays small.
#[derive(Debug)]
pub(crate) struct ValueError(Box<Cause>);

#[derive(Debug)]
struct Cause {
    /// The fields that lead to the value, with dots between.
    path: String,
    reason: String,
}

impl ValueError {
    #[cold]
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Cause { path: String::new(), reason: reason.to_string() }))
    }

    #[cold]
    pub fn within(mut self, field: &str) -> Self {
        let dot = if self.0.path.is_empty() { "" } else { "." };
        self.0.path = format!("{field}{dot}{}", self.0.path);
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0.path {
            "" => f.write_str(&self.0.reason),
            path => write!(f, "field {}: {}", Excerpt(path), self.0.reason),
        }
    }
}

impl std::error::Error for ValueError {}

impl serde::ser::Error for ValueError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }
}

impl serde::de::Error for ValueError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::new(reason)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new("the input has none of this name; if it may be absent, make it an `Option`")
            .within(field)
    }

    fn invalid_type(found: serde::de::Unexpected<'_>, wanted: &dyn serde::de::Expected) -> Self {
        match found {
            serde::de::Unexpected::Unit => {
                Self::new(format_args!("it is null, which only an `Option` of {wanted} can hold"))
            }
            _ => Self::new(format_args!("invalid type: {found}, expected {wanted}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_their_sign_and_every_digit() {
        let text = |bytes: &[u8], scale| match Value::decimal_of_bytes(bytes, scale) {
            Ok(Value::Decimal(text)) => text,
            other => format!("{:?}", other.map_err(|error| error.to_string())),
        };
        assert_eq!(text(&[0x04, 0xD2], 2), "12.34");
        assert_eq!(text(&[0xFB], 3), "-0.005");
        assert_eq!(text(&[0x05], -2), "500");
        assert_eq!(text(&[0xFF; 20], 0), "-1");
        assert_eq!(text(&[&[0][..], &[0xFF; 16]].concat(), 0), u128::MAX.to_string());
        assert!(text(&[1; 513], 0).contains("thousands of digits"));
    }
}
