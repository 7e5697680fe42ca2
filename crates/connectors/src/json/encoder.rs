//! Records to JSON that reads back unchanged.
//!
//! serde_json writes `null` for some values that are not `None`. A pass over the record that writes
//! nothing finds them first. For most types it compiles to a test of each float.

use std::fmt::Display;

use chainring_chain::Fallible;
use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::Error;

use crate::message::{Excerpt, permanent};
use crate::write::Encoder;

pub struct JsonEncoder;

impl<T: Serialize> Encoder<T> for JsonEncoder {
    fn extension(&self) -> String {
        ".jsonl".to_owned()
    }

    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        let start = out.len();
        append_json(record, out)?;
        // Only a `RawValue` can contain a line break.
        if memchr::memchr(b'\n', &out[start..]).is_some() {
            return Err(permanent(
                "a record cannot be a line of JSON: its raw JSON has a line break",
            ));
        }
        out.push(b'\n');
        Ok(())
    }
}

#[cfg(feature = "kafka")]
pub(crate) fn to_json(record: &impl Serialize) -> Fallible<Vec<u8>> {
    let mut json = Vec::with_capacity(128);
    append_json(record, &mut json).map(|()| json)
}

/// A value as a tree of JSON, unless it would come back as another.
#[cfg(feature = "postgres")]
pub(crate) fn to_value(value: &(impl Serialize + ?Sized)) -> Result<serde_json::Value, Error> {
    value.serialize(Check::ANYWHERE).and_then(|()| serde_json::to_value(value))
}

/// Appends a record, unless it would come back as another.
fn append_json(record: &impl Serialize, out: &mut Vec<u8>) -> Fallible {
    let written =
        record.serialize(Check::ANYWHERE).and_then(|()| serde_json::to_writer(out, record));
    written.map_err(|error| permanent(format!("a record cannot be written as JSON: {error}")))
}

#[derive(Clone, Copy)]
struct Check {
    /// Whether the value is directly inside a `Some`, where `null` would read as `None`.
    in_some: bool,
}

type Checked<T = ()> = Result<T, Error>;

impl Check {
    const ANYWHERE: Self = Self { in_some: false };
}

/// Values that JSON holds as they are, and the starts of those that have parts.
macro_rules! accept {
    ($result:ty = $value:expr; $($method:ident($($type:ty),*))*) => {$(
        #[inline]
        fn $method(self, $(_: $type),*) -> Checked<$result> {
            Ok($value)
        }
    )*};
}

impl Serializer for Check {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    accept! {
        () = ();
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_unit_variant(&'static str, u32, &'static str)
    }
    accept! {
        Self = Self::ANYWHERE;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(&'static str, usize) serialize_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_struct_variant(&'static str, u32, &'static str, usize)
    }

    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Checked {
        Ok(())
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() {
            return Ok(());
        }
        Err(Error::custom(format_args!(
            "JSON has no {number}; make such a value `None` or text before the sink"
        )))
    }

    #[inline]
    fn serialize_none(self) -> Checked {
        if self.in_some {
            return Err(Error::custom("a `Some` of nothing would come back as `None`"));
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Checked {
        self.serialize_none()
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Checked {
        self.serialize_none()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Checked {
        value.serialize(Self { in_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Checked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Checked {
        value.serialize(Self::ANYWHERE)
    }
}

macro_rules! parts {
    ($($trait:ident { $($method:ident($($name:ident)?))* })*) => {$(
        impl ser::$trait for Check {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Checked {
                value.serialize(*self)$(.map_err(|error| in_field($name, &error)))?
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}

fn in_field(name: &str, error: &Error) -> Error {
    Error::custom(format_args!("field {}: {error}", Excerpt(name)))
}
