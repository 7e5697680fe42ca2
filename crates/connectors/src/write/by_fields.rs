//! Moves fields out of a record of a text format, into the names of folders.

use chainring_chain::Fallible;
use serde::ser::{Error, Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};

use super::Encoder;
use crate::hive::append_folders_of;
use crate::value::{Value, to_value};

pub struct ByFields<E> {
    encoder: E,
    names: Vec<String>,
}

impl<E> ByFields<E> {
    pub(crate) fn new(encoder: E, names: &[String]) -> Self {
        Self { encoder, names: names.to_vec() }
    }
}

impl<T, E> Encoder<T> for ByFields<E>
where
    T: Serialize,
    E: for<'a> Encoder<Without<'a, T>>,
{
    fn header(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.encoder.header(&Omitting { inner: record, names: &self.names }, out)
    }

    fn extension(&self) -> String {
        self.encoder.extension()
    }

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.encoder.encode(&Omitting { inner: record, names: &self.names }, out)
    }

    fn folders(&mut self, record: &T, path: &mut String) -> Fallible {
        append_folders_of(record, &self.names, path)
    }
}

/// A record, a serializer or a part of one, that leaves out the fields with these names.
pub struct Omitting<'a, I> {
    inner: I,
    names: &'a [String],
}

type Without<'a, T> = Omitting<'a, &'a T>;

impl<T: Serialize + ?Sized> Serialize for Without<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.names {
            [] => self.inner.serialize(serializer),
            names => self.inner.serialize(Omitting { inner: serializer, names }),
        }
    }
}

macro_rules! refuse {
    ($($method:ident$(<$value:ident>)?($($type:ty),*) -> $output:ident;)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self $(, _: $type)*) -> Result<Self::$output, S::Error> {
            Err(S::Error::custom("`folders_by_fields` needs a struct or a map"))
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Omitting<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeStruct = Omitting<'a, S::SerializeStruct>;
    type SerializeMap = Entries<'a, S::SerializeMap>;
    type SerializeSeq = Impossible<S::Ok, S::Error>;
    type SerializeTuple = Self::SerializeSeq;
    type SerializeTupleStruct = Self::SerializeSeq;
    type SerializeTupleVariant = Self::SerializeSeq;
    type SerializeStructVariant = Self::SerializeSeq;

    refuse! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok;
        serialize_i64(i64) -> Ok; serialize_u64(u64) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok;
        serialize_none() -> Ok; serialize_some<V>(&V) -> Ok;
        serialize_unit() -> Ok; serialize_unit_struct(Name) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeSeq;
        serialize_tuple_struct(Name, usize) -> SerializeSeq;
        serialize_unit_variant(Name, u32, Name) -> Ok;
        serialize_newtype_variant<V>(Name, u32, Name, &V) -> Ok;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeSeq;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeSeq;
    }

    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: Name,
        value: &V,
    ) -> Result<S::Ok, S::Error> {
        value.serialize(self)
    }

    fn serialize_struct(
        self,
        name: Name,
        length: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        Ok(Omitting { inner: self.inner.serialize_struct(name, length)?, names: self.names })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        Ok(Entries { inner: self.inner.serialize_map(None)?, names: self.names, is_omitted: false })
    }
}

impl<S: SerializeStruct> SerializeStruct for Omitting<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: Name,
        value: &V,
    ) -> Result<(), S::Error> {
        if self.names.iter().any(|it| it == name) {
            Ok(())
        } else {
            self.inner.serialize_field(name, value)
        }
    }

    fn skip_field(&mut self, name: Name) -> Result<(), S::Error> {
        if self.names.iter().any(|it| it == name) { Ok(()) } else { self.inner.skip_field(name) }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}

pub struct Entries<'a, S> {
    inner: S,
    names: &'a [String],
    /// Whether the last key is one of them.
    is_omitted: bool,
}

impl<S: SerializeMap> SerializeMap for Entries<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), S::Error> {
        self.is_omitted =
            matches!(to_value(key), Ok(Value::Text(key)) if self.names.iter().any(|it| *it == key));
        if self.is_omitted { Ok(()) } else { self.inner.serialize_key(key) }
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), S::Error> {
        if self.is_omitted { Ok(()) } else { self.inner.serialize_value(value) }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}
