use serde::ser::{self, Impossible, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Error;

/// Hashes keys alike on every platform, compiler and release.
///
/// The hash is xxh3 of the key's numbers, little-endian and each padded with zeros to whole 64-bit
/// words. Its shape (types, nesting, variant names) folds into the seed, which for most key types
/// is a constant at compile time. Strings fold into the seed too, so they are hashed where they
/// lie. The names of fields and types and the order of an enum's variants play no part.
#[derive(Debug, Default, Clone)]
pub struct KeyHasher {
    scratch: Vec<u8>,
}

impl KeyHasher {
    /// The hash of `key`. Fails if the key holds a float or a map.
    #[inline(always)]
    pub fn hash<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<u64, Error> {
        let mut canonical = Canonical { words: 0, first: 0, all: &mut self.scratch, seed: 0 };
        key.serialize(&mut canonical)?;
        Ok(match canonical.words {
            0 => xxh3_of_nothing(canonical.seed),
            1 => xxh3_of_word(canonical.first, canonical.seed),
            _ => xxh3_64_with_seed(canonical.all, canonical.seed),
        })
    }
}

// Most keys are one number or one string. The library's function is too large to be inlined, and
// the call costs more than these two cases of it.

#[inline(always)]
fn xxh3_of_nothing(seed: u64) -> u64 {
    let hash = seed ^ 0x8726_F910_5DC2_1DDC;
    let hash = (hash ^ hash >> 33).wrapping_mul(0xC2B2_AE3D_27D4_EB4F);
    let hash = (hash ^ hash >> 29).wrapping_mul(0x1656_67B1_9E37_79F9);
    hash ^ hash >> 32
}

#[inline(always)]
fn xxh3_of_word(word: u64, seed: u64) -> u64 {
    const FACTOR: u64 = 0x9FB2_1C65_1E98_DF25;
    let seed = seed ^ u64::from((seed as u32).swap_bytes()) << 32;
    let hash = word.rotate_left(32) ^ 0xC73A_B174_C5EC_D5A2_u64.wrapping_sub(seed);
    let hash = (hash ^ hash.rotate_left(49) ^ hash.rotate_left(24)).wrapping_mul(FACTOR);
    let hash = (hash ^ ((hash >> 35) + 8)).wrapping_mul(FACTOR);
    hash ^ hash >> 28
}

/// These numbers decide where stored keys belong. Never change one.
#[derive(Clone, Copy)]
enum Tag {
    Bool = 1,
    U8 = 2,
    U16 = 3,
    U32 = 4,
    U64 = 5,
    U128 = 6,
    I8 = 7,
    I16 = 8,
    I32 = 9,
    I64 = 10,
    I128 = 11,
    Char = 12,
    Str = 13,
    Bytes = 14,
    None = 15,
    Some = 16,
    Unit = 17,
    Variant = 18,
    Open = 19,
    Close = 20,
    Skipped = 21,
}

struct Canonical<'a> {
    words: usize,
    first: u64,
    /// It is filled only if there are two words or more.
    all: &'a mut Vec<u8>,
    seed: u64,
}

impl Canonical<'_> {
    #[inline]
    fn tag(&mut self, tag: Tag) -> &mut Self {
        self.seed = (self.seed.rotate_left(23) ^ tag as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self
    }

    /// Numbers fill whole words, because xxh3 reads words, and a read that spans several recent
    /// writes stalls the CPU.
    #[inline]
    fn number(&mut self, tag: Tag, word: u64) -> Result<(), Error> {
        self.tag(tag).word(word);
        Ok(())
    }

    #[inline]
    fn wide_number(&mut self, tag: Tag, value: u128) -> Result<(), Error> {
        self.tag(tag).word(value as u64);
        self.word((value >> 64) as u64);
        Ok(())
    }

    #[inline(always)]
    fn word(&mut self, word: u64) {
        if self.words == 1 {
            self.all.clear();
            self.all.extend_from_slice(&self.first.to_le_bytes());
        }
        match self.words {
            0 => self.first = word,
            _ => self.all.extend_from_slice(&word.to_le_bytes()),
        }
        self.words += 1;
    }

    #[inline]
    fn mark(&mut self, tag: Tag) -> Result<(), Error> {
        self.tag(tag);
        Ok(())
    }

    #[inline]
    fn text(&mut self, tag: Tag, bytes: &[u8]) -> &mut Self {
        self.seed = xxh3_64_with_seed(bytes, self.tag(tag).seed);
        self
    }

    #[inline]
    fn variant(&mut self, name: &str) -> &mut Self {
        self.text(Tag::Variant, name.as_bytes())
    }
}

fn float_error() -> Error {
    Error::new(
        "a key cannot hold a float: NaN is not equal to itself, and 0.0 equals -0.0 with other \
         bits; round it to an integer or use `to_bits()`",
    )
}

macro_rules! integers {
    ($($method:ident($type:ty as $unsigned:ty) => $write:ident($tag:ident),)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), Error> {
            self.$write(Tag::$tag, (value as $unsigned).into())
        }
    )*};
}

impl ser::Serializer for &mut Canonical<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Impossible<(), Error>;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    integers! {
        serialize_u8(u8 as u8) => number(U8),
        serialize_u16(u16 as u16) => number(U16),
        serialize_u32(u32 as u32) => number(U32),
        serialize_u64(u64 as u64) => number(U64),
        serialize_u128(u128 as u128) => wide_number(U128),
        serialize_i8(i8 as u8) => number(I8),
        serialize_i16(i16 as u16) => number(I16),
        serialize_i32(i32 as u32) => number(I32),
        serialize_i64(i64 as u64) => number(I64),
        serialize_i128(i128 as u128) => wide_number(I128),
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.number(Tag::Bool, value.into())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.number(Tag::Char, value.into())
    }

    fn serialize_f32(self, _: f32) -> Result<(), Error> {
        Err(float_error())
    }

    fn serialize_f64(self, _: f64) -> Result<(), Error> {
        Err(float_error())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.text(Tag::Str, value.as_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        self.text(Tag::Bytes, value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result<(), Error> {
        self.mark(Tag::None)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self.tag(Tag::Some))
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), Error> {
        self.mark(Tag::Unit)
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result<(), Error> {
        self.variant(name).serialize_unit()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        inner: &T,
    ) -> Result<(), Error> {
        inner.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.variant(name))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.tag(Tag::Open))
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        Ok(self.tag(Tag::Open))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self.tag(Tag::Open))
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<Self, Error> {
        Ok(self.variant(name).tag(Tag::Open))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, Error> {
        Err(Error::new(
            "a key cannot hold a map or a `#[serde(flatten)]` field: equal maps may list their \
             entries in different orders; use a struct, or a sorted `Vec` of pairs",
        ))
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self.tag(Tag::Open))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Self, Error> {
        Ok(self.variant(name).tag(Tag::Open))
    }
}

macro_rules! compounds {
    ($($compound:ident::$method:ident($($name:ident)?),)*) => {$(
        impl ser::$compound for &mut Canonical<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Result<(), Error> {
                value.serialize(&mut **self)$(.map_err(|error| error.in_field($name)))?
            }

            $(
                #[inline]
                fn skip_field(&mut self, $name: &str) -> Result<(), Error> {
                    let _ = $name;
                    self.mark(Tag::Skipped)
                }
            )?

            #[inline]
            fn end(self) -> Result<(), Error> {
                self.mark(Tag::Close)
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cases_are_xxh3() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (word, seed) = (random.u64(..) >> random.u32(..64), random.u64(..));
            assert_eq!(xxh3_of_nothing(seed), xxh3_64_with_seed(&[], seed));
            assert_eq!(xxh3_of_word(word, seed), xxh3_64_with_seed(&word.to_le_bytes(), seed));
        }
    }
}
