//! Which runs to merge, and how fast.
//!
//! Runs of about one size are merged eight at a time, so a row is rewritten once for each eightfold
//! of the state. All runs are merged when they take more than twice the space that is needed.
//!
//! A checkpoint has to store what merges have written. So a large merge goes on only as new runs
//! *earn* it credit, and what a checkpoint writes stays in proportion to what has changed.

use std::collections::BTreeMap;

use crate::merge::Merge;
use crate::run::{Space, page_uses};
use crate::{Run, Spill};

const FAN_IN: usize = 8;

/// With more runs than this, lookups suffer, so less even merges are worth their cost.
const MANY_RUNS: usize = 24;

/// With more than this, merging is behind, and whoever adds a run waits for the merging that it earns.
const TOO_MANY_RUNS: usize = 80;

/// How much one step works through, which takes from a fraction of a millisecond to a few.
const STEP_BYTES: (u64, u64) = (256 << 10, 2 << 20);

/// Smaller runs count as this size, as merging them costs next to nothing.
const SMALL_RUN_BYTES: u64 = 4 << 10;

const SMALL_PAGE_FILE_BYTES: u64 = 16 << 20;

/// So much space may be wasted whatever the size of the state.
const SLACK_BYTES: u64 = 64 << 10;

/// Whether a merge of everything is due.
pub(crate) fn is_wasteful(space: Space) -> bool {
    space.taken > 2 * space.live + SLACK_BYTES || is_mostly_dead(space)
}

fn is_mostly_dead(space: Space) -> bool {
    space.held > 3 * space.live + SLACK_BYTES
}

/// Frees the merges of a store with so many `runs` from waiting for credit, if that would do harm. When
/// much state has expired, for example, no more may come.
pub(crate) fn hurry(merges: &mut [Merge], runs: usize, space: Space) {
    for merge in merges {
        merge.is_urgent |= runs > TOO_MANY_RUNS || merge.is_oldest && is_mostly_dead(space);
    }
}

/// The credit with which a merge begins, and the size at which it hands over a segment.
pub(crate) fn installment(space: Space, spill: &Spill) -> u64 {
    // Smaller segments would stay in memory.
    (space.live / 24).max(2 * spill.small_file_bytes() as u64)
}

/// Credits each merge for new runs of so many `bytes`, and gives the sum.
///
/// Each ends well before the next of its size is due. No next waits for the oldest, which only has to
/// free space as fast as it is taken.
pub(crate) fn earn(merges: &mut [Merge], bytes: u64) -> u64 {
    let credit = |merge: &mut Merge| {
        let earned = if merge.is_oldest { bytes } else { bytes * 3 / 2 };
        merge.credit += earned;
        earned
    };
    merges.iter_mut().map(credit).sum()
}

/// How much the next step works through, in a store of so many `runs` whose writer has `earned` so much
/// since the last.
pub(crate) fn step_bytes(merges: &[Merge], runs: usize, earned: u64) -> u64 {
    let backlog: u64 = merges.iter().map(|merge| merge.credit).sum();
    (backlog / 16).clamp(STEP_BYTES.0, STEP_BYTES.1) + if runs > TOO_MANY_RUNS { earned } else { 0 }
}

/// Of runs with these sizes, the oldest first: the first of the newest ones that are due for a merge.
pub(crate) fn first_to_merge(sizes: &[u64]) -> Option<usize> {
    let sizes = Vec::from_iter(sizes.iter().map(|size| SMALL_RUN_BYTES.max(*size)));
    let is_even = |first: usize, outweighed: u64| {
        let (largest, all) = (sizes[first..].iter().max(), sizes[first..].iter().sum::<u64>());
        largest.is_some_and(|largest| largest * outweighed <= all - largest)
    };
    let mut starts = 0..(sizes.len() + 1).saturating_sub(FAN_IN);
    // If there are too many, the smallest merge will do: the next checkpoint has to write its result.
    let even = starts.clone().find(|first| is_even(*first, FAN_IN as u64 - 2));
    even.or_else(|| starts.rfind(|first| sizes.len() > MANY_RUNS && is_even(*first, 2)))
}

/// Has the live pages moved out of the files that are mostly dead.
pub(crate) fn retire_sparse_files<'a>(runs: impl Iterator<Item = &'a Run>) {
    page_uses(runs).filter(|it| it.referred < it.taken * 3 / 5).for_each(|it| it.file.retire());
}

/// Each checkpoint ends a file of pages. Once there are many small ones of about one size, this has
/// their pages moved, which puts them together.
pub(crate) fn retire_small_files<'a>(runs: impl Iterator<Item = &'a Run>) {
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    for file in page_uses(runs)
        .map(|it| it.file)
        .filter(|it| !it.is_retired() && it.bytes() < SMALL_PAGE_FILE_BYTES)
    {
        by_size
            .entry(file.bytes().max(SMALL_RUN_BYTES).ilog(FAN_IN as u64))
            .or_default()
            .push(file);
    }
    by_size.values().filter(|files| files.len() >= FAN_IN).flatten().for_each(|file| file.retire());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_rewritten_a_few_times_and_runs_stay_few() {
        for smallest in [1_000_000, 1] {
            let mut random = fastrand::Rng::with_seed(1);
            let (mut sizes, mut added, mut rewritten, mut most) = (Vec::new(), 0, 0, 0);
            for _ in 0..10_000 {
                sizes.push(random.u64(smallest..=1_000_000));
                added += sizes[sizes.len() - 1];
                most = most.max(sizes.len());
                while let Some(first) = first_to_merge(&sizes) {
                    let merged = sizes.drain(first..).sum();
                    sizes.push(merged);
                    rewritten += merged;
                }
            }
            assert!(rewritten < 6 * added && most <= 30, "{} {most}", rewritten / added);
        }
    }
}
