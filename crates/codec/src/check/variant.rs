//! Lets a round-trip check see which variant a value is, where serde does not show it.
//!
//! Two variants of an untagged enum can serialize alike. Only `mem::discriminant` tells them apart,
//! and it needs a sized type, which a serializer is never given. So the code that holds a user's
//! value wraps it in [`Variant`]. That passes the discriminant as the name of a newtype struct,
//! which no encoding here writes.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The newtype names that stand for discriminants: two bytes each, indexed modulo their number.
const DISCRIMINANTS: &str = "#0#1#2#3#4#5#6#7#8#9#a#b#c#d#e#f#g#h#i#j#k#l#m#n#o#p#q#r#s#t#u#v";

pub(super) fn is_discriminant(name: &str) -> bool {
    name.starts_with('#')
}

/// Encodes as the value does, and lets a check see whether it comes back as the same variant.
pub struct Variant<'a, T>(pub &'a T);

/// What a [`Variant`] is read back as.
#[derive(Clone)]
pub struct OwnedVariant<T>(pub T);

impl<T: Serialize> Variant<'_, T> {
    /// For a field's `#[serde(serialize_with)]`.
    pub fn write<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        Variant(value).serialize(serializer)
    }
}

impl<T: Serialize> Serialize for Variant<'_, T> {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let at = usize::from(variant_number(self.0)) * 2 % DISCRIMINANTS.len();
        serializer.serialize_newtype_struct(&DISCRIMINANTS[at..at + 2], self.0)
    }
}

impl<T: Serialize> Serialize for OwnedVariant<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Variant(&self.0).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OwnedVariant<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self)
    }
}

/// The same for two values of the same variant, and for any two of a type that is no enum.
#[inline]
pub(crate) fn variant_number<T>(value: &T) -> u8 {
    let mut number = ByteSum(0);
    std::mem::discriminant(value).hash(&mut number);
    number.0
}

/// Hashing is the only way to read a discriminant as a number.
struct ByteSum(u8);

impl Hasher for ByteSum {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |sum, byte| sum.wrapping_add(*byte));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.into()
    }
}
