//! Finds a field that a struct reads and never writes, as with `#[serde(skip_serializing)]`.
//!
//! No serializer sees such a field, so a decoded copy compares as equal although the field has been
//! reset. Only `Deserialize` knows of it, so this module probes that with altered bytes.

use std::collections::{BTreeSet, HashSet};

use rmp::Marker;

use super::digest::Struct;
use super::{Digest, Show};
use crate::value::{Entry, Probe, Token, Tokens, Unfilled};
use crate::{Error, encode};

/// MessagePack never uses this byte, so reading a value from it fails.
const UNREADABLE: u8 = Marker::Reserved.to_u8();

/// The most kinds of struct in one value whose number of fields is probed.
const MAX_TRIES: usize = 256;

struct Search<'a> {
    bytes: &'a [u8],
    written: BTreeSet<Struct>,
    read: &'a dyn Fn(&[u8]) -> Probe,
}

/// Fails if a struct in the value reads a field that it never writes. `unfilled` lists the structs
/// that know more field names than `bytes` has. It lacks those that serde read from its internal
/// buffer, which are checked by their number of fields instead.
pub(super) fn check(
    unfilled: &[Unfilled],
    has_buffered: bool,
    bytes: &[u8],
    original: Show,
    read: &dyn Fn(&[u8]) -> Probe,
) -> Result<(), Error> {
    if unfilled.is_empty() && !has_buffered {
        return Ok(());
    }
    let search = Search { bytes, written: Digest::structs_of(original)?, read };
    unfilled.iter().try_for_each(|it| search.check_names(it))?;
    if has_buffered && !search.written.is_empty() {
        search.check_counts(bytes, &mut HashSet::new())?;
    }
    Ok(())
}

impl<'a> Search<'a> {
    /// The structs that may have written these entries.
    fn writers(&self, entries: &[Entry]) -> Vec<&Struct> {
        let keys = || entries.iter().map(|entry| entry.name);
        let fits = |it: &&Struct| it.written.iter().copied().map(Some).eq(keys());
        self.written.iter().filter(fits).collect()
    }

    /// Each name that the struct reads must lead to the same field as one that it writes.
    fn check_names(&self, it: &Unfilled) -> Result<(), Error> {
        let start = self.bytes.len() - it.bytes_left;
        // With `#[serde(from)]`, another struct does the reading, and may know older fields.
        let mut writers = self.writers(&Tokens(&self.bytes[start..]).entries()?);
        writers.retain(|writer| writer.name == it.name);
        let is_written = |name: &&str| {
            writers.iter().any(|it| it.written.contains(name) || it.skipped.contains(name))
        };
        let (written, others): (Vec<_>, Vec<_>) = it.fields.iter().copied().partition(is_written);
        if writers.is_empty() || others.is_empty() {
            return Ok(());
        }
        let written = written.iter().map(|name| self.field_number(start, name));
        let written = written.collect::<Result<Vec<_>, _>>()?;
        for name in others {
            if !written.contains(&self.field_number(start, name)?) {
                return Err(Error::new(format_args!(
                    "the field `{name}` of `{}` is read but never written, so it would be reset",
                    it.name
                )));
            }
        }
        Ok(())
    }

    /// The index of the field that the struct at `start` reads `name` into. An alias gives the same
    /// index as its field.
    fn field_number(&self, start: usize, name: &str) -> Result<u8, Error> {
        let mut altered = self.bytes[..start].to_vec();
        altered.push(Marker::FixMap(1).to_u8());
        encode(name, &mut altered)?;
        // Pad to the original size, or the lengths of the enclosing containers would be rejected.
        altered.resize(altered.len() + self.bytes.len() - start, UNREADABLE);
        Ok((self.read)(&altered).last_field)
    }

    /// No struct in `value` may read more fields than it writes.
    fn check_counts(
        &self,
        value: &'a [u8],
        seen: &mut HashSet<(Vec<&'a [u8]>, &'a [u8])>,
    ) -> Result<(), Error> {
        let mut tokens = Tokens(value);
        match tokens.read()? {
            Token::Array(len) => {
                (0..len).try_for_each(|_| self.check_counts(tokens.value()?, seen))
            }
            Token::Map(_) => {
                let entries = Tokens(value).entries()?;
                let writers = self.writers(&entries);
                if let Some(first) = entries.first().filter(|_| !writers.is_empty()) {
                    let keys = Vec::from_iter(entries.iter().map(|entry| entry.key));
                    // Variants can differ in nothing but their tag.
                    let may_be_tagged = writers.iter().any(|it| it.starts_with_str);
                    let tag = if may_be_tagged { first.value } else { &[] };
                    // Each try reads the whole value, so their number must not grow with it.
                    if seen.len() < MAX_TRIES && seen.insert((keys, tag)) {
                        self.check_count(value, first, &writers)?;
                    }
                }
                entries.iter().try_for_each(|entry| self.check_counts(entry.value, seen))
            }
            _ => Ok(()),
        }
    }

    /// Field names cannot be observed through serde's internal buffer. But serde also fills a
    /// struct from a list, and for one that is too short, the error names the struct and its number
    /// of fields.
    fn check_count(&self, map: &[u8], first: &Entry, writers: &[&Struct]) -> Result<(), Error> {
        let start = map.as_ptr().addr() - self.bytes.as_ptr().addr();
        let error_for = |len, elements: &[u8]| {
            let (before, after) = (&self.bytes[..start], &self.bytes[start + map.len()..]);
            let altered = [before, &[Marker::FixArray(len).to_u8()], elements, after].concat();
            (self.read)(&altered).error.map_or_else(String::new, |it| it.message().to_owned())
        };
        let mut error = error_for(0, &[]);
        let has_tag = first.name.is_some_and(|tag| error == format!("missing field `{tag}`"));
        if has_tag {
            error = error_for(1, first.value);
        }
        let Some((reader, reads)) = expected_struct(&error) else { return Ok(()) };
        let own = writers.iter().filter(|it| reader.split("::").next() == Some(it.name));
        let writes = own.map(|it| it.written.len() + it.skipped.len() - usize::from(has_tag)).max();
        if writes.is_some_and(|writes| writes < reads) {
            return Err(Error::new(format_args!(
                "a field of `{reader}` is read but never written, so it would be reset"
            )));
        }
        Ok(())
    }
}

/// Parses "invalid length 0, expected struct variant Tab::Open with 2 elements".
fn expected_struct(error: &str) -> Option<(&str, usize)> {
    let (_, expected) = error.strip_prefix("invalid length ")?.split_once(", expected struct ")?;
    let (name, count) = expected.trim_start_matches("variant ").split_once(" with ")?;
    Some((name, count.split_once(" element")?.0.parse().ok()?))
}
