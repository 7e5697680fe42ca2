//! Tells whether a value is like one that has been seen, in a few instructions for each field.
//!
//! A shape is a value's variants, the options that it fills, and for each number or text whether it
//! is zero, negative or empty. The elements of a collection have shapes of their own, so its length
//! plays no part.

use std::fmt::Display;

use serde::Serialize;

use super::fold::Fold;
use super::walk::walk;

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A shape is one of 2^18 bits. That also bounds the checks for a type with endless shapes.
const BITS: u32 = 18;

/// The shapes that have been seen.
#[derive(Clone, Debug, Default)]
pub struct Shapes {
    /// Empty before the first value.
    seen: Vec<u64>,
    found_new: bool,
}

impl Shapes {
    /// Whether the value, or an element in it, has a new shape.
    #[inline]
    pub fn add(&mut self, value: &impl Serialize) -> bool {
        let Ok(shape) = walk(value, self) else { return true };
        self.note(shape);
        self.take_found_new()
    }

    /// Whether a new shape has been noted since the last call.
    #[inline]
    pub(crate) fn take_found_new(&mut self) -> bool {
        std::mem::take(&mut self.found_new)
    }

    #[inline]
    pub(crate) fn note(&mut self, shape: u64) {
        let bit = ((shape ^ shape >> 32).wrapping_mul(ODD) >> (u64::BITS - BITS)) as usize;
        if self.seen.get(bit / 64).is_none_or(|word| word >> (bit % 64) & 1 == 0) {
            self.note_new(bit);
        }
    }

    #[cold]
    fn note_new(&mut self, bit: usize) {
        self.seen.resize((1 << BITS) / 64, 0);
        self.seen[bit / 64] |= 1 << (bit % 64);
        self.found_new = true;
    }
}

impl Fold for Shapes {
    /// The compact form of an address or an id needs no formatting.
    const HUMAN_READABLE: bool = false;

    /// Linear, so that the compiler can fold a type's constants into one. `part` has a different
    /// factor from `hash`, or two nested fields could swap their shapes without changing the
    /// result.
    #[inline]
    fn mix(hash: u64, part: u64) -> u64 {
        hash.wrapping_mul(ODD).wrapping_add(part.wrapping_mul(0xc2b2_ae3d_27d4_eb4f))
    }

    /// Shapes never leave the process, and an address costs less than reading the name.
    #[inline]
    fn name(name: &'static str) -> u64 {
        if name.is_empty() { 0 } else { name.as_ptr().addr() as u64 }
    }

    #[inline]
    fn integer(is_negative: bool, magnitude: u128) -> u64 {
        u64::from(magnitude > 0) + u64::from(is_negative) + 4 * u64::from(magnitude >> 64 > 0)
    }

    #[inline]
    fn float(value: f64) -> u64 {
        u64::from(value != 0.0) + u64::from(value < 0.0) + 4 * u64::from(!value.is_finite())
    }

    #[inline]
    fn text(bytes: &[u8]) -> u64 {
        bytes.is_empty().into()
    }

    #[inline]
    fn display(_: &(impl Display + ?Sized)) -> u64 {
        0
    }

    #[inline]
    fn member(&mut self, collection: &'static str, earlier: Option<u64>, member: u64) -> u64 {
        self.note(Self::mix(Self::name(collection), member));
        earlier.unwrap_or(member)
    }
}
