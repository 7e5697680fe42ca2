//! The files that hold segments and pages, wherever their bytes are.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::spill::{OpenFile, SpillFile};
use crate::{Error, Result, Spill};

const COPY_BYTES: u64 = 1 << 20;

/// Bytes that can be read at any offset, by many threads at once.
pub trait Source: Send + Sync {
    /// Fills `into`, or fails with `UnexpectedEof`.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// What messages call it.
    fn name(&self) -> &Path;

    /// Whether a read is too slow to look a key up with.
    fn is_remote(&self) -> bool {
        false
    }
}

impl Source for Vec<u8> {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), into)
    }

    fn name(&self) -> &Path {
        "(in memory)".as_ref()
    }
}

/// An open file. It stays readable after it has been deleted.
pub struct LocalFile {
    /// None while it is being dropped.
    file: Option<File>,
    pub(crate) path: PathBuf,
    _counted: OpenFile,
}

impl LocalFile {
    /// `file` was opened at `path`.
    pub fn new(file: File, path: PathBuf) -> Self {
        Self { file: Some(file), path, _counted: OpenFile::count() }
    }

    pub(crate) fn file(&self) -> &File {
        self.file.as_ref().expect("it is open")
    }
}

/// Closing a large file that has been deleted frees its blocks, which can take a second.
impl Drop for LocalFile {
    fn drop(&mut self) {
        let is_slow = |file: &mut File| {
            file.metadata().is_ok_and(|it| it.len() >= COPY_BYTES) && !self.path.exists()
        };
        if let Some(file) = self.file.take_if(is_slow) {
            // If no thread can be started, it is closed here.
            let _ = std::thread::Builder::new().name("chainring-close".into()).spawn(|| drop(file));
        }
    }
}

impl Source for LocalFile {
    #[cfg(unix)]
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self.file(), into, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let read = std::os::windows::fs::FileExt::seek_read(self.file(), into, offset)?;
        if read == into.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn name(&self) -> &Path {
        &self.path
    }
}

/// What a checkpoint records of a [`DataFile`]. These names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    /// A random number that all copies of the file share.
    pub id: u64,
    /// Its length.
    pub bytes: u64,
    /// XXH3-64 of all of it.
    pub checksum: u64,
}

/// A file that is appended to until it is sealed, and never changes after that.
///
/// It lies in memory while it is small, then in the spill folder, and after a restore perhaps in a
/// checkpoint. A spilled one is deleted when it is dropped.
pub struct DataFile {
    id: u64,
    contents: RwLock<Contents>,
    is_retired: AtomicBool,
    /// The bytes of its pages that are known to have been replaced.
    dead: AtomicU64,
}

struct Contents {
    body: Body,
    len: u64,
    phase: Phase,
}

enum Body {
    Memory(Vec<u8>),
    Spilled(SpillFile),
    Stored { source: Arc<dyn Source>, offset: u64 },
}

enum Phase {
    Open { hasher: Box<Xxh3>, spill: Arc<Spill> },
    Sealed { checksum: u64 },
}

pub(crate) fn new_id() -> u64 {
    // Each half has some fixed bits.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}

impl Body {
    fn source(&self) -> (&dyn Source, u64) {
        match self {
            Self::Memory(bytes) => (bytes, 0),
            Self::Spilled(spilled) => (&spilled.file, 0),
            Self::Stored { source, offset } => (&**source, *offset),
        }
    }
}

impl DataFile {
    /// An empty one.
    pub fn create(spill: &Arc<Spill>) -> Arc<Self> {
        Self::create_as(new_id(), spill)
    }

    pub(crate) fn create_as(id: u64, spill: &Arc<Spill>) -> Arc<Self> {
        let phase = Phase::Open { hasher: Box::default(), spill: spill.clone() };
        Self::new(id, Contents { body: Body::Memory(Vec::new()), len: 0, phase })
    }

    /// One that lies in `source`, from `offset` on.
    pub fn stored(descriptor: Descriptor, source: Arc<dyn Source>, offset: u64) -> Arc<Self> {
        let Descriptor { id, bytes: len, checksum } = descriptor;
        let (body, phase) = (Body::Stored { source, offset }, Phase::Sealed { checksum });
        Self::new(id, Contents { body, len, phase })
    }

    fn new(id: u64, contents: Contents) -> Arc<Self> {
        Arc::new(Self {
            id,
            contents: RwLock::new(contents),
            is_retired: false.into(),
            dead: 0.into(),
        })
    }

    /// See [`Descriptor::id`].
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its length so far.
    pub fn bytes(&self) -> u64 {
        self.contents.read().len
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.contents.read().body, Body::Memory(_))
    }

    /// Adds bytes at the end and gives their offset, unless it is sealed.
    pub(crate) fn append(&self, bytes: &[u8]) -> Result<Option<u64>> {
        crate::pulse::beat();
        let Contents { body, len, phase } = &mut *self.contents.write();
        let Phase::Open { hasher, spill } = phase else { return Ok(None) };
        match body {
            Body::Memory(held) if held.len() + bytes.len() <= spill.small_file_bytes() => {
                held.extend_from_slice(bytes);
            }
            Body::Memory(held) => {
                let mut file = spill.create(self.id, held.len() + bytes.len())?;
                file.append(held).and_then(|()| file.append(bytes))?;
                *body = Body::Spilled(file);
            }
            Body::Spilled(file) => file.append(bytes)?,
            Body::Stored { .. } => unreachable!("a stored file is sealed"),
        }
        hasher.update(bytes);
        *len += bytes.len() as u64;
        Ok(Some(*len - bytes.len() as u64))
    }

    /// Ends its growth, unless that has ended, and describes it.
    pub fn seal(&self) -> Descriptor {
        let Contents { body, len, phase } = &mut *self.contents.write();
        let checksum = match phase {
            Phase::Open { hasher, .. } => hasher.digest(),
            Phase::Sealed { checksum } => *checksum,
        };
        *phase = Phase::Sealed { checksum };
        if let Body::Memory(held) = body {
            held.shrink_to_fit();
        }
        Descriptor { id: self.id, bytes: *len, checksum }
    }

    /// Replaces `into` with `len` bytes from `offset`. The caller checks them.
    pub(crate) fn read(&self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result {
        crate::pulse::beat();
        let contents = self.contents.read();
        let (source, start) = contents.body.source();
        let read = if offset.saturating_add(len as u64) <= contents.len {
            into.resize(len, 0);
            source.read_at(start + offset, into)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        };
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::Damaged { file: source.name().into(), reason: "it is cut short".into() }
            }
            _ => Error::io("read", source.name())(cause),
        })
    }

    /// Seals it and gives `take` all of it, piece by piece. Damage is found after the last.
    pub fn copy<E: From<Error>>(
        &self,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Descriptor { bytes, checksum, .. } = self.seal();
        let (mut piece, mut hasher) = (Vec::new(), Xxh3::new());
        for offset in (0..bytes).step_by(COPY_BYTES as usize) {
            self.read(offset, COPY_BYTES.min(bytes - offset) as usize, &mut piece)?;
            hasher.update(&piece);
            take(&piece)?;
        }
        if hasher.digest() == checksum { Ok(()) } else { Err(self.fails_checksum(0).into()) }
    }

    /// See [`Source::is_remote`].
    pub fn is_remote(&self) -> bool {
        self.contents.read().body.source().0.is_remote()
    }

    /// Itself, or a copy in the spill folder if it is remote.
    pub fn localised(self: Arc<Self>, spill: &Arc<Spill>) -> Result<Arc<Self>> {
        if !self.is_remote() {
            return Ok(self);
        }
        let copy = Self::create_as(self.id, spill);
        self.copy(|piece| copy.append(piece).map(drop))?;
        copy.seal();
        Ok(copy)
    }

    /// Marks a file of pages that is to go. Whoever writes a reference to one of its pages moves
    /// that first.
    pub(crate) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    /// Counts a page that has been replaced, and retires the file once such are two fifths of it.
    pub(crate) fn note_dead(&self, bytes: u64) {
        if self.dead.fetch_add(bytes, Relaxed) + bytes > self.bytes().max(1 << 20) * 2 / 5 {
            self.retire();
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    #[cold]
    pub(crate) fn fails_checksum(&self, offset: u64) -> Error {
        let at = self.contents.read().body.source().1 + offset;
        self.damaged(format_args!("the part at byte {at} fails its checksum"))
    }

    #[cold]
    pub(crate) fn damaged(&self, reason: impl Display) -> Error {
        let file = self.contents.read().body.source().0.name().into();
        Error::Damaged { file, reason: reason.to_string() }
    }
}

impl fmt::Debug for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataFile({:016x})", self.id)
    }
}
