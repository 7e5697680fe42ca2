//! A user's record as a value.

use serde::ser::{self, Serialize, Serializer};

use super::{Time, Unit, Value, ValueError, Wrapper};
use crate::Timestamp;

type Result<T = Value<'static>> = std::result::Result<T, ValueError>;

/// A tuple becomes a list, and a variant its name or a struct with one field of that name.
#[inline]
pub(crate) fn to_value(record: &(impl Serialize + ?Sized)) -> Result {
    Maker::Plain.make(record)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Maker {
    Plain,
    /// It keeps each [`Wrapper`].
    #[cfg_attr(not(any(feature = "avro", feature = "parquet")), allow(dead_code))]
    Sample,
    /// For a [`Timestamp`], which then gives its milliseconds rather than text.
    Millis,
}

impl Maker {
    #[inline]
    pub fn make<T: Serialize + ?Sized>(self, value: &T) -> Result {
        // Serde hands over the items of a list by reference.
        let is_time =
            [typeid::of::<Timestamp>(), typeid::of::<&Timestamp>()].contains(&typeid::of::<T>());
        value.serialize(if is_time { Self::Millis } else { self })
    }

    #[inline]
    fn wrap(self, wrapper: Wrapper, value: Value<'static>) -> Result {
        match (wrapper, value) {
            (_, value) if self == Self::Sample => Ok(Value::Wrapped(wrapper, Box::new(value))),
            (Wrapper::Some, Value::Null) => {
                Err(ValueError::new("a `Some` of nothing would come back as `None`"))
            }
            (Wrapper::Variant(name), Value::Null) => {
                Err(ValueError::new("a variant that holds nothing would not come back")
                    .within(name))
            }
            (Wrapper::Variant(name), value) => Ok(Value::Record(vec![(name, value)])),
            (Wrapper::Some | Wrapper::Tuple, value) => Ok(value),
        }
    }

    fn parts<T>(self, length: usize, variant: Option<&'static str>) -> Result<Parts<T>> {
        Ok(Parts { maker: self, variant, parts: Vec::with_capacity(length) })
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $made:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result {
            Ok($made)
        }
    )*};
}

type Name = &'static str;
type Items = Parts<Value<'static>>;
type Fields = Parts<(Name, Value<'static>)>;
type Entries = Parts<(Value<'static>, Value<'static>)>;

impl Serializer for Maker {
    type Ok = Value<'static>;
    type Error = ValueError;
    type SerializeSeq = Items;
    type SerializeTuple = Items;
    type SerializeTupleStruct = Items;
    type SerializeTupleVariant = Items;
    type SerializeMap = Entries;
    type SerializeStruct = Fields;
    type SerializeStructVariant = Fields;

    scalars! {
        serialize_bool(truth: bool) => Value::Bool(truth);
        serialize_i8(number: i8) => Value::Signed(number.into(), 8);
        serialize_i16(number: i16) => Value::Signed(number.into(), 16);
        serialize_i32(number: i32) => Value::Signed(number.into(), 32);
        serialize_i128(number: i128) => Value::decimal(number, 0);
        serialize_u8(number: u8) => Value::Unsigned(number.into(), 8);
        serialize_u16(number: u16) => Value::Unsigned(number.into(), 16);
        serialize_u32(number: u32) => Value::Unsigned(number.into(), 32);
        serialize_u64(number: u64) => Value::Unsigned(number, 64);
        serialize_u128(number: u128) => Value::decimal(number, 0);
        serialize_f32(number: f32) => Value::Float(number);
        serialize_f64(number: f64) => Value::Double(number);
        serialize_char(letter: char) => Value::Text(letter.to_string().into());
        serialize_str(text: &str) => Value::Text(text.to_owned().into());
        serialize_bytes(bytes: &[u8]) => Value::Bytes(bytes.to_owned().into());
        serialize_unit_struct(_name: Name) => Value::Null;
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        *self != Self::Millis
    }

    #[inline]
    fn serialize_i64(self, count: i64) -> Result {
        Ok(match self {
            Self::Millis => Value::Time(Time { count, unit: Unit::Millis, is_utc: true }),
            _ => Value::Signed(count, 64),
        })
    }

    fn serialize_none(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit(self) -> Result {
        Ok(Value::Null)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.wrap(Wrapper::Some, self.make(value)?)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result {
        self.make(value)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, name: Name) -> Result {
        match self {
            Self::Sample => self.wrap(Wrapper::Variant(name), Value::Null),
            _ => Ok(Value::Text(name.into())),
        }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        name: Name,
        value: &T,
    ) -> Result {
        self.wrap(Wrapper::Variant(name), self.make(value).map_err(|error| error.within(name))?)
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Items> {
        self.parts(length.unwrap_or(0), None)
    }

    fn serialize_tuple(self, length: usize) -> Result<Items> {
        self.parts(length, None)
    }

    fn serialize_tuple_struct(self, _: Name, length: usize) -> Result<Items> {
        self.parts(length, None)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, name: Name, length: usize) -> Result<Items> {
        self.parts(length, Some(name))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Entries> {
        self.parts(length.unwrap_or(0), None)
    }

    #[inline]
    fn serialize_struct(self, _: Name, length: usize) -> Result<Fields> {
        self.parts(length, None)
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        length: usize,
    ) -> Result<Fields> {
        self.parts(length, Some(name))
    }
}

pub(super) struct Parts<T> {
    maker: Maker,
    variant: Option<Name>,
    parts: Vec<T>,
}

impl<T> Parts<T> {
    #[inline]
    fn finish(self, whole: impl FnOnce(Maker, Vec<T>) -> Result) -> Result {
        let value = whole(self.maker, self.parts)?;
        match self.variant {
            Some(name) => self.maker.wrap(Wrapper::Variant(name), value),
            None => Ok(value),
        }
    }
}

macro_rules! items {
    ($($trait:ident $method:ident $whole:expr;)*) => {$(
        impl ser::$trait for Items {
            type Ok = Value<'static>;
            type Error = ValueError;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.parts.push(self.maker.make(item)?);
                Ok(())
            }

            fn end(self) -> Result {
                self.finish($whole)
            }
        }
    )*};
}

fn tuple(maker: Maker, items: Vec<Value<'static>>) -> Result {
    maker.wrap(Wrapper::Tuple, Value::List(items))
}

items! {
    SerializeSeq serialize_element |_, items| Ok(Value::List(items));
    SerializeTuple serialize_element tuple;
    SerializeTupleStruct serialize_field tuple;
    SerializeTupleVariant serialize_field tuple;
}

macro_rules! fields {
    ($($trait:ident)*) => {$(
        impl ser::$trait for Fields {
            type Ok = Value<'static>;
            type Error = ValueError;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
                self.parts.push((name, self.maker.make(value).map_err(|error| error.within(name))?));
                Ok(())
            }

            fn skip_field(&mut self, name: Name) -> Result<()> {
                self.parts.push((name, Value::Skipped));
                Ok(())
            }

            #[inline]
            fn end(self) -> Result {
                self.finish(|_, fields| Ok(Value::Record(fields)))
            }
        }
    )*};
}

fields!(SerializeStruct SerializeStructVariant);

impl ser::SerializeMap for Entries {
    type Ok = Value<'static>;
    type Error = ValueError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.parts.push((self.maker.make(key)?, Value::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.parts.last_mut().expect("serde gives a key before its value").1 =
            self.maker.make(value)?;
        Ok(())
    }

    fn end(self) -> Result {
        Ok(Value::Map(self.parts))
    }
}
