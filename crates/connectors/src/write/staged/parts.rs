//! One subtask's parts in progress, one for each folder: when they are sealed, and when they end.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chainring_chain::memory::{Holder, Reservation};
use chainring_chain::{Fallible, NO_TIME, Subtask};

use super::commit::{StagedPart, TimeFolder};
use super::log::Log;
use super::{Buffer, Packing};
use crate::message::{Excerpt, permanent};
use crate::store::Store;
use crate::write::WriteOptions;
use crate::write::folders::TimeFolders;
use crate::write::names::Names;

/// Beyond this, all are ended.
const MOST_PARTS: usize = 1 << 16;

const LARGEST_CHUNK: usize = 8 << 20;

/// What S3's longest key leaves for the output and the folders, beside a part's own name.
const LONGEST_FOLDER: usize = 1024 - 128;

/// The most that the buffers of all parts hold. The rest of the share is for their spare capacity,
/// for sealing one, and for the log.
pub(super) fn buffer_limit(subtask: &Subtask) -> usize {
    (subtask.memory_share() / 4).clamp(64 << 10, 64 << 20)
}

struct OpenPart<B> {
    folder: String,
    time_folder: Option<TimeFolder>,
    started: Instant,
    /// Whether its folder was closed when it started. It then ends by its age, or a trickle of late
    /// records would make a file at each checkpoint.
    is_late: bool,
    buffer: Option<B>,
    /// Present once it has a segment.
    staged: Option<StagedPart>,
    staged_bytes: u64,
}

pub(super) struct Parts<B> {
    pub store: Box<dyn Store>,
    pub log: Log,
    pub names: Names,
    pub time_folders: Option<TimeFolders>,
    /// The time folders that end up to this time expect no more records.
    pub closed_until: i64,
    /// Since they were last taken.
    pub ended: Vec<StagedPart>,
    packing: Packing,
    roll_size: u64,
    roll_after: Duration,
    fields_first: bool,
    open: Vec<OpenPart<B>>,
    by_folder: HashMap<String, usize>,
    /// The folder of the record at hand, and the part of the one before.
    folder: String,
    current: usize,
    buffered: usize,
    pub limit: usize,
    memory: Reservation,
}

impl<B: Buffer> Parts<B> {
    pub fn new(
        store: Box<dyn Store>,
        time_folders: Option<TimeFolders>,
        packing: Packing,
        options: &WriteOptions,
        roll_after: Duration,
        subtask: &Subtask,
    ) -> Self {
        let (names, limit) = (Names::new(subtask), buffer_limit(subtask));
        Self {
            store,
            log: Log::new(names.own_prefix(), LARGEST_CHUNK.min(limit)),
            names,
            time_folders,
            closed_until: NO_TIME,
            ended: Vec::new(),
            packing,
            roll_size: options.roll_size,
            roll_after,
            fields_first: options.fields_first,
            open: Vec::new(),
            by_folder: HashMap::new(),
            folder: String::new(),
            current: 0,
            buffered: 0,
            limit,
            memory: subtask.budget.reserve(Holder::Sinks, 0),
        }
    }

    /// The open parts, as far as they are in the log.
    pub fn unfinished(&self) -> impl Iterator<Item = &StagedPart> {
        self.open.iter().flat_map(|part| &part.staged)
    }

    #[inline]
    pub fn append(
        &mut self,
        by_fields: &str,
        time: Option<i64>,
        add: impl FnOnce(&mut B) -> Fallible,
    ) -> Fallible {
        if self.time_folders.is_some() || !by_fields.is_empty() || self.open.is_empty() {
            self.current = self.find(by_fields, time)?;
        }
        let part = &mut self.open[self.current];
        let buffer = part.buffer.get_or_insert_default();
        let before = buffer.size();
        add(buffer)?;
        let size = buffer.size();
        self.buffered += size - before;
        if 2 * self.buffered > self.memory.bytes() {
            self.memory.resize(2 * self.limit.min(2 * self.buffered));
        }
        let is_full = part.staged_bytes + size as u64 >= self.roll_size;
        if is_full || B::FULL.is_some_and(|full| size >= full) || self.buffered >= self.limit {
            self.make_room(is_full)?;
        }
        Ok(())
    }

    fn find(&mut self, by_fields: &str, time: Option<i64>) -> Fallible<usize> {
        let (above, below) = if self.fields_first { (by_fields, "") } else { ("", by_fields) };
        self.folder.clear();
        self.folder.push_str(above);
        if let Some(folders) = &mut self.time_folders {
            self.folder.extend([folders.of(time)?, "/"]);
        }
        let length = self.folder.len();
        self.folder.push_str(below);
        if self.open.get(self.current).is_some_and(|part| part.folder == self.folder) {
            return Ok(self.current);
        }
        self.by_folder.get(&self.folder).copied().map_or_else(|| self.start(length), Ok)
    }

    /// Starts the part for `self.folder`, of which so many bytes are its time folder.
    fn start(&mut self, length: usize) -> Fallible<usize> {
        // An error at a commit would come again at every restore.
        if self.store.path().as_os_str().len() + self.folder.len() > LONGEST_FOLDER {
            let folder = Excerpt(&self.folder);
            return Err(permanent(format!(
                "the path of the folder {folder} has over {LONGEST_FOLDER} bytes"
            )));
        } else if self.open.len() == MOST_PARTS {
            self.end_where(|_| true)?;
        }
        let end = self.time_folders.as_ref().map(TimeFolders::last_millisecond);
        self.by_folder.insert(self.folder.clone(), self.open.len());
        self.open.push(OpenPart {
            folder: self.folder.clone(),
            time_folder: end.map(|end| TimeFolder { length, end }),
            started: Instant::now(),
            is_late: end.is_some_and(|end| end <= self.closed_until),
            buffer: None,
            staged: None,
            staged_bytes: 0,
        });
        Ok(self.open.len() - 1)
    }

    #[cold]
    fn make_room(&mut self, ends_current: bool) -> Fallible {
        if self.buffered >= self.limit || B::FULL.is_none() {
            (0..self.open.len()).try_for_each(|at| self.seal(at))?;
        }
        if ends_current { self.end(self.current) } else { self.seal(self.current) }
    }

    /// Ends the parts that are due, or `all`, and stores every row.
    pub fn make_durable(&mut self, watermark: i64, all: bool) -> Fallible {
        let age = self.roll_after;
        self.end_where(|part| {
            let is_passed = part.time_folder.is_some_and(|folder| folder.end <= watermark);
            all || is_passed && !part.is_late || part.started.elapsed() >= age
        })?;
        self.memory.resize(0);
        self.log.flush(&mut *self.store).and_then(|()| self.store.sync())
    }

    fn end_where(&mut self, is_due: impl Fn(&OpenPart<B>) -> bool) -> Fallible {
        let mut places = (0..self.open.len()).rev();
        places.try_for_each(|at| if is_due(&self.open[at]) { self.end(at) } else { self.seal(at) })
    }

    fn end(&mut self, at: usize) -> Fallible {
        self.seal(at)?;
        let part = self.open.swap_remove(at);
        self.by_folder.remove(&part.folder);
        if let Some(moved) = self.open.get(at) {
            self.by_folder.insert(moved.folder.clone(), at);
        }
        self.ended.extend(part.staged);
        Ok(())
    }

    fn seal(&mut self, at: usize) -> Fallible {
        let part = &mut self.open[at];
        let Some(buffer) = part.buffer.take() else { return Ok(()) };
        self.buffered -= buffer.size();
        let segment = buffer.seal(self.packing)?;
        let previous = part.staged.as_ref().map(|staged| staged.last_segment);
        let place = self.log.append(&segment, previous, &mut *self.store)?;
        let staged = part.staged.get_or_insert_with(|| StagedPart {
            name: format!("{}{}", part.folder, self.names.next_part()),
            rows: 0,
            first_chunk: place.chunk,
            last_segment: place,
            time_folder: part.time_folder,
        });
        (staged.rows, staged.last_segment) = (staged.rows + segment.rows, place);
        part.staged_bytes += segment.bytes.len() as u64;
        Ok(())
    }
}
