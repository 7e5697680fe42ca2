//! Named fields as a struct, a map or a tuple.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

/// What a field of a [`Row`] holds.
pub(crate) trait Field<'de> {
    fn is_null(&self) -> bool;

    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value>;
}

impl<'de> Field<'de> for Value<'_> {
    fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

/// It takes each field from `fields` as it is asked for, and adds its name to its error.
pub(crate) struct Row<'a, I, F> {
    fields: I,
    /// The field whose name has been given.
    next: Option<(&'a str, F)>,
}

impl<'a, F, I: Iterator<Item = (&'a str, F)>> Row<'a, I, F> {
    #[inline]
    pub fn of(fields: impl IntoIterator<IntoIter = I>) -> Self {
        Self { fields: fields.into_iter(), next: None }
    }
}

impl<'de, 'a, F: Field<'de>, I: Iterator<Item = (&'a str, F)>> Deserializer<'de> for Row<'a, I, F> {
    type Error = ValueError;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct map struct identifier ignored_any
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let set = self.fields.filter(|(name, field)| variants.contains(name) && !field.is_null());
        match <[_; 1]>::try_from(Vec::from_iter(set)) {
            Ok(variant) => visitor.visit_enum(MapAccessDeserializer::new(Row::of(variant))),
            Err(_) => Err(ValueError::new(format_args!(
                "it must have just one of {}",
                variants.join(", ")
            ))),
        }
    }

    /// Without names, a field too many may mean that the others are in the wrong places.
    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        let tuple = visitor.visit_seq(&mut self)?;
        match self.fields.next() {
            Some((name, _)) => Err(ValueError::new("the tuple has no place for it").within(name)),
            None => Ok(tuple),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }
}

impl<'de, 'a, F: Field<'de>, I: Iterator<Item = (&'a str, F)>> MapAccess<'de> for Row<'a, I, F> {
    type Error = ValueError;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.next = self.fields.next();
        self.next.as_ref().map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (name, field) = self.next.take().expect("serde asks for a key before its value");
        field.read(seed).map_err(|error| error.within(name))
    }
}

impl<'de, 'a, F: Field<'de>, I: Iterator<Item = (&'a str, F)>> SeqAccess<'de> for Row<'a, I, F> {
    type Error = ValueError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let read = |(name, field): (_, F)| field.read(seed).map_err(|error| error.within(name));
        self.fields.next().map(read).transpose()
    }
}
