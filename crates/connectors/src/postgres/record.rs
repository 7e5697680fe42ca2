//! Takes a struct or a map apart into named fields.

use serde::ser::{Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};

use super::cell::{EncodeError, refuse};

pub(super) trait TakeField {
    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError>;
}

#[inline]
pub(super) fn take_apart(
    record: &impl Serialize,
    taker: &mut impl TakeField,
) -> Result<(), EncodeError> {
    record.serialize(Fields { taker, key: String::new() })
}

struct Fields<'a, F> {
    taker: &'a mut F,
    /// In a map, the key whose value comes next.
    key: String,
}

impl<F> Fields<'_, F> {
    fn unfit<R>(self, what: &str) -> Result<R, EncodeError> {
        Err(EncodeError::Type(format!(
            "a record must be a struct or a map with named fields, not {what}"
        )))
    }
}

impl<F: TakeField> Serializer for Fields<'_, F> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeStruct = Self;
    type SerializeMap = Self;

    refuse!(lists);
    refuse!(variants);
    refuse! { "a single value":
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_f32(f32) serialize_f64(f64) serialize_none() serialize_unit()
        serialize_unit_struct(&'static str) serialize_unit_variant(&'static str, u32, &'static str)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, EncodeError> {
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, EncodeError> {
        Ok(self)
    }
}

impl<F: TakeField> SerializeStruct for Fields<'_, F> {
    type Ok = ();
    type Error = EncodeError;

    #[inline]
    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), EncodeError> {
        self.taker.field(name, value)
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), EncodeError> {
        self.taker.field(name, &())
    }

    fn end(self) -> Result<(), EncodeError> {
        Ok(())
    }
}

impl<F: TakeField> SerializeMap for Fields<'_, F> {
    type Ok = ();
    type Error = EncodeError;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), EncodeError> {
        self.key = serde_json::to_value(key).and_then(serde_json::from_value)?;
        Ok(())
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), EncodeError> {
        let name = std::mem::take(&mut self.key);
        self.taker.field(&name, value)
    }

    fn end(self) -> Result<(), EncodeError> {
        Ok(())
    }
}
