//! A list as an array in the text format of `COPY`.
//!
//! Each element is written and checked as a cell of its own would be, and then put in quotes.

use std::io::Write;

use serde::ser::{Impossible, SerializeSeq, SerializeTuple, SerializeTupleStruct};
use serde::{Serialize, Serializer};

use super::cell::{Cell, EncodeError, NULL, refuse};
use super::table::Kind;

/// Takes the value of an array's column, or one that is within it.
pub(super) struct Array<'a> {
    /// Its kind is [`Kind::Array`] for the outermost value, which must be a list or null.
    pub cell: Cell<'a>,
    pub element: Kind,
}

impl<'a> Array<'a> {
    fn single(
        self,
        write: impl FnOnce(Cell<'_>) -> Result<(), EncodeError>,
    ) -> Result<(), EncodeError> {
        let Cell { kind, out, .. } = match self.cell {
            outermost @ Cell { kind: Kind::Array, .. } => return write(outermost),
            element => element,
        };
        let mut text = Vec::new();
        write(Cell { kind, not_null: false, out: &mut text })?;
        if text == NULL {
            out.extend_from_slice(b"NULL");
        } else {
            // The array's escapes are escaped once more for `COPY`, as the cell's already are.
            let text =
                String::from_utf8_lossy(&text).replace(r"\\", r"\\\\").replace('"', r#"\\""#);
            write!(out, "\"{text}\"").expect("a vector takes all");
        }
        Ok(())
    }

    fn list(self) -> Result<Elements<'a>, EncodeError> {
        self.cell.out.push(b'{');
        Ok(Elements { kind: self.element, out: self.cell.out, is_empty: true })
    }

    fn unfit<R>(self, what: &str) -> Result<R, EncodeError> {
        self.cell.unfit(what)
    }
}

macro_rules! singles {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method(self $(, $name: $type)*) -> Result<(), EncodeError> {
            self.single(|cell| cell.$method($($name),*))
        }
    )*};
}

impl<'a> Serializer for Array<'a> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Elements<'a>;
    type SerializeTuple = Elements<'a>;
    type SerializeTupleStruct = Elements<'a>;

    refuse!(variants);
    refuse!(structs);
    singles! {
        serialize_bool(it: bool) serialize_char(it: char) serialize_str(it: &str)
        serialize_i8(it: i8) serialize_i16(it: i16) serialize_i32(it: i32) serialize_i64(it: i64)
        serialize_u8(it: u8) serialize_u16(it: u16) serialize_u32(it: u32) serialize_u64(it: u64)
        serialize_i128(it: i128) serialize_u128(it: u128) serialize_f32(it: f32) serialize_f64(it: f64)
        serialize_none() serialize_unit() serialize_unit_struct(name: &'static str)
        serialize_unit_variant(name: &'static str, index: u32, variant: &'static str)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.collect_seq(bytes)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Elements<'a>, EncodeError> {
        self.list()
    }

    fn serialize_tuple(self, _: usize) -> Result<Elements<'a>, EncodeError> {
        self.list()
    }

    fn serialize_tuple_struct(
        self,
        _: &'static str,
        _: usize,
    ) -> Result<Elements<'a>, EncodeError> {
        self.list()
    }
}

pub(super) struct Elements<'a> {
    kind: Kind,
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl Elements<'_> {
    fn add(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        self.out.extend((!std::mem::take(&mut self.is_empty)).then_some(b','));
        let cell = Cell { kind: self.kind, not_null: false, out: self.out };
        let inner = Array { cell, element: self.kind };
        match self.kind {
            // A list is one element of these, and not a further dimension.
            Kind::Json | Kind::Bytes => inner.single(|cell| cell.single(value)),
            _ => value.serialize(inner),
        }
    }
}

macro_rules! lists {
    ($($list:ident::$method:ident)*) => {$(
        impl $list for Elements<'_> {
            type Ok = ();
            type Error = EncodeError;

            fn $method<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), EncodeError> {
                self.add(value)
            }

            fn end(self) -> Result<(), EncodeError> {
                self.out.push(b'}');
                Ok(())
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element
    SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field
}
