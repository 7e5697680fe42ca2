//! The local folders that take what does not fit in memory.
//!
//! A job makes a folder of its own in each directory when it first needs one, and holds a lock on it.
//! A folder that can be locked therefore belongs to a process that was killed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};

use parking_lot::Mutex;

use crate::file::new_id;
use crate::{Error, LocalFile, Result};

const PREFIX: &str = "chainring-spill-";
const LOCK_FILE: &str = "lock";

/// Where one job's files of state go. Its folders are removed once it and all its files are dropped.
#[derive(Debug)]
pub struct Spill {
    directories: Vec<(PathBuf, Mutex<Option<Folder>>)>,
    turn: AtomicUsize,
    small_file_bytes: usize,
    held: AtomicU64,
}

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Spill {
    /// Takes turns among `directories`, or uses the system's for temporary files if there is none.
    /// A file stays in memory for as long as it has at most `small_file_bytes`.
    pub fn new(mut directories: Vec<PathBuf>, small_file_bytes: usize) -> Arc<Self> {
        if directories.is_empty() {
            directories.push(std::env::temp_dir());
        }
        let directories = directories.into_iter().map(|it| (it, Mutex::default())).collect();
        Arc::new(Self { directories, turn: 0.into(), small_file_bytes, held: 0.into() })
    }

    /// Removes the folders of killed processes. What cannot be removed, such as another user's, stays.
    pub fn sweep(&self) {
        let entries = self.directories.iter().flat_map(|(it, _)| fs::read_dir(it)).flatten();
        for entry in entries.flatten() {
            let name = entry.file_name();
            let id = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
            if id.is_some_and(|id| u64::from_str_radix(id, 16).is_ok())
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Ok(Some(_lock)) = lock(&entry.path())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Removes its folders now, as the process may exit before the last of its files is dropped.
    /// Those stay readable.
    pub fn remove_folders(&self) {
        self.directories.iter().for_each(|(_, folder)| drop(folder.lock().take()));
    }

    /// The bytes in its files.
    pub fn bytes(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub(crate) fn small_file_bytes(&self) -> usize {
        self.small_file_bytes
    }

    pub(crate) fn create(self: &Arc<Self>, id: u64, wanted: usize) -> Result<SpillFile> {
        let turn = self.turn.fetch_add(1, Relaxed) % self.directories.len();
        let (directory, folder) = &self.directories[turn];
        let folder = match &mut *folder.lock() {
            Some(folder) => folder.path.clone(),
            none => {
                let created = Folder::create(directory);
                none.insert(created.map_err(self.failure(directory, wanted))?).path.clone()
            }
        };
        // A copy of a file has the same id, and may exist beside it.
        let path = folder.join(format!("{id:016x}-{:08x}", new_id() as u32));
        let file =
            private_file().create_new(true).open(&path).map_err(self.failure(&path, wanted))?;
        Ok(SpillFile { file: LocalFile::new(file, path), len: 0, spill: self.clone() })
    }

    fn failure(&self, path: &Path, wanted: usize) -> impl FnOnce(io::Error) -> Error {
        let (wanted, held) = (wanted as u64, self.bytes());
        move |cause| Error::CannotSpill { path: path.to_owned(), wanted, held, cause }
    }
}

impl Folder {
    fn create(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        loop {
            let path = std::path::absolute(directory)?.join(format!("{PREFIX}{:016x}", new_id()));
            builder.create(&path)?;
            // Another job's sweep may take the folder before it is locked.
            match lock(&path) {
                Ok(Some(_lock)) if path.join(LOCK_FILE).exists() => {
                    return Ok(Self { path, _lock });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // What stays is swept later.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// None if another has the lock.
fn lock(folder: &Path) -> io::Result<Option<File>> {
    let file = private_file().create(true).open(folder.join(LOCK_FILE))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).append(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// A file in a spill folder. Dropping it removes it.
pub(crate) struct SpillFile {
    pub file: LocalFile,
    len: u64,
    spill: Arc<Spill>,
}

impl SpillFile {
    pub fn append(&mut self, bytes: &[u8]) -> Result {
        let (mut file, path) = (self.file.file(), &self.file.path);
        if let Err(cause) = file.write_all(bytes) {
            // Or the next bytes would follow a part of these.
            let _ = file.set_len(self.len);
            return Err(self.spill.failure(path, bytes.len())(cause));
        }
        self.len += bytes.len() as u64;
        self.spill.held.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file.path);
        self.spill.held.fetch_sub(self.len, Relaxed);
    }
}

/// Counts a file of state while it is open. Once there are many, the process takes the highest
/// limit on open files that it may, since the usual 1,024 would end a job at some tens of gigabytes.
pub(crate) struct OpenFile(());

static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

impl OpenFile {
    pub fn count() -> Self {
        static RAISED: Once = Once::new();
        if OPEN_FILES.fetch_add(1, Relaxed) >= 128 {
            RAISED.call_once(raise_file_limit);
        }
        Self(())
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Relaxed);
    }
}

fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn names(directory: &Path) -> Vec<String> {
        let names = fs::read_dir(directory).unwrap().map(|it| it.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.sort();
        names
    }

    #[test]
    fn only_the_owner_can_read_a_file_and_nothing_outlasts_the_job() {
        let directory = tempfile::tempdir().unwrap();
        let spill = Spill::new(vec![directory.path().into()], 0);
        let mut file = spill.create(7, 3).unwrap();
        file.append(b"abc").unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        let path = &file.file.path;
        assert_eq!((mode(path), mode(path.parent().unwrap()), spill.bytes()), (0o600, 0o700, 3));
        drop((spill, file));
        assert_eq!(names(directory.path()), [""; 0]);
    }

    #[test]
    fn a_sweep_removes_the_folders_of_killed_processes_alone() {
        let directory = tempfile::tempdir().unwrap();
        let spill = || Spill::new(vec![directory.path().into()], 0);
        let _running = spill().create(7, 0).unwrap();
        for name in ["chainring-spill-notes", "other"] {
            fs::create_dir(directory.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink("other", directory.path().join("chainring-spill-01")).unwrap();
        let before = names(directory.path());
        let killed = directory.path().join("chainring-spill-00000000000000ff");
        fs::create_dir(&killed).unwrap();
        fs::write(killed.join("segment"), "state").unwrap();
        spill().sweep();
        assert_eq!((before.len(), names(directory.path())), (4, before));
    }
}
