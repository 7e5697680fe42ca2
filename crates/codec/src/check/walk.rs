//! A serializer that hashes a value, as a [`Fold`] directs.

use std::any::type_name;
use std::fmt::Display;

use serde::ser::{self, Serialize};

use super::fold::{Fold, Owner, Step};
use super::variant;
use crate::Error;

#[inline]
pub(crate) fn walk<T: Serialize + ?Sized, F: Fold>(value: &T, fold: &mut F) -> Result<u64, Error> {
    fold.enter(value);
    let hash = value.serialize(Walk { fold, rust_type: type_name::<T>() });
    fold.leave();
    hash
}

#[inline]
fn walk_field<T: Serialize + ?Sized, F: Fold>(
    (owner, name): (Owner, &str),
    value: &T,
    fold: &mut F,
) -> Result<u64, Error> {
    let hash = walk(value, fold)?;
    if fold.notes_fields() {
        fold.note_field(owner, name, Some((type_name::<T>(), hash)));
    }
    // The tag of an internally tagged enum is a `str`, and its length tells most variants apart.
    Ok(if type_name::<T>() == "str" { F::mix(hash, size_of_val(value) as u64) } else { hash })
}

struct Walk<'a, F> {
    fold: &'a mut F,
    rust_type: &'static str,
}

#[derive(Clone, Copy)]
enum Kind {
    Bool = 1,
    Char,
    Signed,
    Unsigned,
    Float,
    Str,
    Bytes,
    None,
    Some,
    Unit,
    Named,
    Seq,
    Tuple,
    Map,
    Skipped,
}

impl<'a, F: Fold> Walk<'a, F> {
    #[inline]
    fn scalar(kind: Kind, width: usize, value: u64) -> Result<u64, Error> {
        Ok(F::mix((width as u64) << 8 | kind as u64, value))
    }

    #[inline]
    fn named(name: &'static str, variant: &'static str) -> u64 {
        F::mix(F::mix(Kind::Named as u64, F::name(name)), F::name(variant))
    }

    #[inline]
    fn open(self, hash: u64, name: &'static str) -> Result<Open<'a, F>, Error> {
        let owner = Owner { rust_type: self.rust_type, name };
        Ok(Open { fold: self.fold, owner, hash, members: None, key: 0 })
    }
}

macro_rules! numbers {
    ($kind:ident, $value:ident => $hash:expr; $($method:ident($type:ty)),*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result<u64, Error> {
            Self::scalar(Kind::$kind, size_of::<$type>(), $hash)
        }
    )*};
}

#[expect(clippy::useless_conversion, reason = "one expression serves all widths of a number")]
impl<'a, F: Fold> ser::Serializer for Walk<'a, F> {
    type Ok = u64;
    type Error = Error;
    type SerializeSeq = Open<'a, F>;
    type SerializeTuple = Open<'a, F>;
    type SerializeTupleStruct = Open<'a, F>;
    type SerializeTupleVariant = Open<'a, F>;
    type SerializeMap = Open<'a, F>;
    type SerializeStruct = Open<'a, F>;
    type SerializeStructVariant = Open<'a, F>;

    numbers!(Bool, it => it.into(); serialize_bool(bool));
    numbers!(Char, it => F::integer(false, it.into()); serialize_char(char));
    numbers!(Float, it => F::float(it.into()); serialize_f32(f32), serialize_f64(f64));
    numbers!(Unsigned, it => F::integer(false, it.into());
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_u128(u128));
    numbers!(Signed, it => F::integer(it < 0, it.unsigned_abs().into());
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_i128(i128));

    #[inline]
    fn is_human_readable(&self) -> bool {
        F::HUMAN_READABLE
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<u64, Error> {
        Self::scalar(Kind::Str, 0, F::text(value.as_bytes()))
    }

    #[inline]
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<u64, Error> {
        Self::scalar(Kind::Str, 0, F::display(value))
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<u64, Error> {
        Self::scalar(Kind::Bytes, 0, F::text(value))
    }

    #[inline]
    fn serialize_none(self) -> Result<u64, Error> {
        Ok(Kind::None as u64)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<u64, Error> {
        Ok(F::mix(Kind::Some as u64, walk(value, self.fold)?))
    }

    #[inline]
    fn serialize_unit(self) -> Result<u64, Error> {
        Ok(Kind::Unit as u64)
    }

    #[inline]
    fn serialize_unit_struct(self, name: &'static str) -> Result<u64, Error> {
        Ok(Self::named(name, ""))
    }

    #[inline]
    fn serialize_unit_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
    ) -> Result<u64, Error> {
        Ok(F::mix(Self::named(name, variant), index.into()))
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<u64, Error> {
        if !self.fold.counts_discriminants() && variant::is_discriminant(name) {
            return walk(value, self.fold);
        }
        let hash = F::mix(Self::named(name, ""), walk(value, self.fold)?);
        if self.fold.notes_fields() {
            let (rust_type, field) = if variant::is_discriminant(name) {
                (type_name::<T>(), "")
            } else {
                (self.rust_type, "0")
            };
            self.fold.note_field(Owner { rust_type, name }, field, Some((type_name::<T>(), hash)));
        }
        Ok(hash)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<u64, Error> {
        let owner = Owner { rust_type: self.rust_type, name };
        let content = walk_field((owner, variant), value, self.fold)?;
        Ok(F::mix(F::mix(Self::named(name, variant), index.into()), content))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'a, F>, Error> {
        self.open(Kind::Seq as u64, "")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Open<'a, F>, Error> {
        self.open(Kind::Tuple as u64, "")
    }

    #[inline]
    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Open<'a, F>, Error> {
        self.fold.note_fields_follow();
        self.open(Self::named(name, ""), name)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Open<'a, F>, Error> {
        self.open(F::mix(Self::named(name, variant), index.into()), name)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Open<'a, F>, Error> {
        self.open(Kind::Map as u64, "")
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Open<'a, F>, Error> {
        self.fold.note_struct(Step::Start(name));
        self.fold.note_fields_follow();
        self.open(Self::named(name, ""), name)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Open<'a, F>, Error> {
        self.fold.note_struct(Step::Start(name));
        self.open(F::mix(Self::named(name, variant), index.into()), name)
    }
}

/// A container whose contents are being walked.
struct Open<'a, F> {
    fold: &'a mut F,
    owner: Owner,
    hash: u64,
    /// The hash of the elements or entries so far, if it is a collection.
    members: Option<u64>,
    /// The hash of the key whose value comes next.
    key: u64,
}

impl<F: Fold> Open<'_, F> {
    #[inline]
    fn add_member(&mut self, member: u64) -> Result<(), Error> {
        self.members = Some(self.fold.member(self.owner.rust_type, self.members, member));
        Ok(())
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let element = walk(value, self.fold)?;
        self.add_member(element)
    }

    #[inline]
    fn position<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.hash = F::mix(self.hash, walk(value, self.fold)?);
        Ok(())
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        self.fold.note_struct(Step::Written { name, rust_type: type_name::<T>() });
        let content = walk_field((self.owner, name), value, self.fold)?;
        self.hash = F::mix(F::mix(self.hash, F::name(name)), content);
        Ok(())
    }

    #[inline]
    fn close(self) -> Result<u64, Error> {
        Ok(F::mix(self.hash, self.members.unwrap_or(0)))
    }
}

macro_rules! compounds {
    ($($compound:ident::$method:ident($($name:ident)?) => $add:ident $(then $end:ident)?,)*) => {$(
        impl<F: Fold> ser::$compound for Open<'_, F> {
            type Ok = u64;
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error> {
                self.$add($($name,)? value)
            }

            $(
                #[inline]
                fn skip_field(&mut self, $name: &'static str) -> Result<(), Error> {
                    self.fold.note_field(self.owner, $name, None);
                    self.fold.note_struct(Step::Skipped($name));
                    self.hash = F::mix(self.hash, Kind::Skipped as u64);
                    Ok(())
                }
            )?

            #[inline]
            fn end(self) -> Result<u64, Error> {
                $(self.fold.note_struct(Step::$end);)?
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => element,
    SerializeTuple::serialize_element() => position,
    SerializeTupleStruct::serialize_field() => position,
    SerializeTupleVariant::serialize_field() => position,
    SerializeStruct::serialize_field(name) => field then End,
    SerializeStructVariant::serialize_field(name) => field then End,
}

impl<F: Fold> ser::SerializeMap for Open<'_, F> {
    type Ok = u64;
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = walk(key, self.fold)?;
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let entry = F::mix(self.key, walk(value, self.fold)?);
        self.add_member(entry)
    }

    /// A struct with a flattened field is a map, whose keys are `str`s and not `String`s.
    #[inline]
    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Result<(), Error>
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        let (of_key, content) = (walk(key, self.fold)?, walk(value, self.fold)?);
        if self.fold.notes_fields() && type_name::<K>() == "str" {
            let name: String = crate::from_slice(&crate::to_vec(key)?)?;
            self.fold.note_field(self.owner, &name, Some((type_name::<V>(), content)));
        }
        self.add_member(F::mix(of_key, content))
    }

    #[inline]
    fn end(self) -> Result<u64, Error> {
        self.close()
    }
}
