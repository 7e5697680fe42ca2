//! Makes the same calls to a visitor as serde_json would.
//!
//! It reads structs, lists, and plain numbers and strings itself. It delegates any other value to serde_json.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{BorrowedStrDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;
use serde_json::{Error, Result};

use super::scanner::{Number, Scanner};

/// How many levels serde_json refuses.
const TOO_DEEP: usize = 128;

pub(super) struct Deserializer<'de> {
    scanner: Scanner<'de>,
    /// A `deserialize_with` may swallow an error, and would not have got the same one from serde_json.
    has_failed: bool,
}

impl<'de> Deserializer<'de> {
    #[inline]
    pub fn new(text: &'de str) -> Self {
        Self { scanner: Scanner::new(text), has_failed: false }
    }

    /// Whether all of the text has been read, with no error.
    #[inline]
    pub fn has_succeeded(&mut self) -> bool {
        !self.has_failed && self.scanner.is_at_end()
    }

    #[inline(always)]
    fn track<T>(&mut self, result: Result<T>) -> Result<T> {
        self.has_failed |= result.is_err();
        result
    }

    #[inline(always)]
    fn step<T>(&mut self, step: impl FnOnce(&mut Scanner<'de>) -> Option<T>) -> Result<T> {
        step(&mut self.scanner).ok_or_else(|| self.give_up())
    }

    #[cold]
    fn give_up(&mut self) -> Error {
        self.has_failed = true;
        de::Error::custom("left to serde_json")
    }

    /// Has serde_json read the next value.
    #[inline(never)]
    fn delegate<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'de>>) -> Result<T>,
    ) -> Result<T> {
        let (rest, depth) = (self.scanner.rest(), usize::from(self.scanner.depth));
        let mut json = serde_json::Deserializer::from_str(rest);
        let value = self.track(read(&mut json))?;
        let taken = &rest.as_bytes()[..json.into_iter::<IgnoredAny>().byte_offset()];
        self.scanner.at += taken.len();
        // It has counted its levels from here, and not from the top.
        let brackets = || memchr::memchr2_iter(b'[', b'{', taken).count();
        let may_be_too_deep =
            depth > 0 && depth + taken.len() >= TOO_DEEP && depth + brackets() >= TOO_DEEP;
        if may_be_too_deep && depth + levels(taken) >= TOO_DEEP {
            return Err(self.give_up());
        }
        Ok(value)
    }

    /// Has `visit` read an array or object that has been opened.
    #[inline(always)]
    fn nested<T>(
        &mut self,
        (closing, fields): (u8, Names),
        visit: impl FnOnce(Items<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        let value = visit(Items { json: self, is_first: true, fields });
        self.has_failed |= value.is_err() || self.scanner.close(closing).is_none();
        value
    }
}

/// How deeply valid JSON is nested.
fn levels(json: &[u8]) -> usize {
    let (mut bytes, mut is_quoted, mut level, mut deepest) = (json.iter(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => (level, deepest) = (level + 1, deepest.max(level + 1)),
            b']' | b'}' if !is_quoted => level -= 1,
            _ => {}
        }
    }
    deepest
}

macro_rules! delegated {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value> {
            self.delegate(|json| json.$method($($argument,)* visitor))
        }
    )*};
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let value = match self.scanner.number() {
                Some(Number::Unsigned(number)) => visitor.visit_u64(number),
                Some(Number::Negative(number)) => visitor.visit_i64(number),
                Some(Number::Float(number)) => visitor.visit_f64(number),
                None => return self.delegate(|json| json.$method(visitor)),
            };
            self.track(value)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> de::Deserializer<'de> for &mut Deserializer<'de> {
    type Error = Error;

    delegated! {
        deserialize_any() deserialize_i128() deserialize_u128() deserialize_f32() deserialize_char()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_map()
        deserialize_identifier() deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: Names)
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let truth = self.scanner.peek() == b't';
        self.step(|scanner| if truth { scanner.word("true") } else { scanner.word("false") })?;
        self.track(visitor.visit_bool(truth))
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.scanner.plain_string() {
            Some(text) => self.track(visitor.visit_borrowed_str(text)),
            None => self.delegate(|json| json.deserialize_str(visitor)),
        }
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.scanner.peek() != b'n' {
            return visitor.visit_some(self);
        }
        self.step(|scanner| scanner.word("null"))?;
        visitor.visit_none()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        // Such a name asks serde_json for something of its own, as `RawValue`'s does.
        match name.starts_with('$') {
            true => self.delegate(|json| json.deserialize_newtype_struct(name, visitor)),
            false => visitor.visit_newtype_struct(self),
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.scanner.open(b'[') {
            Some(()) => self.nested((b']', &[]), |items| visitor.visit_seq(items)),
            None => self.delegate(|json| json.deserialize_seq(visitor)),
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value> {
        match self.scanner.open(b'{') {
            Some(()) => self.nested((b'}', fields), |members| visitor.visit_map(members)),
            None => self.delegate(|json| json.deserialize_struct(name, fields, visitor)),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let before = self.scanner;
        if self.scanner.skip_value().is_some() {
            return visitor.visit_unit();
        }
        self.scanner = before;
        self.delegate(|json| json.deserialize_ignored_any(visitor))
    }
}

/// The elements of an array, or the members of an object.
struct Items<'a, 'de> {
    json: &'a mut Deserializer<'de>,
    is_first: bool,
    /// The struct's fields that have not come. They mostly do in this order.
    fields: Names,
}

impl Items<'_, '_> {
    #[inline(always)]
    fn has_more(&mut self, closing: u8) -> Result<bool> {
        // A visitor that passes over errors would get the same one for ever.
        if self.json.has_failed {
            return Ok(false);
        }
        let is_first = std::mem::take(&mut self.is_first);
        self.json.step(|scanner| scanner.has_item(closing, is_first))
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_more(b']')? {
            return Ok(None);
        }
        let element = seed.deserialize(&mut *self.json).map(Some);
        self.json.track(element)
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        let scanner = &mut self.json.scanner;
        let expected = self.fields.first().filter(|name| scanner.expected_string(name).is_some());
        self.fields = &self.fields[usize::from(expected.is_some())..];
        let key = match expected.copied().or_else(|| scanner.plain_string()) {
            Some(name) => seed.deserialize(BorrowedStrDeserializer::new(name)),
            None => {
                let name = self.json.delegate(|json| String::deserialize(json))?;
                seed.deserialize(StrDeserializer::new(&name))
            }
        };
        self.json.track(key.map(Some))
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.json.step(|scanner| scanner.punctuation(b':'))?;
        seed.deserialize(&mut *self.json)
    }

    // Serde's own two are not always inlined, and the place in the text then lives in memory.

    #[inline(always)]
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>> {
        self.next_key_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V> {
        self.next_value_seed(PhantomData)
    }
}
