//! Resolves a path or URI that the user gave to a snapshot or a storage.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::folder::{self, SNAPSHOT_FILE};
use super::job_file::JOB_FILE;
use super::s3::S3;
use super::{DirectoryStorage, S3Url, Storage, directory, disk};
use crate::{Error, Snapshot};

/// Takes the checkpoints at a path, a `file:` URI or an `s3:` URI into use, and keeps the newest
/// `retained`. On disk that fails if another process has them, and on S3 it fences the other.
pub fn open_storage(location: &str, retained: usize) -> Result<Arc<dyn Storage>, Error> {
    match S3Url::parse(location)? {
        Some(url) => S3::from_env()?.open_storage(&url, retained),
        None => Ok(Arc::new(DirectoryStorage::open(location, retained)?)),
    }
}

/// Like [`open_storage`], but it waits until no other process has the checkpoints. `waiting` is
/// called at each look that finds one, or that fails for a reason which may pass.
pub fn await_storage(
    location: &str,
    retained: usize,
    waiting: &mut dyn FnMut(Option<&Error>),
) -> Result<Arc<dyn Storage>, Error> {
    const POLL: Duration = Duration::from_millis(200);
    if let Some(url) = S3Url::parse(location)? {
        return S3::from_env()?.await_storage(&url, retained, waiting);
    }
    loop {
        match open_storage(location, retained) {
            Err(Error::Locked(_)) => waiting(None),
            opened => return opened,
        }
        std::thread::sleep(POLL);
    }
}

/// Opens a snapshot's folder, the file in it, or the newest checkpoint of a checkpoint directory.
///
/// `location` is a path, a `file:` URI or an `s3:` URI. Nothing is locked or changed.
pub fn open(location: impl AsRef<Path>) -> Result<Snapshot, Error> {
    if let Some(url) = S3Url::parse(&location)? {
        return S3::from_env()?.open(&url);
    }
    let path = local_path(location)?;
    let found = path.metadata().map_err(Error::io("open", &path))?;
    if found.is_file() {
        folder::refuse_flink(&path)?;
        return folder::read(path, None);
    }
    if path.join(SNAPSHOT_FILE).exists() {
        return folder::read(path.join(SNAPSHOT_FILE), None);
    }
    folder::refuse_flink(&path)?;
    match directory::newest_in(&path)? {
        Some(newest) => Ok(newest),
        None => Err(Error::NoSnapshot { reason: why_no_snapshot(&path)?, path }),
    }
}

fn why_no_snapshot(directory: &Path) -> Result<String, Error> {
    if directory.join(JOB_FILE).exists() {
        return Ok("no checkpoint has completed in this checkpoint directory".to_owned());
    }
    let mut inner = disk::names_in(directory)?;
    inner
        .retain(|name| !name.starts_with('.') && directory.join(name).join(SNAPSHOT_FILE).exists());
    Ok(match inner.first() {
        Some(name) => format!("name one of the savepoints in it, such as {name:?}"),
        None => format!("it has no file {SNAPSHOT_FILE} and no chk-N folder"),
    })
}

/// Whether a path does not exist, or a location on S3 has no snapshot.
pub fn is_gone(location: &str) -> Result<bool, Error> {
    if S3Url::parse(location)?.is_none() {
        return Ok(!local_path(location)?.exists());
    }
    match open(location) {
        Err(Error::NoSnapshot { .. }) => Ok(true),
        opened => opened.map(|_| false),
    }
}

/// The absolute path or the `s3:` URI that a location names, if this process is set up to use it.
pub fn absolute(location: impl AsRef<Path>) -> Result<PathBuf, Error> {
    match S3Url::parse(&location)? {
        Some(url) => S3::from_env().map(|_| url.to_path()),
        None => local_path(location),
    }
}

/// The absolute path that a path or a `file:` URI names. Other URIs are refused.
pub fn local_path(location: impl AsRef<Path>) -> Result<PathBuf, Error> {
    let location = location.as_ref();
    let text = location.to_str().unwrap_or_default();
    let not_local = || Error::NotLocal(text.to_owned());
    let path = match text.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = match rest.strip_prefix("//") {
                Some(host_and_path) => {
                    host_and_path.strip_prefix("localhost").unwrap_or(host_and_path)
                }
                None => rest,
            };
            let path =
                percent_decode_str(path).decode_utf8().ok().filter(|path| path.starts_with('/'));
            PathBuf::from(&*path.ok_or_else(not_local)?)
        }
        Some((scheme, rest)) if !scheme.contains('/') && rest.starts_with("//") => {
            return Err(not_local());
        }
        _ => location.to_owned(),
    };
    std::path::absolute(&path).map_err(Error::io("find", &path))
}
