//! From a row of text cells to a user's type: the columns of CSV, or selected fields of JSON.

mod number;
mod row;
mod shape;
mod untyped;
mod value;

use std::fmt;

use serde::de::{Expected, Unexpected};

pub(crate) use row::{Column, Columns};
pub(crate) use shape::Shape;
use untyped::OfferedAs;
pub(crate) use untyped::looks_typed;
pub(crate) use value::{Cell, Syntax};

/// Why a row is no record.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RowError {
    #[error("{0}")]
    Invalid(String),
    /// Separate from `Invalid`, as it does not show that the type refuses words such as `NA`.
    #[error("{0}")]
    UnknownVariant(String),
    /// Separate from `Invalid`, as the cell may be accepted if it is [offered](untyped) as another
    /// type.
    #[error("{message}")]
    WrongType { refused: OfferedAs, message: String },
    #[error("there is no field {0:?}")]
    MissingField(&'static str),
    /// The column's type has just turned out to refuse a word such as `NA`. The row is read again,
    /// with that word as `None`.
    #[error("the value is missing")]
    Again,
}

impl serde::de::Error for RowError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let message = format!("invalid type: {found}, expected {expected}");
        match OfferedAs::of(found) {
            Some(refused) => Self::WrongType { refused, message },
            None => Self::Invalid(message),
        }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingField(field)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        let variant = crate::message::Excerpt(variant);
        Self::UnknownVariant(format!("{variant} is not one of {}", expected.join(", ")))
    }
}
