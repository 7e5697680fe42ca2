//! A record as a list of cells.

use std::fmt::{Display, Write};
use std::ops::Range;

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::row::needs_quotes;
use crate::cell::looks_typed;
use crate::message::Excerpt;

/// Why a record cannot be a row.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct FlattenError(pub String);

impl ser::Error for FlattenError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

/// The cells of the last record that was [read](Self::read).
pub(super) struct Flat {
    pub cells: Vec<FlatCell>,
    pub delimiter: u8,
    text: String,
    place: Place,
}

pub(super) struct FlatCell {
    /// Only a struct's cells have one.
    pub name: Option<&'static str>,
    pub quoted: bool,
    /// Whether it is the inside of a `Some`.
    pub is_some: bool,
    range: Range<usize>,
}

impl FlatCell {
    pub fn is_none(&self) -> bool {
        self.range.is_empty() && !self.quoted
    }
}

/// Where in a record the next value is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    Field,
    InSome,
}

impl Flat {
    pub fn new(delimiter: u8) -> Self {
        Self { cells: Vec::new(), delimiter, text: String::new(), place: Place::Top }
    }

    pub fn read(&mut self, record: &impl Serialize) -> Result<(), FlattenError> {
        self.cells.clear();
        self.text.clear();
        self.place = Place::Top;
        record.serialize(self)
    }

    pub fn text(&self, cell: &FlatCell) -> &str {
        &self.text[cell.range.clone()]
    }

    /// Adds a cell, in quotes if `wants_quotes` says so of its text and the delimiter.
    fn push(&mut self, value: impl Display, wants_quotes: impl Fn(&str, u8) -> bool) -> Done {
        let start = self.text.len();
        write!(self.text, "{value}").map_err(ser::Error::custom)?;
        let quoted = wants_quotes(&self.text[start..], self.delimiter);
        let is_some = self.place == Place::InSome;
        self.cells.push(FlatCell { name: None, quoted, is_some, range: start..self.text.len() });
        Ok(())
    }

    fn plain(&mut self, value: impl Display) -> Done {
        self.push(value, |text, delimiter| text.as_bytes().contains(&delimiter))
    }

    fn float(&mut self, number: impl ryu::Float + Into<f64>) -> Done {
        let mut digits = ryu::Buffer::new();
        let (text, number): (_, f64) = (digits.format(number), number.into());
        let could_be_thousands = || {
            (1.0..1000.0).contains(&number.abs()) && text.rfind('.') == text.len().checked_sub(4)
        };
        if number.is_nan() && self.place == Place::InSome {
            // Without quotes it is a way to say `None`.
            self.push(text, |_, _| true)
        } else if self.delimiter == b';' && could_be_thousands() {
            self.plain(format_args!("{text}0"))
        } else {
            self.plain(text)
        }
    }

    fn open(&mut self) -> Result<&mut Self, FlattenError> {
        if self.place == Place::Top { Ok(self) } else { not_flat("a list or struct") }
    }

    fn field(&mut self, name: Option<&'static str>, value: &(impl Serialize + ?Sized)) -> Done {
        let at = self.cells.len();
        self.place = Place::Field;
        value.serialize(&mut *self).map_err(|why| match name {
            Some(name) => FlattenError(format!("field {}: {why}", Excerpt(name))),
            None => FlattenError(format!("field {}: {why}", at + 1)),
        })?;
        self.cells[at].name = name;
        Ok(())
    }
}

type Done = Result<(), FlattenError>;
type Never = Impossible<(), FlattenError>;

fn not_flat<T>(what: &str) -> Result<T, FlattenError> {
    Err(FlattenError(format!("{what} has no place in a row, which is a flat struct or tuple")))
}

macro_rules! forward {
    ($to:ident: $($method:ident $type:ty),*) => {$(
        fn $method(self, value: $type) -> Done {
            self.$to(value)
        }
    )*};
}

impl Serializer for &mut Flat {
    type Ok = ();
    type Error = FlattenError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeMap = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    forward! {
        plain: serialize_bool bool,
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128
    }
    forward! { float: serialize_f32 f32, serialize_f64 f64 }
    forward! { serialize_str: serialize_unit_struct &'static str }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Done {
        self.push(value, |text, delimiter| needs_quotes(text, delimiter) || looks_typed(text))
    }

    fn serialize_str(self, text: &str) -> Done {
        self.collect_str(text)
    }

    fn serialize_char(self, letter: char) -> Done {
        self.collect_str(&letter)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.collect_str(str::from_utf8(bytes).or_else(|_| not_flat("binary data"))?)
    }

    fn serialize_none(self) -> Done {
        match self.place {
            Place::InSome => Err(FlattenError("`Some(None)` would come back as `None`".to_owned())),
            _ => self.plain(""),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.place = Place::InSome;
        value.serialize(&mut *self)
    }

    fn serialize_unit(self) -> Done {
        self.serialize_str("")
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, FlattenError> {
        self.open()
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, FlattenError> {
        self.open()
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, FlattenError> {
        self.open()
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, FlattenError> {
        self.open()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Never, FlattenError> {
        not_flat("a map or a flattened field")
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Done {
        not_flat("a variant with data")
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Never, FlattenError> {
        not_flat("a variant with data")
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Never, FlattenError> {
        self.serialize_tuple_variant(name, index, variant, length)
    }
}

macro_rules! fields {
    ($($trait:ident $method:ident($($key:ident)?) $name:expr;)*) => {$(
        impl ser::$trait for &mut Flat {
            type Ok = ();
            type Error = FlattenError;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Done {
                self.field($name, value)
            }

            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeSeq serialize_element() None;
    SerializeTuple serialize_element() None;
    SerializeTupleStruct serialize_field() None;
    SerializeStruct serialize_field(name) Some(name);
}
