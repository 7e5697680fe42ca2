//! Decides whether a file with an unknown inode is new, a copy, or the successor of a known file.

use std::collections::HashSet;

use chainring_chain::Fallible;

use super::DiscoveryRound;
use super::compare::{starts_with_mark, unpacked_length};
use super::entry::{Entry, Originality, SHORT_PAUSE};
use super::index::Index;
use super::new_file::{Ambiguity, Link, NewFile, Verdict};
use super::stat::{FoundBy, unless_changed};
use crate::read::fault::Fault;

/// Classifies each such file, and returns the indices of the entries that can be dropped.
pub(super) fn trace(entries: &mut Vec<Entry>, round: &DiscoveryRound) -> Fallible<HashSet<usize>> {
    let (newcomers, mut spent) = (newcomers(entries, round), HashSet::new());
    if newcomers.is_empty() {
        return Ok(spent);
    }
    let originals = || entries.iter().enumerate().filter(|(_, entry)| entry.is_original());
    let (mut gone, mut present) = (Index::default(), Index::default());
    for (at, entry) in originals().filter(|(_, entry)| entry.file.length > 0) {
        if entry.gone.is_some() { &mut gone } else { &mut present }.add(at, entry, round);
    }

    // Handle all takeovers first, since they resolve the other files' unclear links to the same
    // entry.
    let mut others = Vec::new();
    for at in newcomers {
        let (path, reach) = (entries[at].file.path.clone(), entries[at].reach);
        let suspect = Originality::Suspect { found: entries[at].found().unwrap_or(round.now) };
        let traced = (round.opening)(&entries[at].file, round.contents_of(&entries[at]));
        let traced = traced.and_then(|opening| {
            let new_file = NewFile { entry: &entries[at], opening, round };
            let link = new_file.link(&gone, &present, entries)?;
            let may_clear = matches!(link, Some(Link::Unclear(_, Ambiguity::Partial)))
                && !new_file.is_unchanged_for(SHORT_PAUSE);
            if let Some(Link::TakesOver(old)) = link {
                take_over(entries, at, old, round)?;
            }
            Ok((opening, link, may_clear))
        });
        match unless_changed(traced, &path)? {
            Some((_, Some(Link::TakesOver(old)), _)) => {
                present.add(old, &entries[old], round);
                spent.insert(at);
            }
            Some((opening, link, _)) if reach != FoundBy::Nearby => {
                others.push((at, opening, link))
            }
            Some((.., false)) => drop(spent.insert(at)),
            Some((.., true)) | None => entries[at].standing = suspect,
        }
    }
    for (at, opening, link) in others {
        let new_file = NewFile { entry: &entries[at], opening, round };
        let (path, found) = (entries[at].file.path.clone(), new_file.found());
        match new_file.verdict(link, &present, entries)? {
            Verdict::Stands(standing) => entries[at].standing = standing,
            Verdict::Outgrows(old) => {
                entries[at].standing = Originality::Suspect { found };
                if unless_changed(take_over(entries, at, old, round), &path)?.is_some() {
                    spent.insert(at);
                }
            }
        }
        if entries[at].is_original() {
            present.add(at, &entries[at], round);
        }
    }
    Ok(spent)
}

/// Moves the entry `old` to the file of `new`. If its own file still exists, that becomes a copy.
fn take_over(
    entries: &mut Vec<Entry>,
    new: usize,
    old: usize,
    round: &DiscoveryRound,
) -> Result<(), Fault> {
    let (mut later, earlier) = (entries[new].clone(), &mut entries[old]);
    let is_unpacked = !earlier.file.seekable && later.file.seekable;
    if earlier.file.seekable && !later.file.seekable {
        later.file.counts_mark = starts_with_mark(&later.file)?;
        later.file.unpacked = unpacked_length(&later.file)?;
    } else if is_unpacked && !earlier.file.counts_mark {
        earlier.skips_mark = starts_with_mark(&later.file)?;
    }
    let is_same_text = is_unpacked && earlier.gone.is_some() && earlier.modified == later.modified;
    let stays = earlier.opening().filter(|_| earlier.gone.is_none());
    let copy = stays.map(|opening| earlier.left_behind(opening, round.now));
    let has_nothing_new = is_same_text && earlier.outgrown.is_none();
    earlier.continue_as(later, round.now);
    earlier.outgrown.take_if(|_| has_nothing_new);
    entries.extend(copy);
    Ok(())
}

/// The entries whose [`Originality`] may have changed.
fn newcomers(entries: &[Entry], round: &DiscoveryRound) -> Vec<usize> {
    let departed = entries.iter().filter(|it| it.gone.is_some_and(|gone| gone.at == round.now));
    let orphaned: HashSet<_> = departed.filter_map(Entry::opening).collect();
    let is_due = |entry: &Entry| match entry.standing {
        Originality::Blank { .. } => round.is_last || entry.told != Some(entry.status(round.now)),
        Originality::Suspect { .. } => true,
        Originality::Copy { opening, length } => {
            length != entry.file.length || orphaned.contains(&opening)
        }
        Originality::Original { .. } => false,
    };
    (0..entries.len()).filter(|&at| entries[at].gone.is_none() && is_due(&entries[at])).collect()
}
