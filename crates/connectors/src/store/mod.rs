//! Where files are kept: a local directory, or a prefix on S3.

mod local;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
pub(crate) mod s3;

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use chainring_chain::{Fallible, Subtask};
use chainring_checkpoint::S3Url;
pub(crate) use local::{Directory, close, remove_if_present, sync_directory};

/// Fills a file, with what it reads from the same store.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(&mut dyn Store, &mut (dyn Write + Send)) -> Fallible;

/// The output of a sink. Names are relative to it, with `/` between folders.
///
/// What is written is durable, and an error in it is reported, at the latest by the next
/// [`sync`](Self::sync).
pub(crate) trait Store {
    fn path(&self) -> &Path;

    /// Whether it is a directory that is no longer there.
    fn has_vanished(&self) -> bool {
        false
    }

    /// Writes a small file.
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> Fallible;

    /// Writes a file of some megabytes that is going to be [read](Self::read) again.
    fn put_chunk(&mut self, name: &str, bytes: Vec<u8>) -> Fallible {
        self.put(name, bytes)
    }

    /// Writes a part of any size, which is never seen half-written. A store that can rename keeps
    /// it as `hidden` until it is [revealed](Self::reveal).
    fn put_part(&mut self, name: &str, hidden: &str, fill: Fill) -> Fallible;

    /// Does nothing if `hidden` is not there.
    fn reveal(&mut self, _name: &str, _hidden: &str) -> Fallible {
        Ok(())
    }

    /// Drops what a process that was killed in `put_part` has left under no name.
    fn abort_part(&mut self, _name: &str) {}

    fn sync(&mut self) -> Fallible;

    fn exists(&mut self, name: &str) -> Fallible<bool>;

    /// All of a small file, if it is there.
    fn get(&mut self, name: &str) -> Fallible<Option<Vec<u8>>>;

    /// A part of a chunk. `None` if that is not there, or is too short.
    fn read(&mut self, name: &str, range: Range<u64>) -> Fallible<Option<Vec<u8>>>;

    /// The names that begin with `start`, and have no further `/`.
    fn list(&mut self, start: &str) -> Fallible<Vec<String>>;

    /// Removes those that are there.
    fn remove(&mut self, names: &[String]) -> Fallible;

    /// From now on, a cancel of the job does not end its waits.
    fn outlast_cancel(&mut self) {}
}

/// The store at `location`. A missing directory is not made.
pub(crate) fn open(location: &Path, subtask: &Subtask) -> Fallible<Box<dyn Store>> {
    match S3Url::parse(location)? {
        Some(url) => s3::open(url, subtask),
        None => Ok(Box::new(Directory::at(location))),
    }
}

pub(crate) fn is_on_s3(location: &Path) -> bool {
    S3Url::parse(location).is_ok_and(|url| url.is_some())
}

/// An object as a listing shows it.
pub(crate) struct Object {
    /// What follows the folder that was listed.
    pub name: String,
    pub size: u64,
    /// Its ETag, or nothing if the server has none.
    pub version: String,
}

/// A failure of a server or of the way to it. As an I/O error, this passes through decoders.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(pub String);

/// A file is not what it was. As an I/O error, this passes through decoders.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Changed(String);

impl Changed {
    pub fn because(reason: impl Into<String>) -> std::io::Error {
        std::io::Error::other(Self(reason.into()))
    }
}
