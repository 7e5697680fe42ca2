mod contents;

use std::alloc::Layout;

use contents::{Contents, Keys};
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, Visitor};

use super::token::{Token, Tokens};
use super::{Depth, EXT_SOME_NIL, MAX_DEPTH};
use crate::Error;
use crate::check::has_more_than;

pub(super) struct Decoder<'de> {
    tokens: Tokens<'de>,
    depth: Depth,
    pub notes: Notes,
    /// If set, collects the structs that know more field names than were stored.
    pub unfilled: Option<&'de mut Vec<Unfilled>>,
    /// It is looked for only if `unfilled` is set.
    pub oversized: Option<Oversized>,
    /// The index of the field whose name was read last. A field's aliases have the same index.
    pub last_field: u8,
    /// The name of the enum whose variant was read last.
    enum_name: &'static str,
}

/// Signs that a value may not have been read whole.
#[derive(Clone, Copy, Default)]
pub(crate) struct Notes {
    /// A struct had no place for a field.
    pub has_ignored: bool,
    /// `deserialize_any` was called, as serde does to fill its internal buffer.
    pub has_buffered: bool,
    /// How many more names the structs know than they were given.
    pub missing_fields: isize,
}

/// A struct that knows more names than it was given.
pub(crate) struct Unfilled {
    pub name: &'static str,
    /// Aliases are among them.
    pub fields: &'static [&'static str],
    /// How many it was given.
    pub stored: usize,
    /// How far from the end of the input its map starts.
    pub bytes_left: usize,
}

/// A struct that is larger than the fields that it has read, as when serde skips one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Oversized {
    /// If not, the other names are aliases, or the room is that of a field which was left out.
    pub has_all_names: bool,
    pub rust_type: &'static str,
}

/// The encoding of a nil inside each number of `Some`s.
static NILS: [[u8; 3]; 256] = {
    let mut nils = [[rmp::Marker::FixExt1.to_u8(), EXT_SOME_NIL as u8, 0]; 256];
    let mut somes = 0;
    while somes < nils.len() {
        nils[somes][2] = somes as u8;
        somes += 1;
    }
    nils
};

impl<'de> Decoder<'de> {
    #[inline]
    pub fn new(input: &'de [u8]) -> Self {
        Self {
            tokens: Tokens(input),
            depth: Depth(MAX_DEPTH),
            notes: Notes::default(),
            unfilled: None,
            oversized: None,
            last_field: 0,
            enum_name: "",
        }
    }

    #[inline]
    pub fn rest(&self) -> &'de [u8] {
        self.tokens.0
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.depth.enter()?;
        let result = read(self);
        self.depth.leave();
        result
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn visit<V: Visitor<'de>>(&mut self, token: Token<'de>, visitor: V) -> Result<V::Value, Error> {
        match token {
            Token::Nil(0) => visitor.visit_unit(),
            Token::Nil(somes) => self.visit_some_nil(somes, visitor),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Signed(value) => visitor.visit_i64(value),
            Token::U128(bytes) => visitor.visit_u128(u128::from_be_bytes(*bytes)),
            Token::I128(bytes) => visitor.visit_i128(i128::from_be_bytes(*bytes)),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Str(value) => visitor.visit_borrowed_str(value),
            Token::Bytes(value) => visitor.visit_borrowed_bytes(value),
            Token::Array(len) => self.contents(len, Keys::Any, |items| visitor.visit_seq(items)),
            Token::Map(len) => self.contents(len, Keys::Any, |entries| visitor.visit_map(entries)),
        }
    }

    /// Takes off one `Some`, and lets the visitor read what is left as if that had been stored.
    fn visit_some_nil<V: Visitor<'de>>(
        &mut self,
        somes: u8,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let rest = std::mem::replace(&mut self.tokens, Tokens(&NILS[usize::from(somes - 1)]));
        let result = self.nested(|inner| visitor.visit_some(inner));
        self.tokens = rest;
        result
    }

    #[inline(never)]
    fn note_struct(&mut self, it: Unfilled) {
        self.notes.missing_fields += it.fields.len() as isize - it.stored as isize;
        if let Some(unfilled) = &mut self.unfilled
            && !unfilled.iter().any(|known| {
                (known.name, known.fields, known.stored) == (it.name, it.fields, it.stored)
            })
        {
            unfilled.push(it);
        }
    }

    /// Reads a struct, or else a variant with named fields. Serde would also fill one from a
    /// sequence, by position.
    #[inline]
    fn fields<V: Visitor<'de>>(
        &mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
        is_struct: bool,
    ) -> Result<V::Value, Error> {
        let bytes_left = self.rest().len();
        let len = match self.tokens.read()? {
            Token::Map(len) => len,
            other => return Err(mismatch(other, &visitor)),
        };
        if len != fields.len() {
            self.note_struct(Unfilled { name, fields, stored: len, bytes_left });
        }
        self.contents(len, Keys::Names, |entries| {
            let value = visitor.visit_map(&mut *entries);
            if is_struct {
                entries.decoder.note_size::<V::Value>(entries.value_bytes, len == fields.len());
            }
            value
        })
    }

    /// Notes a struct `T` that is larger than the fields that were read.
    #[inline]
    fn note_size<T>(&mut self, field_bytes: usize, has_all_names: bool) {
        let rust_type = std::any::type_name::<T>();
        if self.unfilled.is_some() && has_more_than(field_bytes, rust_type, Layout::new::<T>()) {
            self.oversized = self.oversized.max(Some(Oversized { has_all_names, rust_type }));
        }
    }

    /// Reads whatever comes next.
    #[inline]
    fn next<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let token = self.tokens.read()?;
        self.visit(token, visitor)
    }

    #[inline]
    fn contents<T>(
        &mut self,
        len: usize,
        keys: Keys,
        read: impl FnOnce(&mut Contents<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.nested(|decoder| {
            let mut contents =
                Contents { key: decoder.tokens, decoder, keys, len, read: 0, value_bytes: 0 };
            let value = read(&mut contents)?;
            if contents.read < len { Err(left_over(len, contents.read)) } else { Ok(value) }
        })
    }
}

/// Reads any number as a float, if that changes nothing.
fn exact_float(token: Token<'_>) -> Result<f64, Error> {
    let integer = match token {
        Token::F32(value) => return Ok(value.into()),
        Token::F64(value) => return Ok(value),
        Token::Unsigned(value) => i128::from(value),
        Token::Signed(value) => i128::from(value),
        other => return Err(mismatch(other, &"a float")),
    };
    let float = integer as f64;
    if float as i128 == integer { Ok(float) } else { Err(inexact(integer, "f64")) }
}

#[cold]
fn left_over(len: usize, read: usize) -> Error {
    Error::new(format_args!("{len} elements are stored, but the type takes {read}"))
}

#[cold]
fn inexact(number: impl std::fmt::Debug, target: &str) -> Error {
    Error::new(format_args!("{number:?} does not fit exactly in an {target}"))
}

#[cold]
fn mismatch(token: Token<'_>, expected: &dyn de::Expected) -> Error {
    use de::Unexpected as Found;
    let found = match token {
        Token::Nil(0) => Found::Unit,
        Token::Nil(_) => Found::Option,
        Token::Bool(value) => Found::Bool(value),
        Token::Unsigned(value) => Found::Unsigned(value),
        Token::Signed(value) => Found::Signed(value),
        Token::U128(_) | Token::I128(_) => Found::Other("128-bit integer"),
        Token::F32(value) => Found::Float(value.into()),
        Token::F64(value) => Found::Float(value),
        Token::Str(value) => Found::Str(value),
        Token::Bytes(value) => Found::Bytes(value),
        Token::Array(_) => Found::Seq,
        Token::Map(_) => Found::Map,
    };
    de::Error::invalid_type(found, expected)
}

macro_rules! read_what_is_stored {
    ($($method:ident($($unused:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Error> {
            self.next(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    read_what_is_stored! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_bytes() deserialize_byte_buf() deserialize_identifier() deserialize_map()
        deserialize_unit() deserialize_unit_struct(&str) deserialize_seq()
        deserialize_tuple(usize)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.tokens.read()? {
            Token::Array(len) => self.contents(len, Keys::Any, |items| {
                let value = visitor.visit_seq(&mut *items);
                items.decoder.note_size::<V::Value>(items.value_bytes, true);
                value
            }),
            other => self.visit(other, visitor),
        }
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.notes.has_buffered = true;
        self.next(visitor)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let wide = match self.tokens.read()? {
            Token::F32(value) => return visitor.visit_f32(value),
            other => exact_float(other)?,
        };
        if f64::from(wide as f32) != wide && !wide.is_nan() {
            return Err(inexact(wide, "f32"));
        }
        visitor.visit_f32(wide as f32)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.tokens.read()? {
            Token::F64(value) => visitor.visit_f64(value),
            other => visitor.visit_f64(exact_float(other)?),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.tokens.at_nil() {
            return self.nested(|inner| visitor.visit_some(inner));
        }
        match self.tokens.read()? {
            Token::Nil(somes @ 1..) => self.visit_some_nil(somes, visitor),
            _ => visitor.visit_none(),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.nested(|inner| visitor.visit_newtype_struct(inner))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(name, fields, visitor, true)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.enum_name = name;
        match self.tokens.read()? {
            Token::Str(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Token::Map(1) => self.contents(1, Keys::Names, |entry| visitor.visit_enum(entry)),
            other => Err(mismatch(other, &visitor)),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let missing_fields = self.notes.missing_fields + 1;
        let notes = Notes { has_ignored: true, missing_fields, ..self.notes };
        self.next(IgnoredAny)?;
        self.notes = notes;
        visitor.visit_unit()
    }
}
