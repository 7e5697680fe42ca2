//! The `shared` folder of a checkpoint directory, with the files that its checkpoints have in common.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainring_store::{LocalFile, Source};

use super::disk;
use crate::format::{SharedFiles, writer_of};
use crate::{Error, Pack};

pub(super) const SHARED_FOLDER: &str = "shared";

const WRITEBACK_BYTES: u64 = 4 << 20;

pub(super) struct SharedFolder(PathBuf);

/// A shared file that is written, and not yet durable.
pub(super) struct Unsynced {
    file: File,
    path: PathBuf,
    pub bytes: u64,
}

impl Unsynced {
    pub fn sync(self) -> Result<(), Error> {
        disk::SYNC_SHARED.run(&self.path, |_| self.file.sync_all())?;
        // The job reads its own copy, so this one need not crowd that out of the page cache.
        disk::start_writeback(&self.file, 0..self.bytes);
        Ok(())
    }
}

impl SharedFolder {
    pub fn of(directory: &Path) -> Self {
        Self(directory.join(SHARED_FOLDER))
    }

    /// Writes a file, and has the disk begin on it. `created` gets its path as soon as it exists.
    pub fn write(&self, pack: &Pack, created: &mut Vec<PathBuf>) -> Result<Unsynced, Error> {
        disk::create_directory(&self.0)?;
        let path = self.0.join(pack.name());
        let mut file = disk::CREATE_SHARED.run(&path, |path| File::create_new(path))?;
        created.push(path.clone());
        let mut dirty = 0..0;
        pack.copy(|piece| {
            disk::WRITE_SHARED.run(&path, |_| file.write_all(piece))?;
            dirty.end += piece.len() as u64;
            if dirty.end - dirty.start >= WRITEBACK_BYTES || dirty.end == pack.bytes() {
                disk::start_writeback(&file, dirty.clone());
                dirty.start = dirty.end;
            }
            Ok(())
        })?;
        Ok(Unsynced { file, path, bytes: pack.bytes() })
    }

    /// Makes the names of its files durable.
    pub fn sync(&self) -> Result<(), Error> {
        disk::SYNC_SHARED_FOLDER.run(&self.0, disk::sync_folder)
    }

    /// Removes the files of checkpoints up to `newest` that are not `named`. Other files are not ours.
    pub fn sweep(&self, named: &BTreeSet<String>, newest: u64) -> Result<(), Error> {
        let mut garbage = if self.0.exists() { disk::names_in(&self.0)? } else { Vec::new() };
        garbage
            .retain(|name| writer_of(name).is_some_and(|id| id <= newest) && !named.contains(name));
        if let (Some(directory), false) = (self.0.parent(), garbage.is_empty()) {
            // Or a power cut could bring a discarded checkpoint back without its files.
            disk::SYNC_DISCARDS.run(directory, disk::sync_folder)?;
        }
        let remove =
            |name| disk::REMOVE_SHARED.run(&self.0.join(name), |path| fs::remove_file(path));
        garbage.into_iter().map(remove).fold(Ok(()), Result::and)
    }
}

impl SharedFiles for SharedFolder {
    fn open(&self, name: &str, bytes: u64) -> Result<Arc<dyn Source>, Error> {
        let path = self.0.join(name);
        let reason = match File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((len, file)) if len >= bytes => return Ok(Arc::new(LocalFile::new(file, path))),
            Ok(_) => "it is cut short",
            Err(cause) if cause.kind() == ErrorKind::NotFound => MISSING,
            Err(cause) => return Err(Error::io("read", &path)(cause)),
        };
        Err(Error::Damaged { file: path, reason: reason.to_owned(), advice: None })
    }
}

pub(super) const MISSING: &str = "it is missing. A checkpoint needs the `shared` folder of its \
                                  directory; only a savepoint can be moved by itself";
