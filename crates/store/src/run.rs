//! Segments that do not overlap, and the space that they take.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::position::overlap;
use crate::{DataFile, Error, PageFiles, Positions, Segment};

/// The rows of a segment within some positions. After a rescale, the others are another subtask's.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The segment.
    pub segment: Arc<Segment>,
    /// Those of its positions that count.
    pub positions: Positions,
}

/// Sorted rows, of which no two have the same key.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// In order of position.
    pub slices: Vec<Slice>,
    /// About the weight of what it makes obsolete: rows of older runs, and its own tombstones.
    pub obsoletes: u64,
}

impl Slice {
    /// About its part of an amount that belongs to the whole segment.
    fn share(&self, amount: u64) -> u64 {
        let width = |it: &Positions| (it.end() - it.start()) as f64 + 1.0;
        (amount as f64 * width(&self.positions) / width(&self.segment.positions())) as u64
    }
}

impl Run {
    /// About the weight of its rows.
    pub fn weight(&self) -> u64 {
        self.slices.iter().map(|slice| slice.share(slice.segment.weight())).sum()
    }

    /// About the bytes that a merge reads of it, which leaves pages where they are.
    pub(crate) fn row_bytes(&self) -> u64 {
        self.slices.iter().map(|slice| slice.share(slice.segment.file().bytes())).sum()
    }

    /// The part of it within `positions`.
    pub(crate) fn within(&self, positions: &Positions) -> Self {
        let narrowed =
            |it: &Slice| Slice { positions: overlap(&it.positions, positions), ..it.clone() };
        let slices = self.slices.iter().map(narrowed).filter(|it| !it.positions.is_empty());
        let part = Self { slices: slices.collect(), obsoletes: 0 };
        let share = part.weight() as f64 / self.weight().max(1) as f64;
        Self { obsoletes: (self.obsoletes as f64 * share) as u64, ..part }
    }
}

/// What a checkpoint records of a [`Run`]. These names are stored.
#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    /// The id of each segment's file, and the first and last of its positions that count.
    slices: Vec<(u64, u64, u64)>,
    obsoletes: u64,
}

impl StoredRun {
    /// Describes `run`.
    pub fn of(run: &Run) -> Self {
        let slice =
            |it: &Slice| (it.segment.file().id(), *it.positions.start(), *it.positions.end());
        Self { slices: run.slices.iter().map(slice).collect(), obsoletes: run.obsoletes }
    }

    /// Reads the footers of its segments, and no rows. `missing` makes the error for an id that is not
    /// among `files`.
    pub fn open<E: From<Error>>(
        &self,
        files: &PageFiles,
        missing: impl Fn(u64) -> E,
    ) -> Result<Run, E> {
        let slices = self.slices.iter().map(|&(id, first, last)| {
            let file = files.get(&id).ok_or_else(|| missing(id))?.clone();
            Ok(Slice { segment: Segment::open(file, files)?, positions: first..=last })
        });
        Ok(Run { slices: slices.collect::<Result<_, E>>()?, obsoletes: self.obsoletes })
    }
}

/// The space that some runs take, and how much of it is needed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Space {
    /// The bytes of their slices, and of their files of pages.
    pub taken: u64,
    /// The same, with what unfinished merges have cut off the slices. A file can only go as a whole.
    pub held: u64,
    /// Those of them that are in memory.
    pub in_memory: u64,
    /// About the weight of the rows that count.
    pub live: u64,
}

/// What some runs use of one file of pages.
pub(crate) struct PageUse<'a> {
    pub file: &'a Arc<DataFile>,
    /// The bytes that their rows refer to, obsolete ones included.
    pub referred: u64,
    /// Their part of the file's size.
    pub taken: u64,
}

pub(crate) fn page_uses<'a>(
    runs: impl Iterator<Item = &'a Run>,
) -> impl Iterator<Item = PageUse<'a>> {
    let mut uses = BTreeMap::new();
    for slice in runs.flat_map(|run| &run.slices) {
        for (file, bytes) in slice.segment.page_files() {
            let used = uses.entry(file.id()).or_insert(PageUse { file, referred: 0, taken: 0 });
            used.referred += slice.share(bytes);
            used.taken = used.taken.max(slice.share(file.bytes()));
        }
    }
    uses.into_values()
}

/// Each file of some runs, with their part of its bytes.
fn file_shares<'a>(
    runs: impl Iterator<Item = &'a Run> + Clone,
) -> impl Iterator<Item = (&'a Arc<DataFile>, u64)> {
    let slices = runs.clone().flat_map(|run| &run.slices);
    let segments = slices.map(|it| (it.segment.file(), it.share(it.segment.file().bytes())));
    segments.chain(page_uses(runs).map(|it| (it.file, it.taken)))
}

/// Each segment of some runs once, with all of it that is not another subtask's.
fn uncut<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> Run {
    let slices = runs.flat_map(|run| &run.slices);
    let first = slices.clone().map(|it| *it.positions.start()).min().unwrap_or(0);
    let own = first..=slices.clone().map(|it| *it.positions.end()).max().unwrap_or(0);
    let segments = BTreeMap::from_iter(slices.map(|it| (it.segment.file().id(), &it.segment)));
    let slice = |it: &Arc<Segment>| Slice {
        positions: overlap(&it.positions(), &own),
        segment: it.clone(),
    };
    Run { slices: segments.into_values().map(slice).collect(), obsoletes: 0 }
}

impl Space {
    pub fn of<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> Self {
        let taken = file_shares(runs.clone()).map(|(_, bytes)| bytes).sum();
        let (mut held, mut in_memory) = (0, 0);
        for (file, bytes) in file_shares([&uncut(runs.clone())].into_iter()) {
            held += bytes;
            in_memory += if file.is_in_memory() { bytes } else { 0 };
        }
        let obsolete = runs.clone().map(|run| run.obsoletes).sum();
        let live = runs.map(Run::weight).sum::<u64>().saturating_sub(obsolete);
        Self { taken, held, in_memory, live }
    }
}
