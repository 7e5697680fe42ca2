//! Where snapshots are kept.

mod directory;
mod disk;
#[cfg(test)]
mod fail_point_tests;
mod folder;
mod job_file;
mod location;
mod memory;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
mod s3;
mod s3_url;
mod shared;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use directory::DirectoryStorage;
pub use disk::FAIL_POINTS;
pub use folder::SNAPSHOT_FILE;
pub use location::{absolute, await_storage, is_gone, local_path, open, open_storage};
pub use memory::MemoryStorage;
#[cfg(feature = "s3")]
pub use s3::{Bucket, ListedObject, Request, S3, Upload};
pub use s3_url::S3Url;

use crate::{Error, Header, HeldFiles, Operator, Pack, Pending, Snapshot, StoredFile};

/// Ids are reserved in the job file this many at a time, so that few checkpoints pay for it.
const ID_RESERVE: u64 = 100;

/// The checkpoints of one job.
pub trait Storage: Send + Sync {
    /// The job's id, of letters and digits, for as long as the storage lasts.
    fn job_id(&self) -> &str;

    /// An id greater than `above` and than any that this storage has ever given out or seen.
    ///
    /// `above` is the id of the snapshot that the job was restored from, or 0.
    fn next_id(&self, above: u64) -> Result<u64, Error>;

    /// A place for the bytes of checkpoint `id`, which must be newer than every complete one.
    fn draft(&self, id: u64) -> Result<Box<dyn Draft>, Error>;

    /// The newest complete checkpoint. If it is damaged, that is an error, never an older one.
    fn latest(&self) -> Result<Option<Snapshot>, Error>;

    /// The files of the newest checkpoint, which the next may name instead of writing them. None of
    /// them, if there is any doubt that they are all there.
    fn reusable_files(&self) -> Vec<StoredFile>;

    /// Discards the complete checkpoints beyond the number retained, and the shared files that none
    /// of the others names. Call it after completing one.
    fn discard_older(&self) -> Result<(), Error>;

    /// Begins a checkpoint of a job with these operators.
    fn begin(&self, header: Header, job: &[Operator]) -> Result<Pending, Error> {
        Pending::new(self.draft(header.id)?, header, job, Some(self.reusable_files()))
    }

    /// A place for the bytes of a savepoint: a fresh folder under `directory`, a path or a URI.
    fn savepoint_draft(&self, directory: &Path, id: u64) -> Result<Box<dyn Draft>, Error> {
        savepoint_draft(directory, id)
    }

    /// Begins a savepoint under `directory`.
    fn begin_savepoint(
        &self,
        directory: &Path,
        header: Header,
        job: &[Operator],
    ) -> Result<Pending, Error> {
        Pending::new(self.savepoint_draft(directory, header.id)?, header, job, None)
    }

    /// Copies a complete snapshot as a savepoint under `directory`, unless that is `abandoned`.
    fn copy_as_savepoint(
        &self,
        snapshot: &Snapshot,
        directory: &Path,
        abandoned: &Arc<AtomicBool>,
    ) -> Result<Snapshot, Error> {
        let draft = self.savepoint_draft(directory, snapshot.metadata().header.id)?;
        snapshot.copy_into(draft, abandoned)
    }

    /// Opens a savepoint, as [`open`] does.
    fn open_savepoint(&self, location: &str) -> Result<Snapshot, Error> {
        open(location)
    }
}

pub(crate) fn savepoint_draft(directory: &Path, id: u64) -> Result<Box<dyn Draft>, Error> {
    let name = format!("savepoint-{id}-{:.12}", crate::random_id());
    if let Some(url) = S3Url::parse(directory)? {
        return s3::S3::from_env()?.savepoint_draft(&url.child(&name));
    }
    let directory = local_path(directory)?;
    disk::create_directory(&directory)?;
    Ok(Box::new(folder::FolderDraft::create(&directory, &name)?))
}

/// The bytes of a snapshot that no reader sees yet. Dropping it removes them.
pub trait Draft: Send {
    /// Once the flag is set, a wait for the network gives up.
    fn abandon_at(&mut self, _flag: Arc<AtomicBool>) {}

    /// Adds bytes at the end.
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Stores a shared file that the snapshot will name. A savepoint has none.
    fn share(&mut self, pack: &Pack) -> Result<(), Error>;

    /// Makes all of it durable, and then visible in one atomic step. The snapshot may keep `held`,
    /// its files of keyed state, if that spares reading them back.
    fn publish(self: Box<Self>, held: HeldFiles) -> Result<Snapshot, Error>;
}

/// Recovery takes the highest id, so a snapshot with a lower one must not complete and commit.
fn require_newer(id: u64, newest: Option<u64>) -> Result<(), Error> {
    match newest {
        Some(newest) if newest >= id => {
            Err(Error::Misuse(format!("checkpoint {id} is not newer than checkpoint {newest}")))
        }
        _ => Ok(()),
    }
}
