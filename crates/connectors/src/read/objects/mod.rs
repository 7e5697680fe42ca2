//! What a source remembers of files that are written once: objects on S3, and Parquet and Avro
//! anywhere. Invariants:
//!
//! - A file gets its splits when it is whole, or has been cut off for a minute.
//! - Its records are given once, also if it is renamed. If it is replaced, that is reported.
//! - A file that has gone is forgotten after enough others have arrived, never after a time.

pub(super) mod bucket;
mod listed;
mod renames;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::thread;

use chainring_chain::Fallible;
use chainring_operators::source::Discovery;
pub(super) use listed::ListedFile;
use renames::{Missing, is_start_of};
use serde::{Deserialize, Serialize};

use super::catalog::{Identity, LONG_PAUSE, REMEMBERED_FOR, SHORT_PAUSE};
use super::listing::{nothing_in, require};
use super::split::{FileSplit, Place};
use super::{Fault, KnownFile, ReadOptions};
use crate::message::printable;
use crate::store::is_on_s3;

/// How many objects are looked into at a time, since each look waits for the server.
const CONCURRENT_LOOKS: usize = 8;

/// How a file divides into splits.
pub struct Plan {
    /// The start and the end of each, as the format counts them.
    pub pieces: Vec<(u64, Option<u64>)>,
    /// Otherwise it may still be being written.
    pub is_whole: bool,
}

/// Plans what a file has after so many bytes.
type Planner<'a> = &'a (dyn Fn(&mut KnownFile, u64) -> Result<Plan, Fault> + Sync);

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
    /// The file as it was when it last got splits.
    taken: Option<KnownFile>,
    /// Set while it is not whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiting: Option<Wait>,
    /// How many files had arrived when it was first missed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gone_at: Option<u64>,
}

/// When a file was found, and when it last changed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Wait {
    found: u64,
    changed: u64,
}

/// A file that may have records which no split has.
struct Candidate<'a> {
    listed: &'a ListedFile,
    file: KnownFile,
    /// The bytes of it that have splits.
    from: u64,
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
        let listing = ListedFile::all(round.inputs)?;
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
        let (mut missing, mut candidates) = (self.missing_from(listing), Vec::new());
        for listed in listing {
            let known = self.entries.get_mut(&listed.path);
            let is_unchanged = known
                .as_ref()
                .is_some_and(|it| (it.length, &it.stamp) == (listed.length, &listed.stamp));
            if let Some(entry) = known.filter(|entry| is_unchanged && entry.waiting.is_none()) {
                entry.gone_at = None;
                continue;
            }
            let file = match listed.examine(round.options.utf16) {
                Err(Fault::Unavailable(_)) => continue,
                examined => {
                    examined.map_err(|fault| fault.at(&printable(listed.name.display())))?
                }
            };
            let earlier = self.entries.remove(&listed.path);
            let earlier =
                earlier.or_else(|| self.entries.remove(&missing.renamed_to(listed, &file, round)?));
            let was_there = earlier.as_ref().is_some_and(|entry| entry.gone_at.is_none());
            let (taken, waiting) = earlier.map_or((None, None), |it| (it.taken, it.waiting));
            let waiting =
                waiting.map(|it| if is_unchanged { it } else { Wait { changed: round.now, ..it } });
            let taken = match taken {
                Some(taken) if is_start_of(&taken, &file, round) => {
                    Some(KnownFile { path: file.path.clone(), ..taken })
                }
                Some(_) if was_there => {
                    let split = FileSplit::new(&listed.name, Place::File(file.clone()), 0, None);
                    found.add(FileSplit { is_replacement: true, ..split });
                    Some(file.clone())
                }
                _ => None,
            };
            let from = taken.as_ref().map(|taken| taken.length);
            let (length, stamp, identity) = (listed.length, listed.stamp.clone(), listed.identity);
            let waiting = waiting.filter(|_| from != Some(length));
            let entry = Entry { length, stamp, identity, taken, waiting, gone_at: None };
            self.entries.insert(listed.path.clone(), entry);
            if from != Some(length) {
                candidates.push(Candidate { listed, file, from: from.unwrap_or(0) });
            }
        }
        Ok(candidates)
    }

    /// Marks the entries that have gone.
    fn missing_from(&mut self, listing: &[ListedFile]) -> Missing {
        let (listed, mut missing) =
            (HashSet::<_>::from_iter(listing.iter().map(|it| &it.path)), Missing::default());
        for (_, entry) in self.entries.iter_mut().filter(|(path, _)| !listed.contains(path)) {
            if let Some(file) = &entry.taken {
                missing.add(file, entry.identity, entry.gone_at.is_none());
            }
            entry.gone_at.get_or_insert(self.arrivals);
        }
        missing
    }

    /// Gives splits to the candidates that are whole, or for which there is no point in waiting.
    fn take(
        &mut self,
        mut candidates: Vec<Candidate>,
        round: &Round,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible<Vec<KnownFile>> {
        let plans = plan_all(&mut candidates, round.plan);
        let fresh = Wait { found: round.now, changed: round.now };
        let wait_of = |it: &Candidate| self.entries[&it.listed.path].waiting.unwrap_or(fresh);
        let waits = Vec::from_iter(candidates.iter().map(wait_of));
        let is_awaited = |at: usize| {
            let is_written = round.now.abs_diff(waits[at].changed) < LONG_PAUSE;
            let is_whole = plans[at].as_ref().is_ok_and(|plan| plan.is_whole);
            round.options.follow.is_some()
                && !candidates[at].file.is_on_s3()
                && is_written
                && !is_whole
        };
        let awaited = Vec::from_iter((0..plans.len()).map(is_awaited));
        // Files that appear together count together for event time, so the whole wait a little.
        let of_awaited = waits.iter().zip(&awaited).filter(|it| *it.1).map(|(wait, _)| wait.found);
        let held_from = of_awaited.filter(|found| round.now.abs_diff(*found) < SHORT_PAUSE).min();

        let mut new = Vec::new();
        for (at, (Candidate { listed, file, from }, plan)) in
            candidates.into_iter().zip(plans).enumerate()
        {
            let entry = self.entries.get_mut(&listed.path).expect("a candidate has an entry");
            entry.waiting = Some(waits[at]);
            let pieces = match plan {
                Err(fault @ Fault::System(..)) => {
                    return Err(fault.at(&printable(listed.name.display())));
                }
                Err(Fault::Unavailable(_)) if round.options.follow.is_some() => continue,
                _ if awaited[at] || held_from.is_some_and(|from| waits[at].found >= from) => {
                    continue;
                }
                Ok(plan) => {
                    entry.taken = Some(file.clone());
                    plan.pieces
                }
                // Its reader meets the same fault, and reports it.
                Err(_) => vec![(from, None)],
            };
            entry.waiting = None;
            for (start, end) in pieces {
                found.add(FileSplit::new(&listed.name, Place::File(file.clone()), start, end));
            }
            self.arrivals += u64::from(from == 0);
            new.push(file);
        }
        Ok(new)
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

fn plan_all(candidates: &mut [Candidate], plan: Planner) -> Vec<Result<Plan, Fault>> {
    let plan_each = |some: &mut [Candidate]| {
        Vec::from_iter(some.iter_mut().map(|it| plan(&mut it.file, it.from)))
    };
    if candidates.len() < 2 || !candidates[0].file.is_on_s3() {
        return plan_each(candidates);
    }
    thread::scope(|scope| {
        let shares = candidates.chunks_mut(candidates.len().div_ceil(CONCURRENT_LOOKS));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(|| plan_each(share))));
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .flat_map(|plans| plans.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
