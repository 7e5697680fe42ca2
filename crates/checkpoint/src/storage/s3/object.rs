//! Reads objects by range.
//!
//! A request takes tens of milliseconds whatever its size. So reads that follow one another get
//! ever larger chunks, and a copy has the next chunks fetched ahead of it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use chainring_store::Source;
use parking_lot::Mutex;

use super::S3Url;
use super::bucket::Bucket;
use super::request::Request;
use crate::Error;

const SMALLEST_CHUNK: u64 = 64 << 10;

/// A read of this size is taken for part of a copy.
pub const LARGEST_CHUNK: u64 = 1 << 20;

const CHUNKS_AHEAD: u64 = 3;
const CACHE_BYTES: u64 = 24 << 20;

/// The chunks that were last used, of all the objects of one snapshot. The latest is at the back.
#[derive(Clone, Default)]
pub struct Cache(Arc<Mutex<VecDeque<Arc<Chunk>>>>);

struct Chunk {
    url: S3Url,
    range: Range<u64>,
    fetch: Mutex<Fetch>,
}

#[derive(Default)]
struct Fetch {
    /// Set by a fetch ahead.
    request: Option<Request<Bytes>>,
    bytes: Option<Bytes>,
}

/// An object that is read as it is needed.
pub struct Object {
    bucket: Bucket,
    url: S3Url,
    name: PathBuf,
    len: u64,
    cache: Cache,
}

impl Object {
    pub fn new(bucket: &Bucket, url: S3Url, len: u64, cache: &Cache) -> Self {
        Self { bucket: bucket.clone(), name: url.to_path(), url, len, cache: cache.clone() }
    }

    /// The chunk that has the byte at `offset`, for a read of `wanted` bytes in all.
    fn chunk_at(&self, offset: u64, wanted: u64) -> Arc<Chunk> {
        let chunks = &mut *self.cache.0.lock();
        let find = |chunks: &VecDeque<Arc<Chunk>>, at: u64| {
            chunks.iter().rposition(|it| it.range.contains(&at) && it.url == self.url)
        };
        let before = |chunks: &_, at: u64| find(chunks, at.checked_sub(1)?);
        let chunk = find(chunks, offset).and_then(|at| chunks.remove(at)).unwrap_or_else(|| {
            let grown = before(chunks, offset).map_or(SMALLEST_CHUNK, |at| 2 * chunks[at].len());
            self.new_chunk(offset, grown.max(wanted))
        });
        if let Some(passed) = before(chunks, chunk.range.start).filter(|_| wanted >= LARGEST_CHUNK)
        {
            chunks.remove(passed);
            let starts = (0..CHUNKS_AHEAD).map(|nth| chunk.range.end + nth * LARGEST_CHUNK);
            for start in starts.filter(|start| *start < self.len) {
                if find(chunks, start).is_none() {
                    let ahead = self.new_chunk(start, LARGEST_CHUNK);
                    ahead.fetch.lock().request = Some(self.request(&ahead));
                    chunks.push_back(ahead);
                }
            }
        }
        chunks.push_back(chunk.clone());
        while chunks.iter().map(|it| it.len().max(SMALLEST_CHUNK)).sum::<u64>() > CACHE_BYTES {
            chunks.pop_front();
        }
        chunk
    }

    fn new_chunk(&self, start: u64, len: u64) -> Arc<Chunk> {
        let range = start..self.len.min(start + len.min(LARGEST_CHUNK));
        Arc::new(Chunk { url: self.url.clone(), range, fetch: Mutex::default() })
    }

    fn request(&self, chunk: &Chunk) -> Request<Bytes> {
        self.bucket.get_range(&self.url, chunk.range.clone())
    }

    /// A fetch ahead may have failed long ago, so only the failure of a fresh one counts.
    fn bytes_of(&self, chunk: &Chunk) -> io::Result<Bytes> {
        let Fetch { request, bytes } = &mut *chunk.fetch.lock();
        let fetched = bytes.take().or_else(|| request.take()?.wait().ok());
        match fetched.map_or_else(|| self.request(chunk).wait(), Ok) {
            Ok(fetched) if fetched.len() as u64 == chunk.len() => Ok(bytes.insert(fetched).clone()),
            Ok(_) => Err(ErrorKind::UnexpectedEof.into()),
            Err(Error::Io { cause, .. }) if cause.kind() != ErrorKind::NotFound => Err(cause),
            Err(Error::Io { .. }) => Err(io::Error::new(
                ErrorKind::NotFound,
                "it has been deleted since it was opened, perhaps by a job that runs there",
            )),
            Err(other) => Err(io::Error::other(other)),
        }
    }
}

impl Chunk {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Source for Object {
    fn read_at(&self, mut offset: u64, mut into: &mut [u8]) -> io::Result<()> {
        let wanted = into.len() as u64;
        if offset.saturating_add(wanted) > self.len {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        while !into.is_empty() {
            let chunk = self.chunk_at(offset, wanted);
            let bytes = self.bytes_of(&chunk)?;
            let taken =
                io::Write::write(&mut into, &bytes[(offset - chunk.range.start) as usize..]);
            offset += taken? as u64;
        }
        Ok(())
    }

    fn name(&self) -> &Path {
        &self.name
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// A small object, all of which is in memory.
pub struct Loaded {
    pub name: PathBuf,
    pub bytes: Bytes,
}

impl Source for Loaded {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.bytes.get(offset as usize..).unwrap_or_default(), into)
    }

    fn name(&self) -> &Path {
        &self.name
    }
}
