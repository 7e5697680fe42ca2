//! Finding the generations of a log that rotation has taken out of the inputs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use chainring_chain::Fallible;

use super::entry::Entry;
use super::names::{name_of, rotated_from};
use super::survey::{Reach, Sighting, unless_changed};

/// A file that may have been rotated since the last look.
pub(super) struct Trail {
    path: PathBuf,
    input: usize,
    reach: Reach,
    inode: u64,
    modified: u64,
}

impl Trail {
    pub fn of(entry: &Entry) -> Self {
        let (path, inode) = (entry.file.path.clone(), entry.identity.inode);
        Self { path, input: entry.input, reach: entry.reach, inode, modified: entry.modified }
    }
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

/// The files beside `trails` that may hold their records, though they are not `listed`.
pub(super) fn neighbours(trails: &[Trail], listed: &[Sighting]) -> Fallible<Vec<Sighting>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for trail in trails {
        folders.entry(trail.path.parent().unwrap_or(&trail.path)).or_default().push(trail);
    }
    let paths: HashSet<_> = listed.iter().map(|file| &file.path).collect();
    let mut seen: HashSet<_> = listed.iter().map(|file| file.identity).collect();
    let mut found = Vec::new();
    for (folder, mut trails) in folders {
        let by_inode: HashMap<_, _> = trails.iter().map(|it| (it.inode, *it)).collect();
        // An earlier generation stands for its log too, and the oldest says from when on to read.
        trails.sort_by_key(|trail| Reverse(trail.modified));
        let mut by_name = HashMap::new();
        for trail in trails {
            let name = name_of(&trail.path);
            let logs = (trail.reach == Reach::Rotated).then(|| rotated_from(name));
            by_name
                .extend(logs.into_iter().flatten().chain([name.to_owned()]).map(|it| (it, trail)));
        }
        let Some(items) = unless_changed(folder.read_dir(), folder)? else { continue };
        let mut unlisted: Vec<_> = items.flatten().map(|item| item.path()).collect();
        unlisted.retain(|path| !paths.contains(path) && path.to_str().is_some());
        unlisted.sort();
        for path in unlisted {
            // It is no input, so it is no reason to fail.
            let Ok(Some(mut file)) = Sighting::of(path, 0, Reach::Nearby) else { continue };
            let name = name_of(&file.path);
            let renamed = by_inode.get(&file.identity.inode).filter(|it| it.path != file.path);
            let rotated = rotated_from(name).find_map(|original| by_name.get(&*original));
            let copied = name.match_indices('.').find_map(|(at, _)| by_name.get(&name[..at]));
            let Some(trail) = renamed.or(rotated).or(copied) else { continue };
            // Older generations were there before, and nobody has asked for them.
            if rotated.is_some_and(|trail| file.modified > trail.modified) {
                file.reach = Reach::Rotated;
            }
            file.input = trail.input;
            if File::open(&file.path).is_ok() && seen.insert(file.identity) {
                found.push(file);
            }
        }
    }
    Ok(found)
}
