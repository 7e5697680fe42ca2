//! Which runs to merge, and a merge that is done a little at a time.
//!
//! Runs of about one size are merged eight at a time, so a row is rewritten once for each eightfold
//! of the state. All runs are merged when they take more than twice the space that is needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::run::{Space, page_uses};
use crate::{PageFiles, PageWriter, Result, Row, Run, RunWriter, Scan, Value, page};

const FAN_IN: usize = 8;

/// With more runs than this, lookups suffer, so less even merges are worth their cost.
pub(crate) const MANY_RUNS: usize = 24;

/// Smaller runs count as this size, as merging them costs next to nothing.
const SMALL_RUN_BYTES: u64 = 4 << 10;

const SMALL_PAGE_FILE_BYTES: u64 = 16 << 20;

/// So much space may be wasted whatever the size of the state.
const SLACK_BYTES: u64 = 64 << 10;

/// Whether a merge of everything is due.
pub(crate) fn is_wasteful(space: Space) -> bool {
    space.taken > 2 * space.live + SLACK_BYTES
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

/// A merge of neighbouring runs that is under way.
pub(crate) struct Merge {
    /// The places of its inputs in the store.
    pub inputs: Range<usize>,
    scan: Scan,
    writer: RunWriter,
    pages: Arc<PageWriter>,
    /// What its inputs had made obsolete.
    obsoletes: u64,
    /// Whether no older run is left for a tombstone to hide anything in.
    is_oldest: bool,
}

impl Merge {
    pub fn new(runs: &[&Run], first: usize, pages: &Arc<PageWriter>) -> Result<Self> {
        Ok(Self {
            inputs: first..first + runs.len(),
            scan: Scan::new(runs.iter().copied())?,
            writer: RunWriter::new(pages.spill().clone()),
            pages: pages.clone(),
            obsoletes: runs.iter().map(|run| run.obsoletes).sum(),
            is_oldest: first == 0,
        })
    }

    /// Works through about `bytes` of rows, and says whether it has come to their end.
    pub fn step(&mut self, bytes: u64) -> Result<bool> {
        let (mut done, hidden) = (0, self.scan.hidden());
        while done + (self.scan.hidden() - hidden) < bytes {
            let Some((row, segment)) = self.scan.next_row()? else { return Ok(true) };
            let files = segment.files_of_pages();
            done += (row.key.len() + row.body.len() + 16) as u64;
            match row.value() {
                None if self.is_oldest => {}
                Some(value)
                    if page::references(value.references)
                        .any(|it| files[&it.file].is_retired()) =>
                {
                    let (mut files, mut body) = (PageFiles::new(), Vec::new());
                    let parts = (value.times, &segment.pages(&value)?[..], value.state);
                    Value::encode(parts, &self.pages, &mut files, &mut body)?;
                    self.writer.add(Row { body: &body, ..row }, &files)?;
                    done += row.weight();
                }
                _ => self.writer.add(row, files)?,
            }
        }
        Ok(false)
    }

    pub fn finish(self) -> Result<Run> {
        let left = self.obsoletes.saturating_sub(self.scan.hidden());
        self.writer.finish(if self.is_oldest { 0 } else { left })
    }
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
