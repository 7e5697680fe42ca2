//! What the file system shows, without opening a file.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::message::{Cannot, printable};
use crate::read::Utf16;
use crate::read::fault::{Fault, unreadable};
use crate::read::known::KnownFile;
use crate::read::listing::{canonical, is_pipe, list, root};
use crate::store::Changed;

/// The most times that a round lists its inputs, trying to get two listings that agree.
const LISTINGS: usize = 4;

/// It stays the same when a file is renamed, and when its file system is mounted again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::read) struct Identity {
    pub inode: u64,
    /// It tells apart files that have had one inode in turn, if the file system keeps it.
    pub born: Option<u64>,
}

/// Why a file is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::read) enum FoundBy {
    /// An input matches it.
    Listed,
    /// It has been rotated to a name that no input matches.
    Rotated,
    /// It may be the copy of a file that has gone, and is of no interest otherwise.
    Nearby,
}

/// A file as a listing shows it. Times are in nanoseconds since 1970.
#[derive(Clone, Debug)]
pub(in crate::read) struct FileStat {
    pub path: PathBuf,
    pub input: usize,
    pub reach: FoundBy,
    pub identity: Identity,
    pub length: u64,
    pub modified: u64,
    device: u64,
    /// When it was last written, renamed or given other attributes.
    touched: u64,
}

impl FileStat {
    /// `None` if there is no such file now.
    pub fn of(path: PathBuf, input: usize, reach: FoundBy) -> Fallible<Option<Self>> {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => {
                Ok(Some(Self::new(path, input, reach, &metadata)))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(unreadable(error, &path)),
            _ => Ok(None),
        }
    }

    fn new(path: PathBuf, input: usize, reach: FoundBy, metadata: &Metadata) -> Self {
        let modified = nanos(metadata.modified()).unwrap_or(0);
        #[cfg(unix)]
        let (device, inode, touched) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = u64::try_from(metadata.ctime()).unwrap_or(0);
            let touched = std::time::Duration::new(seconds, metadata.ctime_nsec() as u32);
            (metadata.dev(), metadata.ino(), touched.as_nanos() as u64)
        };
        #[cfg(not(unix))]
        let (device, inode, touched) =
            (0, xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_encoded_bytes()), modified);
        let identity = Identity { inode, born: nanos(metadata.created()) };
        Self { path, input, reach, identity, length: metadata.len(), modified, device, touched }
    }

    /// Whether it was renamed or had its attributes set after its last write, as at the end of an
    /// upload.
    pub fn is_placed(&self) -> bool {
        self.touched > self.modified
    }

    /// Opens and fingerprints it. `None` if it has been replaced or cut since it was listed.
    pub fn examine(&self, utf16: Option<Utf16>) -> Fallible<Option<(KnownFile, File)>> {
        let examined = File::open(&self.path).and_then(|mut file| {
            let known = KnownFile::examine(&mut file, &self.path, self.length, utf16)?;
            let now = Self::new(self.path.clone(), self.input, self.reach, &file.metadata()?);
            if now.identity != self.identity || now.length < self.length {
                return Err(Changed::because("it has been replaced"));
            }
            Ok((known, file))
        });
        unless_changed(examined, &self.path)
    }
}

/// `None` if the file has changed during this round. The next round will deal with it.
pub(super) fn unless_changed<T>(
    result: Result<T, impl Into<Fault>>,
    path: &Path,
) -> Fallible<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(Fault::Unavailable(_)) => Ok(None),
        Err(fault) => Err(fault.at(&printable(path.display()))),
    }
}

pub fn nanos(time: io::Result<SystemTime>) -> Option<u64> {
    Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
}

/// The paths that the user gave.
pub(in crate::read) struct Inputs<'a> {
    pub given: &'a [PathBuf],
    /// For each, the absolute path of the directory under which its files lie.
    roots: Vec<PathBuf>,
    current_dir: PathBuf,
}

/// What the inputs stood for at about one moment.
#[derive(Default)]
pub(in crate::read) struct Listing {
    pub files: Vec<FileStat>,
    pub pipes: Vec<PathBuf>,
}

impl<'a> Inputs<'a> {
    pub fn new(given: &'a [PathBuf]) -> Fallible<Self> {
        let current_dir = match given.iter().find(|input| input.is_relative()) {
            Some(input) => std::env::current_dir().cannot("find", input)?,
            None => PathBuf::new(),
        };
        let mut inputs = Self { given, roots: Vec::new(), current_dir };
        inputs.roots = given.iter().map(|input| inputs.absolute(&root(input))).collect();
        Ok(inputs)
    }

    pub(super) fn absolute(&self, path: &Path) -> PathBuf {
        self.current_dir.join(path).components().collect()
    }

    /// A file as the user would name it.
    pub(super) fn name<'e>(&self, entry: &'e Entry) -> &'e Path {
        self.name_of(&entry.file.path, entry.input)
    }

    pub fn name_of<'p>(&self, path: &'p Path, input: usize) -> &'p Path {
        let is_relative = self.given.get(input).is_some_and(|input| input.is_relative());
        path.strip_prefix(&self.current_dir).ok().filter(|_| is_relative).unwrap_or(path)
    }

    /// What there is now.
    pub fn files(&self) -> Fallible<Listing> {
        self.list(&[])
    }

    /// The part of a path that stays the same under another mount point.
    pub fn below_root<'p>(&self, path: &'p Path, input: usize) -> &'p Path {
        self.roots.get(input).and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }

    pub(super) fn canonical_roots(&self) -> Vec<PathBuf> {
        self.roots.iter().map(|root| canonical(root)).collect()
    }

    /// Whether `path` is from a time when the inputs were elsewhere.
    pub(super) fn is_elsewhere(&self, path: &Path) -> bool {
        !self.roots.iter().any(|root| path.starts_with(root))
    }

    /// Lists the inputs, and the files that are known to have been rotated out of them.
    ///
    /// A listing is not atomic: it may show one file, and miss another with earlier records that
    /// arrived just before. So a listing that shows changes is trusted only if the next one finds
    /// nothing that it missed.
    pub(super) fn stat_all(&self, entries: &[Entry], now: u64) -> Fallible<Listing> {
        let present = entries.iter().filter(|entry| entry.gone.is_none());
        let known: HashMap<_, _> = present.map(|entry| (entry.identity, entry)).collect();
        let entry_of =
            |file: &FileStat| known.get(&file.identity).filter(|it| it.file.length == file.length);
        let mut listing = self.list(entries)?;
        if listing.files.len() == known.len()
            && listing.files.iter().all(|it| entry_of(it).is_some())
        {
            return Ok(listing);
        }
        for attempt in 2..=LISTINGS {
            let next = self.list(entries)?;
            let before: HashMap<_, _> = listing.files.iter().map(|it| (it.identity, it)).collect();
            // Growth that was missed is harmless if the file will hold the watermark back anyway.
            let holds = |file| entry_of(file).is_none_or(|entry| entry.is_live_log(now));
            let is_missed = |file: &&FileStat| match before.get(&file.identity) {
                Some(&old) => old.path != file.path || old.length != file.length && !holds(old),
                None => true,
            };
            let mut missed: Vec<_> = next.files.iter().filter(is_missed).cloned().collect();
            if missed.is_empty() {
                break;
            } else if attempt < LISTINGS {
                listing = next;
            } else {
                // Files keep coming. Those that are newer than all of the listing can wait.
                let newest = listing.files.iter().map(|file| file.touched).max().unwrap_or(0);
                missed.retain(|file| file.touched <= newest);
                let replaced: HashSet<_> = missed.iter().map(|file| file.identity).collect();
                listing.files.retain(|file| !replaced.contains(&file.identity));
                listing.files.extend(missed);
            }
        }
        Ok(listing)
    }

    /// A file that has several names comes once.
    pub(super) fn list(&self, entries: &[Entry]) -> Fallible<Listing> {
        let mut listing = Listing::default();
        for (index, input) in self.given.iter().enumerate() {
            for path in list(input)? {
                match FileStat::of(self.absolute(&path), index, FoundBy::Listed)? {
                    Some(file) => listing.files.push(file),
                    None if is_pipe(&path) => listing.pipes.push(path),
                    None => {}
                }
            }
        }
        let rotated = entries.iter().filter(|it| it.reach != FoundBy::Listed && it.gone.is_none());
        for entry in rotated.filter(|entry| !self.is_elsewhere(entry.home())) {
            let file = FileStat::of(entry.file.path.clone(), entry.input, entry.reach)?;
            listing.files.extend(file.filter(|file| file.identity == entry.identity));
        }
        let mut seen = HashSet::new();
        listing.files.retain(|file| seen.insert((file.device, file.identity)));
        Ok(listing)
    }
}
