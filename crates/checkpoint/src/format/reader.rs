use std::fmt::{self, Display};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::layout::{self, FORMAT_VERSION, PREAMBLE_BYTES, RecordHead, TRAILER_BYTES};
use super::{BUFFER_BYTES, Metadata, Part};
use crate::{Draft, Error};

/// A complete snapshot whose metadata is read and checked. Its state is checked as it is read.
///
/// It holds its file open, so it stays readable after the checkpoint is discarded.
#[derive(Clone)]
pub struct Snapshot {
    bytes: Arc<Mutex<dyn Bytes>>,
    location: Location,
    metadata: Arc<Metadata>,
    metadata_offset: u64,
}

trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

/// Where a snapshot is stored, for error messages.
#[derive(Debug, Clone, Default)]
pub(crate) struct Location {
    /// `None` in memory.
    pub file: Option<PathBuf>,
    /// What the user can do if it is damaged.
    pub advice: Option<String>,
}

impl Location {
    fn name(&self) -> PathBuf {
        self.file.clone().unwrap_or_else(|| "(snapshot in memory)".into())
    }

    pub fn damaged(&self, reason: impl Display) -> Error {
        Error::Damaged {
            file: self.name(),
            reason: reason.to_string(),
            advice: self.advice.clone(),
        }
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T, Error> {
        result.map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => self.damaged(cause),
            io::ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            _ => Error::io("read", &self.name())(cause),
        })
    }
}

impl Snapshot {
    pub(crate) fn read(
        mut bytes: impl Read + Seek + Send + 'static,
        location: Location,
    ) -> Result<Self, Error> {
        match location.checked(read_version(&mut bytes))? {
            ..=FORMAT_VERSION => {}
            version => return Err(Error::NewerFormat { file: location.name(), version }),
        }
        let (metadata, metadata_offset) = location.checked(read_metadata(&mut bytes))?;
        Ok(Self {
            bytes: Arc::new(Mutex::new(bytes)),
            location,
            metadata: metadata.into(),
            metadata_offset,
        })
    }

    /// Its header and its list of operators.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its folder, unless it is in memory.
    pub fn folder(&self) -> Option<&Path> {
        self.location.file.as_deref()?.parent()
    }

    /// Reads all of it and checks every checksum.
    pub fn verify(&self) -> Result<(), Error> {
        self.scan(|_, _, _| Ok(()))
    }

    /// Hands over each record in the order written, with its stored operator's index and subtask.
    pub(crate) fn scan(
        &self,
        mut visit: impl FnMut(usize, u32, Part) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.reading_from(PREAMBLE_BYTES, |input| {
            let mut offset = PREAMBLE_BYTES;
            while offset < self.metadata_offset {
                let (head, payload) =
                    self.location.checked(self.read_record(input, &mut offset))?;
                visit(head.operator as usize, head.subtask, head.with_payload(payload))?;
            }
            Ok(())
        })
    }

    /// Copies it byte for byte, so the copy has the same identity.
    pub(crate) fn copy_into(&self, mut draft: Box<dyn Draft>) -> Result<Snapshot, Error> {
        self.verify()?;
        self.reading_from(0, |input| {
            loop {
                let chunk = self.location.checked(input.fill_buf())?;
                let len = chunk.len();
                if len == 0 {
                    return Ok(());
                }
                draft.append(chunk)?;
                input.consume(len);
            }
        })?;
        draft.publish()
    }

    fn reading_from(
        &self,
        offset: u64,
        read: impl FnOnce(&mut dyn BufRead) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Every reader seeks first, so a lock that a panic has poisoned is safe to use.
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        self.location.checked(bytes.seek(SeekFrom::Start(offset)))?;
        read(&mut BufReader::with_capacity(BUFFER_BYTES, &mut *bytes))
    }

    fn read_record(
        &self,
        input: &mut dyn Read,
        offset: &mut u64,
    ) -> io::Result<(RecordHead, Vec<u8>)> {
        let start = *offset;
        let bad = |what| invalid(format!("the record at byte {start} {what}"));
        let head_bytes: [u8; RecordHead::BYTES] = read_array(input)?;
        let head = RecordHead::parse(&head_bytes).ok_or_else(|| bad("is of no known kind"))?;
        *offset = head.len.saturating_add(start + (RecordHead::BYTES + size_of::<u64>()) as u64);
        if *offset > self.metadata_offset {
            return Err(bad("runs past the end"));
        }
        let mut payload = vec![0; head.len as usize];
        input.read_exact(&mut payload)?;
        if read_u64(input)? != layout::checksum(start, &[&head_bytes, &payload]) {
            return Err(bad("fails its checksum"));
        }
        match self.metadata.operators.get(head.operator as usize) {
            Some(operator) if operator.has_place_for(&head) => Ok((head, payload)),
            _ => Err(bad("belongs to no subtask or key group")),
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot {} at {:?}", self.metadata.header.id, self.location.name())
    }
}

fn read_version(input: &mut dyn Bytes) -> io::Result<u32> {
    input.rewind()?;
    let preamble: [u8; PREAMBLE_BYTES as usize] = read_array(input)?;
    let version = u32::from_le_bytes(read_array(&mut &preamble[layout::MAGIC.len()..])?);
    if version == 0 || layout::preamble(version) != preamble {
        return Err(invalid("it does not start like a chainring snapshot"));
    }
    Ok(version)
}

fn read_metadata(input: &mut dyn Bytes) -> io::Result<(Metadata, u64)> {
    let end = input.seek(SeekFrom::End(-(TRAILER_BYTES as i64)))?;
    let (offset, checksum) = (read_u64(input)?, read_u64(input)?);
    if !(PREAMBLE_BYTES..end).contains(&offset) {
        return Err(invalid("its end is cut off or overwritten"));
    }
    input.seek(SeekFrom::Start(offset))?;
    let mut json = Vec::new();
    input.take(end - offset).read_to_end(&mut json)?;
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
