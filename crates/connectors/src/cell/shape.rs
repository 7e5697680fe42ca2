//! What a type expects of a row, learnt before there is one.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::value::{Error, MapAccessDeserializer, StrDeserializer, UnitDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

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

    /// Whether a type that takes any names is a struct with a flattened field, rather than a map.
    pub fn is_flattened<T: DeserializeOwned>() -> bool {
        let refusal = T::deserialize(UnitDeserializer::<Error>::new());
        refusal.is_err_and(|error| error.to_string().contains("expected struct "))
    }

    /// All names that a struct has for the field of this name.
    pub fn aliases<T: DeserializeOwned>(name: &str) -> Vec<&'static str> {
        let field_of = |name| {
            let mut probe = KeyProbe { name, field: None };
            drop(T::deserialize(MapAccessDeserializer::new(&mut probe)));
            probe.field
        };
        let field = field_of(name);
        match Self::of::<T>() {
            // A key that is no enum looks the same for every name.
            Self::Struct(names) if field != field_of("\0") => {
                names.iter().copied().filter(|other| field_of(other) == field).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Serde's derived code reads a name as the variant of an enum, with one variant for each field.
struct KeyProbe<'a> {
    name: &'a str,
    /// A hash of that variant.
    field: Option<u64>,
}

impl<'de> MapAccess<'de> for KeyProbe<'_> {
    type Error = Shape;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Shape> {
        let (key, mut hasher) =
            (seed.deserialize(StrDeserializer::new(self.name))?, DefaultHasher::new());
        std::mem::discriminant(&key).hash(&mut hasher);
        self.field = Some(hasher.finish());
        Err(Shape::Map)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Map)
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
