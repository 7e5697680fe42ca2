//! A cache of open scans between polls. Any other scan is reopened from its split's position.

use std::collections::{HashMap, VecDeque};

use chainring_chain::Subtask;
use chainring_chain::memory::{Budget, Holder, Reservation};
use chainring_operators::source::SplitId;

use super::fault::Fault;
use super::input::{FileText, Input};
use super::scan::Scan;
use super::spill::{Spill, SpillSpace};
use super::split::FileSplit;
use super::text::DECODER_BUFFERS;

/// A poll returns after this many bytes, even if they held no record.
pub(super) const BYTES_PER_POLL: u64 = 4 << 20;

/// The most files kept open by all of a source's subtasks together, though each may keep one.
const OPEN_FILES: usize = 32;

/// The most memory for decoders of all of a source's subtasks together, though each may keep one.
const DECODER_MEMORY: u64 = 96 << 20;

/// Up to this offset, a compressed file is decoded again from the top rather than keeping its
/// decoder.
const CHEAP_TO_REPEAT: u64 = 256 << 10;

pub(super) struct ScanCache<D> {
    /// The most recently read first.
    recent: VecDeque<(SplitId, Scan<D>)>,
    most_recent: usize,
    /// Scans that are far into files which can only be decoded from the top. They hold no file
    /// open.
    costly: HashMap<SplitId, Scan<D>>,
    memory: u64,
    /// Spills of such files, for when their decoders do not fit in memory.
    spills: HashMap<SplitId, Spill>,
    space: SpillSpace,
    budget: Budget,
    counted: Reservation,
}

impl<D> ScanCache<D> {
    pub fn new(subtask: &Subtask) -> Self {
        // Half of the share is for the recent scans, and half for the costly ones.
        let (half, parallelism) = (subtask.memory_share() as u64 / 2, subtask.parallelism);
        let fitting = usize::try_from(half / DECODER_BUFFERS).unwrap_or(usize::MAX);
        Self {
            recent: VecDeque::new(),
            most_recent: (OPEN_FILES / parallelism).min(fitting).max(1),
            costly: HashMap::new(),
            memory: half.min(DECODER_MEMORY / parallelism as u64),
            spills: HashMap::new(),
            space: SpillSpace::default(),
            budget: subtask.budget.clone(),
            counted: subtask.budget.reserve(Holder::Sources, 0),
        }
    }

    /// Takes out the scan of a split, or else makes room for it.
    pub fn take(&mut self, id: SplitId) -> Option<Scan<D>> {
        let index = self.recent.iter().position(|(kept, _)| *kept == id);
        let recent = index.and_then(|index| self.recent.remove(index)).map(|(_, scan)| scan);
        let scan = recent.or_else(|| self.costly.remove(&id));
        if scan.is_none() {
            self.recent.truncate(self.most_recent - 1);
        }
        scan
    }

    /// The input for a new scan of `split`, unless that takes more polls to prepare.
    pub fn open(&mut self, id: SplitId, split: &FileSplit) -> Result<Option<Input>, Fault> {
        let (file, offset) = (split.file().expect("pipes are not kept"), split.position.offset);
        let spill = match self.spills.get_mut(&id) {
            Some(spill) => spill,
            None => {
                let text = FileText::open(file, offset, split.tail.is_some())?;
                if offset <= CHEAP_TO_REPEAT || self.has_room_for(text.decoding.size) {
                    return Ok(Some(Input::of(text)));
                }
                let spill = Spill::new(text, offset, &mut self.space, &self.budget)?;
                self.spills.entry(id).or_insert(spill)
            }
        };
        Ok(spill.text(offset, BYTES_PER_POLL)?.map(Input::of))
    }

    pub fn keep(&mut self, id: SplitId, scan: Scan<D>) {
        let size = scan.input.decoder_size();
        if size == 0 || scan.position.offset <= CHEAP_TO_REPEAT {
            self.recent.push_front((id, scan));
        } else if self.has_room_for(size) {
            self.costly.insert(id, scan);
        }
    }

    /// Drops all that is kept for a split.
    pub fn forget(&mut self, id: SplitId) {
        self.recent.retain(|(kept, _)| *kept != id);
        self.costly.remove(&id);
        self.spills.remove(&id);
    }

    /// Tells the budget what the scans take now.
    pub fn count_memory(&mut self) {
        let scans = self.recent.iter().map(|(_, scan)| scan).chain(self.costly.values());
        let bytes: u64 = scans.map(|scan| scan.input.memory(scan.position.offset)).sum();
        self.counted.resize(bytes as usize);
    }

    fn has_room_for(&self, size: u64) -> bool {
        let taken = || self.costly.values().map(|scan| scan.input.decoder_size()).sum::<u64>();
        size == 0 || self.costly.is_empty() || taken() + size <= self.memory
    }
}

#[cfg(test)]
mod tests {
    use super::super::known::KnownFile;
    use super::super::split::{Place, Position};
    use super::*;
    use crate::lines::TextFormat;

    #[test]
    fn decoders_take_bounded_memory_however_many_files_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let (path, packed) =
            (folder.path().join("t"), zstd::encode_all(&[b'\n'; 300_000][..], 3).unwrap());
        std::fs::write(&path, &packed).unwrap();
        let mut open = std::fs::File::open(&path).unwrap();
        let file = KnownFile::examine(&mut open, &path, packed.len() as u64, None).unwrap();
        let mut split = FileSplit::new(&path, Place::File(file), 0, None);
        split.position = Position { offset: CHEAP_TO_REPEAT + 1, ..Position::default() };

        // Each has a window of 2 MiB, which the last budget is too small for.
        for (budget, decoders) in [(usize::MAX, 38), (256 << 20, 6), (64 << 10, 1)] {
            let mut subtask = Subtask::new(0, 1);
            subtask.budget = Budget::new(budget);
            let mut kept = ScanCache::new(&subtask);
            for id in (0..50).map(SplitId) {
                assert!(kept.take(id).is_none());
                let input = kept.open(id, &split).unwrap().unwrap();
                kept.keep(id, Scan::resume(&split, input, TextFormat, 100).unwrap());
            }
            assert_eq!((kept.costly.len(), kept.spills.len()), (decoders, 50 - decoders));
            kept.count_memory();
            assert!((decoders << 19..decoders << 20).contains(&subtask.budget.used()));
            (0..50).for_each(|id| kept.forget(SplitId(id)));
            kept.count_memory();
            assert_eq!(subtask.budget.used(), 0);
        }
    }
}
