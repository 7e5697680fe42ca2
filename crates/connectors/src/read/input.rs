//! A buffer that slides over the text of a file or a pipe.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use super::Rest;
use super::fault::Fault;
use super::known::KnownFile;
use super::pipe::Pipe;
use super::text::{BYTE_ORDER_MARK, DECODER_BUFFERS, Storage, as_utf8, decoder_size};

pub(super) const CHUNK: usize = 64 << 10;

pub(super) struct Input {
    supply: InputSource,
    buffer: Vec<u8>,
    /// How many of the buffer's bytes are consumed.
    consumed: usize,
    rest: Rest,
    /// An error to report once the buffered bytes, which are good, have been used.
    fault: Option<Fault>,
}

enum InputSource {
    File(FileText),
    Pipe(Pipe),
}

/// The text of a file, from some offset on.
pub(super) struct FileText {
    text: Box<dyn Read + Send>,
    /// Bytes of text to decode and discard first, because the file is not seekable.
    behind: u64,
    /// Bytes that must still come. If they do not, the file has been truncated.
    owed: u64,
    /// What comes after `text`.
    then: Result<Rest, Fault>,
    pub decoding: Decoding,
}

/// How a file's bytes are decoded into text.
#[derive(Clone, Default)]
pub(super) struct Decoding {
    pub is_packed: bool,
    /// The memory that it takes.
    pub size: u64,
    /// How many of the file's bytes are certain to have been decoded.
    done: Arc<AtomicU64>,
}

impl FileText {
    /// Text that was decoded earlier.
    pub fn replay(
        text: impl Read + Send + 'static,
        then: Result<Rest, Fault>,
        of: &Decoding,
    ) -> Self {
        let decoding = Decoding { size: 0, ..of.clone() };
        Self { text: Box::new(text), behind: 0, owed: 0, then, decoding }
    }

    /// See [`Input::file`].
    pub fn open(file: &KnownFile, offset: u64, exactly: bool) -> Result<Self, Fault> {
        let then = Ok(if exactly { Rest::Awaited } else { Rest::Ended });
        let (mut behind, mut owed, mut decoding) = (0, 0, Decoding::default());
        let text: Box<dyn Read + Send> = if !file.seekable {
            let bytes =
                Counted { bytes: file.bytes(0, exactly)?, read: 0, done: decoding.done.clone() };
            let mut bytes = BufReader::with_capacity(CHUNK, bytes);
            let start = bytes.fill_buf()?;
            (decoding.is_packed, decoding.size) =
                (Storage::of(start).is_packed(), decoder_size(start));
            decoding.size += file.stream_memory();
            // Half a UTF-16 unit would be decoded as a stray character, though it may be a quote.
            let is_unmarked = file.utf16.is_some()
                && Storage::of(start) == Storage::Utf8
                && !start.starts_with(BYTE_ORDER_MARK);
            let is_in_units = exactly && (Storage::of(start) == Storage::Utf16 || is_unmarked);
            let bytes = bytes.take(if is_in_units { file.length & !1 } else { u64::MAX });
            behind = offset;
            let mark = if file.counts_mark { BYTE_ORDER_MARK } else { &[] };
            Box::new(mark.chain(as_utf8(bytes, file.utf16)?))
        } else if exactly || file.is_on_s3() {
            Box::new(BufReader::with_capacity(CHUNK, file.bytes(offset, true)?))
        } else {
            let mut text = file.open(offset)?;
            text.seek(SeekFrom::Start(offset))?;
            owed = file.length.saturating_sub(offset);
            Box::new(text)
        };
        Ok(Self { text, behind, owed, then, decoding })
    }

    /// Skips at most `most` bytes of the text before the start offset. Returns whether it has
    /// reached that.
    pub fn catch_up(&mut self, most: u64) -> Result<bool, Fault> {
        let wanted = most.min(self.behind);
        if wanted > 0 && io::copy(&mut self.text.by_ref().take(wanted), &mut io::sink())? < wanted {
            return Err(shortened());
        }
        self.behind -= wanted;
        Ok(self.behind == 0)
    }

    /// Appends up to `wanted` bytes, also if it fails, and tells what comes after them.
    pub fn append(&mut self, wanted: usize, buffer: &mut Vec<u8>) -> Result<Rest, Fault> {
        buffer.reserve_exact(wanted);
        let got = self.text.by_ref().take(wanted as u64).read_to_end(buffer)?;
        self.owed = self.owed.saturating_sub(got as u64);
        match self.owed {
            _ if got == wanted => Ok(Rest::Ready),
            0 => self.then.clone(),
            _ => Err(shortened()),
        }
    }
}

impl Input {
    /// The text from `offset` on, once it has [caught up](Self::catch_up). With `exactly`, it stops
    /// at the file's known length, and reports that more may follow.
    pub fn file(file: &KnownFile, offset: u64, exactly: bool) -> Result<Self, Fault> {
        FileText::open(file, offset, exactly).map(Self::of)
    }

    pub fn of(text: FileText) -> Self {
        Self::new(InputSource::File(text), Rest::Ready)
    }

    pub fn pipe(pipe: Pipe) -> Self {
        Self::new(InputSource::Pipe(pipe), Rest::Awaited)
    }

    fn new(supply: InputSource, rest: Rest) -> Self {
        Self { supply, buffer: Vec::new(), consumed: 0, rest, fault: None }
    }

    /// See [`FileText::catch_up`].
    pub fn catch_up(&mut self, most: u64) -> Result<bool, Fault> {
        match &mut self.supply {
            InputSource::File(text) => text.catch_up(most),
            InputSource::Pipe(_) => Ok(true),
        }
    }

    pub fn wake_with(&self, waker: &Waker) {
        if let InputSource::Pipe(pipe) = &self.supply {
            pipe.wake_with(waker);
        }
    }

    fn decoding(&self) -> Option<&Decoding> {
        match &self.supply {
            InputSource::File(text) => Some(&text.decoding),
            InputSource::Pipe(_) => None,
        }
    }

    pub fn is_packed(&self) -> bool {
        self.decoding().is_some_and(|decoding| decoding.is_packed)
    }

    /// The memory that its decoder takes.
    pub fn decoder_size(&self) -> u64 {
        self.decoding().map_or(0, |decoding| decoding.size)
    }

    /// About the memory that it takes at `offset`. A decoder touches no more of its window than
    /// it has decoded.
    pub fn memory(&self, offset: u64) -> u64 {
        self.buffer.capacity() as u64 + self.decoder_size().min(DECODER_BUFFERS + offset)
    }

    /// How many bytes of a compressed file are certain to have been unpacked.
    pub fn bytes_unpacked(&self) -> u64 {
        self.decoding().map_or(0, |decoding| decoding.done.load(Relaxed))
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// What has been consumed since the last refill.
    pub fn consumed(&self) -> &[u8] {
        &self.buffer[..self.consumed]
    }

    #[inline]
    pub fn rest(&self) -> Rest {
        self.rest
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Stops awaiting more.
    pub fn end_here(&mut self) {
        self.rest = Rest::Ended;
    }

    /// Gets more text, or learns what comes in its place. `false` if there is nothing new yet.
    pub fn refill(&mut self) -> Result<bool, Fault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let before = (self.buffer.len(), self.rest);
        if self.buffer.len() < CHUNK {
            self.buffer.shrink_to(32 * CHUNK);
        }
        let rest = match &mut self.supply {
            InputSource::File(_) if self.rest == Rest::Awaited => return Ok(false),
            // Growing steps keep a long record from being scanned too many times.
            InputSource::File(text) => {
                text.append(CHUNK.max(self.buffer.len() / 4), &mut self.buffer)
            }
            InputSource::Pipe(pipe) => match pipe.drain(&mut self.buffer) {
                Ok(has_ended) => Ok(if has_ended { Rest::Ended } else { Rest::Awaited }),
                Err(error) => Err(error.into()),
            },
        };
        (self.rest, self.fault) = match rest {
            Ok(rest) => (rest, None),
            Err(fault) => (Rest::Awaited, Some(fault)),
        };
        Ok(self.fault.is_some() || (self.buffer.len(), self.rest) != before)
    }
}

fn shortened() -> Fault {
    Fault::Unavailable("it has become shorter since the job found it".to_owned())
}

/// Counts the bytes that a decompressor has used. It reads again only after using all earlier
/// bytes.
struct Counted<R> {
    bytes: R,
    read: u64,
    done: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.done.store(self.read, Relaxed);
        self.bytes.read(buffer).inspect(|&bytes| self.read += bytes as u64)
    }
}
