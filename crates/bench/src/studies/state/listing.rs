//! What a checkpoint wrote, from its directory and not from the job's own account.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use chainring::Job;

/// A file, by whatever name: a second link to it is not a new one, and a change makes it one.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    inode: u64,
    modified: SystemTime,
    bytes: u64,
}

/// The files under a directory at one moment.
#[derive(Default)]
struct Listing(HashSet<Version>);

impl Listing {
    fn of(directory: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        listing.add(directory)?;
        Ok(listing)
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let added = path.symlink_metadata().and_then(|file| {
            if file.is_dir() {
                return path.read_dir()?.try_for_each(|entry| self.add(&entry?.path()));
            }
            self.0.insert(Version {
                inode: file.ino(),
                modified: file.modified()?,
                bytes: file.len(),
            });
            Ok(())
        });
        // The job may be deleting an old checkpoint.
        added.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    fn bytes_since(&self, earlier: &Self) -> u64 {
        self.0.difference(&earlier.0).map(|file| file.bytes).sum()
    }
}

/// Counts the bytes that each of a job's checkpoints adds to its directory.
pub struct Written<'a> {
    directory: &'a Path,
    seen: Listing,
}

impl<'a> Written<'a> {
    pub fn new(directory: &'a Path) -> Self {
        Self { directory, seen: Listing::default() }
    }

    /// Takes a checkpoint. Files that were written ahead of it, since the last one, count too.
    pub fn by_checkpoint(&mut self, job: &Job) -> Result<u64> {
        job.checkpoint()?;
        let earlier = std::mem::replace(&mut self.seen, Listing::of(self.directory)?);
        Ok(self.seen.bytes_since(&earlier))
    }

    /// All that the directory held after the last checkpoint.
    pub fn held(&self) -> u64 {
        self.seen.bytes_since(&Listing::default())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn new_and_changed_files_count_but_links_and_moves_do_not() -> io::Result<()> {
        let directory = tempfile::tempdir()?;
        let path = |name| directory.path().join(name);
        for name in ["linked", "moved", "changed", "deleted"] {
            fs::write(path(name), [0; 1000])?;
        }
        let before = Listing::of(directory.path())?;
        fs::create_dir(path("next"))?;
        fs::hard_link(path("linked"), path("next/linked"))?;
        fs::rename(path("moved"), path("next/moved"))?;
        fs::remove_file(path("deleted"))?;
        fs::write(path("changed"), [0; 20])?;
        fs::write(path("next/new"), [0; 3])?;
        assert_eq!(Listing::of(directory.path())?.bytes_since(&before), 23);
        Ok(())
    }
}
