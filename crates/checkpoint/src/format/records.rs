//! Writes and reads the pieces of a snapshot file, without regard to what they mean.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicBool;

use chainring_store::{DataFile, Source};

use super::layout::{self, FORMAT_VERSION, PREAMBLE_BYTES, RecordHead, RecordKind, TRAILER_BYTES};
use super::{HeldFiles, Metadata, Snapshot, StoredFile, files};
use crate::{Draft, Error};

/// Large, as each read may be a request to an object store.
const READ_BYTES: usize = 1 << 20;

pub struct RecordWriter {
    pub draft: Box<dyn Draft>,
    offset: u64,
}

impl RecordWriter {
    pub fn new(mut draft: Box<dyn Draft>) -> Result<Self, Error> {
        draft.append(&layout::preamble(FORMAT_VERSION))?;
        Ok(Self { draft, offset: PREAMBLE_BYTES })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.offset += bytes.len() as u64;
        self.draft.append(bytes)
    }

    pub fn record(&mut self, head: RecordHead, payload: &[u8]) -> Result<(), Error> {
        let head = RecordHead { len: payload.len() as u64, ..head }.to_bytes();
        let checksum = layout::checksum(self.offset, &[&head, payload]);
        [&head, payload, &checksum.to_le_bytes()].into_iter().try_for_each(|it| self.append(it))
    }

    /// The record's checksum covers its head alone. The file has its own, and a restore skips it.
    pub fn file(&mut self, file: &DataFile, abandoned: &AtomicBool) -> Result<StoredFile, Error> {
        let descriptor = file.seal();
        let head =
            RecordHead { len: descriptor.bytes, ..RecordHead::new(RecordKind::File, 0) }.to_bytes();
        let checksum = layout::checksum(self.offset, &[&head, &[]]);
        self.append(&head)?;
        let offset = self.offset;
        files::copy(file, abandoned, &mut |piece| self.append(piece))?;
        self.append(&checksum.to_le_bytes())?;
        Ok(StoredFile { file: descriptor, shared: None, offset })
    }

    pub fn publish(mut self, metadata: &Metadata, held: HeldFiles) -> Result<Snapshot, Error> {
        let json = serde_json::to_vec(metadata).expect("metadata has only string keys");
        let (offset, checksum) = (self.offset, layout::checksum(self.offset, &[&json]));
        for piece in [&json[..], &offset.to_le_bytes(), &checksum.to_le_bytes()] {
            self.append(piece)?;
        }
        self.draft.publish(held)
    }
}

/// Reads a source from a position up to `end`.
struct Cursor<'a> {
    source: &'a dyn Source,
    at: u64,
    end: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.end.saturating_sub(self.at).min(into.len() as u64) as usize;
        self.source.read_at(self.at, &mut into[..len])?;
        self.at += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.at = match to {
            SeekFrom::Start(at) => at,
            SeekFrom::Current(by) => self.at.saturating_add_signed(by),
            SeekFrom::End(by) => self.end.saturating_add_signed(by),
        };
        Ok(self.at)
    }
}

pub struct Record {
    pub head: RecordHead,
    /// Where its payload lies.
    pub offset: u64,
    /// Empty for a file.
    pub payload: Vec<u8>,
}

pub struct RecordReader<'a> {
    input: BufReader<Cursor<'a>>,
    offset: u64,
    end: u64,
}

impl<'a> RecordReader<'a> {
    /// `end` is where the metadata begins.
    pub fn new(source: &'a dyn Source, end: u64) -> Self {
        let cursor = Cursor { source, at: PREAMBLE_BYTES, end };
        Self {
            input: BufReader::with_capacity(READ_BYTES.min(end as usize), cursor),
            offset: PREAMBLE_BYTES,
            end,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        let start = self.offset;
        if start == self.end {
            return Ok(None);
        }
        let bad = |what| invalid(format!("the record at byte {start} {what}"));
        let head_bytes: [u8; RecordHead::BYTES] = read_array(&mut self.input)?;
        let head = RecordHead::parse(&head_bytes).ok_or_else(|| bad("is of no known kind"))?;
        let offset = start + RecordHead::BYTES as u64;
        self.offset = head.len.saturating_add(offset + size_of::<u64>() as u64);
        if self.offset > self.end {
            return Err(bad("runs past the end"));
        }
        let mut payload = Vec::new();
        if head.kind == RecordKind::File {
            self.input.seek_relative(head.len as i64)?;
        } else {
            payload.resize(head.len as usize, 0);
            self.input.read_exact(&mut payload)?;
        }
        if read_u64(&mut self.input)? != layout::checksum(start, &[&head_bytes, &payload]) {
            return Err(bad("fails its checksum"));
        }
        Ok(Some(Record { head, offset, payload }))
    }
}

pub fn read_version(source: &dyn Source, len: u64) -> io::Result<u32> {
    let preamble: [u8; PREAMBLE_BYTES as usize] =
        read_array(&mut Cursor { source, at: 0, end: len })?;
    let version = u32::from_le_bytes(read_array(&mut &preamble[layout::MAGIC.len()..])?);
    if version == 0 || layout::preamble(version) != preamble {
        return Err(invalid("it does not start like a chainring snapshot"));
    }
    Ok(version)
}

/// The metadata of a file of this length, and where that begins.
pub fn read_metadata(source: &dyn Source, len: u64) -> io::Result<(Metadata, u64)> {
    let end = len.saturating_sub(TRAILER_BYTES);
    let trailer: [u8; TRAILER_BYTES as usize] =
        read_array(&mut Cursor { source, at: end, end: len })?;
    let (offset, checksum) = (read_u64(&mut &trailer[..8])?, read_u64(&mut &trailer[8..])?);
    // A damaged offset in a large savepoint must not have gigabytes read.
    if !(PREAMBLE_BYTES.max(end.saturating_sub(256 << 20))..end).contains(&offset) {
        return Err(invalid("its end is cut off or overwritten"));
    }
    let mut json = vec![0; (end - offset) as usize];
    source.read_at(offset, &mut json)?;
    if checksum != layout::checksum(offset, &[&json]) {
        return Err(invalid("its metadata fails its checksum"));
    }
    Ok((serde_json::from_slice(&json)?, offset))
}

fn read_array<const N: usize>(input: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_u64(input: &mut dyn Read) -> io::Result<u64> {
    read_array(input).map(u64::from_le_bytes)
}

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}
