//! One snapshot on disk: a folder with one file, written under another name and then renamed.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainring_store::LocalFile;

use super::shared::{SharedFolder, Unsynced};
use super::{Draft, disk};
use crate::format::{BUFFER_BYTES, Location};
use crate::{Error, HeldFiles, Pack, Snapshot};

/// The name of the file in a snapshot's folder.
pub const SNAPSHOT_FILE: &str = "snapshot.chainring";

/// Comes before a folder's name until it is complete.
pub(super) const PENDING_PREFIX: &str = ".pending-";

/// The disk is put to work after each stretch of this length, so that the final sync is short.
const WRITEBACK_BYTES: u64 = 16 << 20;

/// Shared files of so many bytes wait for their sync, while the disk works on them and the next is
/// written. Until then they take up the page cache.
const UNSYNCED_BYTES: u64 = 96 << 20;

pub(super) struct FolderDraft {
    out: BufWriter<File>,
    /// The part of the file whose writeback has not been started.
    dirty: Range<u64>,
    file: PathBuf,
    target: PathBuf,
    shared: SharedFolder,
    unsynced: Vec<Unsynced>,
    folder: PendingFolder,
}

/// Removes the folder if it is still there under its pending name, and then its shared files.
struct PendingFolder {
    path: PathBuf,
    shared: Vec<PathBuf>,
}

impl Drop for PendingFolder {
    fn drop(&mut self) {
        // What stays behind is ignored by readers, and swept from a checkpoint directory later.
        if self.path.exists() && remove(&self.path).is_ok() {
            self.shared.iter().for_each(|file| _ = fs::remove_file(file));
        }
    }
}

impl FolderDraft {
    pub fn create(parent: &Path, name: &str) -> Result<Self, Error> {
        let folder = parent.join(format!("{PENDING_PREFIX}{name}"));
        disk::CREATE_FOLDER.run(&folder, |path| fs::create_dir(path))?;
        let folder = PendingFolder { path: folder, shared: Vec::new() };
        let file = folder.path.join(SNAPSHOT_FILE);
        let handle = disk::CREATE_FILE.run(&file, |path| File::create_new(path))?;
        let out = BufWriter::with_capacity(BUFFER_BYTES, handle);
        Ok(Self {
            out,
            dirty: 0..0,
            file,
            target: parent.join(name),
            shared: SharedFolder::of(parent),
            unsynced: Vec::new(),
            folder,
        })
    }
}

impl Draft for FolderDraft {
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        disk::WRITE.run(&self.file, |_| self.out.write_all(bytes))?;
        self.dirty.end += bytes.len() as u64;
        if self.dirty.end - self.dirty.start >= WRITEBACK_BYTES {
            disk::start_writeback(self.out.get_ref(), self.dirty.clone());
            self.dirty.start = self.dirty.end;
        }
        Ok(())
    }

    fn share(&mut self, pack: &Pack) -> Result<(), Error> {
        self.unsynced.push(self.shared.write(pack, &mut self.folder.shared)?);
        while self.unsynced.iter().map(|file| file.bytes).sum::<u64>() > UNSYNCED_BYTES {
            self.unsynced.remove(0).sync()?;
        }
        Ok(())
    }

    fn publish(self: Box<Self>, _: HeldFiles) -> Result<Snapshot, Error> {
        let Self { out, file, target, shared, unsynced, folder, .. } = *self;
        unsynced.into_iter().try_for_each(Unsynced::sync)?;
        if !folder.shared.is_empty() {
            shared.sync()?;
        }
        let handle = disk::FLUSH.run(&file, |_| Ok(out.into_inner()?))?;
        disk::SYNC_FILE.run(&file, move |_| handle.sync_all())?;
        disk::SYNC_FOLDER.run(&folder.path, disk::sync_folder)?;
        disk::RENAME_FOLDER.run(&target, |target| fs::rename(&folder.path, target))?;
        disk::SYNC_PARENT.run(target.parent().unwrap_or(&target), disk::sync_folder)?;
        let file = target.join(SNAPSHOT_FILE);
        let handle = disk::REOPEN.run(&file, |path| File::open(path))?;
        read_open(handle, file, None)
    }
}

fn read_open(handle: File, file: PathBuf, advice: Option<String>) -> Result<Snapshot, Error> {
    let len = handle.metadata().map_err(Error::io("read", &file))?.len();
    // A link to a checkpoint leads to the directory that has its shared files.
    let real = file.canonicalize().unwrap_or_else(|_| file.clone());
    let shared =
        real.ancestors().nth(2).map(|directory| Arc::new(SharedFolder::of(directory)) as _);
    let source = Arc::new(LocalFile::new(handle, file.clone()));
    Snapshot::read(source, len, Location { file: Some(file), advice }, shared)
}

/// Opens a snapshot file. `advice` goes with any report of damage, now or later.
pub(super) fn read(file: PathBuf, advice: Option<String>) -> Result<Snapshot, Error> {
    match File::open(&file) {
        Ok(handle) => read_open(handle, file, advice),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            Err(Location { file: Some(file), advice }.damaged("it is missing"))
        }
        Err(cause) => Err(Error::io("read", &file)(cause)),
    }
}

/// Fails if `path` is a Flink snapshot's folder or its `_metadata` file.
pub(super) fn refuse_flink(path: &Path) -> Result<(), Error> {
    const FLINK_MAGIC: [u8; 4] = 0x4960_672d_u32.to_be_bytes();
    let file = if path.is_dir() { &path.join("_metadata") } else { path };
    let mut start = [0; 4];
    match File::open(file).and_then(|mut file| file.read_exact(&mut start)) {
        Ok(()) if start == FLINK_MAGIC => Err(Error::WrittenByFlink(path.to_owned())),
        _ => Ok(()),
    }
}

/// Removes our file, and the folder if nothing else is in it. Links are not ours, and stay.
pub(super) fn remove(folder: &Path) -> Result<(), Error> {
    fn gone_or_not_ours(error: io::Error) -> io::Result<()> {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty => Ok(()),
            _ => Err(error),
        }
    }
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    disk::REMOVE_FILE
        .run(&folder.join(SNAPSHOT_FILE), |path| fs::remove_file(path).or_else(gone_or_not_ours))?;
    disk::REMOVE_FOLDER.run(folder, |path| fs::remove_dir(path).or_else(gone_or_not_ours))
}
