//! Writes the compact form.
//!
//! An integer of 16 to 64 bits is a prefix varint: it takes a byte for each seven bits, and the
//! trailing zeros of its first byte say how many more follow, so that neither side needs a loop.
//! A signed one is zigzagged first.

use serde::ser::{self, Serialize};

use super::seen::{Seen, extended};
use super::{Kind, needs_names};
use crate::check::{Fold, variant_number};
use crate::{Error, MAX_DEPTH, Shapes};

type Written = Result<(), Error>;

pub(super) struct Encoder<'a, const IS_LABELLED: bool> {
    out: &'a mut Vec<u8>,
    /// How many more values may lie inside each other.
    depth: u32,
    /// The path so far of the part that is being written.
    path: u64,
    /// The [shape](Shapes) so far of the value, or of the element that is being written.
    shape: u64,
    seen: Option<&'a mut Seen>,
}

impl<'a, const IS_LABELLED: bool> Encoder<'a, IS_LABELLED> {
    /// Appends a value, and adds its paths and shapes to those that have been seen.
    #[inline(always)]
    pub fn write<T: Serialize>(
        value: &T,
        out: &'a mut Vec<u8>,
        seen: Option<&'a mut Seen>,
    ) -> Written {
        let shape = variant_number(value).into();
        let mut this = Self { out, depth: MAX_DEPTH, path: 0, shape, seen };
        this.part(0, value).map(|()| this.note_shape())
    }

    #[inline(always)]
    fn shaped(&mut self, detail: u64) -> &mut Self {
        self.shape = Shapes::mix(self.shape, detail);
        self
    }

    #[inline(always)]
    fn note_shape(&mut self) {
        if let Some(seen) = &mut self.seen {
            seen.shapes.note(self.shape);
        }
    }

    /// A part that has a shape of its own, so that a collection's length plays no role in any.
    #[inline(always)]
    fn member<T: Serialize + ?Sized>(&mut self, which: u32, value: &T) -> Written {
        let outer = std::mem::replace(&mut self.shape, extended(self.path, which.into()));
        self.part(which, value)?;
        self.note_shape();
        self.shape = outer;
        Ok(())
    }

    /// Begins a part, and gives the path to go on with after it.
    #[inline(always)]
    fn enter(&mut self, which: u32) -> u64 {
        let outer = self.path;
        self.path = extended(outer, !u64::from(which));
        outer
    }

    #[inline(always)]
    fn leave(&mut self, outer: u64) {
        let path = std::mem::replace(&mut self.path, outer);
        if let Some(seen) = &mut self.seen {
            seen.add_path(path);
        }
    }

    #[inline(always)]
    fn part<T: Serialize + ?Sized>(&mut self, which: u32, value: &T) -> Written {
        let outer = self.enter(which);
        self.inner(value).map(|()| self.leave(outer))
    }

    #[inline(always)]
    fn label(&mut self, kind: Kind) -> &mut Self {
        self.path = extended(self.path, kind as u64);
        if IS_LABELLED {
            self.out.push(kind as u8);
        }
        self
    }

    #[inline(always)]
    fn number(&mut self, number: u64) {
        if number >> 56 != 0 {
            return self.long_number(number);
        }
        let size = (number | 1).ilog2() / 7 + 1;
        // Writing a fixed length and then cutting it is quicker than a copy of unknown length.
        let end = self.out.len() + size as usize;
        self.out.extend_from_slice(&((number << 1 | 1) << (size - 1)).to_le_bytes());
        self.out.truncate(end);
    }

    #[inline(never)]
    fn long_number(&mut self, number: u64) {
        self.out.push(0);
        self.out.extend_from_slice(&number.to_le_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.out.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn variant(&mut self, index: u32) -> &mut Self {
        self.label(Kind::Variant).shaped(index.into()).number(index.into());
        self
    }

    #[inline(always)]
    fn inner<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.depth = self.depth.checked_sub(1).ok_or_else(needs_names)?;
        value.serialize(&mut *self)?;
        self.depth += 1;
        Ok(())
    }

    /// Only a list's or a map's length is written. That of any other is its type's.
    #[inline(always)]
    fn open(&mut self, kind: Kind, len: Option<usize>) -> Result<Open<'_, 'a, IS_LABELLED>, Error> {
        let left = len.ok_or_else(needs_names)?;
        self.label(kind);
        if IS_LABELLED || matches!(kind, Kind::List | Kind::Map) {
            self.shaped((left > 0).into()).number(left as u64);
        }
        self.depth = self.depth.checked_sub(1).ok_or_else(needs_names)?;
        Ok(Open { encoder: self, left, outer: None })
    }

    #[inline(always)]
    fn open_variant(
        &mut self,
        index: u32,
        kind: Kind,
        len: usize,
    ) -> Result<Open<'_, 'a, IS_LABELLED>, Error> {
        let outer = Some(self.variant(index).enter(index));
        Ok(Open { outer, ..self.open(kind, Some(len))? })
    }
}

macro_rules! numbers {
    ($kind:ident, |$value:ident| $number:expr, $($method:ident($type:ty))*) => {$(
        #[inline(always)]
        fn $method(self, $value: $type) -> Written {
            self.label(Kind::$kind).shaped(integer($value as i128)).number($number);
            Ok(())
        }
    )*};
}

macro_rules! fixed {
    (|$value:ident| $shape:expr, $($method:ident($type:ty) $kind:ident)*) => {$(
        #[inline(always)]
        fn $method(self, $value: $type) -> Written {
            self.label(Kind::$kind).shaped($shape).out.extend_from_slice(&$value.to_le_bytes());
            Ok(())
        }
    )*};
}

type Name = &'static str;

impl<'e, 'a, const IS_LABELLED: bool> ser::Serializer for &'e mut Encoder<'a, IS_LABELLED> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Open<'e, 'a, IS_LABELLED>;
    type SerializeTuple = Open<'e, 'a, IS_LABELLED>;
    type SerializeTupleStruct = Open<'e, 'a, IS_LABELLED>;
    type SerializeTupleVariant = Open<'e, 'a, IS_LABELLED>;
    type SerializeMap = Open<'e, 'a, IS_LABELLED>;
    type SerializeStruct = Open<'e, 'a, IS_LABELLED>;
    type SerializeStructVariant = Open<'e, 'a, IS_LABELLED>;

    numbers!(Char, |value| value.into(), serialize_char(char));
    numbers! {
        Unsigned, |value| u64::from(value),
        serialize_u16(u16) serialize_u32(u32)
    }
    numbers!(Unsigned, |value| value, serialize_u64(u64));
    numbers! {
        Signed, |value| zigzag(value.into()),
        serialize_i16(i16) serialize_i32(i32)
    }
    numbers!(Signed, |value| zigzag(value), serialize_i64(i64));
    fixed!(|value| integer(value.into()), serialize_u8(u8) U8 serialize_i8(i8) I8);
    fixed!(|value| integer(value), serialize_i128(i128) Wide);
    fixed!(|value| Shapes::integer(false, value), serialize_u128(u128) Wide);
    fixed!(|value| Shapes::float(value.into()), serialize_f32(f32) F32);
    fixed!(|value| Shapes::float(value), serialize_f64(f64) F64);

    #[inline]
    fn serialize_bool(self, truth: bool) -> Written {
        self.label(Kind::Bool).shaped(truth.into()).out.push(truth.into());
        Ok(())
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Written {
        self.label(Kind::Str).shaped(Shapes::text(text.as_bytes())).bytes(text.as_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.label(Kind::Bytes).shaped(Shapes::text(bytes)).bytes(bytes);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.label(Kind::Option).shaped(0).out.push(0);
        Ok(())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.label(Kind::Option).shaped(1).out.push(1);
        self.part(0, value)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Written {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, index: u32, _: Name) -> Written {
        self.variant(index).part(index, &())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Written {
        self.shaped(Shapes::name(name)).inner(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        index: u32,
        _: Name,
        value: &T,
    ) -> Written {
        self.variant(index).part(index, value)
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Self::SerializeSeq, Error> {
        self.open(Kind::List, len)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Self::SerializeSeq, Error> {
        self.open(Kind::Tuple, Some(len))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, len: usize) -> Result<Self::SerializeSeq, Error> {
        self.serialize_tuple(len)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: Name,
        index: u32,
        _: Name,
        len: usize,
    ) -> Result<Self::SerializeSeq, Error> {
        self.open_variant(index, Kind::Tuple, len)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeSeq, Error> {
        self.open(Kind::Map, len)
    }

    #[inline]
    fn serialize_struct(self, _: Name, len: usize) -> Result<Self::SerializeSeq, Error> {
        self.open(Kind::Struct, Some(len))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: Name,
        index: u32,
        _: Name,
        len: usize,
    ) -> Result<Self::SerializeSeq, Error> {
        self.open_variant(index, Kind::Struct, len)
    }
}

#[inline(always)]
fn integer(number: i128) -> u64 {
    Shapes::integer(number < 0, number.unsigned_abs())
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

/// A struct, tuple, list or map that is being written.
pub(super) struct Open<'e, 'a, const IS_LABELLED: bool> {
    encoder: &'e mut Encoder<'a, IS_LABELLED>,
    /// Of the elements that it has announced.
    left: usize,
    /// For a variant, the path to go on with after it.
    outer: Option<u64>,
}

impl<const IS_LABELLED: bool> Open<'_, '_, IS_LABELLED> {
    #[inline(always)]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.left = self.left.wrapping_sub(1);
        value.serialize(&mut *self.encoder)
    }

    /// An element of a list, or a key of a map.
    #[inline(always)]
    fn member<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.left = self.left.wrapping_sub(1);
        self.encoder.member(0, value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Written {
        if IS_LABELLED {
            self.encoder.bytes(name.as_bytes());
        }
        self.element(value)
    }

    #[inline(always)]
    fn close(self) -> Written {
        self.encoder.depth += 1;
        self.outer.inspect(|outer| self.encoder.leave(*outer));
        if self.left == 0 { Ok(()) } else { Err(needs_names()) }
    }
}

macro_rules! compounds {
    ($($compound:ident::$method:ident($($name:ident)?) => $write:ident,)*) => {$(
        impl<const IS_LABELLED: bool> ser::$compound for Open<'_, '_, IS_LABELLED> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Written {
                self.$write($($name,)? value)
            }

            $(
                fn skip_field(&mut self, $name: Name) -> Written {
                    Err(needs_names().in_field($name))
                }
            )?

            #[inline(always)]
            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => member,
    SerializeTuple::serialize_element() => element,
    SerializeTupleStruct::serialize_field() => element,
    SerializeTupleVariant::serialize_field() => element,
    SerializeStruct::serialize_field(name) => field,
    SerializeStructVariant::serialize_field(name) => field,
}

impl<const IS_LABELLED: bool> ser::SerializeMap for Open<'_, '_, IS_LABELLED> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        self.member(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.encoder.member(1, value)
    }

    #[inline]
    fn end(self) -> Written {
        self.close()
    }
}
