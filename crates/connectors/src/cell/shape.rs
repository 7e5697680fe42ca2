//! What a type expects of a row, learnt before there is one.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

/// It is returned as the error of a deserializer that provides no data.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("only the type's shape was asked for")]
pub(crate) enum Shape {
    /// These names, aliases included.
    Struct(&'static [&'static str]),
    /// Any names.
    Map,
    /// Values in order.
    Positional,
}

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe).err().unwrap_or(Self::Positional)
    }
}

impl de::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Map
    }
}

struct Probe;

macro_rules! positional {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
            Err(Shape::Positional)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Map)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Positional)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Positional)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Struct(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Shape> {
        visitor.visit_newtype_struct(self)
    }

    positional! {
        deserialize_seq deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_char deserialize_str deserialize_string
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf option unit unit_struct map enum identifier ignored_any
    }
}
