use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::folder::{self, FolderDraft, PENDING_PREFIX, SNAPSHOT_FILE};
use super::job_file::{JobFile, is_job_id};
use super::shared::SharedFolder;
use super::{Draft, ID_RESERVE, Storage, disk, local_path, require_newer};
use crate::{Error, Snapshot, StoredFile};

const LOCK_FILE: &str = "chainring.lock";

/// Checkpoints in a directory, which is locked until this is dropped.
#[derive(Debug)]
pub struct DirectoryStorage {
    path: PathBuf,
    retained: usize,
    job_id: String,
    ids: Mutex<Ids>,
    lock: File,
}

#[derive(Debug)]
struct Ids {
    last_used: u64,
    reserved: u64,
}

impl DirectoryStorage {
    /// Creates or opens the directory at a path or `file:` URI, locks it, and sweeps away
    /// incomplete checkpoints. It keeps the newest `retained` checkpoints, and at least one.
    pub fn open(location: impl AsRef<Path>, retained: usize) -> Result<Self, Error> {
        let path = local_path(location)?;
        disk::create_directory(&path)?;
        let lock = lock(&path)?;

        let job = match JobFile::read(&path)? {
            Some(job) => job,
            None => first_use(&path)?,
        };
        let pending = folders(&path, PENDING_PREFIX)?;
        let seen = folders(&path, "")?.iter().chain(&pending).map(|(id, _)| *id).max();
        for (_, incomplete) in &pending {
            folder::remove(incomplete)?;
        }
        // A process that was killed just after its rename may have left a checkpoint that is not
        // yet durable. Sync it now, before output is committed for it.
        disk::sync_folder(&path).map_err(Error::io("sync", &path))?;
        // What cannot be swept now is tried again after each checkpoint, which reports it.
        let _ = sweep_shared(&path, Some(u64::MAX));

        let reserved = job.ids_reserved;
        let ids = Mutex::new(Ids { last_used: reserved.max(seen.unwrap_or(0)), reserved });
        Ok(Self { path, retained: retained.max(1), job_id: job.job_id, ids, lock })
    }

    /// The directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Calls `choose` with the highest id used so far, and records the id that it returns as used.
    fn use_id(&self, choose: impl FnOnce(u64) -> u64) -> Result<u64, Error> {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        let id = choose(ids.last_used);
        if id > ids.reserved {
            let ids_reserved = id.saturating_add(ID_RESERVE - 1);
            JobFile { job_id: self.job_id.clone(), ids_reserved }.write(&self.path)?;
            ids.reserved = ids_reserved;
        }
        ids.last_used = ids.last_used.max(id);
        Ok(id)
    }
}

impl Storage for DirectoryStorage {
    fn job_id(&self) -> &str {
        &self.job_id
    }

    fn next_id(&self, above: u64) -> Result<u64, Error> {
        self.use_id(|last_used| last_used.max(above).saturating_add(1))
    }

    fn draft(&self, id: u64) -> Result<Box<dyn Draft>, Error> {
        require_newer(id, folders(&self.path, "")?.last().map(|(newest, _)| *newest))?;
        self.use_id(|_| id)?;
        Ok(Box::new(FolderDraft::create(&self.path, &format!("chk-{id}"))?))
    }

    fn latest(&self) -> Result<Option<Snapshot>, Error> {
        newest_in(&self.path)
    }

    fn reusable_files(&self) -> Vec<StoredFile> {
        let newest = self.latest().ok().flatten().filter(|newest| newest.open_files(None).is_ok());
        newest.map_or(Vec::new(), |newest| newest.metadata().files.clone())
    }

    fn discard_older(&self) -> Result<(), Error> {
        let checkpoints = folders(&self.path, "")?;
        let older = &checkpoints[..checkpoints.len().saturating_sub(self.retained)];
        // One that cannot be removed must not keep the rest from going.
        let removed = older.iter().map(|(_, path)| folder::remove(path)).fold(Ok(()), Result::and);
        removed.and(sweep_shared(&self.path, checkpoints.last().map(|(newest, _)| *newest)))
    }
}

impl Drop for DirectoryStorage {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the handle.
        let _ = self.lock.unlock();
    }
}

/// Removes the shared files that no checkpoint names, of those that checkpoints up to `newest` wrote.
/// If one cannot be read, nothing is known to be garbage.
fn sweep_shared(directory: &Path, newest: Option<u64>) -> Result<(), Error> {
    let (mut named, checkpoints) = (BTreeSet::new(), folders(directory, "")?);
    for (nth, (_, path)) in checkpoints.iter().rev().enumerate() {
        // An older folder without the file is one that was discarded, and has something else in it.
        if nth == 0 || path.join(SNAPSHOT_FILE).exists() {
            let snapshot = folder::read(path.join(SNAPSHOT_FILE), None)?;
            named.extend(snapshot.metadata().files.iter().filter_map(|file| file.shared.clone()));
        }
    }
    SharedFolder::of(directory).sweep(&named, newest.unwrap_or(0))
}

fn lock(directory: &Path) -> Result<File, Error> {
    let path = directory.join(LOCK_FILE);
    let file = File::options().create(true).append(true).open(&path);
    let file = file.map_err(Error::io("create", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(directory.to_owned())),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path)(cause)),
    }
}

/// Creates the job file. If a checkpoint was copied into the directory, its job id is kept.
fn first_use(directory: &Path) -> Result<JobFile, Error> {
    let inherited = newest_in(directory)?.map(|newest| newest.metadata().header.job_id.clone());
    let job_id = inherited.filter(|id| is_job_id(id)).unwrap_or_else(crate::random_id);
    let job = JobFile { job_id, ids_reserved: 0 };
    job.write(directory)?;
    Ok(job)
}

/// The entries named `{prefix}chk-{id}`, oldest first.
fn folders(directory: &Path, prefix: &str) -> Result<Vec<(u64, PathBuf)>, Error> {
    let numbered = |name: String| {
        let digits = name.strip_prefix(prefix)?.strip_prefix("chk-")?;
        let id = digits.parse().ok().filter(|id: &u64| id.to_string() == digits)?;
        Some((id, directory.join(name)))
    };
    let mut found: Vec<_> = disk::names_in(directory)?.into_iter().filter_map(numbered).collect();
    found.sort();
    Ok(found)
}

/// The newest checkpoint in a directory. This takes no lock, so it works while a job runs there.
pub(super) fn newest_in(directory: &Path) -> Result<Option<Snapshot>, Error> {
    let mut checkpoints = folders(directory, "")?;
    while let Some(((id, newest), older)) = checkpoints.split_last() {
        folder::refuse_flink(newest)?;
        let opened = folder::read(newest.join(SNAPSHOT_FILE), Some(fallback_advice(newest, older)));
        if !opened.as_ref().is_ok_and(|snapshot| snapshot.open_files(None).is_ok()) {
            // The job may have replaced it since the listing.
            let now = folders(directory, "")?;
            if now.last().is_some_and(|(latest, _)| latest > id) {
                checkpoints = now;
                continue;
            }
        }
        return opened.map(Some);
    }
    Ok(None)
}

fn fallback_advice(newest: &Path, older: &[(u64, PathBuf)]) -> String {
    let fallback = match older.iter().rfind(|(_, path)| path.join(SNAPSHOT_FILE).exists()) {
        Some((id, _)) => format!("To fall back to checkpoint {id}"),
        None => "No older one is retained. To start over, or from a savepoint".to_owned(),
    };
    format!(
        "This is the newest checkpoint. {fallback}, move {newest:?} out of its directory and run \
         the job again. That can repeat output that is already committed."
    )
}
