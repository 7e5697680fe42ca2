//! Every change to the file system is a named [`Step`] with a fail point just before it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::Error;

macro_rules! steps {
    ($($step:ident = $name:literal, $action:literal;)*) => {
        $(pub(super) const $step: Step = Step { name: $name, action: $action };)*

        /// The fail points, in the order that a checkpoint meets them.
        ///
        /// They exist with the `failpoints` feature. The `fail` crate's action `return` makes
        /// the step fail as on a full disk.
        pub const FAIL_POINTS: &[&str] = &[$($name),*];
    };
}

steps! {
    WRITE_JOB = "checkpoint.job.write", "write";
    RENAME_JOB = "checkpoint.job.rename", "replace";
    SYNC_JOB = "checkpoint.job.sync", "sync";
    CREATE_FOLDER = "checkpoint.begin.folder", "create";
    CREATE_FILE = "checkpoint.begin.file", "create";
    WRITE = "checkpoint.write", "write";
    CREATE_SHARED = "checkpoint.shared.create", "create";
    WRITE_SHARED = "checkpoint.shared.write", "write";
    SYNC_SHARED = "checkpoint.shared.sync-file", "sync";
    SYNC_SHARED_FOLDER = "checkpoint.shared.sync-folder", "sync";
    FLUSH = "checkpoint.complete.flush", "write";
    SYNC_FILE = "checkpoint.complete.sync-file", "sync";
    SYNC_FOLDER = "checkpoint.complete.sync-folder", "sync";
    RENAME_FOLDER = "checkpoint.complete.rename", "create";
    SYNC_PARENT = "checkpoint.complete.sync-parent", "sync";
    REOPEN = "checkpoint.complete.done", "read";
    REMOVE_FILE = "checkpoint.discard.file", "remove";
    REMOVE_FOLDER = "checkpoint.discard.folder", "remove";
    SYNC_DISCARDS = "checkpoint.discard.sync", "sync";
    REMOVE_SHARED = "checkpoint.discard.shared", "remove";
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    #[cfg_attr(not(any(test, feature = "failpoints")), expect(dead_code))]
    name: &'static str,
    /// The verb for an error message.
    action: &'static str,
}

impl Step {
    pub fn run<T>(
        self,
        path: &Path,
        step: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T, Error> {
        let failed = Error::io(self.action, path);
        #[cfg(any(test, feature = "failpoints"))]
        if fail::eval(self.name, drop).is_some() {
            let cause = format!("no space left on device (fail point {})", self.name);
            return Err(failed(io::Error::new(io::ErrorKind::StorageFull, cause)));
        }
        step(path).map_err(failed)
    }
}

/// Makes the names in a folder durable, where the file system has a way to ask for that.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    // Only Unix can open a folder as a file.
    match if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) } {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}

/// Creates a directory at an absolute path, with its missing parents, durably.
pub(super) fn create_directory(path: &Path) -> Result<(), Error> {
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(path)
        .and_then(|()| path.ancestors().skip(1).take(missing).try_for_each(sync_folder))
        .map_err(Error::io("create the directory", path))
}

/// The names in a folder, sorted. Those that are not UTF-8 cannot be ours and are left out.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(Error::io("list", folder))?;
    let mut names: Vec<_> =
        entries.iter().filter_map(|e| e.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// Has the kernel begin to write a part of a file out, and does not wait. Errors show at the sync.
#[cfg(target_os = "linux")]
pub(super) fn start_writeback(file: &std::fs::File, part: std::ops::Range<u64>) {
    let length = std::num::NonZero::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, length, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_writeback(_: &std::fs::File, _: std::ops::Range<u64>) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn a_folder_that_cannot_be_synced_is_no_error() {
        // It answers with EINVAL, as some network file systems do.
        super::sync_folder("/proc".as_ref()).unwrap();
    }
}
