//! Finding the generations of a log that rotation has taken out of the inputs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use walkdir::WalkDir;

use super::entry::{Entry, SECOND};
use super::names::{is_foreign_archive, name_of, rotated_from, stem};
use super::survey::{Reach, Sighting};
use crate::read::listing::canonical;

/// How much earlier than its original a copy may be dated, since some tools round dates.
const ROUNDING: u64 = 2 * SECOND;

/// A file that may have been rotated since the last look.
#[derive(Clone)]
pub(super) struct Trail {
    path: PathBuf,
    input: usize,
    reach: Reach,
    inode: u64,
    modified: u64,
    /// Whether to search subfolders too, and names that only begin like its own.
    is_wide: bool,
}

impl Trail {
    pub fn of(entry: &Entry) -> Self {
        let (path, inode) = (entry.file.path.clone(), entry.identity.inode);
        let Entry { input, reach, modified, .. } = *entry;
        Self { path, input, reach, inode, modified, is_wide: false }
    }

    /// For a file that is likely to have been rotated. A link's is rotated beside its target.
    pub fn wide(entry: &Entry) -> impl Iterator<Item = Self> {
        let own = Self { is_wide: true, ..Self::of(entry) };
        let target = own.path.read_link().map(|it| canonical(&own.path.with_file_name(it)));
        target.map(|path| Self { path, ..own.clone() }).into_iter().chain([own])
    }
}

/// What lies beside some trails.
#[derive(Default)]
pub(super) struct Neighbours {
    /// Those that may hold their records.
    pub files: Vec<Sighting>,
    /// The inodes of the trails that may lead to a file which cannot be read.
    pub blocked: HashSet<u64>,
}

/// The generations of logs that are new among the inputs. While such a log had no file, no look
/// could see it rotated.
pub(super) fn forerunners(entries: &[Entry], new: &[Entry]) -> Vec<Trail> {
    let paths: HashSet<_> = new.iter().map(|entry| &entry.file.path).collect();
    let rotated = entries.iter().filter(|it| it.reach == Reach::Rotated && it.gone.is_none());
    let is_renewed = |entry: &&Entry| {
        let mut logs = rotated_from(entry.file.name());
        logs.any(|log| paths.contains(&entry.file.path.with_file_name(log)))
    };
    rotated.filter(is_renewed).map(Trail::of).collect()
}

/// Searches the files that are not `listed`. They are no inputs, so none is a reason to fail.
pub(super) fn neighbours(trails: &[Trail], listed: &[Sighting]) -> Neighbours {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for trail in trails {
        folders.entry(trail.path.parent().unwrap_or(&trail.path)).or_default().push(trail);
    }
    let paths: HashSet<_> = listed.iter().map(|file| &file.path).collect();
    let mut seen: HashSet<_> = listed.iter().map(|file| file.identity).collect();
    let mut found = Neighbours::default();
    for (folder, mut trails) in folders {
        let by_inode: HashMap<_, _> = trails.iter().map(|it| (it.inode, *it)).collect();
        // An earlier generation stands for its log too, and the oldest says from when on to read.
        trails.sort_by_key(|trail| Reverse(trail.modified));
        let (mut by_name, mut by_stem) = (HashMap::new(), HashMap::new());
        for trail in trails {
            let name = name_of(&trail.path);
            let logs = (trail.reach == Reach::Rotated).then(|| rotated_from(name));
            by_name
                .extend(logs.into_iter().flatten().chain([name.to_owned()]).map(|it| (it, trail)));
            by_stem.extend(trail.is_wide.then_some((stem(name), trail)));
        }
        let depth = if by_stem.is_empty() { 1 } else { 2 };
        let items = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name();
        let unlisted = items.into_iter().flatten().map(|item| item.into_path());
        for path in unlisted.filter(|path| !paths.contains(path) && path.to_str().is_some()) {
            let Ok(Some(mut file)) = Sighting::of(path, 0, Reach::Nearby) else { continue };
            let name = name_of(&file.path);
            let is_recent = |trail: &&&Trail| file.modified + ROUNDING >= trail.modified;
            // A subfolder may have a log of its own under the same name.
            let is_foreign = |log: &str| {
                file.path.parent() != Some(folder) && file.path.with_file_name(log).exists()
            };
            let renamed = by_inode.get(&file.identity.inode).filter(|it| it.path != file.path);
            let rotated =
                rotated_from(name).find_map(|log| by_name.get(&log).filter(|_| !is_foreign(&log)));
            let copied = name.match_indices('.').find_map(|(at, _)| by_name.get(&name[..at]));
            let akin = by_stem.get(stem(name)).filter(is_recent);
            let Some(trail) = renamed.or(rotated).or(copied).or(akin) else { continue };
            // Older generations were there before, and nobody has asked for them.
            if rotated.is_some_and(|trail| file.modified > trail.modified) {
                file.reach = Reach::Rotated;
            }
            file.input = trail.input;
            let is_archive = is_foreign_archive(name);
            if !is_archive && File::open(&file.path).is_ok() {
                found.files.extend(seen.insert(file.identity).then_some(file));
            } else if is_recent(&trail) && (is_archive || renamed.or(rotated).is_some()) {
                found.blocked.insert(trail.inode);
            }
        }
    }
    found
}
