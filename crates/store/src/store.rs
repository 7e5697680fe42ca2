//! The runs of one subtask of one operator.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::lookup::{Candidate, Lookup};
use crate::merge::Merge;
use crate::open_run::OpenRun;
use crate::run::Space;
use crate::segment::{Index, Probe};
use crate::{Clock, PageWriter, Result, Row, Run, Segment, compaction};

/// A list of runs, in which the newest row of a key counts.
pub struct Store {
    pages: Arc<PageWriter>,
    /// The oldest first.
    runs: Vec<OpenRun>,
    /// The place of the runs that another thread is writing. No merge spans it.
    reserved: Option<usize>,
    /// Those of older runs first. Small ones overtake a large one.
    merges: Vec<Merge>,
    /// The credit that [`push`](Self::push) has given them since their last step.
    earned: u64,
    space: Space,
    /// Whether the runs have changed since the indexes were fitted, and since a merge was sought.
    is_unfitted: bool,
    may_merge: bool,
    index_bytes: usize,
    /// By clock: the time, run and slice of each cursor that has wakes left.
    wakes: [BinaryHeap<Reverse<(i64, usize, usize)>>; 2],
    lookup: Lookup,
    block: Vec<u8>,
}

impl Store {
    /// An empty one, whose merges move pages through `pages`.
    pub fn new(pages: Arc<PageWriter>) -> Self {
        Self {
            pages,
            runs: Vec::new(),
            reserved: None,
            merges: Vec::new(),
            earned: 0,
            space: Space::default(),
            is_unfitted: false,
            may_merge: false,
            index_bytes: 0,
            wakes: Default::default(),
            lookup: Lookup::default(),
            block: Vec::new(),
        }
    }

    /// Its runs, the oldest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().map(|open| &open.run).filter(|run| !run.slices.is_empty())
    }

    /// Adds runs that are newer than all others.
    pub fn push(&mut self, runs: Vec<Run>) {
        self.earned += self.add(self.runs.len()..self.runs.len(), runs);
    }

    /// Keeps a place for runs that will be newer than all so far, and older than all to come.
    pub fn reserve(&mut self) {
        self.reserved = Some(self.runs.len());
    }

    /// Puts runs in the reserved place. If they are `complete`, all older ones go.
    pub fn fill_reserved(&mut self, runs: Vec<Run>, is_complete: bool) {
        let place = self.reserved.take().expect("a place was reserved");
        self.merges.retain(|merge| !is_complete || merge.places.start >= place);
        self.add(if is_complete { 0 } else { place }..place, runs);
    }

    /// Gives the credit that the `new` runs have earned.
    fn add(&mut self, old: Range<usize>, new: Vec<Run>) -> u64 {
        let (before, weight) = (self.space.taken, new.iter().map(Run::weight).sum());
        self.splice(old, new.into_iter().map(OpenRun::new).collect());
        // A weight includes pages that were there before, and a new file pages that a merge has moved.
        compaction::earn(&mut self.merges, self.space.taken.saturating_sub(before).min(weight))
    }

    fn splice(&mut self, old: Range<usize>, mut new: Vec<OpenRun>) {
        new.retain(|open| !open.run.slices.is_empty());
        let moved = |place: usize| place + new.len() - old.len();
        for merge in self.merges.iter_mut().filter(|merge| merge.places.start >= old.end) {
            merge.places = moved(merge.places.start)..moved(merge.places.end);
        }
        // Runs that are pushed go after the reserved place.
        if let Some(place) = self.reserved.as_mut().filter(|it| !old.is_empty() && **it >= old.end)
        {
            *place = moved(*place);
        }
        self.runs.splice(old, new);
        self.note_change();
    }

    /// Works out again what follows from the runs.
    fn note_change(&mut self) {
        (self.space, self.is_unfitted, self.may_merge) = (Space::of(self.runs()), true, true);
        self.count_indexes();
        self.order_wakes();
    }

    fn order_wakes(&mut self) {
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
        self.space.held - self.space.in_memory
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
        if mem::take(&mut self.is_unfitted) || self.index_bytes > room + room / 4 {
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

    /// Asks the filters about the positions of the keys that [`get`](Self::get) will be called for.
    pub fn probe(&mut self, positions: impl Iterator<Item = u64>) {
        self.lookup.probe(&self.runs, positions);
    }

    /// The newest row of a key, whose position is the `nth` that was probed.
    #[inline]
    pub fn get(&mut self, nth: usize, key: &[u8]) -> Result<Option<(Row<'_>, &Segment)>> {
        for &Candidate { run, slice, position, .. } in self.lookup.candidates(nth) {
            let (segment, index) = self.runs[run as usize].slice(slice as usize);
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
        self.may_merge || self.merges.iter().any(Merge::can_step)
    }

    /// Does a little of the merging that is due.
    pub fn compact(&mut self) -> Result {
        if !self.wants_compaction() {
            return Ok(());
        } else if mem::take(&mut self.may_merge) {
            self.plan_merges()?;
        }
        let earned = mem::take(&mut self.earned);
        let mut bytes = compaction::step_bytes(&self.merges, self.runs.len(), earned);
        while let Some(at) = self.merges.iter().rposition(Merge::can_step).filter(|_| bytes > 0) {
            if self.merges[at].step(&mut bytes)? {
                let merge = self.merges.remove(at);
                let (places, output) = (merge.places.clone(), merge.finish(&mut self.runs)?);
                self.splice(places, vec![output]);
            } else if self.merges[at].install(&mut self.runs) {
                self.note_change();
            }
        }
        Ok(())
    }

    fn plan_merges(&mut self) -> Result {
        compaction::retire_small_files(self.runs());
        let is_merging_all = self.merges.first().is_some_and(|merge| merge.is_oldest);
        if compaction::is_wasteful(self.space) && !is_merging_all && self.reserved.is_none() {
            // What the others have finished stays.
            self.merges.clear();
            compaction::retire_sparse_files(self.runs());
            self.begin_merge(0)?;
        } else {
            // Only a merge that starts at 0 drops tombstones, and the reserved runs may need those.
            let reserved = self.reserved.map_or(0, |place| place.max(1));
            let free = self.merges.last().map_or(0, |merge| merge.places.end).max(reserved);
            let sizes = Vec::from_iter(self.runs.iter().skip(free).map(|it| it.run.row_bytes()));
            compaction::first_to_merge(&sizes).map(|it| self.begin_merge(free + it)).transpose()?;
        }
        compaction::hurry(&mut self.merges, self.runs.len(), self.space);
        Ok(())
    }

    /// Of the runs from `first` to the newest.
    fn begin_merge(&mut self, first: usize) -> Result {
        let installment = compaction::installment(self.space, self.pages.spill());
        self.merges.push(Merge::begin(&mut self.runs, first, &self.pages, installment)?);
        self.order_wakes();
        Ok(())
    }
}
