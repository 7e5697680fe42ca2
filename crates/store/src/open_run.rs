//! A run, with what its store keeps in memory to read it.

use crate::segment::Index;
use crate::wakes::WakeCursor;
use crate::{Clock, Run, Segment, Slice};

#[derive(Default)]
pub(crate) struct OpenRun {
    pub run: Run,
    /// For each slice.
    pub indexes: Vec<Index>,
    pub wakes: Vec<[WakeCursor; 2]>,
}

impl OpenRun {
    pub fn new(Run { slices, obsoletes }: Run) -> Self {
        let mut open = Self::default();
        open.run.obsoletes = obsoletes;
        open.extend(slices);
        open
    }

    /// Adds slices that follow all that it has.
    pub fn extend(&mut self, slices: Vec<Slice>) {
        for slice in slices {
            self.indexes.push(Index::default());
            self.wakes.push(Clock::BOTH.map(|clock| WakeCursor::new(&slice, clock)));
            self.run.slices.push(slice);
        }
    }

    /// Drops the rows before `position`.
    pub fn keep_from(&mut self, position: u64) {
        self.run = self.run.within(&(position..=u64::MAX));
        let gone = self.indexes.len() - self.run.slices.len();
        self.indexes.drain(..gone);
        self.wakes.drain(..gone);
    }

    #[inline]
    pub fn slice(&self, at: usize) -> (&Segment, &Index) {
        (&self.run.slices[at].segment, &self.indexes[at])
    }

    pub fn slice_at(&self, position: u64) -> Option<(&Segment, &Index)> {
        let at = self.run.slices.partition_point(|slice| *slice.positions.end() < position);
        self.run.slices.get(at)?.positions.contains(&position).then(|| self.slice(at))
    }

    pub fn indexes(&mut self) -> impl Iterator<Item = (&Slice, &mut Index)> {
        self.run.slices.iter().zip(&mut self.indexes)
    }
}
