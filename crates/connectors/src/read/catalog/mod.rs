//! What a source remembers of its files, so that each record is read once whatever becomes of them.
//!
//! A look takes a `survey`, knows files again by their inodes, has `lineage` trace the others, and
//! has `deal` tell the splits. These hold throughout:
//!
//! - An entry stands for a run of records, not for a path or an inode. It only ever moves to a file
//!   that begins with the same text, so its splits' positions stay right.
//! - Only splits know how far they have read, and they read no further than the last look saw.
//!   So no record is read from a file before a look has found that it is no copy.
//! - A file that is new or has grown holds the watermark until the next look at least.
//! - A file that has gone is forgotten by the arrival of others, never by time. So a listing may
//!   be empty for any length of time, and yet what is remembered is bounded.

mod backfill;
mod deal;
mod entry;
mod likeness;
mod lineage;
mod names;
mod survey;
#[cfg(all(test, unix))]
mod tests;
mod trail;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use chainring_chain::source::{Discovery, SplitId};
use chainring_chain::{Fallible, notice};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::known::KnownFile;
use super::listing::canonical;
use super::split::{Contents, FileSplit, Place, Status};
use crate::message::printable;
use entry::{Departure, Entry, Standing, Writing};
pub(super) use likeness::opening;
pub(super) use survey::{Inputs, nanos};
use survey::{Sighting, unless_changed};
use trail::{Trail, forerunners, neighbours};

/// A file that has gone is remembered until this many others have arrived.
const REMEMBERED_FOR: u64 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// In the order in which they were found.
    entries: Vec<Entry>,
    pipes: BTreeSet<PathBuf>,
    /// How many files have been found to have records of their own.
    arrivals: u64,
    /// The time of the last look.
    pub clock: u64,
    /// Whether there are splits that wait for further looks.
    pub is_followed: bool,
}

/// [`opening`], for one format.
type FindOpening<'a> = &'a dyn Fn(&KnownFile, Contents) -> Result<Option<u64>, Fault>;

/// The circumstances of one look.
pub(super) struct Look<'a> {
    pub inputs: Inputs<'a>,
    /// In nanoseconds since 1970, and later than that of any earlier look.
    pub now: u64,
    /// Whether no other will follow, so that there is no point in waiting for anything.
    pub is_last: bool,
    /// `None` if the format's files cannot be cut.
    pub split_size: Option<u64>,
    pub opening: FindOpening<'a>,
    pub ends_line: fn(u8) -> bool,
    pub utf16: Option<super::Utf16>,
    /// See [`Shared::dormant`](super::Shared::dormant).
    pub dormant: &'a Mutex<HashSet<SplitId>>,
}

impl Look<'_> {
    fn contents_of(&self, entry: &Entry) -> Contents {
        if self.is_last { Contents::Whole } else { entry.contents(self.now) }
    }
}

/// What a look has seen of an entry's inode.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Seen {
    Not,
    Intact,
    Overwritten,
}

impl Catalog {
    /// Finds out what has become of the files, and deals out what is new.
    pub fn follow(&mut self, look: &Look, found: &mut Discovery<FileSplit>) -> Fallible {
        let listing = look.inputs.survey(&self.entries, look.now)?;
        let pipes: BTreeSet<_> = listing.pipes.iter().map(|pipe| canonical(pipe)).collect();
        self.pipes.retain(|pipe| pipes.contains(pipe));
        listing.pipes.iter().for_each(|pipe| self.add_pipe(pipe, found));

        let originals = |entries: &[Entry]| entries.iter().filter(|it| it.is_original()).count();
        let before = originals(&self.entries);
        self.compare_with(&listing.files, look)?;
        let spent = lineage::trace(&mut self.entries, look)?;
        self.arrivals += (originals(&self.entries) - before) as u64;

        let inputs_in_use = listing.files.iter().map(|file| file.input).collect();
        self.forget(&spent, &inputs_in_use, look, found);
        for entry in &mut self.entries {
            if entry.standing == (Standing::Original { opening: None }) && entry.told.is_none() {
                let opening = (look.opening)(&entry.file, look.contents_of(entry));
                let opening = unless_changed(opening, &entry.file.path)?.flatten();
                entry.standing = Standing::Original { opening };
            }
            deal::update(entry, look, found)?;
        }
        self.is_followed = !look.is_last;
        Ok(())
    }

    /// The files whose records are read, each with its name for messages.
    pub fn originals<'a>(
        &'a self,
        look: &'a Look,
    ) -> impl Iterator<Item = (&'a Path, &'a KnownFile)> {
        let originals = self.entries.iter().filter(|entry| entry.is_original());
        originals.map(|entry| (look.inputs.name(entry), &entry.file))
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
    fn compare_with(&mut self, listed: &[Sighting], look: &Look) -> Fallible {
        let present = self.entries.iter().filter(|entry| entry.gone.is_none());
        let logs = present.filter(|entry| entry.is_live_log(look.now));
        let names_of_logs: HashSet<_> = logs.map(|entry| entry.file.path.clone()).collect();
        let (mut seen, mut trails) = (vec![Seen::Not; self.entries.len()], Vec::new());
        let mut unknown = self.recognise(listed, &mut seen, &mut trails, look)?;
        for (entry, &seen) in self.entries.iter().zip(&seen) {
            if seen != Seen::Intact
                && entry.gone.is_none()
                && !look.inputs.is_elsewhere(&entry.file.path)
            {
                trails.push(Trail::of(entry));
            }
        }
        trails.extend(forerunners(&self.entries, &unknown));
        let nearby = if trails.is_empty() { Vec::new() } else { neighbours(&trails, listed)? };
        if !nearby.is_empty() {
            unknown.extend(self.recognise(&nearby, &mut seen, &mut trails, look)?);
        }

        for (entry, seen) in
            self.entries.iter_mut().zip(seen).filter(|(_, seen)| *seen != Seen::Intact)
        {
            let is_overwritten = seen == Seen::Overwritten;
            entry.gone.get_or_insert(Departure {
                at: look.now,
                arrivals: self.arrivals,
                is_overwritten,
            });
        }
        for mut entry in unknown {
            if names_of_logs.contains(&entry.file.path) && entry.writing == Writing::Unknown {
                entry.writing = Writing::Log;
            }
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Updates the entries whose inodes are among `sightings`, and makes entries for the rest.
    fn recognise(
        &mut self,
        sightings: &[Sighting],
        seen: &mut [Seen],
        trails: &mut Vec<Trail>,
        look: &Look,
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
        for sighting in sightings {
            let at = by_identity.get(&sighting.identity).copied();
            let at = at.filter(|&at| seen[at] != Seen::Intact && self.entries[at].may_be(sighting));
            if let Some(at) = at
                && self.entries[at].needs_no_look(sighting, look)
            {
                seen[at] = Seen::Intact;
                continue;
            }
            let Some((file, mut open)) = sighting.examine(look.utf16)? else {
                at.into_iter().for_each(|at| seen[at] = Seen::Intact);
                continue;
            };
            let later = Entry::new(sighting, file, look.now);
            let Some(at) = at else {
                unknown.push(later);
                continue;
            };
            let entry = &mut self.entries[at];
            let extends = unless_changed(entry.file.is_start_of(&mut open), &sighting.path)?;
            if extends == Some(true) && sighting.length >= entry.file.length {
                // Without a record to know it by, a log may have been copied and truncated unseen.
                if !entry.is_original() || entry.file.path != sighting.path {
                    trails.push(Trail::of(entry));
                }
                entry.continue_as(later, look.now);
                seen[at] = Seen::Intact;
            } else {
                seen[at] = Seen::Overwritten;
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
        look: &Look,
        found: &mut Discovery<FileSplit>,
    ) {
        let (mut indices, arrivals) = (0.., self.arrivals);
        // A file without a record cannot be traced, so any that has just come may be its successor.
        let has_news = self.entries.iter().any(|it| it.gone.is_none() && it.changed == look.now);
        self.entries.retain(|entry| {
            let is_spent = indices.next().is_some_and(|at| spent.contains(&at));
            // An input that shows nothing may be a mount point whose files will all come back.
            let is_in_use =
                inputs_in_use.contains(&entry.input) || entry.input >= look.inputs.given.len();
            let contents = match entry.gone {
                _ if is_spent => Contents::Withheld,
                Some(_) if !entry.is_original() => Contents::Withheld,
                Some(gone) if is_in_use && arrivals - gone.arrivals >= REMEMBERED_FOR => {
                    entry.status(look.now).contents
                }
                _ => return true,
            };
            let is_unfinished = entry.told.is_some_and(|told| {
                matches!(told.contents, Contents::Unfinished | Contents::Paused)
            });
            let is_moved = is_spent || has_news || look.inputs.is_elsewhere(&entry.file.path);
            if !entry.is_original() && is_unfinished && !is_moved && entry.file.length > 0 {
                let name = printable(look.inputs.name(entry).display());
                notice::warn(format_args!("{name} has gone before it had a whole record"));
            }
            deal::tell(entry, Status { contents, is_gone: true, ..Status::default() }, look, found);
            false
        });
    }
}
