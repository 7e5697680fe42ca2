//! Reads what is inside an array, a map or an enum's variant.

use serde::Deserialize;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};

use super::{Decoder, mismatch};
use crate::Error;
use crate::check::variant_number;
use crate::value::{Json, Token, Tokens};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Any,
    /// Names of fields or variants. Serde would also take a number as a position.
    Names,
}

/// The elements of an array or the entries of a map.
pub(super) struct Contents<'a, 'de> {
    pub decoder: &'a mut Decoder<'de>,
    pub keys: Keys,
    /// Where the current entry's key starts. It is read again only to build a path.
    pub key: Tokens<'de>,
    pub len: usize,
    pub read: usize,
    /// The size in memory of the elements, or of the entries' values, so far.
    pub value_bytes: usize,
}

impl<'de> Contents<'_, 'de> {
    /// Reads the current entry's value.
    #[inline]
    fn value<T>(
        &mut self,
        read: impl FnOnce(&mut Decoder<'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        read(self.decoder).map_err(|error| self.locate(error))
    }

    fn name(&self) -> Option<&str> {
        match { self.key }.read() {
            Ok(Token::Str(name)) => Some(name),
            _ => None,
        }
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        if let Some(name) = self.name() {
            return error.in_field(name);
        }
        match Json::deserialize(&mut Decoder::new(self.key.0)) {
            Ok(key) => error.at_index(key),
            Err(_) => error,
        }
    }
}

impl<'de> de::SeqAccess<'de> for Contents<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let index = self.read;
        if index == self.len {
            return Ok(None);
        }
        self.read += 1;
        self.value_bytes += size_of::<S::Value>();
        seed.deserialize(&mut *self.decoder).map(Some).map_err(|error| error.at_index(index))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.len - self.read)
    }
}

impl<'de> de::MapAccess<'de> for Contents<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.read == self.len {
            return Ok(None);
        }
        self.read += 1;
        self.key = self.decoder.tokens;
        if self.keys == Keys::Any {
            return seed.deserialize(&mut *self.decoder).map(Some);
        }
        match self.decoder.tokens.read()? {
            Token::Str(name) => {
                let field = seed.deserialize(BorrowedStrDeserializer::<Error>::new(name))?;
                self.decoder.last_field = variant_number(&field);
                Ok(Some(field))
            }
            other => Err(mismatch(other, &"the name of a field or variant")),
        }
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value_bytes += size_of::<S::Value>();
        self.value(|decoder| seed.deserialize(decoder))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.len - self.read)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Contents<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let variant = de::MapAccess::next_key_seed(self, seed)?;
        Ok((variant.expect("an enum is a map of one entry"), self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Contents<'_, 'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.value(|decoder| <()>::deserialize(decoder))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.value(|decoder| seed.deserialize(decoder))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.value(|decoder| decoder.next(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.value(|decoder| decoder.fields(decoder.enum_name, fields, visitor, false))
    }
}
