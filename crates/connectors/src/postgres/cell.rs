//! One value in the text format of `COPY`, checked against its column.

use std::fmt::{Debug, Display};
use std::io::Write;

use serde::ser::Impossible;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::array::Array;
use super::table::{Column, Kind};
use crate::message::Excerpt;

pub(super) const NULL: &[u8] = b"\\N";

/// Why something cannot go into a table.
#[derive(Debug, thiserror::Error)]
pub(super) enum EncodeError {
    /// Nothing of its type can.
    #[error("{0}")]
    Type(String),
    /// Another value of its type might.
    #[error("{0}")]
    Value(String),
}

impl serde::ser::Error for EncodeError {
    fn custom<M: Display>(message: M) -> Self {
        Self::Value(message.to_string())
    }
}

impl From<serde_json::Error> for EncodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Value(format!("the value cannot be converted: {error}"))
    }
}

#[inline]
pub(super) fn write(
    value: &(impl Serialize + ?Sized),
    column: &Column,
    out: &mut Vec<u8>,
) -> Result<(), EncodeError> {
    let cell = Cell { kind: column.kind, not_null: column.not_null, out };
    match column.kind {
        Kind::Array => value.serialize(Array { cell, element: column.element }),
        _ => cell.single(value),
    }
}

pub(super) struct Cell<'a> {
    pub kind: Kind,
    pub not_null: bool,
    pub out: &'a mut Vec<u8>,
}

impl Cell<'_> {
    #[inline]
    pub fn single(self, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        match self.kind {
            Kind::Json | Kind::Bytes => self.compound(&crate::json::to_value(value)?),
            _ => value.serialize(self),
        }
    }

    pub fn unfit<R>(self, what: &str) -> Result<R, EncodeError> {
        Err(EncodeError::Type(format!("the field is {what}")))
    }

    /// For what needs no escapes.
    fn plain(self, value: impl Display) -> Result<(), EncodeError> {
        write!(self.out, "{value}").expect("a vector takes all");
        Ok(())
    }

    fn escaped(self, text: &str) -> Result<(), EncodeError> {
        let mut rest = text.as_bytes();
        while let Some(at) =
            rest.iter().position(|it| matches!(it, b'\\' | b'\t' | b'\n' | b'\r' | 0))
        {
            self.out.extend_from_slice(&rest[..at]);
            self.out.extend_from_slice(match rest[at] {
                b'\\' => b"\\\\",
                b'\t' => b"\\t",
                b'\n' => b"\\n",
                b'\r' => b"\\r",
                _ => {
                    return Err(EncodeError::Value(
                        "the text has a NUL, which PostgreSQL's cannot".into(),
                    ));
                }
            });
            rest = &rest[at + 1..];
        }
        self.out.extend_from_slice(rest);
        Ok(())
    }

    #[inline]
    fn integer<N: Copy + Display + Serialize + TryInto<i64>>(
        self,
        number: N,
    ) -> Result<(), EncodeError> {
        let out_of_range = || format!("{number} is out of its range");
        let small = number.try_into().ok();
        match self.kind {
            Kind::Integer(most) if !small.is_some_and(|it| (-most - 1..=most).contains(&it)) => {
                Err(EncodeError::Value(out_of_range()))
            }
            kind @ Kind::Numeric(_) if !kind.holds(number.to_string().parse().unwrap_or(0.0)) => {
                Err(EncodeError::Value(out_of_range()))
            }
            // JSON's digits are the same, and come several times as fast as those of `Display`.
            Kind::Integer(_) | Kind::Real | Kind::Double | Kind::Numeric(_) => {
                Ok(serde_json::to_writer(self.out, &number)?)
            }
            Kind::Time => {
                let time = small.and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
                self.time(time, out_of_range)
            }
            Kind::Text(_) | Kind::Other => self.serialize_str(&number.to_string()),
            _ => self.unfit("an integer"),
        }
    }

    #[inline]
    fn float<N: Copy + Debug + Serialize + Into<f64>>(self, number: N) -> Result<(), EncodeError> {
        match self.kind {
            kind @ (Kind::Real | Kind::Double | Kind::Numeric(_)) => match number.into() {
                it if !kind.holds(it) => {
                    Err(EncodeError::Value(format!("{number:?} is out of its range")))
                }
                it if it.is_finite() => Ok(serde_json::to_writer(self.out, &number)?),
                f64::INFINITY => self.plain("Infinity"),
                f64::NEG_INFINITY => self.plain("-Infinity"),
                _ => self.plain("NaN"),
            },
            Kind::Text(_) | Kind::Other => self.serialize_str(&format!("{number:?}")),
            _ => self.unfit("a float"),
        }
    }

    /// Always with its zone, so that the server's settings do not change it.
    fn time(
        self,
        time: Option<jiff::Timestamp>,
        why_not: impl Fn() -> String,
    ) -> Result<(), EncodeError> {
        const YEAR_ONE: i64 = -62_135_596_800;
        let time = time.filter(|time| time.as_second() >= YEAR_ONE);
        self.plain(time.ok_or_else(|| EncodeError::Value(why_not()))?)
    }

    fn compound(self, value: &Value) -> Result<(), EncodeError> {
        match (self.kind, value) {
            (_, Value::Null) => self.serialize_none(),
            (Kind::Json, _) if has_nul(value) => self.escaped("\0"),
            (Kind::Json, _) => self.escaped(&value.to_string()),
            (Kind::Bytes, Value::Array(_) | Value::String(_)) => {
                let bytes = serde_bytes::ByteBuf::deserialize(value)?;
                self.out.extend_from_slice(b"\\\\x");
                bytes
                    .iter()
                    .for_each(|it| write!(self.out, "{it:02x}").expect("a vector takes all"));
                Ok(())
            }
            _ => self.unfit("not a list"),
        }
    }
}

/// The server allows braces around it, and a hyphen after any four digits but the last.
fn is_uuid(text: &str) -> bool {
    let bare = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text);
    let is_group = |it: &str| {
        !it.is_empty() && it.len().is_multiple_of(4) && it.bytes().all(|it| it.is_ascii_hexdigit())
    };
    bare.split('-').all(is_group) && bare.split('-').map(str::len).sum::<usize>() == 32
}

fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(fields) => fields.iter().any(|(name, it)| name.contains('\0') || has_nul(it)),
        _ => false,
    }
}

/// The text that the server reads from a cell, or none for null.
pub(super) fn read_back(cell: &str) -> Option<String> {
    let unescape = |it: &str| it.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r");
    (cell.as_bytes() != NULL).then(|| Vec::from_iter(cell.split(r"\\").map(unescape)).join(r"\"))
}

/// The methods of a `Serializer` that answer with `self.unfit(what)`. `lists`, `structs` and
/// `variants` stand for groups of them. The last brings those that look through a wrapper too.
macro_rules! refuse {
    ($what:literal: $($method:ident($($type:ty),*) $(-> $output:ident)?)*) => {$(
        fn $method(self $(, _: $type)*) -> Result<refuse!(@output $($output)?), EncodeError> {
            self.unfit($what)
        }
    )*};
    (@output) => { () };
    (@output $output:ident) => { Self::$output };
    (lists) => {
        type SerializeSeq = Impossible<(), EncodeError>;
        type SerializeTuple = Impossible<(), EncodeError>;
        type SerializeTupleStruct = Impossible<(), EncodeError>;

        refuse! { "a list": serialize_seq(Option<usize>) -> SerializeSeq }
        refuse! { "a tuple":
            serialize_tuple(usize) -> SerializeTuple
            serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct
        }
    };
    (structs) => {
        type SerializeStruct = Impossible<(), EncodeError>;
        type SerializeMap = Impossible<(), EncodeError>;

        refuse! { "a struct or a map":
            serialize_struct(&'static str, usize) -> SerializeStruct
            serialize_map(Option<usize>) -> SerializeMap
        }
    };
    (variants) => {
        type SerializeTupleVariant = Impossible<(), EncodeError>;
        type SerializeStructVariant = Impossible<(), EncodeError>;

        refuse! { "an enum with data":
            serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant
            serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant
        }

        fn serialize_newtype_variant<V: Serialize + ?Sized>(
            self, _: &'static str, _: u32, _: &'static str, _: &V,
        ) -> Result<(), EncodeError> {
            self.unfit("an enum with data")
        }

        fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<(), EncodeError> {
            value.serialize(self)
        }

        fn serialize_newtype_struct<V: Serialize + ?Sized>(
            self, _: &'static str, value: &V,
        ) -> Result<(), EncodeError> {
            value.serialize(self)
        }
    };
}
pub(super) use refuse;

macro_rules! numbers {
    ($write:ident: $($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result<(), EncodeError> {
            self.$write(number)
        }
    )*};
}

impl Serializer for Cell<'_> {
    type Ok = ();
    type Error = EncodeError;

    refuse!(lists);
    refuse!(structs);
    refuse!(variants);
    refuse! { "bytes": serialize_bytes(&[u8]) }
    numbers! { float: serialize_f32(f32) serialize_f64(f64) }
    numbers! { integer:
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    fn serialize_bool(self, value: bool) -> Result<(), EncodeError> {
        match self.kind {
            Kind::Bool => self.plain(value),
            Kind::Text(_) | Kind::Other => self.serialize_str(&value.to_string()),
            _ => self.unfit("a bool"),
        }
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), EncodeError> {
        match self.kind {
            // The server cuts off spaces that do not fit.
            Kind::Text(most)
                if text.len() > most && text.trim_end_matches(' ').chars().count() > most =>
            {
                Err(EncodeError::Value(format!("the text has {} characters", text.chars().count())))
            }
            // Decimal types write themselves as text.
            kind @ Kind::Numeric(_) if !text.trim().parse().is_ok_and(|it| kind.holds(it)) => {
                Err(EncodeError::Value(format!("{} is no number in its range", Excerpt(text))))
            }
            Kind::Uuid if !is_uuid(text) => {
                Err(EncodeError::Value(format!("{} is not a UUID", Excerpt(text))))
            }
            Kind::Time if !matches!(text, "infinity" | "-infinity") => {
                let in_utc = |time| jiff::tz::Offset::UTC.to_timestamp(time);
                let time = text.parse().or_else(|_| text.parse().and_then(in_utc));
                self.time(time.ok(), || format!("{} is not an ISO 8601 time", Excerpt(text)))
            }
            Kind::Text(_) | Kind::Numeric(_) | Kind::Time | Kind::Uuid | Kind::Other => {
                self.escaped(text)
            }
            _ => self.unfit("text"),
        }
    }

    fn serialize_char(self, letter: char) -> Result<(), EncodeError> {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
    ) -> Result<(), EncodeError> {
        self.serialize_str(name)
    }

    fn serialize_none(self) -> Result<(), EncodeError> {
        if self.not_null {
            return Err(EncodeError::Value("the value is null, which it must not be".into()));
        }
        self.out.extend_from_slice(NULL);
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), EncodeError> {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), EncodeError> {
        self.serialize_none()
    }
}
