//! Snapshots on their way to a bucket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::bucket::Bucket;
use super::open::snapshot_in;
use super::request::Request;
use super::storage::S3Storage;
use super::upload::{BYTES_IN_FLIGHT, PART_BYTES, Upload};
use super::{S3Url, garbage, layout};
use crate::{Draft, Error, HeldFiles, Pack, SNAPSHOT_FILE, Snapshot};

/// A savepoint is one object, so finishing its upload completes it.
pub struct SavepointDraft {
    /// For reading it back, which outlasts any abandoning.
    bucket: Bucket,
    upload: Upload,
}

impl SavepointDraft {
    pub fn new(bucket: Bucket, folder: &S3Url) -> Self {
        Self { upload: Upload::new(bucket.clone(), folder.child(SNAPSHOT_FILE)), bucket }
    }
}

impl Draft for SavepointDraft {
    fn abandon_at(&mut self, flag: Arc<AtomicBool>) {
        self.upload.bucket = self.bucket.abandoned_at(flag);
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.upload.append(bytes)
    }

    fn share(&mut self, _: &Pack) -> Result<(), Error> {
        Err(Error::Misuse("a savepoint has no shared files".into()))
    }

    fn publish(mut self: Box<Self>, _: HeldFiles) -> Result<Snapshot, Error> {
        let whole = self.upload.finish()?;
        snapshot_in(&self.bucket, &self.upload.url, (self.upload.len(), whole), None)
    }
}

pub struct CheckpointDraft {
    storage: S3Storage,
    manifest: Upload,
    /// The small shared files that are on their way.
    in_flight: VecDeque<Request<()>>,
    /// The objects to remove if it is dropped. What that misses is swept later.
    written: Vec<S3Url>,
}

impl CheckpointDraft {
    pub fn new(storage: S3Storage, id: u64) -> Self {
        let url = layout::manifest(&storage.prefix, id);
        let manifest = Upload::with_marker(storage.bucket.clone(), url);
        Self { storage, manifest, in_flight: VecDeque::new(), written: Vec::new() }
    }

    fn wait_until_in_flight(&mut self, at_most: usize) -> Result<(), Error> {
        let excess = self.in_flight.len().saturating_sub(at_most);
        self.in_flight.drain(..excess).try_for_each(Request::wait)
    }
}

impl Draft for CheckpointDraft {
    fn abandon_at(&mut self, flag: Arc<AtomicBool>) {
        self.manifest.bucket = self.storage.bucket.abandoned_at(flag);
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.manifest.append(bytes)
    }

    fn share(&mut self, pack: &Pack) -> Result<(), Error> {
        let url = self.storage.prefix.child(&layout::shared_name(pack.name()));
        let bucket = self.manifest.bucket.clone();
        self.written.push(url.clone());
        if pack.bytes() > PART_BYTES as u64 {
            self.wait_until_in_flight(0)?;
            let mut upload = Upload::with_marker(bucket, url);
            pack.copy(|piece| upload.append(piece))?;
            return upload.finish().map(drop);
        }
        let mut bytes = Vec::with_capacity(pack.bytes() as usize);
        pack.copy(|piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        self.in_flight.push_back(bucket.put(&url, bytes.into()));
        self.wait_until_in_flight(BYTES_IN_FLIGHT / PART_BYTES)
    }

    fn publish(mut self: Box<Self>, held: HeldFiles) -> Result<Snapshot, Error> {
        self.wait_until_in_flight(0)?;
        self.written.push(self.manifest.url.clone());
        let whole = self.manifest.finish()?;
        let contents = (self.manifest.len(), whole);
        let snapshot = snapshot_in(&self.storage.bucket, &self.manifest.url, contents, None)?;
        // From here on it may be complete whatever we hear, so its objects must stay.
        self.written.clear();
        let snapshot = snapshot.holding(held);
        self.storage.complete(&snapshot, &self.manifest.bucket)?;
        Ok(snapshot)
    }
}

impl Drop for CheckpointDraft {
    fn drop(&mut self) {
        self.in_flight.clear();
        let _ = garbage::delete(&self.storage.bucket.for_clean_up(), &self.written);
    }
}
