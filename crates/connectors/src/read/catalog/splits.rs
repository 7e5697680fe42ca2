//! Keeping a file's splits up to date with its entry.

use chainring_chain::Fallible;
use chainring_operators::source::Discovery;

use super::DiscoveryRound;
use super::compare::{end_of, starts_with_hole};
use super::entry::{CloseReason, Entry};
use super::stat::FoundBy;
use crate::message::{permanent, printable};
use crate::read::fault::Fault;
use crate::read::split::{FileSplit, Place, Position, Status, Tail};

type Found = Discovery<FileSplit>;

/// Gives a file its splits, or tells them what has changed.
pub(super) fn update(entry: &mut Entry, round: &DiscoveryRound, found: &mut Found) -> Fallible {
    if entry.closed == Some(CloseReason::Unsure)
        && entry.gone.is_none()
        && entry.reach == FoundBy::Listed
    {
        return Err(unsure(entry, round));
    }
    if entry.outgrown.is_some() && entry.gone.is_none() && !reopen(entry, round, found)? {
        return Ok(());
    }
    let has_no_splits_yet = entry.splits.is_empty() && entry.closed.is_none();
    if entry.closed.is_none() && (round.is_last || entry.is_due_to_close(round)) {
        entry.closed = Some(CloseReason::Quiet);
    }
    let mut status = entry.status(round.now);
    status.is_gone |= round.is_last && entry.gone.is_some();
    if has_no_splits_yet {
        // The record after a hole does not follow a line end, so only a split from the top finds
        // it.
        let is_cut = |size: &u64| entry.file.length > *size && !starts_with_hole(&entry.file);
        let size = round.split_size.filter(is_cut);
        let mut splits = FileSplit::cut(round.inputs.name(entry), &entry.file, size);
        let tail = Tail { status, family: found.next_id().0 as u64, ..Tail::default() };
        splits.iter_mut().for_each(|split| split.tail = Some(tail));
        add(entry, splits, found);
    } else if entry.told != Some(status) {
        tell(entry, status, round, found);
    }
    entry.told = Some(status);
    Ok(())
}

pub(super) fn add(entry: &mut Entry, splits: Vec<FileSplit>, found: &mut Found) {
    for split in splits {
        entry.splits.push(found.next_id().0);
        found.add(split);
    }
}

pub(super) fn tell(entry: &Entry, status: Status, round: &DiscoveryRound, found: &mut Found) {
    entry.ids().for_each(|id| found.revise(id, revision(entry, Some(status), round)));
}

/// Adds a split that reports the end of a log as lost. So a job that skips bad input goes on.
pub(super) fn report_untraced(entry: &Entry, round: &DiscoveryRound, found: &mut Found) {
    let tail = Tail { is_untraced: true, ..Tail::default() };
    found.add(FileSplit { tail: Some(tail), ..revision(entry, None, round) });
}

/// The revision that [`FileSplit::revise`] applies to the entry's splits.
pub(super) fn revision(entry: &Entry, status: Option<Status>, round: &DiscoveryRound) -> FileSplit {
    let family = entry.splits.first().map_or(entry.file.fingerprint, |&first| first as u64);
    let tail = status.map(|status| Tail { status, family, ..Tail::default() });
    let place = Place::File(entry.file.clone());
    FileSplit { tail, ..FileSplit::new(round.inputs.name(entry), place, 0, None) }
}

/// Adds a split for what a closed file has gained. Returns false if that must wait for another
/// round.
fn reopen(entry: &mut Entry, round: &DiscoveryRound, found: &mut Found) -> Fallible<bool> {
    let Some(earlier) = &entry.outgrown else { return Ok(true) };
    let (start, last) = match end_of(earlier, &entry.file) {
        Ok(end) => end,
        Err(Fault::Unavailable(_)) => return Ok(false),
        Err(Fault::CutOff | Fault::Damaged(_)) => return Err(unsure(entry, round)),
        Err(fault) => return Err(fault.at(&printable(entry.file.path.display()))),
    };
    let is_given =
        entry.closed == Some(CloseReason::Quiet) && last.is_some_and(|it| !(round.ends_line)(it));
    let position = match is_given {
        true => Position { offset: start, lines: 0, mid_line: true, given: true },
        false => Position::before(start),
    };
    (entry.closed, entry.outgrown) = (None, None);
    let revision = revision(entry, Some(entry.status(round.now)), round);
    // The old split may still be waiting for its turn.
    if let Some(old) = entry.ids().next_back() {
        found.revise(old, FileSplit { end: Some(start), ..revision.clone() });
    }
    add(entry, vec![FileSplit { start, position, ..revision }], found);
    Ok(true)
}

fn unsure(entry: &Entry, round: &DiscoveryRound) -> chainring_chain::BoxError {
    permanent(format!(
        "cannot tell which records of {} are new: it has grown since it was read to its end, and \
         where that was is not known. Move it to another directory, and deliver what is new in a \
         file of its own. Then start the job again",
        printable(round.inputs.name(entry).display())
    ))
}
