//! What a source remembers of its files, so that each record is read once even if files are
//! renamed, rotated, copied or compressed.
//!
//! Each discovery round lists the inputs (`stat`), recognises files by their inodes, classifies the
//! other files by their names and contents (`lineage`), and updates the splits (`splits`).
//! Invariants:
//!
//! - An entry stands for a sequence of records, not for a path or an inode. It only moves to a file
//!   that begins with the same text, so the positions of its splits stay valid.
//! - Only splits know how far they have read, and they read no further than the last round saw. So
//!   no record is read from a file before a round has found that it is not a copy.
//! - A file that is new or has grown holds the watermark back until the next round at least.
//! - A file that has gone is forgotten after enough others have arrived, never after a time. So the
//!   inputs may be empty for any length of time, and the catalog is still bounded.

mod backfill;
mod compare;
mod entry;
mod index;
mod lineage;
mod names;
mod new_file;
mod rotation;
mod splits;
mod stat;
#[cfg(all(test, unix))]
pub(super) mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use chainring_chain::{Fallible, notice};
use chainring_operators::source::{Discovery, SplitId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::known::KnownFile;
use super::listing::canonical;
use super::split::{Contents, FileSplit, Place, Status};
use crate::message::printable;
pub(super) use compare::{has_record, opening};
use entry::{Disappearance, Entry, Originality, WriteStatus};
pub(super) use entry::{LONG_PAUSE, SHORT_PAUSE};
use names::rotated_from;
use rotation::{RotationCandidate, earlier_generations, neighbours};
use stat::{FileStat, FoundBy, unless_changed};
pub(super) use stat::{Identity, Inputs, nanos};

/// A file that has gone is remembered until this many others have arrived.
pub(super) const REMEMBERED_FOR: u64 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// In the order in which they were found.
    entries: Vec<Entry>,
    pipes: BTreeSet<PathBuf>,
    /// How many files have been found to have records of their own.
    arrivals: u64,
    /// The time of the last round.
    pub clock: u64,
    /// Whether some splits wait for further rounds.
    pub is_followed: bool,
}

/// [`opening`], for one format.
type FindOpening<'a> = &'a dyn Fn(&KnownFile, Contents) -> Result<Option<u64>, Fault>;

/// [`has_record`], for one format.
type FindRecord<'a> = &'a dyn Fn(&KnownFile, u64) -> Result<bool, Fault>;

/// The inputs and settings of one discovery round.
pub(super) struct DiscoveryRound<'a> {
    pub inputs: Inputs<'a>,
    /// In nanoseconds since 1970, and later than that of any earlier round.
    pub now: u64,
    /// Whether no other will follow, so that there is no point in waiting for anything.
    pub is_last: bool,
    /// `None` if the format's files cannot be cut.
    pub split_size: Option<u64>,
    pub opening: FindOpening<'a>,
    pub has_record: FindRecord<'a>,
    pub ends_line: fn(u8) -> bool,
    pub utf16: Option<super::Utf16>,
    /// See [`FileSourceShared::dormant`](super::FileSourceShared::dormant).
    pub dormant: &'a Mutex<HashSet<SplitId>>,
    /// See [`FileSourceShared::unfinished`](super::FileSourceShared::unfinished).
    pub unfinished: &'a Mutex<HashMap<String, Vec<KnownFile>>>,
    /// See [`Discovery::restored_from`].
    pub restored_from: Option<u64>,
}

impl DiscoveryRound<'_> {
    fn contents_of(&self, entry: &Entry) -> Contents {
        if self.is_last { Contents::Whole } else { entry.contents(self.now) }
    }
}

/// What a round has seen of an entry's inode.
#[derive(Clone, Copy, PartialEq, Eq)]
enum InodeStatus {
    Not,
    Intact,
    Overwritten,
}

impl Catalog {
    /// Runs one round: updates the entries, and adds or revises splits.
    pub fn follow(&mut self, round: &DiscoveryRound, found: &mut Discovery<FileSplit>) -> Fallible {
        let listing = round.inputs.stat_all(&self.entries, round.now)?;
        let pipes: BTreeSet<_> = listing.pipes.iter().map(|pipe| canonical(pipe)).collect();
        self.pipes.retain(|pipe| pipes.contains(pipe));
        listing.pipes.iter().for_each(|pipe| self.add_pipe(pipe, found));

        let originals = |entries: &[Entry]| entries.iter().filter(|it| it.is_original()).count();
        let before = originals(&self.entries);
        self.compare_with(&listing.files, round)?;
        let spent = lineage::trace(&mut self.entries, round)?;
        self.arrivals += (originals(&self.entries) - before) as u64;

        let inputs_in_use = listing.files.iter().map(|file| file.input).collect();
        self.forget(&spent, &inputs_in_use, round, found);
        for entry in &mut self.entries {
            if entry.standing == (Originality::Original { opening: None }) && entry.told.is_none() {
                let opening = (round.opening)(&entry.file, round.contents_of(entry));
                let opening = unless_changed(opening, &entry.file.path)?.flatten();
                entry.standing = Originality::Original { opening };
            }
            splits::update(entry, round, found)?;
        }
        self.report_untraced(round, found);
        self.is_followed = !round.is_last;
        Ok(())
    }

    /// Shifts all recorded times to before `now`, so that timeouts still run if the clock is set
    /// back.
    pub fn keep_before(&mut self, now: u64) {
        if let Some(step @ 1..) = (self.clock + 1).checked_sub(now) {
            self.entries.iter_mut().for_each(|entry| entry.rewind(step));
            self.clock = self.clock.saturating_sub(step);
        }
    }

    /// The files whose records are read, each with its name for messages.
    pub fn originals<'a>(
        &'a self,
        round: &'a DiscoveryRound,
    ) -> impl Iterator<Item = (&'a Path, &'a KnownFile)> {
        let originals = self.entries.iter().filter(|entry| entry.is_original());
        originals.map(|entry| (round.inputs.name(entry), &entry.file))
    }

    pub fn has_pipes(&self) -> bool {
        !self.pipes.is_empty()
    }

    fn add_pipe(&mut self, path: &Path, found: &mut Discovery<FileSplit>) {
        if self.pipes.insert(canonical(path)) {
            found.add(FileSplit::new(path, Place::Pipe(Some(path.to_owned())), 0, None));
        }
    }

    /// Updates the entries that are listed or nearby, marks the others as gone, and adds new ones.
    fn compare_with(&mut self, listed: &[FileStat], round: &DiscoveryRound) -> Fallible {
        let present = self.entries.iter().filter(|entry| entry.gone.is_none());
        let logs = present.filter(|entry| entry.is_live_log(round.now));
        let names_of_logs: HashSet<_> = logs.map(|entry| entry.file.path.clone()).collect();
        let (mut seen, mut candidates) = (vec![InodeStatus::Not; self.entries.len()], Vec::new());
        let mut unknown = self.recognise(listed, &mut seen, &mut candidates, round)?;
        let displaced = self.displaced(&seen, listed, &unknown);
        for (at, entry) in self.entries.iter().enumerate() {
            let is_missed = seen[at] != InodeStatus::Intact
                && entry.gone.is_none()
                && !round.inputs.is_elsewhere(entry.home());
            if displaced.contains(&at) || is_missed && self.was_being_written(entry, round) {
                candidates.extend(RotationCandidate::wide(entry));
            } else if is_missed {
                candidates.push(RotationCandidate::of(entry));
            }
        }
        candidates.extend(earlier_generations(&self.entries, &unknown));
        let nearby = if candidates.is_empty() {
            Default::default()
        } else {
            neighbours(&candidates, listed)
        };
        if !nearby.files.is_empty() {
            unknown.extend(self.recognise(&nearby.files, &mut seen, &mut candidates, round)?);
        }

        for (at, seen) in
            seen.into_iter().enumerate().filter(|(_, seen)| *seen != InodeStatus::Intact)
        {
            let entry = &self.entries[at];
            let mut departure = entry.gone.unwrap_or(Disappearance {
                at: round.now,
                arrivals: self.arrivals,
                is_overwritten: seen == InodeStatus::Overwritten,
                may_have_more: self.was_being_written(entry, round),
            });
            departure.may_have_more |=
                displaced.contains(&at) && nearby.blocked.contains(&entry.identity.inode);
            self.entries[at].gone = Some(departure);
        }
        for mut entry in unknown {
            if names_of_logs.contains(&entry.file.path) && entry.writing == WriteStatus::Unknown {
                entry.writing = WriteStatus::Log;
            }
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Whether it is a log, not yet rotated, that may well have grown since the last round.
    fn was_being_written(&self, entry: &Entry, round: &DiscoveryRound) -> bool {
        let was_watched = round.now - self.clock < LONG_PAUSE;
        (entry.writing, entry.reach) == (WriteStatus::Log, FoundBy::Listed)
            && entry.is_original()
            && (entry.is_live_log(self.clock) || !was_watched)
            && rotated_from(entry.file.name()).next().is_none()
    }

    /// The missing entries whose paths now belong to other files: to `new` ones, or to earlier ones
    /// while the entry is still being searched for.
    fn displaced(
        &self,
        seen: &[InodeStatus],
        listed: &[FileStat],
        new: &[Entry],
    ) -> HashSet<usize> {
        let new: HashSet<_> = new.iter().map(|entry| &entry.file.path).collect();
        let taken = LazyCell::new(|| listed.iter().map(|it| &it.path).collect::<HashSet<_>>());
        let mut missing: Vec<_> =
            (0..seen.len()).filter(|&at| seen[at] != InodeStatus::Intact).collect();
        missing.retain(|&at| {
            let entry @ Entry { file, gone, .. } = &self.entries[at];
            let is_sought = gone.is_some_and(|it| it.may_have_more) && taken.contains(&file.path);
            entry.is_original() && (new.contains(&file.path) || is_sought)
        });
        // If several entries have had one path, the latest wins.
        missing.sort_by_key(|&at| self.entries[at].gone.map_or(u64::MAX, |gone| gone.at));
        let by_path: HashMap<_, _> =
            missing.iter().map(|&at| (&self.entries[at].file.path, at)).collect();
        by_path.into_values().collect()
    }

    /// Reports the logs whose names have gone to other files, and which have not turned up since.
    fn report_untraced(&mut self, round: &DiscoveryRound, found: &mut Discovery<FileSplit>) {
        let has_waited = |since: u64| round.is_last || round.now - since >= SHORT_PAUSE;
        let is_due =
            |it: &Entry| it.gone.is_some_and(|gone| gone.may_have_more && has_waited(gone.at));
        let present = || self.entries.iter().filter(|entry| entry.gone.is_none());
        // A suspect may yet prove to be the log.
        if !self.entries.iter().any(is_due)
            || present().any(|entry| matches!(entry.standing, Originality::Suspect { .. }))
        {
            return;
        }
        let successors = present().filter(|entry| entry.is_original() || has_waited(entry.changed));
        let taken: HashSet<_> = successors.map(|entry| entry.file.path.clone()).collect();
        for entry in
            self.entries.iter_mut().filter(|it| is_due(it) && taken.contains(&it.file.path))
        {
            splits::report_untraced(entry, round, found);
            entry.gone.iter_mut().for_each(|gone| gone.may_have_more = false);
        }
    }

    /// Updates the entries whose inodes are among `stats`, and makes entries for the rest.
    fn recognise(
        &mut self,
        stats: &[FileStat],
        seen: &mut [InodeStatus],
        candidates: &mut Vec<RotationCandidate>,
        round: &DiscoveryRound,
    ) -> Fallible<Vec<Entry>> {
        let mut by_identity = HashMap::with_capacity(self.entries.len());
        for (at, entry) in self.entries.iter().enumerate() {
            match entry.gone {
                None => _ = by_identity.insert(entry.identity, at),
                Some(gone) if gone.is_overwritten => {}
                Some(_) => _ = by_identity.entry(entry.identity).or_insert(at),
            }
        }
        let mut unknown = Vec::new();
        for stat in stats {
            let at = by_identity.get(&stat.identity).copied();
            let at =
                at.filter(|&at| seen[at] != InodeStatus::Intact && self.entries[at].may_be(stat));
            if let Some(at) = at
                && self.entries[at].can_skip(stat, round)
            {
                seen[at] = InodeStatus::Intact;
                continue;
            }
            let Some((file, mut open)) = stat.examine(round.utf16)? else {
                at.into_iter().for_each(|at| seen[at] = InodeStatus::Intact);
                continue;
            };
            let later = Entry::new(stat, file, round.now);
            let Some(at) = at else {
                unknown.push(later);
                continue;
            };
            let entry = &mut self.entries[at];
            let extends = unless_changed(entry.file.is_start_of(&mut open), &stat.path)?;
            if extends == Some(true) && stat.length >= entry.file.length {
                // A log with no record to recognise it by may have been copied and truncated
                // between two rounds.
                if !entry.is_original() || entry.file.path != stat.path {
                    candidates.push(RotationCandidate::of(entry));
                }
                entry.continue_as(later, round.now);
                seen[at] = InodeStatus::Intact;
            } else {
                seen[at] = InodeStatus::Overwritten;
                unknown.push(later);
            }
        }
        Ok(unknown)
    }

    /// Drops the `spent` entries and those that have gone for good, and ends their splits.
    fn forget(
        &mut self,
        spent: &HashSet<usize>,
        inputs_in_use: &HashSet<usize>,
        round: &DiscoveryRound,
        found: &mut Discovery<FileSplit>,
    ) {
        let (mut indices, arrivals) = (0.., self.arrivals);
        // A file without a record cannot be traced, so any file that has just changed may be its
        // successor.
        let has_changes =
            self.entries.iter().any(|it| it.gone.is_none() && it.changed == round.now);
        self.entries.retain(|entry| {
            let is_spent = indices.next().is_some_and(|at| spent.contains(&at));
            // An input that shows nothing may be a mount point whose files will all come back.
            let is_in_use =
                inputs_in_use.contains(&entry.input) || entry.input >= round.inputs.given.len();
            let contents = match entry.gone {
                _ if is_spent => Contents::Withheld,
                Some(_) if !entry.is_original() => Contents::Withheld,
                Some(gone) if is_in_use && arrivals - gone.arrivals >= REMEMBERED_FOR => {
                    entry.status(round.now).contents
                }
                _ => return true,
            };
            let is_unfinished = entry.told.is_some_and(|told| {
                matches!(told.contents, Contents::Unfinished | Contents::Paused)
            });
            let is_moved = is_spent || has_changes || round.inputs.is_elsewhere(&entry.file.path);
            if !entry.is_original() && is_unfinished && !is_moved && entry.file.length > 0 {
                let name = printable(round.inputs.name(entry).display());
                notice::warn(format_args!("{name} has gone before it had a whole record"));
            }
            splits::tell(
                entry,
                Status { contents, is_gone: true, ..Status::default() },
                round,
                found,
            );
            false
        });
    }
}
