//! One subtask's reading of its splits.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use chainring_chain::{Fallible, Subtask, notice};
use chainring_operators::source::{Poll, SourceOutput, SourceReader, SplitId};
use parking_lot::Mutex;

use super::absence::{Absences, RETRY_AFTER};
use super::fault::Fault;
use super::input::Input;
use super::known::KnownFile;
use super::line_numbers::LineNumbers;
use super::pipe::Pipe;
use super::records::{Records, Stop};
use super::restore::{Listed, check_object, no_input};
use super::scan::Scan;
use super::scan_cache::{BYTES_PER_POLL, ScanCache};
use super::split::{Activity, Contents, FileSplit, Place, Progress};
use super::{Decoder, ReadOptions, loss};
use crate::message::{Cannot, permanent};
use crate::rate::paced;
use crate::store::s3;

type SharedScan<D> = Arc<Mutex<Scan<D>>>;

/// What a source keeps for its readers, across their restarts.
pub struct FileSourceShared<D> {
    /// A pipe's data cannot be read again, so its scan must outlive any reader.
    pipes: Mutex<HashMap<Option<PathBuf>, SharedScan<D>>>,
    line_numbers: LineNumbers,
    /// The splits of this process that have read all there is, and so can be closed.
    pub(super) dormant: Mutex<HashSet<SplitId>>,
    /// By their names, the files that release 5b73a32 had not read to their ends.
    pub(super) unfinished: Mutex<HashMap<String, Vec<KnownFile>>>,
}

impl<D> Default for FileSourceShared<D> {
    fn default() -> Self {
        Self {
            pipes: Mutex::default(),
            line_numbers: LineNumbers::default(),
            dormant: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }
}

pub struct FileReader<D> {
    /// `None` is standard input.
    inputs: Option<Vec<PathBuf>>,
    /// The files that `inputs` stand for, once something has asked.
    listed: Option<Listed>,
    /// End offsets for the unbounded splits of release 5b73a32. `follow` makes new splits for the
    /// rest.
    ends: HashMap<PathBuf, u64>,
    decoder: D,
    options: ReadOptions,
    shared: Arc<FileSourceShared<D>>,
    scans: ScanCache<D>,
    /// The splits that have only the start of a record left.
    holding: HashSet<SplitId>,
    absences: Absences,
}

impl<D: Decoder> FileReader<D> {
    pub(crate) fn new(
        inputs: Option<&[PathBuf]>,
        decoder: D,
        options: &ReadOptions,
        shared: &Arc<FileSourceShared<D>>,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        if let Some(rate) = &options.rate {
            rate.check()?;
        }
        // A restart rewinds the splits, so none is dormant. No reader has been polled since the
        // restart.
        shared.dormant.lock().clear();
        s3::read_for(subtask);
        Ok(Self {
            inputs: inputs.map(<[_]>::to_vec),
            listed: None,
            ends: HashMap::new(),
            decoder,
            options: options.clone(),
            shared: Arc::clone(shared),
            scans: ScanCache::new(subtask),
            holding: HashSet::new(),
            absences: Absences::default(),
        })
    }

    /// Emits records until `out` has only `spare` room left.
    fn read(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        out: &mut SourceOutput<D::Record>,
        spare: usize,
    ) -> Fallible<Poll> {
        if let Place::Pipe(path) = &split.place {
            let scan = self.pipe(&split.name, path)?;
            return self.read_pipe(&mut scan.lock(), split, out, spare);
        }
        if split.is_replacement {
            return loss::report_replacement(split, out).map(|()| Poll::Done);
        }
        if let Some(missed @ 1..) = split.tail.as_mut().map(|it| std::mem::take(&mut it.missed)) {
            loss::report_missed(split, missed, out);
            return Ok(Poll::More);
        }
        if split.tail.is_some_and(|tail| tail.is_untraced) {
            loss::report_untraced(split, out);
            return Ok(Poll::Done);
        }
        if let (None, None, Some(file)) = (split.end, split.tail, split.file()) {
            split.end = self.ends.get(&file.path).copied();
        }
        self.holding.remove(&id);
        if split.has_nothing_to_read() {
            return Ok(self.rest(id, split));
        }

        let mut scan = None;
        match self.read_file(id, split, &mut scan, out, spare) {
            Ok(Stop::Paused) => {
                scan.into_iter().for_each(|scan| self.scans.keep(id, scan));
                Ok(Poll::More)
            }
            Ok(Stop::Ended) => {
                split.set_progress(Progress::CaughtUp);
                Ok(self.rest(id, split))
            }
            Ok(Stop::Ambiguous(message)) => Err(permanent(message)),
            stop @ (Ok(Stop::Waiting) | Err(Fault::CutOff))
                if split.contents() == Some(Contents::Unfinished) =>
            {
                scan.into_iter().for_each(|scan| self.scans.keep(id, scan));
                // A compressed file that is cut off is still being uploaded, and holds no partial
                // record.
                if stop.is_ok() {
                    self.holding.insert(id);
                }
                Ok(Poll::Pending)
            }
            Ok(Stop::Waiting) if split.contents() == Some(Contents::Paused) => {
                self.holding.insert(id);
                Ok(self.rest(id, split))
            }
            Ok(Stop::Waiting) => {
                let fault = Fault::Unavailable("it has gone in the middle of a record".to_owned());
                self.handle_fault(id, split, fault, scan, out)
            }
            Err(fault) => self.handle_fault(id, split, fault, scan, out),
        }
    }

    /// Leaves the split's scan in `scan`, if it comes to have one.
    fn read_file(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        scan: &mut Option<Scan<D>>,
        out: &mut SourceOutput<D::Record>,
        spare: usize,
    ) -> Result<Stop, Fault> {
        *scan = self.scans.take(id);
        if scan.is_none()
            && let Some(input) = self.scans.open(id, split)?
        {
            let (decoder, limit) = (self.decoder.clone(), self.options.max_record_size);
            *scan = Some(Scan::resume(split, input, decoder, limit)?);
        }
        let Some(scan) = scan else { return Ok(Stop::Paused) };
        if !scan.input.catch_up(BYTES_PER_POLL)? {
            return Ok(Stop::Paused);
        }
        self.records().give(scan, split, out, spare)
    }

    /// The poll result for a split that has nothing to read.
    fn rest(&mut self, id: SplitId, split: &FileSplit) -> Poll {
        self.scans.forget(id);
        self.absences.forget(id);
        match split.tail.filter(|_| !split.is_past_end()).map(|tail| tail.status.activity) {
            Some(Activity::Active) => Poll::Pending,
            Some(Activity::Quiet) => {
                self.shared.dormant.lock().insert(id);
                Poll::Dormant
            }
            Some(Activity::Closed) | None => Poll::Done,
        }
    }

    /// Reports the rest of a file as lost, unless the file may still be found elsewhere.
    fn handle_fault(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        fault: Fault,
        scan: Option<Scan<D>>,
        out: &mut SourceOutput<D::Record>,
    ) -> Fallible<Poll> {
        self.scans.forget(id);
        let progress = match (&fault, split.tail.filter(|_| self.options.follow.is_some())) {
            (Fault::Format(_) | Fault::System(..), _) => return Err(fault.at(&split.name)),
            (Fault::CutOff | Fault::Damaged(_), _) => Progress::CaughtUp,
            (Fault::Unavailable(_), Some(tail)) if tail.status.is_gone => Progress::Lost,
            (Fault::Unavailable(_), Some(_)) => return Ok(Poll::Sleep(RETRY_AFTER)),
            (Fault::Unavailable(_), None) if split.file().is_some_and(KnownFile::is_on_s3) => {
                if self.absences.awaits_discovery(id, self.options.follow) {
                    return Ok(Poll::Sleep(RETRY_AFTER));
                }
                Progress::Lost
            }
            (Fault::Unavailable(_), None) => {
                self.listed.take_if(|_| scan.is_some());
                let listed = self.listed()?;
                if let Some(moved) = split.file().and_then(|file| listed.relocate(file)) {
                    split.place = Place::File(moved);
                    return Ok(Poll::More);
                }
                Progress::Lost
            }
        };
        loss::report_rest(split, &fault, scan.as_ref().map(|scan| &scan.input), out);
        split.set_progress(progress);
        Ok(self.rest(id, split))
    }

    fn read_pipe(
        &self,
        scan: &mut Scan<D>,
        split: &mut FileSplit,
        out: &mut SourceOutput<D::Record>,
        spare: usize,
    ) -> Fallible<Poll> {
        scan.input.wake_with(out.waker());
        match self.records().give(scan, split, out, spare) {
            Ok(Stop::Paused) => Ok(Poll::More),
            Ok(Stop::Waiting) => Ok(Poll::Pending),
            // Files are checked before the job starts; a pipe cannot be read twice.
            Ok(Stop::Ended) => match scan.decoder.unseen_field() {
                Some(reason) => Err(format!("{}: {reason}", split.name).into()),
                None => Ok(Poll::Done),
            },
            Ok(Stop::Ambiguous(message)) => Err(permanent(message)),
            Err(fault @ (Fault::CutOff | Fault::Damaged(_))) => {
                loss::report_rest(split, &fault, Some(&scan.input), out);
                Ok(Poll::Done)
            }
            Err(fault) => Err(fault.at(&split.name)),
        }
    }

    fn pipe(&self, name: &str, path: &Option<PathBuf>) -> Fallible<SharedScan<D>> {
        let mut pipes = self.shared.pipes.lock();
        if !pipes.contains_key(path) {
            let input = Input::pipe(
                Pipe::open(path.clone(), self.options.utf16).cannot("read", name.as_ref())?,
            );
            let scan = Scan::new(input, self.decoder.clone(), self.options.max_record_size);
            pipes.insert(path.clone(), Arc::new(Mutex::new(scan)));
        }
        Ok(Arc::clone(&pipes[path]))
    }

    fn records(&self) -> Records<'_, D> {
        let line_numbers = &self.shared.line_numbers;
        Records { decoder: &self.decoder, options: &self.options, line_numbers }
    }

    fn listed(&mut self) -> Fallible<&Listed> {
        match &mut self.listed {
            Some(listed) => Ok(listed),
            unset => Ok(unset.insert(Listed::new(self.inputs.as_deref().unwrap_or_default())?)),
        }
    }
}

impl<D: Decoder> SourceReader for FileReader<D> {
    type Record = D::Record;
    type Split = FileSplit;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        out: &mut SourceOutput<D::Record>,
    ) -> Fallible<Poll> {
        let room = out.room();
        paced(self.options.rate.clone(), room, |due| {
            let poll = if due > 0 { self.read(id, split, out, room - due)? } else { Poll::More };
            self.scans.count_memory();
            Ok((poll, room - out.room()))
        })
    }

    fn revise(&mut self, id: SplitId, split: &mut FileSplit, revision: FileSplit) -> Fallible {
        if split.place != revision.place || revision.end.is_some() || split.tail.is_none() {
            self.scans.forget(id);
        }
        self.shared.dormant.lock().remove(&id);
        split.revise(revision);
        Ok(())
    }

    fn drained(
        &mut self,
        id: SplitId,
        split: &mut FileSplit,
        out: &mut SourceOutput<D::Record>,
    ) -> Fallible {
        // If the file has grown since the last round, its last line was evidently not whole.
        let length = |path: &PathBuf| path.metadata().map(|metadata| metadata.len()).ok();
        let is_unchanged = split.file().is_some_and(|file| length(&file.path) == Some(file.length));
        if let Some(tail) =
            split.tail.as_mut().filter(|_| self.holding.contains(&id) && is_unchanged)
        {
            tail.status.contents = Contents::Paused;
            while out.room() > 0 && self.read(id, split, out, 0)? == Poll::More {}
            if self.holding.contains(&id) {
                notice::warn(format_args!(
                    "{} ends in part of a record, which is left unread",
                    split.name
                ));
            }
        }
        Ok(())
    }

    fn describe(&self, split: &FileSplit) -> Option<String> {
        Some(split.describe())
    }

    fn restored(&mut self, split: &FileSplit) -> Fallible {
        if let Some(checked) = check_object(split, self.inputs.as_deref().unwrap_or_default()) {
            return checked;
        }
        if let (Some(file), None, None) = (split.file(), split.end, split.tail) {
            let mut unfinished = self.shared.unfinished.lock();
            unfinished.entry(file.name().to_owned()).or_default().push(file.clone());
        }
        let is_open = split.tail.is_some_and(|tail| tail.status.activity != Activity::Closed);
        match (&split.place, &self.inputs) {
            (Place::Pipe(None), None) => Ok(()),
            (_, None) => Err(no_input(&split.name)),
            _ if split.tail.is_some_and(|tail| tail.is_untraced) => Ok(()),
            // The first discovery round finds out what has happened to these.
            (Place::File(file), _) if is_open || self.options.follow.is_some() => {
                if file.seekable && split.end.is_none() && split.tail.is_none() {
                    let moved = self.listed()?.relocate(file).filter(|_| !file.path.exists());
                    let length = moved.as_ref().unwrap_or(file).path.metadata().map(|it| it.len());
                    self.ends.insert(file.path.clone(), length.unwrap_or(0).max(file.length));
                }
                Ok(())
            }
            _ => self.listed()?.check(split),
        }
    }
}
