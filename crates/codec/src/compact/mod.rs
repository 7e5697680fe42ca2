//! Values without names or types, for records on their way between two copies of one program.
//!
//! Only a type that reads exactly what it writes can do without those. `flatten`,
//! `skip_serializing_if` and untagged enums cannot. So a [`Writer`] tries each new shape of value in
//! a *labelled* form, which has the kind of every value and the name of every field. Reading that
//! fails wherever the type asks for something other than what it has written.

mod decoder;
mod encoder;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::check::check_copies;
use crate::{Error, Shapes, Variant};
use decoder::Decoder;
use encoder::Encoder;

/// Of values with a known shape, one in this many is tried.
const SAMPLE_EVERY: usize = 127;

/// Trials cost more than names would, once one value in so many has a new shape.
const VALUES_PER_SHAPE: usize = 32;

/// So many shapes may come before that is judged.
const FIRST_SHAPES: usize = 2048;

/// The label of a value. Types that are written alike have the same.
#[derive(Clone, Copy)]
enum Kind {
    Bool,
    U8,
    I8,
    Unsigned,
    Signed,
    Wide,
    F32,
    F64,
    Char,
    Bytes,
    Option,
    List,
    Tuple,
    Map,
    Struct,
    Variant,
}

/// Writes values of one type, for as long as they can do without names.
#[derive(Debug)]
pub struct Writer {
    shapes: Shapes<true>,
    values: usize,
    new_shapes: usize,
    /// Every value is tried until so many more bytes are written.
    allowance: usize,
    until_sample: usize,
}

impl Writer {
    /// It tries all of the first `checked_bytes`, each new shape, and samples.
    pub fn new(checked_bytes: usize) -> Self {
        let shapes = Shapes::default();
        Self { shapes, values: 0, new_shapes: 0, allowance: checked_bytes, until_sample: 0 }
    }

    /// Appends the values. After an error, they need the encoding with names.
    pub fn write<T: Serialize + DeserializeOwned>(
        &mut self,
        values: &[T],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        for value in values {
            encode(value, out)?;
            let is_new = self.shapes.add(&Variant(value));
            match self.until_sample.checked_sub(1) {
                Some(left) if !is_new => self.until_sample = left,
                _ => self.try_out(value, is_new)?,
            }
        }
        self.values += values.len();
        match self.new_shapes > FIRST_SHAPES + self.values / VALUES_PER_SHAPE {
            true => Err(Error::new("the values have too many shapes")),
            false => Ok(()),
        }
    }

    #[inline(never)]
    fn try_out<T: Serialize + DeserializeOwned>(
        &mut self,
        value: &T,
        is_new: bool,
    ) -> Result<(), Error> {
        let mut bytes = Vec::with_capacity(256);
        value.serialize(&mut Encoder::<true>::new(&mut bytes))?;
        self.new_shapes += usize::from(is_new);
        self.allowance = self.allowance.saturating_sub(bytes.len().max(1));
        self.until_sample = if self.allowance > 0 { 0 } else { SAMPLE_EVERY - 1 };
        let read = || {
            let mut decoder = Decoder::<true>::new(&bytes);
            let copy = T::deserialize(&mut decoder)?;
            if decoder.finish()?.is_empty() { Ok(copy) } else { Err(needs_names()) }
        };
        check_copies(value, read)
    }
}

/// Appends a value whose type is known to need no names.
#[inline]
pub fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    value.serialize(&mut Encoder::<false>::new(out))
}

/// Reads one value and advances `input` past it.
pub fn decode<T: DeserializeOwned>(input: &mut &[u8]) -> Result<T, Error> {
    let mut decoder = Decoder::<false>::new(input);
    let value = T::deserialize(&mut decoder)?;
    *input = decoder.finish()?;
    Ok(value)
}

/// The same, until there are `count` values.
pub fn decode_into<T: DeserializeOwned>(
    input: &mut &[u8],
    count: usize,
    values: &mut Vec<T>,
) -> Result<(), Error> {
    let mut decoder = Decoder::<false>::new(input);
    for _ in values.len()..count {
        values.push(T::deserialize(&mut decoder)?);
    }
    *input = decoder.finish()?;
    Ok(())
}

#[cold]
fn needs_names() -> Error {
    Error::new("the type does not read exactly what it writes")
}
