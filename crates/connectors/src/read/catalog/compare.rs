//! Comparing the contents of files.

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_64;

use crate::read::Decoder;
use crate::read::fault::Fault;
use crate::read::input::{CHUNK, FileText};
use crate::read::known::KnownFile;
use crate::read::scan::{HOLE, Next, Scan, without_line_end};
use crate::read::split::Contents;
use crate::read::text::{BYTE_ORDER_MARK, unpacked};

/// How far into a file to look for the first record of the one that it has replaced.
const RECORD_SAMPLE: u64 = 16 << 20;

/// How a file compares with one that has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    /// It begins with all that the other had, though it may be compressed.
    Extends,
    Shorter,
    Differs,
}

pub(super) fn compare(new: &KnownFile, gone: &KnownFile) -> Result<Comparison, Fault> {
    if new.length >= gone.length && gone.is_start_of(&mut new.open(0)?)? {
        return Ok(Comparison::Extends);
    }
    let is_shorter = new.seekable == gone.seekable && new.length < gone.length;
    let as_stored = if is_shorter { Comparison::Shorter } else { Comparison::Differs };
    if new.seekable {
        return Ok(as_stored);
    }
    let extends = unpacked(new.bytes(0, true)?).and_then(|bytes| gone.is_start_of_stream(bytes));
    match extends.map_err(Fault::from) {
        Ok(Some(true)) => Ok(Comparison::Extends),
        Ok(None) | Err(Fault::CutOff) if gone.seekable => Ok(Comparison::Shorter),
        Ok(_) | Err(Fault::CutOff | Fault::Damaged(_)) => Ok(as_stored),
        Err(fault) => Err(fault),
    }
}

/// How the text of a file compares with what another has by now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    /// It has nothing that the other lacks.
    Within,
    /// It has all of the other, and more.
    Beyond,
    Differs,
}

pub(super) fn overlap(copy: &KnownFile, original: &KnownFile) -> Result<Overlap, Fault> {
    if copy.seekable && original.seekable && copy.is_start_of(&mut original.open(0)?)? {
        return Ok(Overlap::Within);
    } else if copy.seekable && original.seekable {
        return Ok(Overlap::Differs);
    }
    let mut texts = (unpacked(copy.bytes(0, true)?)?, unpacked(original.bytes(0, false)?)?);
    loop {
        let (own, other) = (next_bytes(&mut texts.0, CHUNK)?, next_bytes(&mut texts.1, CHUNK)?);
        if !other.starts_with(&own) {
            return Ok(if own.starts_with(&other) { Overlap::Beyond } else { Overlap::Differs });
        } else if own.len() < CHUNK {
            return Ok(Overlap::Within);
        }
    }
}

pub(super) fn starts_with_mark(file: &KnownFile) -> Result<bool, Fault> {
    Ok(next_bytes(unpacked(file.bytes(0, true)?)?, BYTE_ORDER_MARK.len())? == BYTE_ORDER_MARK)
}

pub(super) fn starts_with_hole(file: &KnownFile) -> bool {
    file.bytes(0, true).is_ok_and(|it| next_bytes(it, HOLE.len()).is_ok_and(|start| start == HOLE))
}

/// The length of a file once it is unpacked, unless it is unfinished or damaged.
pub(super) fn unpacked_length(file: &KnownFile) -> Result<Option<u64>, Fault> {
    match io::copy(&mut unpacked(file.bytes(0, true)?)?, &mut io::sink()).map_err(Fault::from) {
        Err(Fault::CutOff | Fault::Damaged(_)) => Ok(None),
        length => length.map(Some),
    }
}

/// Fewer than `wanted` if the text ends there, is cut off or is damaged.
fn next_bytes(text: impl Read, wanted: usize) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(wanted);
    match text.take(wanted as u64).read_to_end(&mut bytes).map_err(Fault::from) {
        Ok(_) | Err(Fault::CutOff | Fault::Damaged(_)) => Ok(bytes),
        Err(fault) => Err(fault),
    }
}

/// A file's *opening*: the hash of its first record, if it has one. Unlike its first bytes, which
/// may be a header, this differs between most files.
pub(in crate::read) fn opening<D: Decoder>(
    file: &KnownFile,
    contents: Contents,
    decoder: D,
    limit: usize,
) -> Result<Option<u64>, Fault> {
    match next_hash(&mut Scan::from_top(file, true, decoder, limit)?, contents) {
        // Its split will say what is wrong with it.
        Err(Fault::Format(_) | Fault::Damaged(_)) => Ok(Some(file.fingerprint)),
        opening => opening,
    }
}

/// Whether a record with this hash is in the first part of a file.
pub(in crate::read) fn has_record<D: Decoder>(
    file: &KnownFile,
    hash: u64,
    decoder: D,
    limit: usize,
) -> Result<bool, Fault> {
    let mut scan = Scan::from_top(file, true, decoder, limit)?;
    while scan.position.offset < RECORD_SAMPLE {
        let before = scan.position.offset;
        match next_hash(&mut scan, Contents::Whole) {
            Ok(Some(next)) if next == hash => return Ok(true),
            // Stop at an ambiguous record, which the scan does not move past.
            Ok(Some(_)) if scan.position.offset > before || scan.position.mid_line => {}
            Ok(Some(_)) => break,
            Ok(None) | Err(Fault::Format(_) | Fault::Damaged(_)) => break,
            Err(fault) => return Err(fault),
        }
    }
    Ok(false)
}

fn next_hash<D: Decoder>(scan: &mut Scan<D>, contents: Contents) -> Result<Option<u64>, Fault> {
    let hash =
        |text: &[u8]| xxh3_64(without_line_end(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)));
    loop {
        let before = scan.position.offset;
        match scan.next() {
            Ok(Next::Nothing) => {}
            Ok(Next::Pending) if scan.finish(contents) => {}
            Ok(Next::Pending | Next::End) | Err(Fault::CutOff) => return Ok(None),
            Ok(Next::Bad { text, .. }) => return Ok(Some(hash(text.as_bytes()))),
            Ok(Next::Record(_) | Next::OpenChoice { .. }) => {
                let (consumed, bytes) = (scan.input.consumed(), scan.position.offset - before);
                return Ok(Some(hash(&consumed[consumed.len() - bytes as usize..])));
            }
            Err(fault) => return Err(fault),
        }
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
    // If `file` is stored in another way, the earlier one is still beside it.
    let path = if earlier.open(0).is_ok() { &earlier.path } else { &file.path };
    let earlier = KnownFile { path: path.clone(), ..earlier.clone() };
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
