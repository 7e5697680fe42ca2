//! A directory of a file system that can rename.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use chainring_chain::Fallible;

use super::{Fill, Store};
use crate::message::Cannot;
use crate::write::fail_point;

/// It keeps no file open between calls.
pub(crate) struct Directory {
    path: PathBuf,
    /// The folders that have gained names since the last sync.
    changed: BTreeSet<PathBuf>,
}

impl Directory {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), changed: BTreeSet::new() }
    }

    /// Its path is absolute, so that a restore from elsewhere finds its files.
    pub fn create(path: &Path) -> Fallible<Self> {
        let create = || {
            let path = path::absolute(path)?;
            if path.is_file() {
                let why = "it is a file, and output goes to part files in a directory";
                return Err(io::Error::other(why));
            }
            let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
            fs::create_dir_all(&path)?;
            path.ancestors().skip(1).take(missing).try_for_each(sync_directory)?;
            Ok(Self::at(&path))
        };
        create().cannot("create the output directory", path)
    }

    /// The path for a new file, whose folders are made.
    fn make_way(&mut self, name: &str) -> Fallible<PathBuf> {
        let path = self.path.join(name);
        if let Some((folder, _)) = name.rsplit_once('/') {
            fs::create_dir_all(self.path.join(folder)).cannot("create the folder of", &path)?;
        }
        let folders = path.ancestors().skip(1).take(name.split('/').count());
        self.changed.extend(folders.map(Path::to_owned));
        Ok(path)
    }
}

impl Store for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn has_vanished(&self) -> bool {
        !self.path.exists()
    }

    fn put(&mut self, name: &str, bytes: Vec<u8>) -> Fallible {
        let path = self.make_way(name)?;
        let write = |mut file: File| match bytes.is_empty() {
            true => Ok(()),
            false => {
                file.write_all(&bytes).and_then(|()| file.sync_data()).and_then(|()| close(file))
            }
        };
        File::create(&path).and_then(write).cannot("write", &path)
    }

    fn put_part(&mut self, _: &str, hidden: &str, fill: Fill) -> Fallible {
        // A fenced process may be writing the same part.
        let draft = self.path.join(format!("{hidden}-{:08x}", fastrand::u32(..)));
        let mut file = BufWriter::new(File::create(&draft).cannot("write", &draft)?);
        let hidden = self.make_way(hidden)?;
        let written = fill(self, &mut file).and_then(|()| {
            let finish = || {
                let file = file.into_inner()?;
                file.sync_data()
                    .and_then(|()| close(file))
                    .and_then(|()| fs::rename(&draft, hidden))
            };
            finish().cannot("write", &draft)
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn reveal(&mut self, name: &str, hidden: &str) -> Fallible {
        if !self.exists(hidden)? {
            return Ok(());
        }
        let (hidden, visible) = (self.path.join(hidden), self.make_way(name)?);
        fs::rename(&hidden, visible).cannot("commit", &hidden)
    }

    fn sync(&mut self) -> Fallible {
        let changed = std::mem::take(&mut self.changed);
        // A consumer may have taken a folder away already.
        changed.iter().try_for_each(|it| if_found(sync_directory(it)).map(drop).cannot("sync", it))
    }

    fn exists(&mut self, name: &str) -> Fallible<bool> {
        let path = self.path.join(name);
        path.try_exists().cannot("look for", &path)
    }

    fn get(&mut self, name: &str) -> Fallible<Option<Vec<u8>>> {
        let path = self.path.join(name);
        if_found(fs::read(&path)).cannot("read", &path)
    }

    fn read(&mut self, name: &str, range: Range<u64>) -> Fallible<Option<Vec<u8>>> {
        let path = self.path.join(name);
        let read = File::open(&path).and_then(|mut file| read_range(&mut file, range));
        if_found(read).map(Option::flatten).cannot("read", &path)
    }

    fn list(&mut self, start: &str) -> Fallible<Vec<String>> {
        let folder = &start[..start.rfind('/').map_or(0, |at| at + 1)];
        let path = self.path.join(folder);
        let entries =
            if_found(fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>));
        let entries = entries.cannot("list", &path)?.into_iter().flatten();
        let names =
            entries.filter_map(|entry| Some(format!("{folder}{}", entry.file_name().to_str()?)));
        Ok(names.filter(|name| name.starts_with(start)).collect())
    }

    fn remove(&mut self, names: &[String]) -> Fallible {
        let mut paths = names.iter().map(|name| self.path.join(name));
        paths.try_for_each(|path| remove_if_present(&path).cannot("remove", &path))
    }
}

/// `None` if the file ends before the range does.
pub(super) fn read_range(file: &mut File, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
    if range.end > file.metadata()?.len() {
        return Ok(None);
    }
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes).map(|()| Some(bytes))
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    if_found(fs::remove_file(path)).map(drop)
}

/// Makes the names in a directory durable, where the file system has a way to ask for that.
pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    match if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) } {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// NFS reports a full disk only here, and dropping a `File` would ignore that.
pub(crate) fn close(file: File) -> io::Result<()> {
    fail_point("file-sink-before-close")?;
    #[cfg(unix)]
    nix::unistd::close(file)?;
    #[cfg(not(unix))]
    drop(file);
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_that_cannot_sync_a_directory_is_no_error() {
        let refusal = File::open("/proc").unwrap().sync_all().unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        sync_directory("/proc".as_ref()).unwrap();
    }
}
