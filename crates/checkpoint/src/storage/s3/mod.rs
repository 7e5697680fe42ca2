//! Checkpoints and savepoints in an object store, under the same names as on disk.
//!
//! A store has neither a lock nor a rename. The job file stands in for both:
//!
//! - It names its owner and lists the complete checkpoints, and is only replaced by compare-and-swap.
//! - A process becomes the owner by a swap. Every later swap of the old owner fails.
//! - A checkpoint is complete when the swap that lists it has happened. Its objects are stored before.
//! - Each id belongs to one owner, and each object is named after the checkpoint that wrote it. So no
//!   two processes write the same object, and a newer owner's objects have higher ids.

mod bucket;
mod config;
mod draft;
mod failure;
mod garbage;
mod head;
mod layout;
mod lease;
mod object;
mod open;
mod request;
mod storage;
mod upload;

use std::sync::Arc;

pub use self::bucket::{Bucket, ListedObject};
pub use self::config::S3;
use self::head::Ownership;
pub use self::request::Request;
pub use self::upload::Upload;
use super::{Draft, S3Url, Storage};
use crate::{Error, Snapshot};

impl S3 {
    /// Takes over the checkpoints under `url`, which fences any process that had them. It keeps the
    /// newest `retained`, and at least one.
    pub fn open_storage(&self, url: &S3Url, retained: usize) -> Result<Arc<dyn Storage>, Error> {
        let bucket = Bucket::new(self, url)?;
        let taken = Ownership::take(&bucket, url, |_| true)?.expect("any version will do");
        Ok(Arc::new(storage::S3Storage::open(bucket, url.clone(), retained, taken)?))
    }

    /// The same, once no living process has them. Of several that wait, one takes over.
    pub fn await_storage(
        &self,
        url: &S3Url,
        retained: usize,
        waiting: &mut dyn FnMut(Option<&Error>),
    ) -> Result<Arc<dyn Storage>, Error> {
        let bucket = Bucket::new(self, url)?;
        loop {
            let vacant = lease::await_vacancy(&bucket, url, waiting)?;
            if let Some(taken) = Ownership::take(&bucket, url, |found| *found == vacant)? {
                return Ok(Arc::new(storage::S3Storage::open(
                    bucket,
                    url.clone(),
                    retained,
                    taken,
                )?));
            }
        }
    }

    /// Opens a snapshot's folder, the object in it, or the newest checkpoint under a prefix. Nothing
    /// is changed.
    pub fn open(&self, url: &S3Url) -> Result<Snapshot, Error> {
        open::open(&Bucket::new(self, url)?, url)
    }

    /// A place for the bytes of the savepoint in `folder`.
    pub fn savepoint_draft(&self, folder: &S3Url) -> Result<Box<dyn Draft>, Error> {
        Ok(Box::new(draft::SavepointDraft::new(Bucket::new(self, folder)?, folder)))
    }
}
