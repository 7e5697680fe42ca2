//! Finds and opens snapshots, without changing anything.

use std::sync::Arc;

use bytes::Bytes;
use chainring_store::Source;
use parking_lot::Mutex;

use super::bucket::{Bucket, Listing};
use super::head::Head;
use super::object::{Cache, LARGEST_CHUNK, Loaded, Object};
use super::{S3Url, layout};
use crate::format::{Location, SharedFiles};
use crate::storage::job_file::JOB_FILE;
use crate::storage::shared::MISSING;
use crate::{Error, SNAPSHOT_FILE, Snapshot};

pub fn open(bucket: &Bucket, url: &S3Url) -> Result<Snapshot, Error> {
    let is_object = url.key.rsplit('/').next() == Some(SNAPSHOT_FILE);
    let object = if is_object { url.clone() } else { url.child(SNAPSHOT_FILE) };
    if let Some(len) = bucket.size(&object).wait_if_found()? {
        return read(bucket, &object, len, None);
    }
    let mut checkpoints = Head::checkpoints_under(bucket, url)?;
    while let Some(ids @ [.., newest]) = checkpoints.as_deref() {
        let opened = read_checkpoint(bucket, url, *newest, Some(fallback_advice(url, ids)));
        if opened.is_err() {
            // The job may have replaced it since.
            let now = Head::checkpoints_under(bucket, url)?;
            if now != checkpoints {
                checkpoints = now;
                continue;
            }
        }
        return opened;
    }
    let reason = match checkpoints {
        Some(_) => "no checkpoint has completed under this prefix".to_owned(),
        None => return Err(why_no_snapshot(bucket, url)?),
    };
    Err(Error::NoSnapshot { path: url.to_path(), reason })
}

fn why_no_snapshot(bucket: &Bucket, url: &S3Url) -> Result<Error, Error> {
    if bucket.size(&url.child("_metadata")).wait_if_found()?.is_some() {
        return Ok(Error::WrittenByFlink(url.to_path()));
    }
    let savepoints = bucket.list(url, "savepoint-")?;
    let mut folders = savepoints.keys().filter_map(|name| name.rsplit_once('/'));
    let reason = match folders.find(|(_, file)| *file == SNAPSHOT_FILE) {
        Some((name, _)) => format!("name one of the savepoints in it, such as {name:?}"),
        None => format!("it has no object {SNAPSHOT_FILE} and no {JOB_FILE}"),
    };
    Ok(Error::NoSnapshot { path: url.to_path(), reason })
}

/// What to do if the last of a prefix's `checkpoints` is damaged.
pub fn fallback_advice(prefix: &S3Url, checkpoints: &[u64]) -> String {
    let fallback = match checkpoints {
        [.., older, _] => format!("To fall back to checkpoint {older}"),
        _ => "No older one is retained. To start over, or from a savepoint".to_owned(),
    };
    format!(
        "This is the newest checkpoint. {fallback}, take its id off the list in {:?} and run the \
         job again. That deletes it, and can repeat output that is already committed.",
        prefix.child(JOB_FILE).to_path()
    )
}

/// Opens a checkpoint that must be there. `advice` goes with any report of damage, now or later.
pub fn read_checkpoint(
    bucket: &Bucket,
    prefix: &S3Url,
    id: u64,
    advice: Option<String>,
) -> Result<Snapshot, Error> {
    let url = layout::manifest(prefix, id);
    match bucket.size(&url).wait_if_found()? {
        Some(len) => read(bucket, &url, len, advice),
        None => Err(Location { file: Some(url.to_path()), advice }.damaged("it is missing")),
    }
}

fn read(bucket: &Bucket, url: &S3Url, len: u64, advice: Option<String>) -> Result<Snapshot, Error> {
    let whole = if len <= LARGEST_CHUNK { bucket.get(url).wait_if_found()? } else { None };
    snapshot_in(bucket, url, (len, whole.map(|(bytes, _)| bytes)), advice)
}

/// The snapshot in an object of this length, whose bytes may be at hand.
pub fn snapshot_in(
    bucket: &Bucket,
    url: &S3Url,
    (len, whole): (u64, Option<Bytes>),
    advice: Option<String>,
) -> Result<Snapshot, Error> {
    let cache = Cache::default();
    let source: Arc<dyn Source> = match whole {
        Some(bytes) => Arc::new(Loaded { name: url.to_path(), bytes }),
        None => Arc::new(Object::new(bucket, url.clone(), len, &cache)),
    };
    let key = url.key.rsplitn(3, '/').nth(2).unwrap_or_default().to_owned();
    let prefix = S3Url { key, ..url.clone() };
    let shared = SharedObjects { bucket: bucket.clone(), prefix, cache, listing: Mutex::default() };
    let location = Location { file: Some(url.to_path()), advice };
    Snapshot::read(source, len, location, Some(Arc::new(shared)))
}

struct SharedObjects {
    bucket: Bucket,
    prefix: S3Url,
    cache: Cache,
    /// Made when the first is opened, which spares a request for each.
    listing: Mutex<Option<Listing>>,
}

impl SharedFiles for SharedObjects {
    fn open(&self, name: &str, bytes: u64) -> Result<Arc<dyn Source>, Error> {
        let listing = &mut *self.listing.lock();
        let listing = match listing {
            Some(listing) => listing,
            None => listing.insert(layout::list_shared(&self.bucket, &self.prefix)?),
        };
        let name = layout::shared_name(name);
        let url = self.prefix.child(&name);
        let reason = match listing.get(&name) {
            Some(&len) if len >= bytes => {
                return Ok(Arc::new(Object::new(&self.bucket, url, len, &self.cache)));
            }
            Some(_) => "it is cut short",
            None => MISSING,
        };
        Err(Error::Damaged { file: url.to_path(), reason: reason.to_owned(), advice: None })
    }
}
