//! The rest of a compressed file, recompressed to a temporary file in chunks that allow seeking.
//!
//! Files that cover the same period of event time are read in turns. Keeping a decoder for each
//! would take unbounded memory, and decoding from the top at each turn would take quadratic time.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Weak};

use chainring_chain::memory::{Budget, Holder, Reservation};
use parking_lot::Mutex;

use super::Rest;
use super::fault::Fault;
use super::input::{CHUNK, Decoding, FileText};

/// Spills share a temporary file up to this size. It goes when the last of them does.
const SHARED_FILE_SIZE: u64 = 256 << 20;

/// The temporary file that the next spill goes to.
#[derive(Default)]
pub(super) struct SpillSpace(Weak<Mutex<File>>);

impl SpillSpace {
    fn file(&mut self) -> io::Result<Arc<Mutex<File>>> {
        if let Some(file) = self.0.upgrade()
            && file.lock().metadata()?.len() < SHARED_FILE_SIZE
        {
            return Ok(file);
        }
        let file = Arc::new(Mutex::new(tempfile::tempfile()?));
        self.0 = Arc::downgrade(&file);
        Ok(file)
    }
}

pub(super) struct Spill {
    file: Arc<Mutex<File>>,
    /// The offset in the text at which the first chunk begins.
    start: u64,
    /// Where each is in the file, and its length there. All but the last hold `CHUNK` bytes of text.
    chunks: Arc<Vec<(u64, usize)>>,
    decoding: Decoding,
    state: State,
}

enum State {
    Filling {
        text: FileText,
        _decoder: Reservation,
    },
    /// With what comes after the last chunk.
    Full(Result<Rest, Fault>),
}

impl Spill {
    /// For `text`, which is opened at `start`.
    pub fn new(
        text: FileText,
        start: u64,
        space: &mut SpillSpace,
        budget: &Budget,
    ) -> Result<Self, Fault> {
        let (file, decoding) = (space.file().map_err(cannot_spill)?, text.decoding.clone());
        let state = State::Filling {
            text,
            _decoder: budget.reserve(Holder::Sources, decoding.size as usize),
        };
        Ok(Self { file, start, chunks: Arc::default(), decoding, state })
    }

    /// Its text from `offset` on. Until it has all, each call does about `most` bytes of work.
    pub fn text(&mut self, offset: u64, most: u64) -> Result<Option<FileText>, Fault> {
        self.fill(most)?;
        let State::Full(then) = &self.state else { return Ok(None) };
        let (index, skipped) =
            ((offset - self.start) / CHUNK as u64, (offset - self.start) % CHUNK as u64);
        let mut text = Chunks {
            file: Arc::clone(&self.file),
            chunks: Arc::clone(&self.chunks),
            next: index as usize,
            current: Cursor::default(),
        };
        io::copy(&mut text.by_ref().take(skipped), &mut io::sink())?;
        Ok(Some(FileText::replay(text, then.clone(), &self.decoding)))
    }

    fn fill(&mut self, most: u64) -> Result<(), Fault> {
        let State::Filling { text, .. } = &mut self.state else { return Ok(()) };
        if !text.catch_up(most)? {
            return Ok(());
        }
        for _ in 0..most.div_ceil(CHUNK as u64) {
            let mut chunk = Vec::new();
            let rest = text.append(CHUNK, &mut chunk);
            let place = store(&mut self.file.lock(), &chunk).map_err(cannot_spill)?;
            Arc::make_mut(&mut self.chunks).push(place);
            if !matches!(rest, Ok(Rest::Ready)) {
                self.state = State::Full(rest);
                break;
            }
        }
        Ok(())
    }
}

fn store(file: &mut File, chunk: &[u8]) -> io::Result<(u64, usize)> {
    let packed = zstd::bulk::compress(chunk, 1)?;
    let offset = file.seek(SeekFrom::End(0))?;
    file.write_all(&packed)?;
    Ok((offset, packed.len()))
}

fn cannot_spill(error: io::Error) -> Fault {
    let folder = std::env::temp_dir();
    Fault::System(error.kind(), format!("cannot unpack it into {}: {error}", folder.display()))
}

struct Chunks {
    file: Arc<Mutex<File>>,
    chunks: Arc<Vec<(u64, usize)>>,
    next: usize,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Some(&(offset, length)) = self.chunks.get(self.next)
        {
            let (mut file, mut packed) = (self.file.lock(), vec![0; length]);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut packed)?;
            self.current = Cursor::new(zstd::bulk::decompress(&packed, CHUNK)?);
            self.next += 1;
        }
        self.current.read(buffer)
    }
}
