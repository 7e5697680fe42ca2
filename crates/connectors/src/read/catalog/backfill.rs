//! Files that are read without `follow`, or were read by release 5b73a32, which kept only their
//! paths.
//!
//! They get closed entries, so that a job that is resumed with `follow` emits only what is new.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use chainring_chain::{Fallible, notice};
use chainring_operators::source::Discovery;

use super::compare::starts_with_hole;
use super::entry::{CloseReason, Entry, Originality};
use super::names::name_of;
use super::stat::{FileStat, FoundBy, unless_changed};
use super::{Catalog, DiscoveryRound, splits};
use crate::message::{permanent, printable};
use crate::read::known::KnownFile;
use crate::read::listing::{canonical, is_pipe, list, nothing_in, tails};
use crate::read::split::{Contents, FileSplit, Tail};

impl Catalog {
    /// Makes splits for everything that the inputs hold now.
    pub fn backfill(
        &mut self,
        round: &DiscoveryRound,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible {
        let mut listed = HashSet::new();
        for (index, input) in round.inputs.given.iter().enumerate() {
            let paths = list(input)?;
            if paths.is_empty() {
                return Err(nothing_in(input));
            }
            for path in paths.into_iter().filter(|path| listed.insert(canonical(path))) {
                if is_pipe(&path) {
                    self.add_pipe(&path, found);
                    continue;
                }
                let stat = FileStat::of(round.inputs.absolute(&path), index, FoundBy::Listed)?;
                let entry = stat.map(|file| closed(&file, round)).transpose()?.flatten();
                let changed =
                    || format!("{} changed while it was listed", printable(path.display()));
                let mut entry = entry.ok_or_else(changed)?;
                let mut splits = FileSplit::cut(&path, &entry.file, round.split_size);
                splits.last_mut().into_iter().for_each(bound);
                splits::add(&mut entry, splits, found);
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    /// After a restore, extends the unfinished splits to their files' current lengths.
    pub fn extend_backfill(
        &mut self,
        round: &DiscoveryRound,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible {
        for entry in &mut self.entries {
            let stat = FileStat::of(entry.file.path.clone(), entry.input, entry.reach);
            let grown = stat.ok().flatten().filter(|file| file.length > entry.file.length);
            let (Some(stat), Some(last)) = (grown, entry.ids().next_back()) else { continue };
            let Some((file, mut open)) = stat.examine(round.utf16)? else { continue };
            if unless_changed(entry.file.is_start_of(&mut open), &file.path)? == Some(true) {
                entry.continue_as(Entry::new(&stat, file, round.now), round.now);
                (entry.closed, entry.outgrown) = (Some(CloseReason::Unsure), None);
                let mut revision = splits::revision(entry, None, round);
                bound(&mut revision);
                found.revise(last, revision);
            }
        }
        Ok(())
    }

    /// Adds entries for the files that had these canonical `paths`. Returns whether any file was
    /// listed.
    pub fn adopt_paths(
        &mut self,
        paths: &BTreeSet<PathBuf>,
        round: &DiscoveryRound,
    ) -> Fallible<bool> {
        let listing = round.inputs.list(&[])?;
        if listing.files.is_empty() && listing.pipes.is_empty() {
            return Ok(false);
        }
        let pipes = listing.pipes.iter().map(|pipe| canonical(pipe));
        self.pipes.extend(pipes.filter(|pipe| paths.contains(pipe)));
        let listed: HashMap<_, _> =
            listing.files.iter().map(|it| (canonical(&it.path), it)).collect();
        let roots = round.inputs.canonical_roots();
        // A file that is no longer at its old path is matched by name alone, as the old release
        // did.
        let mut moved = HashSet::new();
        for path in paths.iter().filter(|path| !listed.contains_key(*path)) {
            match FileStat::of(path.clone(), 0, FoundBy::Listed)? {
                Some(original) => self.entries.extend(closed(&original, round)?),
                None if roots.iter().any(|root| path.starts_with(root)) => {}
                None => moved.extend(tails(path)),
            }
        }
        for (path, file) in listed {
            if paths.contains(&path)
                || moved.contains(round.inputs.below_root(&file.path, file.input))
            {
                self.entries.extend(closed(file, round)?);
            }
        }
        self.check_dates(round)?;
        Ok(true)
    }

    /// Adds entries for a bounded read of which only the number of splits was stored.
    pub fn adopt_backfill(&mut self, split_count: usize, round: &DiscoveryRound) -> Fallible {
        let mut again = Discovery::new(1);
        self.backfill(round, &mut again)?;
        self.entries.iter_mut().for_each(|entry| entry.splits.clear());
        let is_dated = self.check_dates(round)?;
        match again.into_splits().len() {
            now if now == split_count || now < split_count && is_dated => Ok(()),
            now => Err(permanent(format!(
                "cannot tell which files of {} are new: the checkpoint is from a release that did \
                 not list them, and they made {split_count} splits then and make {now} now. Start the \
                 job with just the files that it first had, and then put the others back",
                printable(round.inputs.given[0].display())
            ))),
        }
    }

    /// Refuses a file that would count as read, but was written after the checkpoint. Returns
    /// whether the dates can be trusted for that, which they cannot if all files have been copied
    /// since.
    fn check_dates(&self, round: &DiscoveryRound) -> Fallible<bool> {
        let predates = |time: &u64| {
            self.entries
                .iter()
                .any(|it| it.identity.born.unwrap_or(it.modified).min(it.modified) <= *time)
        };
        let Some(time) = round.restored_from.filter(predates) else {
            if !self.entries.is_empty() {
                notice::warn(format_args!(
                    "the checkpoint is from a release that kept no record of finished files, so \
                     those of {} count as read up to the lengths that they have now",
                    printable(round.inputs.given[0].display())
                ));
            }
            return Ok(false);
        };
        let unfinished = round.unfinished.lock();
        let is_unfinished = |entry: &Entry| {
            let path = &entry.file.path;
            let real = canonical(path);
            let mut namesakes = [name_of(path), name_of(&real)]
                .into_iter()
                .filter_map(|it| unfinished.get(it))
                .flatten();
            namesakes.any(|old| KnownFile { path: path.clone(), ..old.clone() }.open(0).is_ok())
        };
        match self.entries.iter().find(|it| it.modified > time && !is_unfinished(it)) {
            None => Ok(true),
            Some(entry) => Err(permanent(format!(
                "cannot tell which records of {} are new: it was written after the checkpoint, \
                 which is from a release that kept no record of finished files. Move it to another \
                 directory and start the job again. Once that has taken a checkpoint, deliver what \
                 is new in a file of its own, or put the file back if all is new",
                printable(round.inputs.name(entry).display())
            ))),
        }
    }
}

fn closed(stat: &FileStat, round: &DiscoveryRound) -> Fallible<Option<Entry>> {
    let Some((file, _)) = stat.examine(round.utf16)? else { return Ok(None) };
    // Skip a file that starts with a hole, which may be huge. Its split will report any read error.
    let opening = (!starts_with_hole(&file)).then(|| (round.opening)(&file, Contents::Whole));
    Ok(Some(Entry {
        standing: Originality::Original { opening: opening.and_then(Result::ok).flatten() },
        closed: Some(CloseReason::Backfill),
        ..Entry::new(stat, file, round.now)
    }))
}

/// Ends a file's last split at the known length. A record that begins before that is read in full.
fn bound(split: &mut FileSplit) {
    match split.file() {
        Some(file) if file.seekable => split.end = Some(file.length),
        _ => split.tail = Some(Tail::default()),
    }
}
