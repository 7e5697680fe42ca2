//! Relates a file with an unknown inode to the files that are known.
//!
//! Equal contents alone prove nothing, since two uploads may be the same. A new file takes over the
//! entry of one that has gone if it begins with all of the other's text, *and* its name or its time
//! of arrival links the two.
//!
//! If there is such a link but the contents neither confirm nor refute it, the file is held back
//! for as long as it may be an unfinished copy. After that, the job fails.

use chainring_chain::Fallible;

use super::DiscoveryRound;
use super::compare::{Comparison, Overlap, compare, overlap, unpacked_length};
use super::entry::{Disappearance, Entry, LONG_PAUSE, Originality, SHORT_PAUSE, WriteStatus};
use super::index::Index;
use super::names::{differ_in_numbers, ends_upload, unpacked_path};
use super::stat::{FoundBy, unless_changed};
use crate::message::{permanent, printable};
use crate::read::fault::Fault;

/// How a new file is related to the entry with this index.
#[derive(Clone, Copy)]
pub(super) enum Link {
    TakesOver(usize),
    /// It may take over the entry, but its contents do not show that yet.
    Unclear(usize, Ambiguity),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ambiguity {
    /// It begins alike, and is shorter or unfinished so far.
    Partial,
    /// It begins alike, and differs further on.
    Altered,
    /// It has the name and the contents of a file that had gone before it came.
    Repeated,
    /// It begins otherwise, and has the other's first record further on.
    Shifted,
    /// It begins like a compressed file that has gone, and which is known only as it was stored.
    Unpacked,
}

pub(super) enum Verdict {
    Stands(Originality),
    /// It has all of a file that is still there, and more.
    Outgrows(usize),
}

pub(super) struct NewFile<'a> {
    pub entry: &'a Entry,
    pub opening: Option<u64>,
    pub round: &'a DiscoveryRound<'a>,
}

impl NewFile<'_> {
    pub fn found(&self) -> u64 {
        self.entry.found().unwrap_or(self.round.now)
    }

    pub fn is_unchanged_for(&self, pause: u64) -> bool {
        self.round.is_last || self.round.now - self.entry.changed >= pause
    }

    fn begins_like(&self, other: &Entry) -> bool {
        self.opening.is_some() && self.opening == other.opening()
    }

    /// Whether it had arrived by the time that the other disappeared, or just after.
    fn came_with(&self, departure: Disappearance) -> bool {
        self.found() < departure.at + SHORT_PAUSE
    }

    /// Whether it and the other have one name, but for the ending that compression adds.
    fn is_twin_of(&self, other: &Entry) -> bool {
        unpacked_path(&self.entry.file.path) == unpacked_path(&other.file.path)
    }

    fn has_path_left_by(&self, other: &Entry) -> bool {
        other.renamed_from.as_ref() == Some(&self.entry.file.path)
    }

    /// Its strongest link to a file that has gone, or that was renamed to make way for it.
    pub fn link(
        &self,
        gone: &Index,
        present: &Index,
        entries: &[Entry],
    ) -> Result<Option<Link>, Fault> {
        let path = &self.entry.file.path;
        let tail = self.round.inputs.below_root(path, self.entry.input);
        let namesakes =
            gone.by_path.get(path).into_iter().chain(gone.by_tail.get(tail).into_iter().flatten());
        let sources = gone.sources_of(path).filter(|&at| entries[at].file.path != *path);
        type Judge<'a> =
            fn(&NewFile<'a>, usize, &Entry, Disappearance) -> Result<Option<Link>, Fault>;
        let candidates = (namesakes.map(|&at| (at, Self::by_same_name as Judge)))
            .chain(sources.map(|at| (at, Self::by_derived_name as Judge)))
            .chain(gone.alike(self.opening).map(|at| (at, Self::by_moment as Judge)));
        let mut unclear = None;
        for (at, judge) in candidates {
            let Some(departure) = entries[at].gone else { continue };
            match judge(self, at, &entries[at], departure)? {
                link @ Some(Link::TakesOver(_)) => return Ok(link),
                link => unclear = unclear.or(link),
            }
        }
        for &at in [present, gone].iter().filter_map(|index| index.by_former_path.get(path)) {
            match self.by_former_name(at, &entries[at])? {
                link @ Some(Link::TakesOver(_)) => return Ok(link),
                link => unclear = unclear.or(link),
            }
        }
        Ok(unclear)
    }

    /// A replacement by a longer copy, a copied tree, or a name that is used again.
    fn by_same_name(
        &self,
        at: usize,
        old: &Entry,
        departure: Disappearance,
    ) -> Result<Option<Link>, Fault> {
        let is_replacement = self.found() == departure.at || old.file.path != self.entry.file.path;
        Ok(match compare(&self.entry.file, &old.file)? {
            Comparison::Extends if is_replacement || old.modified == self.entry.modified => {
                Some(Link::TakesOver(at))
            }
            Comparison::Extends => old.opening().map(|_| Link::Unclear(at, Ambiguity::Repeated)),
            compare => self.ambiguity_as_version(old, compare)?.map(|it| Link::Unclear(at, it)),
        })
    }

    /// A new version of a file that has been set aside, as editors do.
    fn by_former_name(&self, at: usize, old: &Entry) -> Result<Option<Link>, Fault> {
        if !self.has_path_left_by(old) || self.opening.is_none() {
            return Ok(None);
        }
        let new = &self.entry.file;
        // The generations of a log may well begin alike, or even be the same.
        let is_rotation = differ_in_numbers(new.name(), old.file.name());
        Ok(match compare(new, &old.file)? {
            Comparison::Extends if !is_rotation || new.length > old.file.length => {
                self.begins_like(old).then_some(Link::TakesOver(at))
            }
            _ if is_rotation => None,
            compare => self.ambiguity_as_version(old, compare)?.map(|it| Link::Unclear(at, it)),
        })
    }

    /// Why it may have records of `old`, whose name it has and which it does not extend.
    fn ambiguity_as_version(
        &self,
        old: &Entry,
        compare: Comparison,
    ) -> Result<Option<Ambiguity>, Fault> {
        if self.begins_like(old) {
            let is_shorter = compare == Comparison::Shorter;
            return Ok(Some(if is_shorter { Ambiguity::Partial } else { Ambiguity::Altered }));
        }
        // A log repeats its lines, and gains none at its top.
        let is_log = matches!(old.writing, WriteStatus::Log | WriteStatus::Retired);
        let Some(first) = old.opening().filter(|_| self.opening.is_some() && !is_log) else {
            return Ok(None);
        };
        Ok((self.round.has_record)(&self.entry.file, first)?.then_some(Ambiguity::Shifted))
    }

    /// A rotation by copying, or compression.
    fn by_derived_name(
        &self,
        at: usize,
        old: &Entry,
        departure: Disappearance,
    ) -> Result<Option<Link>, Fault> {
        if self.opening.zip(old.opening()).is_some_and(|(own, other)| own != other) {
            return Ok(None);
        }
        let (new, is_twin) = (&self.entry.file, self.is_twin_of(old));
        let is_alike = (is_twin || self.came_with(departure)) && self.begins_like(old);
        Ok(match compare(new, &old.file)? {
            Comparison::Extends => Some(Link::TakesOver(at)),
            _ if !is_alike => None,
            // The log went on growing between its copying and its truncation.
            Comparison::Shorter
                if departure.is_overwritten
                    && self.is_unchanged_for(SHORT_PAUSE)
                    && (new.seekable || old.file.seekable && unpacked_length(new)?.is_some()) =>
            {
                Some(Link::TakesOver(at))
            }
            Comparison::Shorter => Some(Link::Unclear(at, Ambiguity::Partial)),
            Comparison::Differs if old.file.seekable => {
                is_twin.then_some(Link::Unclear(at, Ambiguity::Altered))
            }
            // `gunzip` and its like give a file the date of the one that they unpack.
            Comparison::Differs
                if is_twin && new.seekable && old.modified == self.entry.modified =>
            {
                Some(Link::TakesOver(at))
            }
            Comparison::Differs => Some(Link::Unclear(at, Ambiguity::Unpacked)),
        })
    }

    /// A copy under any other name, if the old file has gone in a way that suggests a copy.
    fn by_moment(
        &self,
        at: usize,
        old: &Entry,
        departure: Disappearance,
    ) -> Result<Option<Link>, Fault> {
        let suggests_copy = departure.is_overwritten
            || ends_upload(old.file.name(), self.entry.file.name())
            || old.file.seekable && !self.entry.file.seekable
            || self.round.inputs.is_elsewhere(&old.file.path);
        // A copy that keeps the date may come at any time, as it does in a mirror.
        let takes_over = (old.modified == self.entry.modified
            || self.came_with(departure) && suggests_copy)
            && compare(&self.entry.file, &old.file)? == Comparison::Extends;
        Ok(takes_over.then_some(Link::TakesOver(at)))
    }

    /// Classifies a file that does not take over from one that has gone.
    pub fn verdict(
        &self,
        link: Option<Link>,
        present: &Index,
        entries: &[Entry],
    ) -> Fallible<Verdict> {
        let (standing, found) = (self.entry.standing, self.found());
        let is_known_copy = matches!(standing, Originality::Copy { length, .. } if length == self.entry.file.length);
        if let Some(Link::Unclear(old, ambiguity)) = link {
            let old = &entries[old];
            let is_open = match old.gone {
                Some(departure) => departure.is_overwritten || !is_known_copy,
                None => self.has_path_left_by(old),
            };
            if is_open && ambiguity == Ambiguity::Partial && !self.is_unchanged_for(LONG_PAUSE) {
                return Ok(Verdict::Stands(Originality::Suspect { found }));
            } else if is_open {
                return Err(self.refusal(old, ambiguity));
            }
        }
        if is_known_copy {
            return Ok(Verdict::Stands(standing));
        }
        // It was renamed to make way for a new version, but its writer has kept appending to it.
        if let (Originality::Copy { .. }, Some(path)) = (standing, &self.entry.renamed_from)
            && let Some(other) =
                entries.iter().find(|it| it.file.path == *path && self.begins_like(it))
        {
            return Err(self.refusal(other, Ambiguity::Altered));
        }
        match self.opening {
            Some(opening) => self.among(present, opening, entries),
            None => Ok(Verdict::Stands(Originality::Blank { found })),
        }
    }

    /// Compares it with the files that are there and begin like it.
    fn among(&self, present: &Index, opening: u64, entries: &[Entry]) -> Fallible<Verdict> {
        let (file, is_listed) = (&self.entry.file, self.entry.reach == FoundBy::Listed);
        let suspect = Verdict::Stands(Originality::Suspect { found: self.found() });
        let by_name = present.sources_of(&file.path).map(|at| (at, true));
        for (at, is_derived) in by_name.chain(present.alike(self.opening).map(|at| (at, false))) {
            let other = &entries[at];
            let is_older = other.identity.born.is_some_and(|born| self.entry.modified < born);
            let is_repacked = !(file.seekable && other.file.seekable);
            if !self.begins_like(other) || is_listed && is_older && !is_repacked {
                continue;
            }
            let is_twin = is_repacked && self.is_twin_of(other);
            match unless_changed(overlap(file, &other.file), &file.path)? {
                None => return Ok(suspect),
                Some(Overlap::Beyond) if is_twin => return Ok(Verdict::Outgrows(at)),
                Some(Overlap::Differs) if is_twin => {
                    return Err(self.refusal(other, Ambiguity::Altered));
                }
                Some(Overlap::Beyond | Overlap::Differs) => {}
                _ if !is_derived && self.is_unchanged_for(SHORT_PAUSE) => {}
                _ if is_derived && (is_repacked || !is_listed) => {
                    return Ok(Verdict::Stands(Originality::Copy { opening, length: file.length }));
                }
                _ if self.is_unchanged_for(LONG_PAUSE) => {
                    return Err(self.refusal(other, Ambiguity::Partial));
                }
                _ => return Ok(suspect),
            }
        }
        Ok(Verdict::Stands(Originality::Original { opening: Some(opening) }))
    }

    fn refusal(&self, other: &Entry, ambiguity: Ambiguity) -> chainring_chain::BoxError {
        let [new, old] =
            [self.entry, other].map(|it| printable(self.round.inputs.name(it).display()));
        let old =
            if new == old { "the file that was read under this name".to_owned() } else { old };
        let finding = match ambiguity {
            Ambiguity::Partial => format!("it begins like {old}, and may be a part of it"),
            Ambiguity::Altered => format!("it begins like {old}, but differs further on"),
            Ambiguity::Shifted => format!("it has the first record of {old} further on"),
            Ambiguity::Unpacked => {
                format!("it begins like {old}, which is no longer there to compare")
            }
            Ambiguity::Repeated => format!("it has all of {old}, which had been removed"),
        };
        permanent(format!(
            "cannot tell which records of {new} are new: {finding}. If all are new, give it an \
             unrelated name. Otherwise move it to another directory, and deliver what is new in a \
             file of its own. Then start the job again"
        ))
    }
}
