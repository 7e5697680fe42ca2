//! Estimates the memory of a value from what it shows to a serializer.

use std::cell::Cell;
use std::mem;

use serde::Serialize;
use serde::ser::{self, SerializeSeq, Serializer};

use crate::catch_panic;

/// A collection is judged by its first elements once so many have been visited in all.
const MOST_ELEMENTS: usize = 256;

/// A collection that is longer than this ends the visit, as even passing over it would be slow.
const LONGEST_PASSED: usize = 1 << 14;

/// What an allocator adds to each allocation, by rounding and for its own records.
const ALLOCATION_OVERHEAD: usize = 16;

/// About how many bytes `value` takes, in itself and on the heap.
///
/// It cannot see spare capacity or skipped fields, and counts what an `Arc` shares as owned.
pub fn bytes_of<T: Serialize>(value: &T) -> usize {
    size_of::<T>().saturating_add(heap_bytes_of(value))
}

/// The part of [`bytes_of`] that is on the heap.
#[inline]
pub fn heap_bytes_of<T: Serialize>(value: &T) -> usize {
    let mut heap = Heap { bytes: 0, elements: 0, depth: 0 };
    if mem::needs_drop::<T>() {
        let outer = IS_WEIGHING.replace(true);
        // A value that cannot be serialized counts as far as it got.
        let _ = catch_panic(|| value.serialize(&mut heap));
        IS_WEIGHING.set(outer);
    }
    heap.bytes
}

thread_local! {
    static IS_WEIGHING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a value is being serialized for its size. One that knows better then shows a [`Weight`].
pub(crate) fn is_weighing() -> bool {
    IS_WEIGHING.get()
}

/// Counts as so many bytes on the heap.
pub(crate) struct Weight(pub usize);

impl Serialize for Weight {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        // A list of bytes, which is judged by its first.
        let mut bytes = out.serialize_seq(Some(self.0))?;
        bytes.serialize_element(&0u8)?;
        bytes.end()
    }
}

struct Heap {
    bytes: usize,
    elements: usize,
    /// How many collections the value at hand lies in. Outside of any, it is part of the root.
    depth: usize,
}

type Error = std::fmt::Error;
type Visit<T = ()> = Result<T, Error>;

/// A struct, tuple, list or map that is being visited.
struct Compound<'a> {
    heap: &'a mut Heap,
    /// The heap's bytes before its first element.
    start: usize,
    visited: usize,
    /// How many elements it has, or 0 if they cannot be judged by each other.
    len: usize,
}

impl Heap {
    fn allocation(&mut self, bytes: usize) -> Visit {
        self.bytes += if bytes == 0 { 0 } else { bytes + ALLOCATION_OVERHEAD };
        self.inline(size_of::<String>())
    }

    fn inline(&mut self, bytes: usize) -> Visit {
        self.bytes += if self.depth > 0 { bytes } else { 0 };
        Ok(())
    }

    fn compound(&mut self, len: Option<usize>) -> Visit<Compound<'_>> {
        Ok(Compound { start: self.bytes, visited: 0, len: len.unwrap_or(0), heap: self })
    }
}

impl Compound<'_> {
    /// A part that lies in the allocation of a collection.
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Visit {
        self.heap.elements += 1;
        // Going on without looking costs a comparison for each element, and the fields that follow
        // the collection are still counted.
        if self.heap.elements > MOST_ELEMENTS && (1..self.len).contains(&self.visited) {
            return if self.len > LONGEST_PASSED { Err(Error::default()) } else { Ok(()) };
        }
        self.visited += 1;
        self.heap.depth += 1;
        value.serialize(&mut *self.heap)?;
        self.heap.depth -= 1;
        Ok(())
    }

    fn finish(mut self) -> Visit {
        self.count_unvisited();
        self.heap.inline(size_of::<Vec<u8>>())
    }

    fn count_unvisited(&mut self) {
        if (1..self.len).contains(&self.visited) {
            let seen = self.heap.bytes - self.start;
            self.heap.bytes = self.start + seen.saturating_mul(self.len) / self.visited;
            self.visited = self.len;
        }
    }
}

/// The visit may have ended early.
impl Drop for Compound<'_> {
    fn drop(&mut self) {
        self.count_unvisited();
    }
}

macro_rules! plain {
    ($($method:ident($($argument:ty),*) $size:literal)*) => {
        $(fn $method(self, $(_: $argument),*) -> Visit { self.inline($size) })*
    };
}

macro_rules! with_fields {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Visit<Compound<'a>> { self.compound(None) })*
    };
}

macro_rules! around_a_value {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $argument,)* value: &T) -> Visit {
            value.serialize(self)
        })*
    };
}

type Name = &'static str;

impl<'a> Serializer for &'a mut Heap {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    plain! {
        serialize_bool(bool) 1 serialize_char(char) 4 serialize_f32(f32) 4 serialize_f64(f64) 8
        serialize_i8(i8) 1 serialize_i16(i16) 2 serialize_i32(i32) 4 serialize_i64(i64) 8
        serialize_u8(u8) 1 serialize_u16(u16) 2 serialize_u32(u32) 4 serialize_u64(u64) 8
        serialize_i128(i128) 16 serialize_u128(u128) 16 serialize_none() 8 serialize_unit() 0
        serialize_unit_struct(Name) 0 serialize_unit_variant(Name, u32, Name) 1
    }

    with_fields! {
        serialize_tuple(usize) serialize_tuple_struct(Name, usize) serialize_struct(Name, usize)
        serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct_variant(Name, u32, Name, usize)
    }

    around_a_value! {
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }

    fn serialize_str(self, text: &str) -> Visit {
        self.allocation(text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Visit {
        self.allocation(bytes.len())
    }

    fn serialize_seq(self, len: Option<usize>) -> Visit<Compound<'a>> {
        self.compound(len)
    }

    fn serialize_map(self, len: Option<usize>) -> Visit<Compound<'a>> {
        self.compound(len.map(|entries| entries * 2))
    }
}

macro_rules! fields {
    ($($kind:ident::$method:ident($($argument:ty)?))*) => {$(
        impl ser::$kind for Compound<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $argument,)? value: &T) -> Visit {
                value.serialize(&mut *self.heap)
            }

            fn end(self) -> Visit {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple::serialize_element() SerializeTupleStruct::serialize_field()
    SerializeTupleVariant::serialize_field() SerializeStruct::serialize_field(Name)
    SerializeStructVariant::serialize_field(Name)
}

impl ser::SerializeSeq for Compound<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Visit {
        self.element(value)
    }

    fn end(self) -> Visit {
        self.finish()
    }
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Visit {
        self.element(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Visit {
        self.element(value)
    }

    fn end(self) -> Visit {
        self.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn an_estimate_is_within_a_factor_of_two() {
        const MB: usize = 1 << 20;
        let lines = vec!["x".repeat(1000); 1000];
        let estimates = [
            bytes_of(&"x".repeat(MB)),
            bytes_of(&vec![0u8; MB]),
            bytes_of(&(7, Some(vec![0u64; MB / 8]))),
            bytes_of(&lines),
            bytes_of(&BTreeMap::from_iter(lines.iter().enumerate())),
            bytes_of(&(vec![0u8; 1000], "x".repeat(MB))),
            bytes_of(&vec![vec![0u8; 1000]; 1000]),
            bytes_of(&vec![vec![0u8; MB / 10]; 10]),
            bytes_of(&(String::new(), vec![Weight(MB / 2), Weight(MB / 2)])),
        ];
        assert!(estimates.iter().all(|bytes| (MB / 2..MB * 2).contains(bytes)), "{estimates:?}");
        assert_eq!(bytes_of(&(1u64, 2u64)), 16);
    }
}
