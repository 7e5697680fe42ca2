//! Serde values as MessagePack, with the names of fields and variants.
//!
//! The mapping is the usual one, with three extension types for what MessagePack lacks. It is
//! written out here because `rmp-serde` reads `Some(None)` as `None` and rounds an `f64` into an
//! `f32`, and adapters around it would be longer than the mapping.

mod decoder;
mod encoder;
mod json;
mod outline;
mod token;

use serde::{Serialize, de::DeserializeOwned};

use crate::Error;
use decoder::Decoder;
pub(crate) use decoder::{Notes, Oversized, Unfilled};
use encoder::Encoder;
pub use json::{Json, to_json};
pub use outline::{PAGED_LIST, PAGED_MAP, array_header, inline_pages};
pub(crate) use token::{Entry, Token, Tokens};

/// How deeply containers, options and newtypes may nest, in writing as in reading.
pub const MAX_DEPTH: u32 = 256;

/// One byte: how many `Some`s surround a nil. Around any other value, `Some` leaves no trace.
const EXT_SOME_NIL: i8 = 1;
/// Sixteen big-endian bytes: an integer below `i64::MIN`.
const EXT_I128: i8 = 2;
/// Sixteen big-endian bytes: an integer above `u64::MAX`.
const EXT_U128: i8 = 3;

/// What is left of [`MAX_DEPTH`].
struct Depth(u32);

impl Depth {
    #[inline]
    fn enter(&mut self) -> Result<(), Error> {
        self.0 = self.0.checked_sub(1).ok_or_else(too_deep)?;
        Ok(())
    }

    #[inline]
    fn leave(&mut self) {
        self.0 += 1;
    }
}

#[cold]
fn too_deep() -> Error {
    Error::new(format_args!("the value is nested more than {MAX_DEPTH} levels deep"))
}

/// Appends `value` to `out`, which an error leaves as it was.
#[inline]
pub fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    let start = out.len();
    value.serialize(&mut Encoder::new(out)).inspect_err(|_| out.truncate(start))
}

/// Encodes `value` into a new vector.
pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    encode(value, &mut out)?;
    Ok(out)
}

/// Reads one value and advances `input` past it. An error leaves `input` as it was.
///
/// A number is read only into a type that holds it exactly, and fields and variants go by name.
/// What serde decides by itself, behind `flatten` and in enums that are not externally tagged, is
/// out of reach: an untagged enum takes the first variant that fits, an `f64` is rounded into a
/// field that has become `f32`, and a 128-bit integer is an error.
#[inline]
pub fn decode<T: DeserializeOwned>(input: &mut &[u8]) -> Result<T, Error> {
    decode_noting(input).map(|(value, _)| value)
}

/// Reads a value that fills `bytes`.
pub fn from_slice<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Error> {
    let value = decode(&mut bytes)?;
    match bytes.len() {
        0 => Ok(value),
        extra => Err(Error::new(format_args!("{extra} more bytes follow the value"))),
    }
}

/// As [`decode`], and also returns the decoder's [`Notes`].
#[inline]
pub(crate) fn decode_noting<T: DeserializeOwned>(input: &mut &[u8]) -> Result<(T, Notes), Error> {
    let mut decoder = Decoder::new(input);
    let value = T::deserialize(&mut decoder)?;
    *input = decoder.rest();
    Ok((value, decoder.notes))
}

/// The outcome of decoding bytes that were altered to learn about a type.
pub(crate) struct Probe {
    pub error: Option<Error>,
    /// The index, in its struct, of the last field whose name was read.
    pub last_field: u8,
}

pub(crate) fn probe<T: DeserializeOwned>(bytes: &[u8]) -> Probe {
    let mut decoder = Decoder::new(bytes);
    let error = T::deserialize(&mut decoder).err();
    Probe { error, last_field: decoder.last_field }
}

/// What decoding a value has shown of its type.
pub(crate) struct Survey {
    pub notes: Notes,
    /// Each type of struct that was not given all names that it knows.
    pub unfilled: Vec<Unfilled>,
    pub oversized: Option<Oversized>,
}

pub(crate) fn survey<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Survey), Error> {
    let (mut unfilled, mut decoder) = (Vec::new(), Decoder::new(bytes));
    decoder.unfilled = Some(&mut unfilled);
    let value = T::deserialize(&mut decoder)?;
    let (notes, oversized) = (decoder.notes, decoder.oversized);
    Ok((value, Survey { notes, unfilled, oversized }))
}
