//! How a large list or map is written when most of it lies in pages of its own.
//!
//! Its *outline* is `[[[page id, entries, first key], ...], [entry, ...]]`: its pages, and the
//! entries that follow them. A page is an array of entries, and a map's entry is `[key, value]`.
//! A list is then `{PAGED_LIST: outline}` and a map `[PAGED_MAP, outline]`, so that neither looks
//! like its plain form.

use rmp::encode::{write_array_len, write_map_len};
use serde::de::IgnoredAny;

use super::token::{Token, Tokens};
use super::{Depth, MAX_DEPTH, from_slice};
use crate::Error;

/// Marks the outline of a list.
pub const PAGED_LIST: &str = "\0paged list";
/// Marks the outline of a map.
pub const PAGED_MAP: &str = "\0paged map";

/// The start of an array of `len` values, which the caller appends.
pub fn array_header(len: usize) -> Vec<u8> {
    let mut header = Vec::new();
    write_array_len(&mut header, len.try_into().expect("it is short")).expect("a vector takes all");
    header
}

type ReadPage<'a, E> = &'a mut dyn FnMut(u64) -> Result<Vec<u8>, E>;

/// The plain form of an encoded value, in which each outline is replaced by all its entries.
pub fn inline_pages<E: From<Error>>(value: &[u8], read: ReadPage<'_, E>) -> Result<Vec<u8>, E> {
    let mut inliner = Inliner { out: Vec::new(), read, depth: Depth(MAX_DEPTH) };
    inliner.value(&mut Tokens(value))?;
    Ok(inliner.out)
}

struct Inliner<'a, E> {
    out: Vec<u8>,
    read: ReadPage<'a, E>,
    depth: Depth,
}

impl<E: From<Error>> Inliner<'_, E> {
    fn value(&mut self, tokens: &mut Tokens<'_>) -> Result<(), E> {
        let start = tokens.0;
        let (token, mut ahead) = (tokens.read()?, *tokens);
        let parts = match (token, ahead.read()) {
            (Token::Map(1), Ok(Token::Str(PAGED_LIST)))
            | (Token::Array(2), Ok(Token::Str(PAGED_MAP))) => {
                *tokens = ahead;
                return self.outline(tokens, matches!(token, Token::Array(_)));
            }
            (Token::Array(len), _) => len,
            (Token::Map(len), _) => 2 * len,
            _ => 0,
        };
        self.out.extend_from_slice(&start[..start.len() - tokens.0.len()]);
        self.values(tokens, parts)
    }

    fn values(&mut self, tokens: &mut Tokens<'_>, count: usize) -> Result<(), E> {
        self.depth.enter()?;
        (0..count).try_for_each(|_| self.value(tokens))?;
        self.depth.leave();
        Ok(())
    }

    fn outline(&mut self, tokens: &mut Tokens<'_>, is_map: bool) -> Result<(), E> {
        array(tokens)?;
        let pages: Vec<(u64, u32, IgnoredAny)> = from_slice(tokens.value()?)?;
        let len = pages.iter().map(|page| page.1).sum::<u32>() + array(&mut { *tokens })? as u32;
        let header = if is_map {
            write_map_len(&mut self.out, len)
        } else {
            write_array_len(&mut self.out, len)
        };
        header.map_err(Error::new)?;
        for (id, ..) in pages {
            let page = (self.read)(id)?;
            self.entries(&mut Tokens(&page), is_map)?;
        }
        self.entries(tokens, is_map)
    }

    fn entries(&mut self, tokens: &mut Tokens<'_>, is_map: bool) -> Result<(), E> {
        (0..array(tokens)?).try_for_each(|_| {
            let parts = if is_map { array(tokens)? } else { 1 };
            self.values(tokens, parts)
        })
    }
}

fn array(tokens: &mut Tokens<'_>) -> Result<usize, Error> {
    match tokens.read()? {
        Token::Array(len) => Ok(len),
        _ => Err(Error::new("the outline of a large value is malformed")),
    }
}
