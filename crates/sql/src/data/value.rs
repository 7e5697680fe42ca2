//! One value of any type.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

/// A value without its [`Type`](super::Type), which says what an integer counts and what a list holds.
///
/// The accessors are for code that knows the type. They give a zero value for any other.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// `NULL`.
    #[default]
    Null,
    /// A `BOOLEAN`.
    Bool(bool),
    /// An integer, a date, a time or an interval.
    Int(i64),
    /// A `DOUBLE`, or a widened `FLOAT`.
    Float(f64),
    /// The digits of a decimal, without its point.
    Decimal(i128),
    /// A string of characters.
    Text(Cow<'a, str>),
    /// A string of bytes.
    Bytes(Cow<'a, [u8]>),
    /// An array, the fields of a row, or the pairs of a map.
    List(Vec<Value<'a>>),
}

/// Why there is no value.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// An integer or a decimal does not fit its type.
    Overflow,
    /// Anything else, in words.
    Invalid(String),
}

impl Fault {
    /// For this reason.
    #[cold]
    pub fn new(why: impl fmt::Display) -> Self {
        Self::Invalid(why.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overflow => f.write_str("it does not fit the type"),
            Self::Invalid(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Fault {}

impl<'a> Value<'a> {
    /// Whether it is `NULL`.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether it is `TRUE`, as opposed to `FALSE` or `NULL`.
    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    /// The count of an integer, a date, a time or an interval.
    #[inline]
    pub fn int(&self) -> i64 {
        if let Self::Int(number) = self { *number } else { 0 }
    }

    /// The digits of an integer or a decimal.
    #[inline]
    pub fn exact(&self) -> i128 {
        if let Self::Decimal(digits) = self { *digits } else { self.int().into() }
    }

    /// The number in a `FLOAT` or `DOUBLE`.
    #[inline]
    pub fn float(&self) -> f64 {
        if let Self::Float(number) = self { *number } else { 0.0 }
    }

    /// The characters of a string.
    #[inline]
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// The bytes of either kind of string.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    /// The items of a collection or row.
    #[inline]
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The keys and values of a map.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        self.items().iter().map(|pair| (&pair.items()[0], &pair.items()[1]))
    }

    /// A map of these entries. Of two with one key, the later value counts.
    pub(crate) fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let entries =
            entries.into_iter().map(|(key, value)| (super::Packed::of([&key]), [key, value]));
        let distinct: indexmap::IndexMap<_, _> = entries.collect();
        Self::List(distinct.into_values().map(|pair| Self::List(pair.into())).collect())
    }

    /// The same, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Decimal(digits) => Value::Decimal(digits),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
        }
    }

    /// The order of two values of one type. `NULL` is lowest.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => {
                let first = a.iter().zip(b).map(|(a, b)| a.compare(b)).find(|it| it.is_ne());
                first.unwrap_or(a.len().cmp(&b.len()))
            }
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $variant:ident,)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool,
    i64 => Int,
    f64 => Float,
    &'a str => Text,
    String => Text,
    Cow<'a, str> => Text,
    &'a [u8] => Bytes,
    Vec<u8> => Bytes,
    Vec<Value<'a>> => List,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
