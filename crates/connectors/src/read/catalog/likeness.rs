//! Comparing the contents of files.

use std::io::Read;

use xxhash_rust::xxh3::xxh3_64;

use crate::read::Decoder;
use crate::read::fault::Fault;
use crate::read::input::{CHUNK, FileText};
use crate::read::known::KnownFile;
use crate::read::scan::{Next, Scan, unended};
use crate::read::split::Contents;
use crate::read::text::{BYTE_ORDER_MARK, unpacked};

/// How a file compares with one that has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    /// It begins with all that the other had, though it may be compressed.
    Extends,
    Shorter,
    Differs,
}

pub(super) fn compare(new: &KnownFile, gone: &KnownFile) -> Result<Likeness, Fault> {
    if new.length >= gone.length && gone.is_start_of(&mut new.open(0)?)? {
        return Ok(Likeness::Extends);
    }
    let is_shorter = new.seekable == gone.seekable && new.length < gone.length;
    let as_stored = if is_shorter { Likeness::Shorter } else { Likeness::Differs };
    if new.seekable {
        return Ok(as_stored);
    }
    let extends = unpacked(new.bytes(0, true)?).and_then(|bytes| gone.is_start_of_stream(bytes));
    match extends.map_err(Fault::from) {
        Ok(Some(true)) => Ok(Likeness::Extends),
        Ok(None) | Err(Fault::CutOff) if gone.seekable => Ok(Likeness::Shorter),
        Ok(_) | Err(Fault::CutOff | Fault::Damaged(_)) => Ok(as_stored),
        Err(fault) => Err(fault),
    }
}

/// Whether `copy`, as far as a sample shows, has nothing that `original` does not have by now.
pub(super) fn is_copy(copy: &KnownFile, original: &KnownFile) -> Result<bool, Fault> {
    let copied = sample(copy, true)?;
    Ok(sample(original, false)?.starts_with(&copied))
}

pub(super) fn starts_with_mark(file: &KnownFile) -> Result<bool, Fault> {
    Ok(sample(file, true)?.starts_with(BYTE_ORDER_MARK))
}

fn sample(file: &KnownFile, exactly: bool) -> Result<Vec<u8>, Fault> {
    let mut sample = Vec::new();
    let read = unpacked(file.bytes(0, exactly)?)?.take(CHUNK as u64).read_to_end(&mut sample);
    match read.map_err(Fault::from) {
        Ok(_) | Err(Fault::CutOff | Fault::Damaged(_)) => Ok(sample),
        Err(fault) => Err(fault),
    }
}

/// A hash of a file's first record, if it has one. Unlike its first bytes, which may be a header,
/// this differs between most files.
pub(in crate::read) fn opening<D: Decoder>(
    file: &KnownFile,
    contents: Contents,
    decoder: D,
    limit: usize,
) -> Result<Option<u64>, Fault> {
    let mut scan = Scan::from_top(file, true, decoder, limit)?;
    loop {
        let before = scan.position.offset;
        let text = match scan.next() {
            Ok(Next::Nothing) => continue,
            Ok(Next::Pending) if scan.finish(contents) => continue,
            Ok(Next::Pending | Next::End) | Err(Fault::CutOff) => return Ok(None),
            Ok(Next::Bad { text, .. }) => text.into_bytes(),
            Ok(Next::Record(_) | Next::Doubt { .. }) => {
                let consumed = scan.input.consumed();
                consumed[consumed.len() - (scan.position.offset - before) as usize..].to_vec()
            }
            // Its split will say what is wrong with it.
            Err(Fault::Format(_) | Fault::Damaged(_)) => return Ok(Some(file.fingerprint)),
            Err(fault) => return Err(fault),
        };
        return Ok(Some(xxh3_64(unended(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text)))));
    }
}

/// The length of the text that a file had as `earlier`, and the last byte of that text.
pub(super) fn end_of(earlier: &KnownFile, file: &KnownFile) -> Result<(u64, Option<u8>), Fault> {
    let mut bytes = Vec::new();
    if earlier.seekable {
        let mut text = FileText::open(file, earlier.length.saturating_sub(1), true)?;
        text.catch_up(u64::MAX)?;
        text.append(earlier.length.min(1) as usize, &mut bytes)?;
        return Ok((earlier.length, bytes.pop()));
    }
    let earlier = KnownFile { path: file.path.clone(), ..earlier.clone() };
    let (mut text, mut length, mut last) = (FileText::open(&earlier, 0, true)?, 0, None);
    loop {
        bytes.clear();
        text.append(CHUNK, &mut bytes)?;
        (length, last) = (length + bytes.len() as u64, bytes.last().copied().or(last));
        if bytes.len() < CHUNK {
            return Ok((length, last));
        }
    }
}
