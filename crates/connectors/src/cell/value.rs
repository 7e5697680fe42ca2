//! One cell as the type that a field asks for.

use std::borrow::Cow;
use std::fmt::Display;

use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::number::{self, NumberError};
use super::untyped::{MARKED_TEXT, OfferedAs, looks_numeric};
use super::{Column, RowError};
use crate::message::Excerpt;
use crate::notation::OpenChoice;

/// What spreadsheets, R, pandas and databases write for a missing value.
const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"];
const LONGEST_MISSING: usize = 4;

pub(crate) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub syntax: Syntax,
}

impl<'a> Cell<'a> {
    /// A value from the name of a folder, which is `None` for null. No file's notation applies to it.
    #[cold]
    pub fn of_folder(text: Option<&'a str>, is_untyped: bool) -> Self {
        let syntax = match text {
            None => Syntax::Json,
            Some("") => Syntax::Csv { is_literal: true, point: OpenChoice::Point },
            Some(_) if is_untyped => Syntax::Csv { is_literal: false, point: OpenChoice::Point },
            Some(_) => Syntax::JsonString,
        };
        Self { text: text.unwrap_or_default().into(), syntax }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// Its type is not known, and its numbers are in the file's notation.
    Csv {
        /// Whether it is in quotes, in a file where those mark text that is meant as it stands.
        is_literal: bool,
        /// The choice that a number like `1.234` depends on.
        point: OpenChoice,
    },
    JsonString,
    /// Any other JSON value, as it was written.
    Json,
}

pub(super) struct Value<'a> {
    pub cell: Cell<'a>,
    pub column: &'a Column,
    /// Whether it is a bare word such as `NaN`, inside an `Option`.
    pub is_missing: bool,
}

impl Value<'_> {
    fn refuse(&self, flaw: impl Display) -> RowError {
        RowError::Invalid(match &*self.cell.text {
            "" => "it has no value".to_owned(),
            text => format!("{} {flaw}", Excerpt(text)),
        })
    }

    fn json(&self) -> Result<serde_json::Value, RowError> {
        serde_json::from_str(&self.cell.text).map_err(|_| self.refuse("is not JSON"))
    }

    fn point(&self) -> Option<OpenChoice> {
        match self.cell.syntax {
            Syntax::Csv { point, .. } => Some(point),
            _ => None,
        }
    }

    /// What a CSV cell looks like.
    #[inline]
    fn guess(&self, point: OpenChoice) -> Result<OfferedAs, RowError> {
        Ok(match &*self.cell.text {
            "" => OfferedAs::Nothing,
            text if !looks_numeric(text) => text.parse().map_or(OfferedAs::Text, OfferedAs::Bool),
            text if let Ok(integer) = text.parse() => OfferedAs::Integer(integer),
            text => match number::float(text, point) {
                Ok(float) if text.contains(['.', ',']) => OfferedAs::Float(float),
                Err(NumberError::Ambiguous) => return Err(self.refuse(NumberError::Ambiguous)),
                _ => OfferedAs::Text,
            },
        })
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
            let text = &self.cell.text;
            let number = text.parse().or_else(|_| number::integer(text, self.point()));
            visitor.$visit(number.map_err(|flaw| self.refuse(flaw))?)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident $visit:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
            let number = match self.cell.syntax {
                _ if self.is_missing => Err(NumberError::NotNumber),
                Syntax::Csv { point, .. } => number::float(&self.cell.text, point),
                _ => self.cell.text.trim().parse().map_err(|_| NumberError::NotNumber),
            };
            visitor.$visit(number.map_err(|flaw| self.refuse(flaw))?)
        }
    )*};
}

macro_rules! texts {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
            match self.cell.text {
                Cow::Borrowed(text) => visitor.visit_str(text),
                Cow::Owned(text) => visitor.visit_string(text),
            }
        }
    )*};
}

/// A list or a struct in one cell is JSON.
macro_rules! compounds {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, RowError> {
            self.json()?.$method($($argument,)* visitor).map_err(serde::de::Error::custom)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = RowError;

    integers! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_i128 visit_i128
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32
        deserialize_u64 visit_u64 deserialize_u128 visit_u128
    }
    floats! { deserialize_f32 visit_f32 deserialize_f64 visit_f64 }
    texts! {
        deserialize_str deserialize_string deserialize_char deserialize_identifier
        deserialize_bytes deserialize_byte_buf
    }
    compounds! {
        deserialize_seq()
        deserialize_map()
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        let text = &*self.cell.text;
        match self.cell.syntax {
            Syntax::Json if text.is_empty() => visitor.visit_unit(),
            Syntax::Json => self.json()?.deserialize_any(visitor).map_err(serde::de::Error::custom),
            Syntax::JsonString => self.deserialize_str(visitor),
            Syntax::Csv { is_literal, point } => {
                let as_text = self.column.as_text.get().unwrap_or(is_literal || text.is_empty());
                let offer = if as_text { OfferedAs::Text } else { self.guess(point)? };
                self.column.offer.set(Some(offer));
                match if self.column.is_marked.get() { offer.marked() } else { offer } {
                    OfferedAs::Nothing => visitor.visit_unit(),
                    OfferedAs::Bool(truth) => visitor.visit_bool(truth),
                    OfferedAs::Integer(number) => visitor.visit_i64(number),
                    OfferedAs::Float(number) => visitor.visit_f64(number),
                    OfferedAs::Text => self.deserialize_str(visitor),
                    OfferedAs::MarkedText => visitor.visit_str(MARKED_TEXT),
                }
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        match &*self.cell.text {
            text if is_any(text, &["true", "t", "yes", "y", "1"]) => visitor.visit_bool(true),
            text if is_any(text, &["false", "f", "no", "n", "0"]) => visitor.visit_bool(false),
            _ => Err(self.refuse("is not true or false")),
        }
    }

    /// `NA` means "missing" for a number, but Namibia for a string. Serde does not say which type
    /// is inside an `Option`, so the word is offered to the type, and the column remembers a
    /// refusal.
    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        let (text, refused) = (&*self.cell.text, &self.column.refused_words);
        let (is_empty, is_literal) =
            (text.is_empty(), matches!(self.cell.syntax, Syntax::Csv { is_literal: true, .. }));
        if is_empty && !is_literal {
            return visitor.visit_none();
        }
        let find = || MISSING.iter().position(|word| word.eq_ignore_ascii_case(text));
        let Some(word) = (text.len() <= LONGEST_MISSING).then(find).flatten() else {
            return visitor.visit_some(self);
        };
        let bit = 1 << (2 * word + usize::from(is_literal));
        if refused.get() & bit != 0 {
            return visitor.visit_none();
        }
        visitor.visit_some(Self { is_missing: !is_literal, ..self }).map_err(|error| match error {
            RowError::UnknownVariant(_) if !is_empty => error,
            RowError::Again => error,
            _ => {
                refused.set(refused.get() | bit);
                RowError::Again
            }
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, RowError> {
        let text = &*self.cell.text;
        let exact = variants.iter().find(|&&variant| variant == text);
        let variant = exact.or_else(|| variants.iter().find(|v| v.eq_ignore_ascii_case(text)));
        visitor.visit_enum(variant.map_or(text, |variant| variant).into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, RowError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, RowError> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, RowError> {
        visitor.visit_unit()
    }
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
