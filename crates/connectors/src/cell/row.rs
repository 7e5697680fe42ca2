//! A row as a struct, a map or a tuple.

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};

use super::untyped::{self, OfferedAs};
use super::value::Value;
use super::{Cell, RowError};
use crate::message::Excerpt;

/// The cells that make a record, in the order its type is given them.
#[derive(Clone, Debug)]
pub(crate) struct Columns {
    pub list: Vec<Column>,
    /// Whether a struct's fields are filled in order, whatever their names.
    pub by_position: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    /// Its place in the row.
    pub index: usize,
    /// Its name to the record's type.
    pub name: String,
    /// A bit for each way to say "no value" that its type has been seen to refuse.
    pub(super) refused_words: std::cell::Cell<u32>,
    /// For a type that calls `deserialize_any`: whether it has turned out to need text.
    pub(super) as_text: std::cell::Cell<Option<bool>>,
    /// What such a type was last given.
    pub(super) offer: std::cell::Cell<Option<OfferedAs>>,
    /// While set, the column gives a changed value, to test whether it is the cause of an error.
    pub(super) is_marked: std::cell::Cell<bool>,
}

impl Column {
    pub fn new(index: usize, name: impl Into<String>) -> Self {
        Self { index, name: name.into(), ..Self::default() }
    }

    pub(super) fn blame(&self, error: &RowError) -> RowError {
        RowError::Invalid(format!("field {}: {error}", Excerpt(&self.name)))
    }
}

impl Columns {
    /// Makes a record of the cells that `cell` gives for places in the row.
    #[inline]
    pub fn read<'a, T: DeserializeOwned>(
        &'a self,
        cell: impl Fn(usize) -> Cell<'a> + Copy,
    ) -> Result<T, RowError> {
        match self.read_as_offered(cell) {
            Err(RowError::WrongType { .. }) => {
                untyped::adjust(&self.list, &|| self.read_as_offered(cell))
            }
            result => result,
        }
    }

    #[inline(always)]
    fn read_as_offered<'a, T: DeserializeOwned>(
        &'a self,
        cell: impl Fn(usize) -> Cell<'a> + Copy,
    ) -> Result<T, RowError> {
        loop {
            let row = Row { columns: self.list.iter(), by_position: self.by_position, cell };
            match T::deserialize(row) {
                Err(RowError::Again) => {}
                result => return result,
            }
        }
    }
}

struct Row<'a, F> {
    columns: std::slice::Iter<'a, Column>,
    by_position: bool,
    cell: F,
}

impl<'a, F: Fn(usize) -> Cell<'a>> Row<'a, F> {
    /// Hands the next cell to `read`, and adds the column's name to its error.
    #[inline]
    fn next<T>(
        &mut self,
        read: impl FnOnce(Value<'a>) -> Result<T, RowError>,
    ) -> Result<T, RowError> {
        let Some(column) = self.columns.next() else {
            return Err(RowError::Invalid("the row has no fields".to_owned()));
        };
        let value = Value { cell: (self.cell)(column.index), column, is_missing: false };
        read(value).map_err(|error| match error {
            RowError::Again => error,
            _ => column.blame(&error),
        })
    }
}

/// A record that is a single value is the first column.
macro_rules! first_column {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, RowError> {
            self.next(|value| value.$method(visitor))
        }
    )*};
}

impl<'de, 'a, F: Fn(usize) -> Cell<'a>> Deserializer<'de> for Row<'a, F> {
    type Error = RowError;

    first_column! {
        deserialize_bool deserialize_char deserialize_str deserialize_string deserialize_option
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct identifier ignored_any
    }

    /// A `Timestamp` asks this way too, and one column without a name makes no useful map.
    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, RowError> {
        if self.by_position && self.columns.len() == 1 {
            return self.next(|value| value.deserialize_any(visitor));
        }
        visitor.visit_map(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        visitor.visit_map(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, RowError> {
        self.next(|value| value.deserialize_enum(name, variants, visitor))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, RowError> {
        if self.by_position { visitor.visit_seq(self) } else { visitor.visit_map(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, RowError> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, RowError> {
        visitor.visit_seq(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, RowError> {
        visitor.visit_newtype_struct(self)
    }
}

impl<'de, 'a, F: Fn(usize) -> Cell<'a>> MapAccess<'de> for Row<'a, F> {
    type Error = RowError;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, RowError> {
        let name = self.columns.as_slice().first().map(|column| column.name.as_str());
        name.map(|name| seed.deserialize(name.into_deserializer())).transpose()
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, RowError> {
        self.next(|value| seed.deserialize(value))
    }
}

impl<'de, 'a, F: Fn(usize) -> Cell<'a>> SeqAccess<'de> for Row<'a, F> {
    type Error = RowError;

    #[inline]
    fn next_element_seed<V: DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<Option<V::Value>, RowError> {
        (self.columns.len() > 0).then(|| self.next(|value| seed.deserialize(value))).transpose()
    }
}
