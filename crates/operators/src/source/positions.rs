//! How far each split of a subtask has been read: now, and in the snapshots that are under way.

use std::collections::{BTreeMap, VecDeque};

use super::enumerator::Stored;
use super::splits::Splits;

/// Enough for any snapshot that may still complete.
const SNAPSHOTS_KEPT: usize = 4;

pub(super) struct Positions<P> {
    /// By the number of their split.
    pub open: BTreeMap<usize, P>,
    /// Those of splits that are done for now.
    pub kept: Vec<Stored<P>>,
    uncommitted: VecDeque<(u64, Vec<P>)>,
    checkpointing: bool,
}

impl<P: Clone> Positions<P> {
    pub fn new(checkpointing: bool) -> Self {
        Self {
            open: BTreeMap::new(),
            kept: Vec::new(),
            uncommitted: VecDeque::new(),
            checkpointing,
        }
    }

    /// What the snapshot with this id holds. It is remembered until its commit.
    pub fn snapshot(&mut self, id: u64, splits: &Splits) -> impl Iterator<Item = Stored<P>> {
        if self.uncommitted.len() == SNAPSHOTS_KEPT {
            self.uncommitted.pop_front();
        }
        self.uncommitted.push_back((id, self.current()));
        let open = self.open.iter().map(|(number, position)| {
            Stored::at(*number, splits.watermark_of(*number), position.clone())
        });
        self.kept.iter().cloned().chain(open)
    }

    /// The positions that this checkpoint has newly made final.
    pub fn commit(&mut self, checkpoint: u64) -> Option<Vec<P>> {
        // A job without checkpoints has ended, and its sinks have written all.
        if checkpoint == 0 && !self.checkpointing {
            return Some(self.current());
        }
        let complete = self.uncommitted.partition_point(|(id, _)| *id <= checkpoint);
        self.uncommitted.drain(..complete).next_back().map(|(_, positions)| positions)
    }

    fn current(&self) -> Vec<P> {
        self.kept.iter().map(|it| &it.split).chain(self.open.values()).cloned().collect()
    }
}
