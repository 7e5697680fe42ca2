//! Indexes of the catalog's entries, to find those that a new file may be related to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::DiscoveryRound;
use super::entry::Entry;
use super::names::{name_of, rotated_from, unpacked_name, unpacked_path};
use crate::read::listing::tails;

/// Each lookup returns few entries, so that a round takes linear time.
#[derive(Default)]
pub(super) struct Index {
    /// The one that had the path last.
    pub by_path: HashMap<PathBuf, usize>,
    /// The one that was last renamed from the path.
    pub by_former_path: HashMap<PathBuf, usize>,
    /// By each suffix of the path, for entries from before the inputs were moved.
    pub by_tail: HashMap<PathBuf, Vec<usize>>,
    /// By the name before compression, both alone and in its folder.
    by_name: HashMap<PathBuf, Vec<usize>>,
    by_opening: HashMap<u64, Vec<usize>>,
}

impl Index {
    pub fn add(&mut self, at: usize, entry: &Entry, round: &DiscoveryRound) {
        let path = &entry.file.path;
        let name = unpacked_name(name_of(path));
        for key in [name.into(), path.with_file_name(name)] {
            self.by_name.entry(key).or_default().push(at);
        }
        self.by_former_path.extend(entry.renamed_from.clone().map(|path| (path, at)));
        if let Some(opening) = entry.opening()
            && (entry.gone.is_some() || entry.is_live_log(round.now))
        {
            self.by_opening.entry(opening).or_default().push(at);
        }
        if entry.gone.is_some() && round.inputs.is_elsewhere(path) {
            tails(path).for_each(|tail| self.by_tail.entry(tail).or_default().push(at));
        } else if entry.gone.is_some() {
            self.by_path.insert(path.clone(), at);
        }
    }

    /// The entries that rotation or compression could have renamed to `path`.
    pub fn sources_of(&self, path: &Path) -> impl Iterator<Item = usize> {
        let repacked = unpacked_path(path);
        let names = rotated_from(name_of(path)).map(PathBuf::from).chain([repacked]);
        names.filter_map(|name| self.by_name.get(&name)).flatten().copied()
    }

    pub fn alike(&self, opening: Option<u64>) -> impl Iterator<Item = usize> {
        opening.and_then(|opening| self.by_opening.get(&opening)).into_iter().flatten().copied()
    }
}
