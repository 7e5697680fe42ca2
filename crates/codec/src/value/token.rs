use rmp::Marker;

use super::{EXT_I128, EXT_SOME_NIL, EXT_U128};
use crate::Error;

/// A scalar, or the header of a container.
#[derive(Clone, Copy)]
pub(crate) enum Token<'de> {
    /// A nil inside this many `Some`s.
    Nil(u8),
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    U128(&'de [u8; 16]),
    I128(&'de [u8; 16]),
    F32(f32),
    F64(f64),
    Str(&'de str),
    Bytes(&'de [u8]),
    Array(usize),
    Map(usize),
}

/// An entry of a map, as bytes.
pub(crate) struct Entry<'de> {
    pub key: &'de [u8],
    /// The key, if it is a string.
    pub name: Option<&'de str>,
    pub value: &'de [u8],
}

/// Splits bytes into tokens. A length that exceeds the remaining bytes is an error.
#[derive(Clone, Copy)]
pub(crate) struct Tokens<'de>(pub &'de [u8]);

impl<'de> Tokens<'de> {
    // Inlined so that the caller's match on the token merges with this one on the marker.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read(&mut self) -> Result<Token<'de>, Error> {
        let &[marker] = self.fixed()?;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil(0),
            Marker::True => Token::Bool(true),
            Marker::False => Token::Bool(false),
            Marker::FixPos(value) => Token::Unsigned(value.into()),
            Marker::U8 => Token::Unsigned(u8::from_be_bytes(*self.fixed()?).into()),
            Marker::U16 => Token::Unsigned(u16::from_be_bytes(*self.fixed()?).into()),
            Marker::U32 => Token::Unsigned(u32::from_be_bytes(*self.fixed()?).into()),
            Marker::U64 => Token::Unsigned(u64::from_be_bytes(*self.fixed()?)),
            Marker::FixNeg(value) => Token::Signed(value.into()),
            Marker::I8 => Token::Signed(i8::from_be_bytes(*self.fixed()?).into()),
            Marker::I16 => Token::Signed(i16::from_be_bytes(*self.fixed()?).into()),
            Marker::I32 => Token::Signed(i32::from_be_bytes(*self.fixed()?).into()),
            Marker::I64 => Token::Signed(i64::from_be_bytes(*self.fixed()?)),
            Marker::F32 => Token::F32(f32::from_be_bytes(*self.fixed()?)),
            Marker::F64 => Token::F64(f64::from_be_bytes(*self.fixed()?)),
            Marker::FixStr(len) => Token::Str(utf8(self.take(len.into())?)?),
            Marker::Str8 => Token::Str(utf8(self.prefixed::<1>()?)?),
            Marker::Str16 => Token::Str(utf8(self.prefixed::<2>()?)?),
            Marker::Str32 => Token::Str(utf8(self.prefixed::<4>()?)?),
            Marker::Bin8 => Token::Bytes(self.prefixed::<1>()?),
            Marker::Bin16 => Token::Bytes(self.prefixed::<2>()?),
            Marker::Bin32 => Token::Bytes(self.prefixed::<4>()?),
            Marker::FixArray(len) => Token::Array(len.into()),
            Marker::Array16 => Token::Array(self.length::<2>()?),
            Marker::Array32 => Token::Array(self.length::<4>()?),
            Marker::FixMap(len) => Token::Map(len.into()),
            Marker::Map16 => Token::Map(self.length::<2>()?),
            Marker::Map32 => Token::Map(self.length::<4>()?),
            Marker::FixExt1 => match *self.fixed()? {
                [kind, somes] if kind as i8 == EXT_SOME_NIL => Token::Nil(somes),
                _ => return Err(unknown(marker)),
            },
            Marker::FixExt16 => match i8::from_be_bytes(*self.fixed()?) {
                EXT_I128 => Token::I128(self.fixed()?),
                EXT_U128 => Token::U128(self.fixed()?),
                _ => return Err(unknown(marker)),
            },
            _ => return Err(unknown(marker)),
        })
    }

    /// Passes over one whole value, and gives its bytes.
    pub fn value(&mut self) -> Result<&'de [u8], Error> {
        let (start, mut left) = (self.0, 1);
        while left > 0 {
            left += match self.read()? {
                Token::Array(len) => len,
                Token::Map(len) => 2 * len,
                _ => 0,
            };
            left -= 1;
        }
        Ok(&start[..start.len() - self.0.len()])
    }

    /// Passes over a map, and gives its entries.
    pub fn entries(&mut self) -> Result<Vec<Entry<'de>>, Error> {
        let Token::Map(len) = self.read()? else { return Err(Error::new("a map was expected")) };
        let entry = |_| {
            let key = self.value()?;
            let name = if let Token::Str(name) = Tokens(key).read()? { Some(name) } else { None };
            Ok(Entry { key, name, value: self.value()? })
        };
        (0..len).map(entry).collect()
    }

    /// Whether the next token is [`Token::Nil`].
    #[inline]
    pub fn at_nil(&self) -> bool {
        let marker = self.0.first().map(|&byte| Marker::from_u8(byte));
        matches!(marker, Some(Marker::Null | Marker::FixExt1))
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<&'de [u8; N], Error> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(bytes)
    }

    #[inline]
    fn take(&mut self, len: usize) -> Result<&'de [u8], Error> {
        self.0.split_off(..len).ok_or_else(truncated)
    }

    /// A count of `N` bytes, of things that each take a byte or more.
    #[inline]
    fn length<const N: usize>(&mut self) -> Result<usize, Error> {
        let len = self.fixed::<N>()?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte));
        if len > self.0.len() { Err(truncated()) } else { Ok(len) }
    }

    #[inline]
    fn prefixed<const N: usize>(&mut self) -> Result<&'de [u8], Error> {
        let len = self.length::<N>()?;
        self.take(len)
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(Error::new)
}

#[cold]
fn truncated() -> Error {
    Error::new("the bytes end in the middle of a value")
}

#[cold]
fn unknown(marker: u8) -> Error {
    Error::new(format_args!("no encoded value starts like this one, with {marker:#04x}"))
}
