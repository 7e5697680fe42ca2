//! Recognises a file that has been read under another name.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{ListedFile, Round};
use crate::read::KnownFile;
use crate::read::catalog::{Identity, ends_upload};

/// What is the same for a file and its copy.
type Contents = (u64, String);

fn contents(file: &KnownFile) -> Contents {
    (file.length, file.version.clone().unwrap_or_else(|| file.fingerprint.to_string()))
}

/// Whether `file` has what `taken` had, and at most more records after that.
pub(super) fn is_start_of(taken: &KnownFile, file: &KnownFile, round: &Round) -> bool {
    let has_grown = || KnownFile { path: file.path.clone(), ..taken.clone() }.open(0).is_ok();
    contents(taken) == contents(file) || round.can_grow && !file.is_on_s3() && has_grown()
}

/// The files that have had splits, and are not in the listing.
#[derive(Default)]
pub(super) struct Missing {
    by_identity: HashMap<Identity, KnownFile>,
    by_contents: HashMap<Contents, Vec<Lost>>,
}

struct Lost {
    file: KnownFile,
    /// Whether the last round still saw it.
    is_recent: bool,
}

impl Missing {
    pub fn add(&mut self, file: &KnownFile, identity: Option<Identity>, is_recent: bool) {
        self.by_identity.extend(identity.map(|identity| (identity, file.clone())));
        self.by_contents
            .entry(contents(file))
            .or_default()
            .push(Lost { file: file.clone(), is_recent });
    }

    /// The old path of a file. Equal contents alone do not show that it is the same.
    pub fn renamed_to(
        &mut self,
        listed: &ListedFile,
        file: &KnownFile,
        round: &Round,
    ) -> Option<PathBuf> {
        let same_inode = listed.identity.and_then(|identity| self.by_identity.remove(&identity));
        if let Some(old) = same_inode.filter(|old| is_start_of(old, file, round)) {
            return Some(old.path);
        }
        let copies = self.by_contents.get_mut(&contents(file))?;
        let is_moved = |Lost { file: old, is_recent }: &Lost| {
            let has_its_name = old.name() == file.name() || ends_upload(old.name(), file.name());
            *is_recent && has_its_name
        };
        let below_root = &listed.below_root;
        let in_its_place =
            |lost: &Lost| below_root.iter().count() > 0 && lost.file.path.ends_with(below_root);
        let at =
            copies.iter().position(in_its_place).or_else(|| copies.iter().position(is_moved))?;
        Some(copies.swap_remove(at).file.path)
    }
}
