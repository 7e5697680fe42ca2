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
pub(super) fn update(entry: &mut Entry, look: &DiscoveryRound, found: &mut Found) -> Fallible {
    if entry.closed == Some(CloseReason::Unsure)
        && entry.gone.is_none()
        && entry.reach == FoundBy::Listed
    {
        return Err(unsure(entry, look));
    }
    if entry.outgrown.is_some() && entry.gone.is_none() && !reopen(entry, look, found)? {
        return Ok(());
    }
    let has_no_splits_yet = entry.splits.is_empty() && entry.closed.is_none();
    if entry.closed.is_none() && (look.is_last || entry.is_due_to_close(look)) {
        entry.closed = Some(CloseReason::Quiet);
    }
    let mut status = entry.status(look.now);
    status.is_gone |= look.is_last && entry.gone.is_some();
    if has_no_splits_yet {
        // The record after a hole begins no line, so only a split from the top finds it.
        let is_cut = |size: &u64| entry.file.length > *size && !starts_with_hole(&entry.file);
        let size = look.split_size.filter(is_cut);
        let mut splits = FileSplit::cut(look.inputs.name(entry), &entry.file, size);
        let tail = Tail { status, family: found.next_id().0 as u64, ..Tail::default() };
        splits.iter_mut().for_each(|split| split.tail = Some(tail));
        add(entry, splits, found);
    } else if entry.told != Some(status) {
        tell(entry, status, look, found);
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

pub(super) fn tell(entry: &Entry, status: Status, look: &DiscoveryRound, found: &mut Found) {
    entry.ids().for_each(|id| found.revise(id, news(entry, Some(status), look)));
}

/// Adds a split that reports the end of a log as lost. So a job that skips bad input goes on.
pub(super) fn report_untraced(entry: &Entry, look: &DiscoveryRound, found: &mut Found) {
    let tail = Tail { is_untraced: true, ..Tail::default() };
    found.add(FileSplit { tail: Some(tail), ..news(entry, None, look) });
}

/// What [`FileSplit::revise`] takes.
pub(super) fn news(entry: &Entry, status: Option<Status>, look: &DiscoveryRound) -> FileSplit {
    let family = entry.splits.first().map_or(entry.file.fingerprint, |&first| first as u64);
    let tail = status.map(|status| Tail { status, family, ..Tail::default() });
    let place = Place::File(entry.file.clone());
    FileSplit { tail, ..FileSplit::new(look.inputs.name(entry), place, 0, None) }
}

/// Adds a split for what a closed file has gained. `false` if that has to wait for another look.
fn reopen(entry: &mut Entry, look: &DiscoveryRound, found: &mut Found) -> Fallible<bool> {
    let Some(earlier) = &entry.outgrown else { return Ok(true) };
    let (start, last) = match end_of(earlier, &entry.file) {
        Ok(end) => end,
        Err(Fault::Unavailable(_)) => return Ok(false),
        Err(Fault::CutOff | Fault::Damaged(_)) => return Err(unsure(entry, look)),
        Err(fault) => return Err(fault.at(&printable(entry.file.path.display()))),
    };
    let is_given =
        entry.closed == Some(CloseReason::Quiet) && last.is_some_and(|it| !(look.ends_line)(it));
    let position = match is_given {
        true => Position { offset: start, lines: 0, mid_line: true, given: true },
        false => Position::before(start),
    };
    (entry.closed, entry.outgrown) = (None, None);
    let news = news(entry, Some(entry.status(look.now)), look);
    // The old split may still be waiting for its turn.
    if let Some(old) = entry.ids().next_back() {
        found.revise(old, FileSplit { end: Some(start), ..news.clone() });
    }
    add(entry, vec![FileSplit { start, position, ..news }], found);
    Ok(true)
}

fn unsure(entry: &Entry, look: &DiscoveryRound) -> chainring_chain::BoxError {
    permanent(format!(
        "cannot tell which records of {} are new: it has grown since it was read to its end, and \
         where that was is not known. Move it to another directory, and deliver what is new in a \
         file of its own. Then start the job again",
        printable(look.inputs.name(entry).display())
    ))
}
