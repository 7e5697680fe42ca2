//! What a source remembers of files that are written once: objects on S3, and Parquet and Avro
//! anywhere. Invariants:
//!
//! - A file gets its splits when it is whole, or has been cut off for a minute.
//! - Its records are given once, also if it is renamed. If it is replaced, that is reported.
//! - A file that has gone is forgotten after enough others have arrived, never after a time.

pub(super) mod bucket;
mod listed;
mod planning;
mod renames;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use chainring_chain::Fallible;
use chainring_operators::source::{Discovery, SplitId};
pub(super) use listed::ListedFile;
pub use planning::Plan;
use planning::{Candidate, Planner, Wait, due};
use renames::{Missing, contents, without_uploads};
use serde::{Deserialize, Serialize};

use super::catalog::{Identity, REMEMBERED_FOR};
use super::listing::{nothing_in, require};
use super::split::{FileSplit, Place};
use super::{Fault, KnownFile, ReadOptions};
use crate::message::printable;
use crate::store::is_on_s3;

/// A file that keeps growing keeps the ids of the splits from this many rounds.
const REMEMBERED_GROWTHS: usize = 256;

pub(super) struct Round<'a> {
    pub inputs: &'a [PathBuf],
    pub options: &'a ReadOptions,
    /// In nanoseconds since 1970.
    pub now: u64,
    /// Whether the format's files can be appended to.
    pub can_grow: bool,
    pub plan: Planner<'a>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Objects {
    entries: BTreeMap<PathBuf, Entry>,
    arrivals: u64,
    /// Whether the last round left something to a further one. `None` before the first.
    is_followed: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    /// As in the last listing.
    length: u64,
    stamp: String,
    identity: Option<Identity>,
    taken: Option<Taken>,
    /// Set while it is not whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiting: Option<Wait>,
    /// How many files had arrived when it was first missed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gone_at: Option<u64>,
}

/// What of a file has splits.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Taken {
    /// As it was when it last got some.
    file: KnownFile,
    /// Where its growth is to be read from. `None` if that cannot be known, as its reader may have
    /// found it mended.
    until: Option<u64>,
    /// The ids of its newest splits, which are told if it moves.
    splits: Vec<Range<usize>>,
}

impl Objects {
    /// Adds splits for what is new, and gives the files that they are of.
    pub fn run_round(
        &mut self,
        round: &Round,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible<Vec<KnownFile>> {
        let is_last = round.options.follow.is_none();
        if self.is_followed == Some(false) && is_last {
            return Ok(Vec::new());
        }
        let listing = without_uploads(ListedFile::all(round.inputs)?);
        if self.is_followed.is_none() {
            check_inputs(round.inputs, &listing, is_last)?;
        }
        let candidates = self.compare_with(&listing, round, found)?;
        let new = self.take(candidates, round, found)?;
        let arrivals = self.arrivals;
        self.entries.retain(|_, entry| {
            // An input that shows nothing may be a mount point whose files will all come back.
            let is_recent = |at| listing.is_empty() || arrivals - at < REMEMBERED_FOR;
            entry.gone_at.is_none_or(|at| entry.taken.is_some() && is_recent(at))
        });
        self.is_followed = Some(!is_last);
        Ok(new)
    }

    fn compare_with<'a>(
        &mut self,
        listing: &'a [ListedFile],
        round: &Round,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible<Vec<Candidate<'a>>> {
        let moved = self.follow_inodes(listing, round);
        let (mut missing, mut candidates) = (self.missing_from(listing), Vec::new());
        for listed in listing {
            let known = self.entries.get_mut(&listed.path);
            let is_unchanged = known
                .as_ref()
                .is_some_and(|it| (it.length, &it.stamp) == (listed.length, &listed.stamp));
            if let Some(entry) = known
                .filter(|it| is_unchanged && it.waiting.is_none() && !moved.contains(&listed.path))
            {
                (entry.gone_at, entry.identity) = (None, listed.identity);
                continue;
            }
            let file = match listed.examine(round.options.utf16) {
                Err(Fault::Unavailable(_)) if round.options.follow.is_some() => continue,
                examined => {
                    examined.map_err(|fault| fault.at(&printable(listed.name.display())))?
                }
            };
            let earlier = self.entries.remove(&listed.path);
            let earlier =
                earlier.or_else(|| self.entries.remove(&missing.moved_to(listed, &file)?));
            let was_there = earlier.as_ref().is_some_and(|entry| entry.gone_at.is_none());
            let (taken, waiting) = earlier.map_or((None, None), |it| (it.taken, it.waiting));
            let taken = match taken {
                Some(taken) if taken.is_start_of(&file, round) => {
                    Some(taken.moved_to(listed, found))
                }
                Some(_) if was_there => {
                    let split = FileSplit::new(&listed.name, Place::File(file.clone()), 0, None);
                    found.add(FileSplit { is_replacement: true, ..split });
                    Some(Taken { until: Some(file.length), file: file.clone(), splits: Vec::new() })
                }
                _ => None,
            };
            let has_more = taken.as_ref().is_none_or(|taken| taken.file.length < file.length);
            let waiting = has_more.then(|| Wait::after(waiting, is_unchanged, round.now));
            if let Some(wait) = waiting {
                let from = taken.as_ref().and_then(|taken| taken.until).unwrap_or(0);
                candidates.push(Candidate { listed, file, from, wait });
            }
            let (length, stamp, identity) = (listed.length, listed.stamp.clone(), listed.identity);
            self.entries.insert(
                listed.path.clone(),
                Entry { length, stamp, identity, taken, waiting, gone_at: None },
            );
        }
        Ok(candidates)
    }

    /// Gives the entries of renamed files their new paths, which it returns. Their old ones may
    /// belong to other files by now.
    fn follow_inodes(&mut self, listing: &[ListedFile], round: &Round) -> HashSet<PathBuf> {
        let with_inode = self
            .entries
            .iter()
            .filter_map(|(path, entry)| Some((entry.identity?, (path, entry.taken.as_ref()?))));
        let by_inode = HashMap::<_, _>::from_iter(with_inode);
        let rename = |listed: &ListedFile| {
            let (old, taken) = by_inode.get(&listed.identity?).filter(|it| *it.0 != listed.path)?;
            taken
                .is_start_of(&listed.examine(None).ok()?, round)
                .then(|| ((*old).clone(), listed.path.clone()))
        };
        let renames = Vec::from_iter(listing.iter().filter_map(rename));
        let moved = Vec::from_iter(
            renames.into_iter().filter_map(|(old, new)| Some((new, self.entries.remove(&old)?))),
        );
        let paths = moved.iter().map(|(path, _)| path.clone()).collect();
        self.entries.extend(moved);
        paths
    }

    /// Marks the entries that have gone.
    fn missing_from(&mut self, listing: &[ListedFile]) -> Missing {
        let (listed, mut missing) =
            (HashSet::<_>::from_iter(listing.iter().map(|it| &it.path)), Missing::default());
        for (_, entry) in self.entries.iter_mut().filter(|(path, _)| !listed.contains(path)) {
            if let Some(taken) = &entry.taken {
                missing.add(&taken.file, entry.gone_at.is_none());
            }
            entry.gone_at.get_or_insert(self.arrivals);
        }
        missing
    }

    /// Gives splits to the candidates whose turn has come.
    fn take(
        &mut self,
        candidates: Vec<Candidate>,
        round: &Round,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible<Vec<KnownFile>> {
        let mut new = Vec::new();
        for (Candidate { listed, file, from, .. }, plan) in due(candidates, round)? {
            let entry = self.entries.get_mut(&listed.path).expect("a candidate has an entry");
            let first = found.next_id().0;
            // Without a plan, the reader meets the same fault and reports it.
            for &(start, end) in plan.as_ref().map_or(&[(from, None)][..], |plan| &plan.pieces) {
                found.add(FileSplit::new(&listed.name, Place::File(file.clone()), start, end));
            }
            let mut splits = entry.taken.take().map(|taken| taken.splits).unwrap_or_default();
            splits.drain(..splits.len().saturating_sub(REMEMBERED_GROWTHS));
            splits.push(first..found.next_id().0);
            let until = plan.map_or(from, |plan| plan.whole_until);
            let until =
                Some(until).filter(|until| *until == file.length || round.options.follow.is_some());
            // Nothing of it has been read, so whatever it becomes is new.
            entry.taken = (until != Some(0)).then(|| Taken { file: file.clone(), until, splits });
            entry.waiting = None;
            self.arrivals += u64::from(from == 0);
            new.push(file);
        }
        Ok(new)
    }
}

impl Taken {
    /// Whether `file` has what was taken, and at most more records after that.
    fn is_start_of(&self, file: &KnownFile, round: &Round) -> bool {
        let may_have_grown = round.can_grow && !file.is_on_s3() && self.until.is_some();
        let has_grown =
            || KnownFile { path: file.path.clone(), ..self.file.clone() }.open(0).is_ok();
        contents(&self.file) == contents(file) || may_have_grown && has_grown()
    }

    fn moved_to(mut self, listed: &ListedFile, found: &mut Discovery<FileSplit>) -> Self {
        if std::mem::replace(&mut self.file.path, listed.path.clone()) != listed.path {
            let revision = FileSplit::new(&listed.name, Place::File(self.file.clone()), 0, None);
            self.splits
                .iter()
                .cloned()
                .flatten()
                .for_each(|id| found.revise(SplitId(id), revision.clone()));
        }
        self
    }
}

fn check_inputs(inputs: &[PathBuf], listing: &[ListedFile], is_last: bool) -> Fallible {
    if inputs.is_empty() {
        return Err("no input path was given".into());
    }
    inputs.iter().filter(|input| !is_on_s3(input)).try_for_each(|input| require(input))?;
    let used = HashSet::<_>::from_iter(listing.iter().map(|file| file.input));
    for (_, input) in inputs.iter().enumerate().filter(|(at, _)| is_last && !used.contains(at)) {
        // An earlier input may have had all its files.
        if ListedFile::all(std::slice::from_ref(input))?.is_empty() {
            return Err(nothing_in(input));
        }
    }
    Ok(())
}
