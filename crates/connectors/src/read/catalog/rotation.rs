//! Finding the generations of a log that rotation has taken out of the inputs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use walkdir::WalkDir;

use super::entry::{Entry, SECOND};
use super::names::{is_foreign_archive, name_of, rotated_from, stem};
use super::stat::{FileStat, FoundBy};
use crate::read::listing::canonical;

/// How much earlier than its original a copy may be dated, since some tools round dates.
const ROUNDING: u64 = 2 * SECOND;

/// A file that may have been rotated since the last round.
#[derive(Clone)]
pub(super) struct RotationCandidate {
    path: PathBuf,
    input: usize,
    reach: FoundBy,
    inode: u64,
    modified: u64,
    /// Whether to search subfolders too, and names that only begin like its own.
    is_wide: bool,
}

impl RotationCandidate {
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

/// The unlisted files that were found near some [`RotationCandidate`]s.
#[derive(Default)]
pub(super) struct Neighbours {
    /// Those that may hold the candidates' records.
    pub files: Vec<FileStat>,
    /// The inodes of the candidates that may have been rotated to a file which cannot be read.
    pub blocked: HashSet<u64>,
}

/// The rotated generations of logs that have just reappeared in the inputs. While such a log had no
/// file, no round could see it being rotated.
pub(super) fn earlier_generations(entries: &[Entry], new: &[Entry]) -> Vec<RotationCandidate> {
    let paths: HashSet<_> = new.iter().map(|entry| &entry.file.path).collect();
    let rotated = entries.iter().filter(|it| it.reach == FoundBy::Rotated && it.gone.is_none());
    let is_renewed = |entry: &&Entry| {
        let mut logs = rotated_from(entry.file.name());
        logs.any(|log| paths.contains(&entry.file.path.with_file_name(log)))
    };
    rotated.filter(is_renewed).map(RotationCandidate::of).collect()
}

/// Searches the files that are not `listed`. They are no inputs, so none is a reason to fail.
pub(super) fn neighbours(candidates: &[RotationCandidate], listed: &[FileStat]) -> Neighbours {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for rotation in candidates {
        folders.entry(rotation.path.parent().unwrap_or(&rotation.path)).or_default().push(rotation);
    }
    let paths: HashSet<_> = listed.iter().map(|file| &file.path).collect();
    let mut seen: HashSet<_> = listed.iter().map(|file| file.identity).collect();
    let mut found = Neighbours::default();
    for (folder, mut candidates) in folders {
        let by_inode: HashMap<_, _> = candidates.iter().map(|it| (it.inode, *it)).collect();
        // A rotated generation also stands for its log's name. The oldest wins, as it says where to
        // start.
        candidates.sort_by_key(|rotation| Reverse(rotation.modified));
        let (mut by_name, mut by_stem) = (HashMap::new(), HashMap::new());
        for rotation in candidates {
            let name = name_of(&rotation.path);
            let logs = (rotation.reach == FoundBy::Rotated).then(|| rotated_from(name));
            by_name.extend(
                logs.into_iter().flatten().chain([name.to_owned()]).map(|it| (it, rotation)),
            );
            by_stem.extend(rotation.is_wide.then_some((stem(name), rotation)));
        }
        let depth = if by_stem.is_empty() { 1 } else { 2 };
        let items = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name();
        let unlisted = items.into_iter().flatten().map(|item| item.into_path());
        for path in unlisted.filter(|path| !paths.contains(path) && path.to_str().is_some()) {
            let Ok(Some(mut file)) = FileStat::of(path, 0, FoundBy::Nearby) else { continue };
            let name = name_of(&file.path);
            let is_recent =
                |rotation: &&&RotationCandidate| file.modified + ROUNDING >= rotation.modified;
            // A subfolder may have a log of its own under the same name.
            let is_foreign = |log: &str| {
                file.path.parent() != Some(folder) && file.path.with_file_name(log).exists()
            };
            let renamed = by_inode.get(&file.identity.inode).filter(|it| it.path != file.path);
            let rotated =
                rotated_from(name).find_map(|log| by_name.get(&log).filter(|_| !is_foreign(&log)));
            let copied = name.match_indices('.').find_map(|(at, _)| by_name.get(&name[..at]));
            let akin = by_stem.get(stem(name)).filter(is_recent);
            let Some(rotation) = renamed.or(rotated).or(copied).or(akin) else { continue };
            // Only newer generations are read. Older ones were there before, and are not among the
            // inputs.
            if rotated.is_some_and(|rotation| file.modified > rotation.modified) {
                file.reach = FoundBy::Rotated;
            }
            file.input = rotation.input;
            let is_archive = is_foreign_archive(name);
            if !is_archive && File::open(&file.path).is_ok() {
                found.files.extend(seen.insert(file.identity).then_some(file));
            } else if is_recent(&rotation) && (is_archive || renamed.or(rotated).is_some()) {
                found.blocked.insert(rotation.inode);
            }
        }
    }
    found
}
