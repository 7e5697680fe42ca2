use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Draft, Storage, require_newer};
use crate::format::Location;
use crate::{Error, HeldFiles, Pack, Snapshot, StoredFile};

/// Keeps the newest checkpoint in memory, in the same format as on disk. Clones share it.
///
/// It does not copy the files of keyed state, but keeps them from being deleted.
#[derive(Debug, Clone)]
pub struct MemoryStorage {
    job_id: String,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Debug, Default)]
struct Contents {
    last_id: u64,
    newest: Option<Snapshot>,
}

impl Contents {
    fn require_newer(&self, id: u64) -> Result<(), Error> {
        require_newer(id, self.newest.as_ref().map(|newest| newest.metadata().header.id))
    }
}

impl Default for MemoryStorage {
    fn default() -> Self {
        Self { job_id: crate::random_id(), contents: Arc::default() }
    }
}

impl MemoryStorage {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Storage for MemoryStorage {
    fn job_id(&self) -> &str {
        &self.job_id
    }

    fn next_id(&self, above: u64) -> Result<u64, Error> {
        let mut contents = self.contents();
        contents.last_id = contents.last_id.max(above).saturating_add(1);
        Ok(contents.last_id)
    }

    fn draft(&self, id: u64) -> Result<Box<dyn Draft>, Error> {
        let mut contents = self.contents();
        contents.require_newer(id)?;
        contents.last_id = contents.last_id.max(id);
        Ok(Box::new(MemoryDraft { storage: self.clone(), bytes: Vec::new() }))
    }

    fn latest(&self) -> Result<Option<Snapshot>, Error> {
        Ok(self.contents().newest.clone())
    }

    fn reusable_files(&self) -> Vec<StoredFile> {
        self.contents().newest.as_ref().map_or(Vec::new(), |newest| newest.metadata().files.clone())
    }

    fn discard_older(&self) -> Result<(), Error> {
        // Publishing has already replaced the one before.
        Ok(())
    }
}

struct MemoryDraft {
    storage: MemoryStorage,
    bytes: Vec<u8>,
}

impl Draft for MemoryDraft {
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn share(&mut self, _: &Pack) -> Result<(), Error> {
        Ok(())
    }

    fn publish(self: Box<Self>, held: HeldFiles) -> Result<Snapshot, Error> {
        let len = self.bytes.len() as u64;
        let snapshot =
            Snapshot::read(Arc::new(self.bytes), len, Location::default(), None)?.holding(held);
        let mut contents = self.storage.contents();
        contents.require_newer(snapshot.metadata().header.id)?;
        contents.newest = Some(snapshot.clone());
        Ok(snapshot)
    }
}
