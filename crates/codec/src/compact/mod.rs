//! Values without names or types, for records on their way between two copies of one program.
//!
//! Only a type that reads exactly what it writes can do without those. `flatten`,
//! `skip_serializing_if` and untagged enums cannot. So whenever a value has a part that no earlier one
//! had, a [`Writer`] checks its round trip in a *labelled* form, with the kind of every value and the
//! name of every field. Reading that fails wherever the type asks for something else.
//!
//! It counts as human readable, as the encoding with names does. A type is then written alike in
//! both, whereas its binary form may lose detail, as that of an IPv6 address loses its scope.

mod decoder;
mod encoder;
mod seen;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::check::check_copies;
use decoder::Decoder;
use encoder::Encoder;
use seen::Seen;

/// Of values with nothing new, one in this many is checked.
const SAMPLE_EVERY: usize = 127;

/// Only a recursive type has more, and its checks would cost more than names do.
const MOST_PATHS: usize = 4096;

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
    Str,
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
    seen: Box<Seen>,
    /// Every value is checked until so many more bytes are written.
    unchecked_after: usize,
    until_sample: usize,
}

impl Writer {
    /// It checks all of the first `checked_bytes`, each value with something new, and samples.
    pub fn new(checked_bytes: usize) -> Self {
        Self { seen: Box::default(), unchecked_after: checked_bytes, until_sample: 0 }
    }

    /// Appends the values. After an error, they need the encoding with names.
    pub fn write<T: Serialize + DeserializeOwned>(
        &mut self,
        values: &[T],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        for value in values {
            let known = self.seen.paths();
            Encoder::<false>::write(value, out, Some(&mut self.seen))?;
            let is_new = self.seen.shapes.take_found_new() || self.seen.paths() > known;
            match self.until_sample.checked_sub(1) {
                Some(left) if !is_new => self.until_sample = left,
                _ => self.check(value)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn check<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> Result<(), Error> {
        if self.seen.paths() > MOST_PATHS {
            return Err(Error::new("the type has too many parts"));
        }
        let mut bytes = Vec::with_capacity(256);
        Encoder::<true>::write(value, &mut bytes, None)?;
        self.unchecked_after = self.unchecked_after.saturating_sub(bytes.len().max(1));
        self.until_sample = if self.unchecked_after > 0 { 0 } else { SAMPLE_EVERY - 1 };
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
pub fn encode<T: Serialize>(value: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    Encoder::<false>::write(value, out, None)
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
