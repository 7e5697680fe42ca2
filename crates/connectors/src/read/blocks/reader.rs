//! One subtask's reading of its splits of blocks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use chainring_chain::memory::{Holder, Reservation};
use chainring_chain::{Fallible, Subtask};
use chainring_operators::source::{Poll, SourceOutput, SourceReader, SplitId};

use super::{BlockFormat, BlockPosition, BlockScan, Emitter, Opening};
use crate::hive::FolderRoots;
use crate::notation::{self, Context, Mode};
use crate::rate::paced;
use crate::read::absence::{Absences, RETRY_AFTER};
use crate::read::objects::ListedFile;
use crate::read::restore::{Listed, check_object};
use crate::read::split::{Place, Position};
use crate::read::{Fault, FileSplit, KnownFile, ReadOptions, loss};
use crate::store::s3;

/// The most that the scans of a subtask hold, unless one alone needs more.
const MOST_MEMORY: usize = 256 << 20;

pub struct BlockReader<F: BlockFormat> {
    format: F,
    inputs: Vec<PathBuf>,
    options: ReadOptions,
    /// With their sizes. They hold no file open.
    scans: HashMap<SplitId, (F::Scan, usize)>,
    /// The split that was read last. Only its scan may exceed the limit.
    last: Option<SplitId>,
    limit: usize,
    memory: Reservation,
    /// With its time. It serves for a while, so that many missing files cost one listing.
    listed: Option<(Listed, Instant)>,
    absences: Absences,
    roots: FolderRoots,
}

impl<F: BlockFormat> BlockReader<F> {
    pub(crate) fn new(
        inputs: &[PathBuf],
        format: F,
        options: &ReadOptions,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        options.rate.iter().try_for_each(|rate| rate.check())?;
        s3::read_for(subtask);
        Ok(Self {
            format,
            inputs: inputs.to_vec(),
            options: options.clone(),
            scans: HashMap::new(),
            last: None,
            limit: subtask.memory_share().min(MOST_MEMORY),
            memory: subtask.budget.reserve(Holder::Sources, 0),
            listed: None,
            absences: Absences::default(),
            roots: FolderRoots::new(inputs, options),
        })
    }

    fn read(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        out: &mut SourceOutput<F::Record>,
        spare: usize,
    ) -> Fallible<Poll> {
        if split.is_replacement {
            return loss::report_replacement(split, out).map(|()| Poll::Done);
        }
        // Splits that cover one period take turns. Keeping the older scans serves some of them, where
        // keeping the newest would serve none.
        if let Some(last) = self.last.replace(id).filter(|_| self.memory.bytes() > self.limit) {
            (last != id).then(|| self.take_scan(last));
        }
        let scan = self.take_scan(id);
        if scan.is_none() && split.end.is_none() && self.options.follow.is_none() {
            take_up_mended(split)?;
        }
        match self.read_blocks(id, scan, split, out, spare) {
            Ok(poll) => {
                self.absences.forget(id);
                Ok(poll)
            }
            Err(fault @ Fault::System(..)) => Err(fault.at(&split.name)),
            Err(Fault::Unavailable(_)) if let Some(poll) = self.look_for(id, split)? => Ok(poll),
            Err(fault) => {
                let is_all = split.end.is_none() && split.start == 0 && split.position.lines == 0;
                let amount = if is_all { "it" } else { "some of its rows" };
                loss::report_blocks(split, &fault, amount, out);
                Ok(Poll::Done)
            }
        }
    }

    fn read_blocks(
        &mut self,
        id: SplitId,
        scan: Option<F::Scan>,
        split: &mut FileSplit,
        out: &mut SourceOutput<F::Record>,
        spare: usize,
    ) -> Result<Poll, Fault> {
        let mut scan = scan.map_or_else(|| self.open(split), Ok)?;
        let ReadOptions { notation, epoch_unit, .. } = self.options;
        let _scope = notation::enter(Context { mode: Mode::Alone, notation, epoch_unit });
        let _zone = self.options.time_zone.enter();
        let mut emitter = Emitter { position: position_of(split), split, out, spare };
        let has_more = scan.read(&mut emitter);
        let BlockPosition { block, row, is_exact } = emitter.position;
        // A position that is not exact is stored one before, as in text.
        let offset = block - u64::from(!is_exact);
        split.position = Position { offset, lines: row, mid_line: !is_exact, given: false };
        if !has_more? {
            return Ok(Poll::Done);
        }
        let size = scan.memory();
        self.memory.resize(self.memory.bytes() + size);
        self.scans.insert(id, (scan, size));
        Ok(Poll::More)
    }

    fn open(&mut self, split: &FileSplit) -> Result<F::Scan, Fault> {
        let file = file_of(split);
        self.format.open(Opening {
            file,
            blocks: split.start..split.end.unwrap_or(u64::MAX),
            folders: self.roots.fields_of(&file.path),
            max_block_size: self.options.max_block_size,
            memory: self.limit,
        })
    }

    fn take_scan(&mut self, id: SplitId) -> Option<F::Scan> {
        let (scan, size) = self.scans.remove(&id)?;
        self.memory.resize(self.memory.bytes() - size);
        Some(scan)
    }

    /// `None` if the split's file is lost.
    fn look_for(&mut self, id: SplitId, split: &mut FileSplit) -> Fallible<Option<Poll>> {
        let (missed, mut may_turn_up) =
            (self.absences.since(id), self.absences.awaits_discovery(id, self.options.follow));
        if !file_of(split).is_on_s3() {
            self.listed.take_if(|(_, made)| made.elapsed() >= RETRY_AFTER);
            if let Some(moved) = self.listed()?.relocate(file_of(split)) {
                split.place = Place::File(moved);
                return Ok(Some(Poll::More));
            }
            may_turn_up |= self.listed.as_ref().is_some_and(|(_, made)| *made < missed);
        }
        if !may_turn_up {
            self.absences.forget(id);
        }
        Ok(may_turn_up.then_some(Poll::Sleep(RETRY_AFTER)))
    }

    fn listed(&mut self) -> Fallible<&Listed> {
        match &mut self.listed {
            Some((listed, _)) => Ok(listed),
            unset => Ok(&unset.insert((Listed::new(&self.inputs)?, Instant::now())).0),
        }
    }
}

fn file_of(split: &FileSplit) -> &KnownFile {
    split.file().expect("blocks are not read from pipes")
}

fn position_of(split: &FileSplit) -> BlockPosition {
    let Position { offset, lines, mid_line, .. } = split.position;
    BlockPosition { block: offset + u64::from(mid_line), row: lines, is_exact: !mid_line }
}

/// A split has no end if its file was not whole. The user may have completed or replaced that since.
fn take_up_mended(split: &mut FileSplit) -> Fallible {
    let old = file_of(split);
    let now = ListedFile::all(std::slice::from_ref(&old.path))?;
    let now = now.iter().find(|now| now.path == old.path).and_then(|now| now.examine(None).ok());
    if let Some(now) = now
        && (split.position == Position::default() || !old.is_on_s3() && old.open(0).is_ok())
    {
        split.place = Place::File(now);
    }
    Ok(())
}

impl<F: BlockFormat> SourceReader for BlockReader<F> {
    type Record = F::Record;
    type Split = FileSplit;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        out: &mut SourceOutput<F::Record>,
    ) -> Fallible<Poll> {
        let room = out.room();
        paced(self.options.rate.clone(), room, |due| {
            let poll = if due > 0 { self.read(id, split, out, room - due)? } else { Poll::More };
            Ok((poll, room - out.room()))
        })
    }

    /// The news is where its file has moved to. That may have grown, which is for other splits.
    fn revise(&mut self, id: SplitId, split: &mut FileSplit, news: FileSplit) -> Fallible {
        self.take_scan(id);
        split.place =
            Place::File(KnownFile { path: file_of(&news).path.clone(), ..file_of(split).clone() });
        split.name = news.name;
        Ok(())
    }

    fn describe(&self, split: &FileSplit) -> Option<String> {
        Some(split.describe())
    }

    fn restored(&mut self, split: &FileSplit) -> Fallible {
        match check_object(split, &self.inputs) {
            Some(checked) => checked,
            None if split.end.is_none() || self.options.follow.is_some() => Ok(()),
            None => self.listed()?.check(split),
        }
    }
}
