//! Whose records a file has that is not known by its inode.
//!
//! Equal contents alone prove nothing, since two uploads may be the same. A file takes over from
//! one that has gone if it begins with all that the other had, *and* its name or the moment of
//! its coming links the two. If there is such a link and the contents neither confirm nor refute
//! it, the file waits for as long as it may be a copy in the making, and then the job fails.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use chainring_chain::Fallible;

use super::Look;
use super::entry::{Departure, Entry, LONG_PAUSE, SHORT_PAUSE, Standing};
use super::likeness::{Likeness, compare, is_copy, starts_with_mark};
use super::names::{ends_upload, name_of, rotated_from, unpacked_name};
use super::survey::{Reach, unless_changed};
use crate::message::{lasting, printable};
use crate::read::fault::Fault;
use crate::read::listing::tails;

/// What a newcomer has to do with an entry, by its index.
#[derive(Clone, Copy)]
enum Link {
    TakesOver(usize),
    /// It may yet come to.
    Unclear(usize, Doubt),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    /// It begins alike, and is shorter or unfinished so far.
    Partial,
    /// It begins alike, and differs further on.
    Altered,
    /// It has the name and the contents of a file that had gone before it came.
    Repeated,
}

/// Gives each newcomer its standing, and returns the indices of those that are of no further use.
pub(super) fn trace(entries: &mut [Entry], look: &Look) -> Fallible<HashSet<usize>> {
    let (newcomers, mut spent) = (newcomers(entries, look), HashSet::new());
    if newcomers.is_empty() {
        return Ok(spent);
    }
    let originals = || entries.iter().enumerate().filter(|(_, entry)| entry.is_original());
    let (mut gone, mut present) = (Index::default(), Index::default());
    for (at, entry) in originals().filter(|(_, entry)| entry.file.length > 0) {
        if entry.gone.is_some() { &mut gone } else { &mut present }.add(at, entry, look);
    }

    // All that take over come first, since a doubt about a file ends when it has a successor.
    let mut others = Vec::new();
    for at in newcomers {
        let new = &entries[at];
        let traced = (look.opening)(&new.file, look.contents_of(new)).and_then(|opening| {
            let link = Newcomer { entry: new, opening, look }.link(&gone, entries)?;
            let is_repacked = |old: usize| entries[old].file.seekable && !new.file.seekable;
            let is_repacked = matches!(link, Some(Link::TakesOver(old)) if is_repacked(old));
            Ok((opening, link, is_repacked && starts_with_mark(&new.file)?))
        });
        match unless_changed(traced, &new.file.path)? {
            Some((_, Some(Link::TakesOver(old)), counts_mark)) => {
                let mut later = new.clone();
                later.file.counts_mark = counts_mark;
                entries[old].continue_as(later, look.now);
                present.add(old, &entries[old], look);
                spent.insert(at);
            }
            _ if new.reach == Reach::Nearby => drop(spent.insert(at)),
            Some((opening, link, _)) => others.push((at, opening, link)),
            None => {
                entries[at].standing = Standing::Suspect { found: new.found().unwrap_or(look.now) }
            }
        }
    }
    for (at, opening, link) in others {
        let standing =
            Newcomer { entry: &entries[at], opening, look }.standing(link, &present, entries)?;
        entries[at].standing = standing;
        if entries[at].is_original() {
            present.add(at, &entries[at], look);
        }
    }
    Ok(spent)
}

/// The entries whose standing may have changed.
fn newcomers(entries: &[Entry], look: &Look) -> Vec<usize> {
    let present = || entries.iter().filter(|entry| entry.gone.is_none());
    let openings =
        std::cell::LazyCell::new(|| present().filter_map(Entry::opening).collect::<HashSet<_>>());
    let is_due = |entry: &Entry| match entry.standing {
        Standing::Blank { .. } => look.is_last || entry.told != Some(entry.status(look.now)),
        Standing::Suspect { .. } => true,
        Standing::Copy { opening } => entry.told.is_none() || !openings.contains(&opening),
        Standing::Original { .. } => false,
    };
    (0..entries.len()).filter(|&at| entries[at].gone.is_none() && is_due(&entries[at])).collect()
}

/// Finds the few entries that a file may have to do with, so that a look takes linear time.
#[derive(Default)]
struct Index {
    /// The one that had the path last.
    by_path: HashMap<PathBuf, usize>,
    /// By each tail of the path, for those from a time when the inputs were elsewhere.
    by_tail: HashMap<PathBuf, Vec<usize>>,
    /// By the name before compression, both alone and in its folder.
    by_name: HashMap<PathBuf, Vec<usize>>,
    by_opening: HashMap<u64, Vec<usize>>,
}

impl Index {
    fn add(&mut self, at: usize, entry: &Entry, look: &Look) {
        let path = &entry.file.path;
        let name = unpacked_name(name_of(path));
        for key in [name.into(), path.with_file_name(name)] {
            self.by_name.entry(key).or_default().push(at);
        }
        if let Some(opening) = entry.opening()
            && (entry.gone.is_some() || entry.is_live_log(look.now))
        {
            self.by_opening.entry(opening).or_default().push(at);
        }
        if entry.gone.is_some() && look.inputs.is_elsewhere(path) {
            tails(path).for_each(|tail| self.by_tail.entry(tail).or_default().push(at));
        } else if entry.gone.is_some() {
            self.by_path.insert(path.clone(), at);
        }
    }

    /// Those that rotation or compression would have given `path`.
    fn sources_of(&self, path: &Path) -> impl Iterator<Item = usize> {
        let repacked = path.with_file_name(unpacked_name(name_of(path)));
        let names = rotated_from(name_of(path)).map(PathBuf::from).chain([repacked]);
        names.filter_map(|name| self.by_name.get(&name)).flatten().copied()
    }

    fn alike(&self, opening: Option<u64>) -> impl Iterator<Item = usize> {
        opening.and_then(|opening| self.by_opening.get(&opening)).into_iter().flatten().copied()
    }
}

struct Newcomer<'a> {
    entry: &'a Entry,
    opening: Option<u64>,
    look: &'a Look<'a>,
}

impl Newcomer<'_> {
    fn found(&self) -> u64 {
        self.entry.found().unwrap_or(self.look.now)
    }

    fn has_rested(&self, pause: u64) -> bool {
        self.look.is_last || self.look.now - self.entry.changed >= pause
    }

    fn begins_like(&self, other: &Entry) -> bool {
        self.opening.is_some() && self.opening == other.opening()
    }

    /// Whether it had come when the other went, or came just after.
    fn came_with(&self, departure: Departure) -> bool {
        self.found() < departure.at + SHORT_PAUSE
    }

    /// Its strongest link with a file that has gone.
    fn link(&self, gone: &Index, entries: &[Entry]) -> Result<Option<Link>, Fault> {
        let path = &self.entry.file.path;
        let tail = self.look.inputs.below_root(path, self.entry.input);
        let namesakes =
            gone.by_path.get(path).into_iter().chain(gone.by_tail.get(tail).into_iter().flatten());
        let sources = gone.sources_of(path).filter(|&at| entries[at].file.path != *path);
        type Judge<'a> = fn(&Newcomer<'a>, usize, &Entry, Departure) -> Result<Option<Link>, Fault>;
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
        Ok(unclear)
    }

    /// A replacement by a longer copy, a copied tree, or a name that is used again.
    fn by_same_name(
        &self,
        at: usize,
        old: &Entry,
        departure: Departure,
    ) -> Result<Option<Link>, Fault> {
        let is_replacement = self.found() == departure.at || old.file.path != self.entry.file.path;
        let is_alike = is_replacement && self.begins_like(old);
        Ok(match compare(&self.entry.file, &old.file)? {
            Likeness::Extends if is_replacement || old.modified == self.entry.modified => {
                Some(Link::TakesOver(at))
            }
            Likeness::Extends => old.opening().map(|_| Link::Unclear(at, Doubt::Repeated)),
            Likeness::Shorter => is_alike.then_some(Link::Unclear(at, Doubt::Partial)),
            Likeness::Differs => is_alike.then_some(Link::Unclear(at, Doubt::Altered)),
        })
    }

    /// A rotation by copying, or compression.
    fn by_derived_name(
        &self,
        at: usize,
        old: &Entry,
        departure: Departure,
    ) -> Result<Option<Link>, Fault> {
        if self.opening.zip(old.opening()).is_some_and(|(own, other)| own != other) {
            return Ok(None);
        }
        let (new, is_alike) =
            (&self.entry.file, self.came_with(departure) && self.begins_like(old));
        Ok(match compare(new, &old.file)? {
            Likeness::Extends => Some(Link::TakesOver(at)),
            _ if !is_alike => None,
            // The log went on growing between its copying and its truncation.
            Likeness::Shorter
                if departure.is_overwritten && new.seekable && self.has_rested(SHORT_PAUSE) =>
            {
                Some(Link::TakesOver(at))
            }
            Likeness::Shorter => Some(Link::Unclear(at, Doubt::Partial)),
            // What was compressed is known only as it was stored.
            Likeness::Differs => (!old.file.seekable).then_some(Link::Unclear(at, Doubt::Altered)),
        })
    }

    /// The same under any name, if the file has gone in a way that suggests a copy.
    fn by_moment(
        &self,
        at: usize,
        old: &Entry,
        departure: Departure,
    ) -> Result<Option<Link>, Fault> {
        let suggests_copy = departure.is_overwritten
            || old.modified == self.entry.modified
            || ends_upload(old.file.name(), self.entry.file.name())
            || old.file.seekable && !self.entry.file.seekable
            || self.look.inputs.is_elsewhere(&old.file.path);
        let takes_over = self.came_with(departure)
            && suggests_copy
            && compare(&self.entry.file, &old.file)? == Likeness::Extends;
        Ok(takes_over.then_some(Link::TakesOver(at)))
    }

    /// For one that takes over from no file.
    fn standing(
        &self,
        link: Option<Link>,
        present: &Index,
        entries: &[Entry],
    ) -> Fallible<Standing> {
        let (file, suspect) = (&self.entry.file, Standing::Suspect { found: self.found() });
        let is_listed = self.entry.reach == Reach::Listed;
        if let Some(Link::Unclear(old, doubt)) = link
            && entries[old].gone.is_some()
        {
            let may_clear = doubt == Doubt::Partial && !self.has_rested(LONG_PAUSE);
            return if may_clear { Ok(suspect) } else { Err(self.refusal(&entries[old], doubt)) };
        }
        let Some(opening) = self.opening else {
            return Ok(Standing::Blank { found: self.found() });
        };
        let by_name = present.sources_of(&file.path).map(|at| (at, true));
        for (at, is_derived) in by_name.chain(present.alike(self.opening).map(|at| (at, false))) {
            let other = &entries[at];
            let is_older = other.identity.born.is_some_and(|born| self.entry.modified < born);
            let is_repacked = !(file.seekable && other.file.seekable);
            if !self.begins_like(other) || is_older && !is_repacked {
                continue;
            }
            match unless_changed(is_copy(file, &other.file), &file.path)? {
                None => return Ok(suspect),
                Some(false) => {}
                Some(true) if !is_derived && self.has_rested(SHORT_PAUSE) => {}
                Some(true) if is_derived && (is_repacked || !is_listed) => {
                    return Ok(Standing::Copy { opening });
                }
                Some(true) if self.has_rested(LONG_PAUSE) => {
                    return Err(self.refusal(other, Doubt::Partial));
                }
                Some(true) => return Ok(suspect),
            }
        }
        Ok(Standing::Original { opening: Some(opening) })
    }

    fn refusal(&self, other: &Entry, doubt: Doubt) -> chainring_chain::BoxError {
        let [new, old] =
            [self.entry, other].map(|it| printable(self.look.inputs.name(it).display()));
        let old =
            if new == old { "the file that was read under this name".to_owned() } else { old };
        let finding = match doubt {
            Doubt::Partial => format!("it begins like {old}, and may be a part of it"),
            Doubt::Altered => format!("it begins like {old}, but differs further on"),
            Doubt::Repeated => format!("it has all of {old}, which had been removed"),
        };
        lasting(format!(
            "cannot tell which records of {new} are new: {finding}. If all are new, give it an \
             unrelated name. Otherwise move it to another directory, and deliver what is new in a \
             file of its own. Then start the job again"
        ))
    }
}
