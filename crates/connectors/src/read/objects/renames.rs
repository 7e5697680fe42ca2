//! Recognises a file that has been read, in a copy under another name.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::ListedFile;
use crate::hive;
use crate::read::KnownFile;

/// What is the same for a file and its copy.
type Contents = (u64, String);

pub(super) fn contents(file: &KnownFile) -> Contents {
    (file.length, file.version.clone().unwrap_or_else(|| file.fingerprint.to_string()))
}

/// The name that an upload gets when it is finished, if this is the name of one.
fn finished_name(name: &str) -> Option<&str> {
    [".tmp", ".part", ".filepart", ".inprogress", "._COPYING_"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
}

/// A rename on S3 is a copy and a delete, and a listing between the two shows both names.
pub(super) fn without_uploads(mut listing: Vec<ListedFile>) -> Vec<ListedFile> {
    let finished = |file: &ListedFile| {
        Some((PathBuf::from(finished_name(file.path.to_str()?)?), file.stamp.clone()))
    };
    if listing.iter().any(|file| file.identity.is_none() && finished(file).is_some()) {
        let all =
            HashSet::<_>::from_iter(listing.iter().map(|it| (it.path.clone(), it.stamp.clone())));
        listing.retain(|file| !finished(file).is_some_and(|it| all.contains(&it)));
    }
    listing
}

/// The files that have had splits, and are not in the listing.
#[derive(Default)]
pub(super) struct Missing(HashMap<Contents, Vec<Lost>>);

struct Lost {
    file: KnownFile,
    /// Whether the last round still saw it.
    is_recent: bool,
}

impl Missing {
    pub fn add(&mut self, file: &KnownFile, is_recent: bool) {
        self.0.entry(contents(file)).or_default().push(Lost { file: file.clone(), is_recent });
    }

    /// The old path of a file. Equal contents alone do not show that it is the same.
    pub fn moved_to(&mut self, listed: &ListedFile, file: &KnownFile) -> Option<PathBuf> {
        let copies = self.0.get_mut(&contents(file))?;
        let is_moved = |Lost { file: old, is_recent }: &Lost| {
            let (from, to) = (old.name(), file.name());
            let extends =
                |long: &str, short| long.strip_prefix(short).is_some_and(|it| it.starts_with('.'));
            // A table's next snapshot may have the same bytes, in the folder of another day.
            *is_recent
                && (from == to || extends(from, to) || extends(to, from))
                && !hive::contradict(&old.path, &file.path)
        };
        let below_root = &listed.below_root;
        let in_its_place =
            |lost: &Lost| below_root.iter().count() > 0 && lost.file.path.ends_with(below_root);
        let at =
            copies.iter().position(in_its_place).or_else(|| copies.iter().position(is_moved))?;
        Some(copies.swap_remove(at).file.path)
    }
}
