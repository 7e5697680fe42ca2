//! Recognises a file by its contents, or an object on S3 by its version, and reads it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::text::{Storage, Utf16};
use crate::store::{Changed, s3};

/// How much of each end of a file goes into its fingerprint.
const END: u64 = 4096;

/// What a stream from S3 holds, with the request that it has made ahead.
const S3_BUFFERS: u64 = 2 << 20;

/// A file as a discovery round found it. It may have grown since, but must not have changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownFile {
    /// Where it was.
    pub path: PathBuf,
    /// Its size in bytes.
    pub length: u64,
    /// A hash of the first and last bytes. Unlike an inode or a date, it survives a copy.
    pub fingerprint: u64,
    /// Whether offsets in the text are offsets in the file. Not so for UTF-16, or if compressed.
    pub seekable: bool,
    /// Whether offsets count a byte order mark that decoding drops. That is so for a file that
    /// was plain when it was first read, and has been compressed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_mark: bool,
    /// Its byte order, if the user has said that it is UTF-16. A byte order mark overrides this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utf16: Option<Utf16>,
    /// The length of its text, if it is compressed and has been measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpacked: Option<u64>,
    /// Set for an object on S3, whose URL is the path. It stands in for the fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl KnownFile {
    /// The first `length` bytes of `file`, which is at `path`.
    pub fn examine(
        file: &mut File,
        path: &Path,
        length: u64,
        utf16: Option<Utf16>,
    ) -> io::Result<Self> {
        let ends = both_ends(file, length)?;
        Ok(Self {
            path: path.to_owned(),
            length,
            fingerprint: xxh3_64(&ends),
            seekable: Storage::of(&ends) == Storage::Utf8 && utf16.is_none(),
            counts_mark: false,
            utf16,
            unpacked: None,
            version: None,
        })
    }

    /// An object of which nothing has been read yet.
    pub fn on_s3(url: PathBuf, length: u64, version: String, utf16: Option<Utf16>) -> Self {
        Self {
            fingerprint: xxh3_64(format!("{}{version}", url.display()).as_bytes()),
            path: url,
            length,
            seekable: false,
            counts_mark: false,
            utf16,
            unpacked: None,
            version: Some(version),
        }
    }

    pub(crate) fn is_on_s3(&self) -> bool {
        self.version.is_some()
    }

    /// The offset at which its text ends, if that is known.
    pub fn text_length(&self) -> Option<u64> {
        if self.seekable { Some(self.length) } else { self.unpacked }
    }

    pub(crate) fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub(crate) fn has_same_bytes(&self, other: &Self) -> bool {
        (self.length, self.fingerprint) == (other.length, other.fingerprint)
    }

    /// Whether `file` begins with the bytes that this one had.
    pub fn is_start_of(&self, file: &mut File) -> io::Result<bool> {
        Ok(xxh3_64(&both_ends(file, self.length)?) == self.fingerprint)
    }

    /// The same for bytes that can only be read in order. `None` if there are too few.
    pub fn is_start_of_stream(&self, mut bytes: impl Read) -> io::Result<Option<bool>> {
        let each = self.length.min(END);
        let mut first = Vec::new();
        bytes.by_ref().take(each).read_to_end(&mut first)?;
        let between = self.length.saturating_sub(2 * each);
        io::copy(&mut bytes.by_ref().take(between), &mut io::sink())?;
        // In a short file the two ends overlap.
        let (mut last, wanted) = (first.clone(), self.length - each - between);
        bytes.take(wanted).read_to_end(&mut last)?;
        if (last.len() as u64) < each + wanted {
            return Ok(None);
        }
        first.extend_from_slice(&last[wanted as usize..]);
        Ok(Some(xxh3_64(&first) == self.fingerprint))
    }

    /// Opens it, unless it is no longer what was read up to `offset`.
    pub fn open(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        self.verify(&mut file, offset)?;
        Ok(file)
    }

    /// Fails if `file` is no longer what was read up to `offset`. It moves the file's cursor.
    pub fn verify(&self, file: &mut File, offset: u64) -> io::Result<()> {
        let now = file.metadata()?.len();
        let before = if self.seekable { self.length.max(offset) } else { self.length };
        if now < before {
            Err(Changed::because(format!("it had {before} bytes and now has {now}")))
        } else if !self.is_start_of(file)? {
            Err(Changed::because("it has other contents than when the job found it"))
        } else {
            Ok(())
        }
    }

    /// Its bytes from `offset` on. With `exactly`, those that it has gained since are left out.
    pub fn bytes(&self, offset: u64, exactly: bool) -> io::Result<Box<dyn Read + Send>> {
        if let Some(version) = &self.version {
            return s3::stream(&self.path, version, offset..self.length);
        }
        let file = self.open(0)?;
        let end = if exactly { self.length } else { u64::MAX };
        // Any number of decoders can be kept, since none holds a descriptor.
        let open = self.seekable.then_some(file);
        Ok(Box::new(KnownBytes { known: self.clone(), open, offset, end }))
    }

    /// About what a stream of its [`bytes`](Self::bytes) holds.
    pub fn stream_memory(&self) -> u64 {
        if self.is_on_s3() { self.length.min(S3_BUFFERS) } else { 0 }
    }

    /// A range of its bytes. One that goes beyond its length fails before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.end > self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if range.is_empty() {
            return Ok(Vec::new());
        } else if let Some(version) = &self.version {
            return s3::read(&self.path, version, range);
        }
        let (mut file, length) = (File::open(&self.path)?, range.end - range.start);
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        file.by_ref().take(length).read_to_end(&mut bytes)?;
        self.verify(&mut file, 0)?;
        Ok(bytes)
    }
}

/// Reads a known file, and fails if another file has taken its place.
struct KnownBytes {
    known: KnownFile,
    open: Option<File>,
    offset: u64,
    end: u64,
}

impl Read for KnownBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.end.saturating_sub(self.offset);
        if left == 0 {
            return Ok(0);
        }
        let file = match &mut self.open {
            Some(file) => file,
            None => &mut File::open(&self.known.path)?,
        };
        file.seek(SeekFrom::Start(self.offset))?;
        let bytes = file.take(left).read(buffer)?;
        // Verify after the read, since a log may be truncated and refilled just before it.
        self.known.verify(file, 0)?;
        self.offset += bytes as u64;
        Ok(bytes)
    }
}

fn both_ends(file: &mut File, length: u64) -> io::Result<Vec<u8>> {
    let each = length.min(END);
    let mut bytes = Vec::with_capacity(2 * each as usize);
    for offset in [0, length - each] {
        file.seek(SeekFrom::Start(offset))?;
        file.by_ref().take(each).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
