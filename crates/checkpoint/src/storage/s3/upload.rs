//! Streams one object up, in parts if it is large.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use object_store::multipart::PartId;

use super::bucket::Bucket;
use super::request::Request;
use super::{S3Url, layout};
use crate::Error;

/// An object of up to this size takes one request.
pub const PART_BYTES: usize = 8 << 20;

/// How much may be on its way while more is gathered.
pub const BYTES_IN_FLIGHT: usize = 2 * PART_BYTES;

/// S3 takes 10,000 parts. The first 4,000 hold 31 GiB, and all of them 1 TiB.
fn part_bytes(index: usize) -> usize {
    PART_BYTES << (index / 1000).saturating_sub(3).min(6)
}

/// An object that nobody sees before it is finished. Dropping it aborts the upload.
pub struct Upload {
    pub(super) bucket: Bucket,
    pub(super) url: S3Url,
    /// Where the upload's id is noted, so that a sweep can abort it if this process does not.
    marker: Option<S3Url>,
    len: u64,
    buffer: Vec<u8>,
    /// That of the multipart upload, while there is one.
    id: Option<String>,
    parts: Vec<PartId>,
    in_flight: VecDeque<Request<PartId>>,
}

impl Upload {
    /// This sends nothing.
    pub fn new(bucket: Bucket, url: S3Url) -> Self {
        let (buffer, parts, in_flight) = Default::default();
        Self { bucket, url, marker: None, len: 0, buffer, id: None, parts, in_flight }
    }

    /// For an object under a prefix that is swept.
    pub(super) fn with_marker(bucket: Bucket, url: S3Url) -> Self {
        let mut upload = Self::new(bucket, url);
        upload.marker = Some(layout::marker(&upload.url));
        upload
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// Adds bytes, and waits if too many are on their way.
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.len += bytes.len() as u64;
        loop {
            let room = part_bytes(self.next_part()) - self.buffer.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.buffer.extend_from_slice(now);
            if later.is_empty() {
                return Ok(());
            }
            self.send_part()?;
            self.buffer.reserve_exact(part_bytes(self.next_part()));
            bytes = later;
        }
    }

    /// Makes the object visible. It gives the bytes back if they took one request.
    pub fn finish(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(id) = self.id.clone() else {
            let bytes = Bytes::from(mem::take(&mut self.buffer));
            return self.bucket.put(&self.url, bytes.clone()).wait().map(|()| Some(bytes));
        };
        self.send_part()?;
        self.wait_until_in_flight(0)?;
        let completed = self.bucket.complete_upload(&self.url, &id, mem::take(&mut self.parts));
        // If an answer was lost, the retry finds no such upload. Nobody else writes this object.
        if completed.wait_if_found()?.is_none() && self.bucket.size(&self.url).wait()? != self.len {
            let (file, reason) = (self.url.to_path(), "its upload was cut short".into());
            return Err(Error::Damaged { file, reason, advice: None });
        }
        self.id = None;
        Ok(None)
    }

    fn next_part(&self) -> usize {
        self.parts.len() + self.in_flight.len()
    }

    fn send_part(&mut self) -> Result<(), Error> {
        let id = match &self.id {
            Some(id) => id.clone(),
            None => self.begin()?,
        };
        let (index, bytes) = (self.next_part(), mem::take(&mut self.buffer));
        self.in_flight.push_back(self.bucket.put_part(&self.url, &id, index, bytes.into()));
        self.wait_until_in_flight(BYTES_IN_FLIGHT / part_bytes(index))
    }

    /// If all goes well, the marker is left for the sweep that follows the checkpoint.
    fn begin(&mut self) -> Result<String, Error> {
        let id = self.id.insert(self.bucket.create_upload(&self.url).wait()?).clone();
        if let Some(marker) = &self.marker {
            self.bucket.put(marker, id.clone().into()).wait()?;
        }
        Ok(id)
    }

    fn wait_until_in_flight(&mut self, at_most: usize) -> Result<(), Error> {
        for request in self.in_flight.drain(..self.in_flight.len().saturating_sub(at_most)) {
            self.parts.push(request.wait()?);
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.in_flight.clear();
        let (Some(id), bucket) = (&self.id, self.bucket.for_clean_up()) else { return };
        if let (Ok(()), Some(marker)) = (bucket.abort_upload(&self.url, id).wait(), &self.marker) {
            let _ = bucket.delete(marker).wait();
        }
    }
}
