//! Finds a field that a struct reads and never writes, as with `#[serde(skip_serializing)]`.
//!
//! No serializer sees such a field, so the copy would pass for equal while the field is reset.

use super::{Digest, Order, Show};
use crate::value::{Tokens, Unfilled};
use crate::{Error, encode};

/// MessagePack never uses this byte, so reading a value from it fails.
const UNREADABLE: u8 = rmp::Marker::Reserved.to_u8();

/// `unfilled` are the structs in `bytes` that know more names than they were given.
pub(super) fn check(
    unfilled: &[Unfilled],
    bytes: &[u8],
    original: Show,
    read: &dyn Fn(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    if unfilled.is_empty() {
        return Ok(());
    }
    let fields = Digest::fields_of(original, Order::Ignored)?;
    for it in unfilled.iter().filter(|it| !it.name.is_empty()) {
        let written = fields.of_struct(it.name);
        // With `#[serde(from)]`, another struct does the reading, and may know older fields.
        if written.is_empty() {
            continue;
        }
        let skipped = written.iter().filter(|(_, was_skipped)| *was_skipped).map(|(name, _)| *name);
        let skipped: Vec<_> = skipped.collect();
        for name in it.fields.iter().filter(|name| written.iter().all(|(it, _)| it != *name)) {
            // An alias is refused as a duplicate before its value is read.
            let offered = with_field(bytes, bytes.len() - it.bytes_left, &skipped, name)?;
            if read(&offered).is_err_and(|error| error.path().ends_with(name)) {
                return Err(Error::new(format_args!(
                    "the field `{name}` of `{}` is read but never written, so it would be reset",
                    it.name
                )));
            }
        }
    }
    Ok(())
}

/// Adds to the map at `start` a nil for each `skipped` field that it lacks, and then `name`.
fn with_field(bytes: &[u8], start: usize, skipped: &[&str], name: &str) -> Result<Vec<u8>, Error> {
    let mut tokens = Tokens(&bytes[start..]);
    let entries = tokens.entries()?;
    let lacking = skipped.iter().filter(|name| entries.iter().all(|it| it.name != Some(**name)));
    let lacking: Vec<_> = lacking.collect();

    let mut out = bytes[..start].to_vec();
    let len = entries.len() + lacking.len() + 1;
    rmp::encode::write_map_len(&mut out, len as u32).map_err(Error::new)?;
    entries.iter().for_each(|entry| out.extend([entry.key, entry.value].concat()));
    for name in lacking {
        encode(name, &mut out)?;
        encode(&(), &mut out)?;
    }
    encode(name, &mut out)?;
    out.push(UNREADABLE);
    out.extend_from_slice(tokens.0);
    Ok(out)
}
