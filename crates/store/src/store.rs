//! The runs of one subtask of one operator.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use crate::compaction::{self, MANY_RUNS, Merge};
use crate::run::Space;
use crate::segment::{Index, Probe};
use crate::wakes::WakeCursor;
use crate::{Clock, PageWriter, Result, Row, Run, Segment, Slice};

/// How much one [`Store::compact`] merges, which takes a fraction of a millisecond. It does more
/// while runs pile up, which slows their writer down.
const STEP_BYTES: u64 = 256 << 10;

/// A list of runs, in which the newest row of a key counts.
pub struct Store {
    pages: Arc<PageWriter>,
    /// The oldest first.
    runs: Vec<OpenRun>,
    /// The place of the runs that another thread is writing. No merge spans it.
    reserved: Option<usize>,
    /// Those of older runs first. Small ones overtake a large one.
    merges: Vec<Merge>,
    space: Space,
    /// Whether the runs have changed since the indexes were fitted, and since a merge was sought.
    is_unfitted: bool,
    may_merge: bool,
    index_bytes: usize,
    /// By clock: the time, run and slice of each cursor that has wakes left.
    wakes: [BinaryHeap<Reverse<(i64, usize, usize)>>; 2],
    /// The positions that were probed last, in order, and the place that each has among them.
    probes: Vec<(Probe, u32)>,
    ranks: Vec<u32>,
    /// For each run and each of those, whether its filter passed.
    candidates: Vec<bool>,
    block: Vec<u8>,
}

struct OpenRun {
    run: Run,
    /// For each slice.
    indexes: Vec<Index>,
    wakes: Vec<[WakeCursor; 2]>,
}

impl OpenRun {
    fn new(run: Run) -> Self {
        let cursors = |slice| Clock::BOTH.map(|clock| WakeCursor::new(slice, clock));
        let indexes = run.slices.iter().map(|_| Index::default()).collect();
        Self { indexes, wakes: run.slices.iter().map(cursors).collect(), run }
    }

    #[inline]
    fn slice_at(&self, position: u64) -> Option<(&Segment, &Index)> {
        let at = self.run.slices.partition_point(|slice| *slice.positions.end() < position);
        let slice = self.run.slices.get(at).filter(|slice| *slice.positions.start() <= position)?;
        Some((&slice.segment, &self.indexes[at]))
    }

    fn indexes(&mut self) -> impl Iterator<Item = (&Slice, &mut Index)> {
        self.run.slices.iter().zip(&mut self.indexes)
    }
}

impl Store {
    /// An empty one, whose merges move pages through `pages`.
    pub fn new(pages: Arc<PageWriter>) -> Self {
        Self {
            pages,
            runs: Vec::new(),
            reserved: None,
            merges: Vec::new(),
            space: Space::default(),
            is_unfitted: false,
            may_merge: false,
            index_bytes: 0,
            wakes: Default::default(),
            probes: Vec::new(),
            ranks: Vec::new(),
            candidates: Vec::new(),
            block: Vec::new(),
        }
    }

    /// Its runs, the oldest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().map(|open| &open.run)
    }

    /// Adds runs that are newer than all others.
    pub fn push(&mut self, runs: Vec<Run>) {
        self.splice(self.runs.len()..self.runs.len(), runs);
    }

    /// Keeps a place for runs that will be newer than all so far, and older than all to come.
    pub fn reserve(&mut self) {
        self.reserved = Some(self.runs.len());
    }

    /// Puts runs in the reserved place. If they are `complete`, all older ones go.
    pub fn fill_reserved(&mut self, runs: Vec<Run>, is_complete: bool) {
        let place = self.reserved.take().expect("a place was reserved");
        self.merges.retain(|merge| !is_complete || merge.inputs.start >= place);
        self.splice(if is_complete { 0 } else { place }..place, runs);
    }

    fn splice(&mut self, old: Range<usize>, mut new: Vec<Run>) {
        new.retain(|run| !run.slices.is_empty());
        let moved = |place: usize| place + new.len() - old.len();
        for merge in self.merges.iter_mut().filter(|merge| merge.inputs.start >= old.end) {
            merge.inputs = moved(merge.inputs.start)..moved(merge.inputs.end);
        }
        // Runs that are pushed go after the reserved place.
        if let Some(place) = self.reserved.as_mut().filter(|it| !old.is_empty() && **it >= old.end)
        {
            *place = moved(*place);
        }
        self.runs.splice(old, new.into_iter().map(OpenRun::new));

        (self.space, self.is_unfitted, self.may_merge) = (Space::of(self.runs()), true, true);
        self.count_indexes();
        for (clock, heap) in self.wakes.iter_mut().enumerate() {
            heap.clear();
            for (run, open) in self.runs.iter().enumerate() {
                let cursors = open.wakes.iter().enumerate();
                heap.extend(
                    cursors.filter_map(|(at, it)| Some(Reverse((it[clock].time?, run, at)))),
                );
            }
        }
    }

    /// The bytes of its files that are on disk.
    pub fn disk_bytes(&self) -> u64 {
        self.space.taken - self.space.in_memory
    }

    /// About the bytes of the state in it, were it merged.
    pub fn live_bytes(&self) -> u64 {
        self.space.live
    }

    /// The bytes of its indexes and of its small files.
    pub fn memory_bytes(&self) -> usize {
        self.index_bytes + self.space.in_memory as usize
    }

    /// Keeps as many filters in memory as fit in `room`, and then fences. Those of newer runs come
    /// first, as they spare the most reads for their size.
    pub fn fit_indexes(&mut self, mut room: usize) -> Result {
        if std::mem::take(&mut self.is_unfitted) || self.index_bytes > room + room / 4 {
            for fit in [Index::fit_filter, Index::fit_fences] {
                let mut indexes = self.runs.iter_mut().rev().flat_map(OpenRun::indexes);
                indexes.try_for_each(|(slice, index)| fit(index, &slice.segment, &mut room))?;
            }
            self.count_indexes();
        }
        Ok(())
    }

    fn count_indexes(&mut self) {
        self.index_bytes = self.runs.iter().flat_map(|run| &run.indexes).map(Index::bytes).sum();
    }

    /// Asks the filters about the positions that [`get`](Self::get) will be called for. In a loop of
    /// their own, the processor overlaps their cache misses.
    pub fn probe(&mut self, positions: impl Iterator<Item = u64>) {
        self.probes.clear();
        self.probes.extend(positions.map(Probe::of).zip(0..));
        self.probes.sort_unstable_by_key(|(probe, _)| probe.position);
        self.ranks.resize(self.probes.len(), 0);
        (0..).zip(&self.probes).for_each(|(rank, (_, nth))| self.ranks[*nth as usize] = rank);
        self.candidates.clear();
        for OpenRun { run, indexes, .. } in &self.runs {
            let (start, probes) = (self.candidates.len(), &self.probes);
            for (Slice { positions, .. }, index) in run.slices.iter().zip(indexes) {
                let first = probes.partition_point(|(it, _)| it.position < *positions.start());
                let end = probes.partition_point(|(it, _)| it.position <= *positions.end());
                self.candidates.resize(start + first, false);
                index.may_have_each(probes[first..end].iter().map(|it| it.0), &mut self.candidates);
            }
            self.candidates.resize(start + probes.len(), false);
        }
    }

    /// The newest row of a key, whose position is the `nth` that was probed.
    #[inline]
    pub fn get(
        &mut self,
        nth: usize,
        position: u64,
        key: &[u8],
    ) -> Result<Option<(Row<'_>, &Segment)>> {
        let (probed, rank) = (self.probes.len(), self.ranks[nth] as usize);
        for (place, run) in self.runs.iter().enumerate().rev() {
            if !self.candidates[place * probed + rank] {
                continue;
            }
            let Some((segment, index)) = run.slice_at(position) else { continue };
            let rows = segment.block(index, position, &mut self.block)?;
            let mut rest = &self.block[rows.clone()];
            loop {
                let start = rows.end - rest.len();
                match Row::read(&mut rest) {
                    Some(row) if row.position == position && row.key == key => {
                        return Ok(Row::read(&mut &self.block[start..]).map(|row| (row, segment)));
                    }
                    Some(row) if row.position <= position => {}
                    _ => break,
                }
            }
        }
        Ok(None)
    }

    /// No stored key needs waking before this.
    pub fn next_wake(&self, clock: Clock) -> Option<i64> {
        self.wakes[clock as usize].peek().map(|Reverse((time, ..))| *time)
    }

    /// Takes the next wake, and shows `wake` the row that it is for, unless that is obsolete.
    pub fn pop_wake<E: From<crate::Error>>(
        &mut self,
        clock: Clock,
        mut wake: impl FnMut(Row<'_>, &Segment) -> Result<(), E>,
    ) -> Result<(), E> {
        let heap = &mut self.wakes[clock as usize];
        let Some(Reverse((_, run, at))) = heap.pop() else { return Ok(()) };
        let OpenRun { run: Run { slices, .. }, wakes, .. } = &mut self.runs[run];
        let cursor = &mut wakes[at][clock as usize];
        let popped = cursor.pop(&slices[at], clock)?;
        heap.extend(cursor.time.map(|time| Reverse((time, run, at))));
        let Some((time, position)) = popped else { return Ok(()) };

        let mut hidden = Vec::new();
        for (place, open) in self.runs.iter().enumerate().skip(run).rev() {
            let Some((segment, index)) = open.slice_at(position) else { continue };
            if !index.may_have(&Probe::of(position)) {
                continue;
            }
            let rows = segment.block(index, position, &mut self.block)?;
            let mut rest = &self.block[rows];
            for row in
                std::iter::from_fn(|| Row::read(&mut rest)).filter(|it| it.position == position)
            {
                if place > run {
                    hidden.push(row.key.to_vec());
                } else if !hidden.iter().any(|key| key == row.key)
                    && row.value().is_some_and(|it| it.times.wakes[clock as usize] == Some(time))
                {
                    wake(row, segment)?;
                }
            }
        }
        Ok(())
    }

    /// Whether [`compact`](Self::compact) may have work.
    pub fn wants_compaction(&self) -> bool {
        self.may_merge || !self.merges.is_empty()
    }

    /// Does a little of the merging that is due.
    pub fn compact(&mut self) -> Result {
        if std::mem::take(&mut self.may_merge)
            && let Some(first) = self.first_to_merge()
        {
            let runs = Vec::from_iter(self.runs().skip(first));
            self.merges.push(Merge::new(&runs, first, &self.pages)?);
        }
        let Some(merge) = self.merges.last_mut() else { return Ok(()) };
        if merge.step(STEP_BYTES << (self.runs.len().saturating_sub(MANY_RUNS) / 2).min(12))? {
            let merge = self.merges.pop().expect("it has just been stepped");
            self.splice(merge.inputs.clone(), vec![merge.finish()?]);
        }
        Ok(())
    }

    /// A merge takes the runs from this one to the newest.
    fn first_to_merge(&self) -> Option<usize> {
        let merging = self.merges.last().map_or(0, |merge| merge.inputs.end);
        compaction::retire_small_files(self.runs());
        // Only a merge that starts at 0 drops tombstones, and the reserved runs may need those.
        let reserved = self.reserved.map_or(0, |place| place.max(1));
        let free = merging.max(reserved);
        if free == 0 && compaction::is_wasteful(self.space) {
            compaction::retire_sparse_files(self.runs());
            return Some(0);
        }
        let sizes = Vec::from_iter(self.runs().skip(free).map(Run::row_bytes));
        compaction::first_to_merge(&sizes).map(|first| free + first)
    }
}
