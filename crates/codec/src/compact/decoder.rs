//! Reads the compact form.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::U64Deserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::{Kind, needs_names};
use crate::Error;

type Names = &'static [&'static str];

pub(super) struct Decoder<'de, const IS_LABELLED: bool> {
    rest: &'de [u8],
    /// A `deserialize_with` may swallow an error, and go on from the wrong place.
    has_failed: bool,
}

impl<'de, const IS_LABELLED: bool> Decoder<'de, IS_LABELLED> {
    #[inline]
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { rest: bytes, has_failed: false }
    }

    /// The bytes after the value.
    #[inline]
    pub fn finish(self) -> Result<&'de [u8], Error> {
        if self.has_failed { Err(needs_names()) } else { Ok(self.rest) }
    }

    #[inline(always)]
    fn fail(&mut self) -> Error {
        self.has_failed = true;
        needs_names()
    }

    #[inline(always)]
    fn label(&mut self, kind: Kind) -> Result<&mut Self, Error> {
        if IS_LABELLED && self.fixed()? != [kind as u8] {
            return Err(self.fail());
        }
        Ok(self)
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.rest.split_first_chunk() else { return Err(self.fail()) };
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<u64, Error> {
        let number;
        (number, self.rest) = match self.rest.first_chunk().map(|it| u64::from_le_bytes(*it)) {
            Some(word) if word as u8 != 0 => {
                let (number, size) = short_number(word);
                (number, &self.rest[size..])
            }
            _ => rare_number(self.rest).ok_or_else(|| self.fail())?,
        };
        Ok(number)
    }

    #[inline(always)]
    fn signed(&mut self) -> Result<i64, Error> {
        self.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'de [u8], Error> {
        let len = self.number()? as usize;
        self.rest.split_off(..len).ok_or_else(|| self.fail())
    }

    /// Has `visit` read all elements of a struct, tuple, list or map.
    #[inline(always)]
    fn elements<T>(
        &mut self,
        kind: Kind,
        (len, fields): (usize, Names),
        visit: impl FnOnce(Elements<'_, 'de, IS_LABELLED>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.label(kind)?;
        let has_len = IS_LABELLED || matches!(kind, Kind::List | Kind::Map);
        let mut left = if has_len { self.number()? as usize } else { len };
        let fields = matches!(kind, Kind::Struct).then_some(fields);
        let value = visit(Elements { decoder: self, left: &mut left, fields });
        // A struct's names include its aliases, so it may take fewer.
        let is_left_over = has_len && left > 0;
        self.has_failed |= is_left_over || value.is_err();
        value
    }
}

/// A number of up to eight bytes, and how many those are.
#[inline(always)]
fn short_number(word: u64) -> (u64, usize) {
    let size = (word | 0x80).trailing_zeros() + 1;
    (word << (64 - 8 * size) >> (64 - 7 * size), size as usize)
}

/// A number of nine bytes, or one at the very end.
#[inline(never)]
fn rare_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    if let [0, rest @ ..] = bytes {
        return rest.split_first_chunk().map(|(word, rest)| (u64::from_le_bytes(*word), rest));
    }
    let padded = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    let (number, size) = short_number(u64::from_le_bytes(padded));
    Some((number, bytes.get(size..)?))
}

macro_rules! scalars {
    ($kind:ident, |$decoder:ident, $visitor:ident| $read:expr, $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $visitor: V) -> Result<V::Value, Error> {
            let $decoder = self.label(Kind::$kind)?;
            $read
        }
    )*};
}

impl<'de, const IS_LABELLED: bool> Deserializer<'de> for &mut Decoder<'de, IS_LABELLED> {
    type Error = Error;

    scalars!(Bool, |it, to| to.visit_bool(it.fixed()? != [0]), deserialize_bool);
    scalars!(U8, |it, to| to.visit_u8(u8::from_le_bytes(it.fixed()?)), deserialize_u8);
    scalars!(I8, |it, to| to.visit_i8(i8::from_le_bytes(it.fixed()?)), deserialize_i8);
    scalars! {
        Unsigned, |it, to| to.visit_u64(it.number()?),
        deserialize_u16 deserialize_u32 deserialize_u64
    }
    scalars! {
        Signed, |it, to| to.visit_i64(it.signed()?),
        deserialize_i16 deserialize_i32 deserialize_i64
    }
    scalars!(Wide, |it, to| to.visit_u128(u128::from_le_bytes(it.fixed()?)), deserialize_u128);
    scalars!(Wide, |it, to| to.visit_i128(i128::from_le_bytes(it.fixed()?)), deserialize_i128);
    scalars!(F32, |it, to| to.visit_f32(f32::from_le_bytes(it.fixed()?)), deserialize_f32);
    scalars!(F64, |it, to| to.visit_f64(f64::from_le_bytes(it.fixed()?)), deserialize_f64);
    scalars! {
        Char, |it, to| to.visit_char(char::from_u32(it.number()? as u32).ok_or_else(|| it.fail())?),
        deserialize_char
    }
    scalars! {
        Str, |it, to| to.visit_borrowed_str(str::from_utf8(it.bytes()?).map_err(|_| it.fail())?),
        deserialize_str deserialize_string
    }
    scalars! {
        Bytes, |it, to| to.visit_borrowed_bytes(it.bytes()?),
        deserialize_bytes deserialize_byte_buf
    }
    scalars! {
        Option, |it, to| if it.fixed()? == [0] { to.visit_none() } else { to.visit_some(it) },
        deserialize_option
    }

    /// Times and decimals ask for anything, and write text. For all else the label shows a mismatch.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.elements(Kind::List, (0, &[]), |items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.elements(Kind::Map, (0, &[]), |entries| visitor.visit_map(entries))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.elements(Kind::Tuple, (len, &[]), |items| {
            items.decoder.has_failed |= *items.left != len;
            visitor.visit_seq(items)
        })
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.elements(Kind::Struct, (fields.len(), fields), |items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let value = visitor.visit_enum(self.label(Kind::Variant)?);
        self.has_failed |= value.is_err();
        value
    }
}

struct Elements<'a, 'de, const IS_LABELLED: bool> {
    decoder: &'a mut Decoder<'de, IS_LABELLED>,
    left: &'a mut usize,
    /// Of a struct, the names after the last that was read.
    fields: Option<Names>,
}

impl<const IS_LABELLED: bool> Elements<'_, '_, IS_LABELLED> {
    /// A struct must read its fields in the order in which it writes them, and want no more.
    #[inline(never)]
    fn check_name(&mut self, fields: Names) -> Result<(), Error> {
        let name = if *self.left > 0 { Some(self.decoder.bytes()?) } else { None };
        let at = fields.iter().position(|field| Some(field.as_bytes()) == name);
        self.fields = Some(&fields[at.ok_or_else(|| self.decoder.fail())? + 1..]);
        Ok(())
    }
}

impl<'de, const IS_LABELLED: bool> de::SeqAccess<'de> for Elements<'_, 'de, IS_LABELLED> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if let Some(fields) = self.fields.filter(|_| IS_LABELLED) {
            self.check_name(fields)?;
        }
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        *self.left = left;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        self.next_element_seed(PhantomData)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(*self.left)
    }
}

impl<'de, const IS_LABELLED: bool> de::MapAccess<'de> for Elements<'_, 'de, IS_LABELLED> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(*self.left)
    }
}

impl<'de, const IS_LABELLED: bool> de::EnumAccess<'de> for &mut Decoder<'de, IS_LABELLED> {
    type Error = Error;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(U64Deserializer::<Error>::new(self.number()?))?, self))
    }
}

impl<'de, const IS_LABELLED: bool> de::VariantAccess<'de> for &mut Decoder<'de, IS_LABELLED> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
