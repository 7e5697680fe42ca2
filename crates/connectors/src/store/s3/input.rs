//! Lists objects, and reads one version of one.

use std::cell::RefCell;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use chainring_chain::{Fallible, Subtask};
use chainring_checkpoint::{Bucket, Error, Request, S3Url};

use super::bucket;
use crate::store::{Changed, Object, Unreachable};

/// A stream's requests double in size between these, since it may be wanted for one record only.
const REQUEST_BYTES: Range<u64> = 128 << 10..1 << 20;

thread_local! {
    /// It is kept here because a file is opened from its split alone, in many places.
    static CANCELLED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Makes reads on this thread sit out a longer outage, and give up when `subtask` is cancelled.
pub fn read_for(subtask: &Subtask) {
    CANCELLED.set(Some(subtask.cancelled.clone()));
}

/// The objects under `folder` whose names there begin with `start`.
pub fn list(folder: &S3Url, start: &str) -> Fallible<Vec<Object>> {
    let listed = bucket(folder)?.list_objects(folder, start)?.into_iter();
    let object = |it: chainring_checkpoint::ListedObject| Object {
        name: it.name,
        size: it.size,
        version: it.version.unwrap_or_default(),
    };
    Ok(listed.map(object).collect())
}

pub fn read(path: &Path, version: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
    Ok(Version::new(path, version)?.request(range).wait()?.into())
}

pub fn stream(path: &Path, version: &str, range: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
    let (object, current) = (Version::new(path, version)?, Cursor::default());
    Ok(Box::new(Stream { object, unasked: range, step: REQUEST_BYTES.start, current, next: None }))
}

struct Version {
    bucket: Bucket,
    url: S3Url,
    version: String,
}

impl Version {
    fn new(path: &Path, version: &str) -> io::Result<Self> {
        let url = S3Url::parse(path).ok().flatten().ok_or_else(|| unreachable("it is no URL"))?;
        let bucket = bucket(&url).map_err(unreachable)?;
        let cancellable = CANCELLED.with_borrow(|flag| Some(bucket.abandoned_at(flag.clone()?)));
        Ok(Self { bucket: cancellable.unwrap_or(bucket), url, version: version.to_owned() })
    }

    fn request(&self, range: Range<u64>) -> Fetch {
        let length = range.end - range.start;
        Fetch { request: self.bucket.get_range_of(&self.url, &self.version, range), length }
    }
}

struct Fetch {
    request: Request<Bytes>,
    length: u64,
}

impl Fetch {
    fn wait(self) -> io::Result<Bytes> {
        let replaced = || Changed::because("it has other contents than when the job found it");
        match self.request.wait() {
            Ok(bytes) if bytes.len() as u64 == self.length => Ok(bytes),
            Ok(_) => Err(replaced()),
            Err(Error::Io { cause, .. }) => Err(match cause.kind() {
                // A proxy may answer 404 too, while the server behind it is down.
                ErrorKind::NotFound if cause.to_string().contains("NoSuchKey") => cause,
                ErrorKind::AlreadyExists => replaced(),
                _ => unreachable(cause),
            }),
            Err(error) => Err(unreachable(error)),
        }
    }
}

/// Whatever the server has answered, the object is not to blame, and so is not reported as lost.
fn unreachable(why: impl ToString) -> io::Error {
    io::Error::other(Unreachable(why.to_string()))
}

struct Stream {
    object: Version,
    unasked: Range<u64>,
    step: u64,
    current: Cursor<Bytes>,
    next: Option<Fetch>,
}

impl Stream {
    fn ask(&mut self) -> Option<Fetch> {
        let range = self.unasked.start..self.unasked.end.min(self.unasked.start + self.step);
        (!range.is_empty()).then(|| {
            (self.unasked.start, self.step) = (range.end, REQUEST_BYTES.end.min(2 * self.step));
            self.object.request(range)
        })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Some(fetch) = self.next.take().or_else(|| self.ask())
        {
            let (is_first, length) = (self.current.get_ref().is_empty(), fetch.length);
            // A decoder may read on after an error, and must not get what comes after a gap.
            self.current = Cursor::new(fetch.wait().inspect_err(|_| self.unasked.start -= length)?);
            self.next = if is_first { None } else { self.ask() };
        }
        self.current.read(buffer)
    }
}
