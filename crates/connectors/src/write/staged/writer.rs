//! One subtask's parts, one for each folder: when they are sealed, ended and committed.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chainring_chain::memory::Reservation;
use chainring_chain::{Fallible, NO_TIME, Subtask};
use chainring_operators::sink::Prepared;

use super::commit::{FileForm, StagedPart, TimeFolder};
use super::log::Log;
use super::markers::Markers;
use super::{Buffer, Packing, StagedCommit};
use crate::message::Cannot;
use crate::store::{self, Directory, Store};
use crate::write::folders::TimeFolders;
use crate::write::names::{Names, Sweep};
use crate::write::{Commit, WriteOptions, fail_point};

/// Parts in progress. Beyond this, all are ended.
const MOST_PARTS: usize = 1 << 16;

const LARGEST_CHUNK: usize = 8 << 20;

/// The most that the buffers of all parts hold. The rest of the share is for their spare capacity,
/// for sealing one, and for the log.
pub(super) fn buffer_limit(subtask: &Subtask) -> usize {
    (subtask.memory_share() / 4).clamp(64 << 10, 64 << 20)
}

struct OpenPart<B> {
    folder: String,
    time_folder: Option<TimeFolder>,
    started: Instant,
    /// Whether the watermark had passed its folder when it started. It then ends by its age, or a
    /// trickle of late records would make a file at each checkpoint.
    is_late: bool,
    buffer: Option<B>,
    /// Present once it has a segment.
    staged: Option<StagedPart>,
    staged_bytes: u64,
}

/// A commit that awaits its checkpoint.
struct Pending {
    commit: StagedCommit,
    watermark: i64,
    /// Whether the input was idle then, and has been ever since.
    is_idle: bool,
}

pub struct StagedWriter<B: Buffer> {
    store: Box<dyn Store>,
    log: Log,
    names: Names,
    files: FileForm,
    roll_size: u64,
    roll_after: Duration,
    time_folders: Option<TimeFolders>,
    fields_first: bool,
    markers: Option<Markers>,

    open: Vec<OpenPart<B>>,
    by_folder: HashMap<String, usize>,
    /// The folder of the record at hand, and the part of the one before.
    folder: String,
    current: usize,
    buffered: usize,
    limit: usize,
    memory: Reservation,

    pub watermark: i64,
    /// The watermark that the markers know. It follows the other only past the ends of folders.
    reported: i64,
    is_idle: bool,
    /// Ended since the last `prepare`.
    ended: Vec<StagedPart>,
    pending: VecDeque<Pending>,
    /// The open parts at the last `prepare`, if the job takes no checkpoints.
    unfinished: Option<StagedCommit>,
    commits: u64,
    checkpointing: bool,
    keeps_receipts: Arc<AtomicBool>,
    /// Those that a restore from the newest checkpoint would look for, and those that are of no use
    /// once the snapshot in progress is complete.
    receipts: (Vec<String>, Vec<String>),
    sweep: Sweep,
    /// Why the log may lack what was appended to it.
    damage: Option<String>,
}

impl<B: Buffer> StagedWriter<B> {
    pub fn open(
        path: &Path,
        packing: Packing,
        options: &WriteOptions,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let time_folders = options.time_pattern.as_deref().map(TimeFolders::new).transpose()?;
        time_folders
            .iter()
            .filter(|_| options.success_marker)
            .try_for_each(TimeFolders::check_never_recurs)?;
        let mut store = match store::is_on_s3(path) {
            true => store::open(path, subtask)?,
            false => Box::new(Directory::create(path)?),
        };
        let (names, limit) = (Names::new(subtask), buffer_limit(subtask));
        names.probe(&mut *store)?;
        let markers = options.success_marker.then(|| Markers::open(subtask, &mut *store));
        Ok(Self {
            markers: markers.transpose()?,
            store,
            log: Log::new(names.own_prefix(), LARGEST_CHUNK.min(limit)),
            names,
            files: FileForm {
                packing,
                extension: packing.extension().to_owned(),
                header: Vec::new(),
            },
            roll_size: options.roll_size,
            roll_after: options.roll_after(),
            time_folders,
            fields_first: options.fields_first,
            open: Vec::new(),
            by_folder: HashMap::new(),
            folder: String::new(),
            current: 0,
            buffered: 0,
            limit,
            memory: subtask.budget.reserve(0),
            watermark: NO_TIME,
            reported: NO_TIME,
            is_idle: false,
            ended: Vec::new(),
            pending: VecDeque::new(),
            unfinished: None,
            commits: 0,
            checkpointing: subtask.checkpointing,
            keeps_receipts: Arc::default(),
            receipts: Default::default(),
            sweep: Sweep::new(subtask),
            damage: None,
        })
    }

    /// Call it before the first [`append`](Self::append).
    pub fn describe_files(&mut self, extension: &str, header: Vec<u8>) {
        self.files.extension = format!("{extension}{}", self.files.packing.extension());
        self.files.header = header;
    }

    /// Has `add` put rows into the buffer for these folders by field and this event time.
    #[inline]
    pub fn append(
        &mut self,
        by_fields: &str,
        time: Option<i64>,
        new_buffer: impl FnOnce() -> B,
        add: impl FnOnce(&mut B) -> Fallible,
    ) -> Fallible {
        if self.time_folders.is_some() || !by_fields.is_empty() || self.open.is_empty() {
            self.current = self.find_part(by_fields, time)?;
        }
        let part = &mut self.open[self.current];
        let before = part.buffer.as_ref().map_or(0, B::size);
        let buffer = part.buffer.get_or_insert_with(new_buffer);
        add(buffer)?;
        let size = buffer.size();
        self.buffered += size - before;
        let is_full = part.staged_bytes + size as u64 >= self.roll_size;
        if is_full || B::FULL.is_some_and(|full| size >= full) || self.buffered >= self.limit {
            self.make_room(is_full)?;
        }
        Ok(())
    }

    fn find_part(&mut self, by_fields: &str, time: Option<i64>) -> Fallible<usize> {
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
        } else if let Some(at) = self.by_folder.get(&self.folder) {
            return Ok(*at);
        } else if self.open.len() == MOST_PARTS {
            self.end_where(|_| true)?;
        }
        let end = self.time_folders.as_ref().map(TimeFolders::last_millisecond);
        self.by_folder.insert(self.folder.clone(), self.open.len());
        self.open.push(OpenPart {
            folder: self.folder.clone(),
            time_folder: end.map(|end| TimeFolder { length, end }),
            started: Instant::now(),
            is_late: end.is_some_and(|end| end <= self.watermark),
            buffer: None,
            staged: None,
            staged_bytes: 0,
        });
        Ok(self.open.len() - 1)
    }

    #[cold]
    fn make_room(&mut self, ends_current: bool) -> Fallible {
        self.memory.resize(2 * self.buffered);
        if self.buffered >= self.limit || B::FULL.is_none() {
            (0..self.open.len()).try_for_each(|at| self.seal(at))?;
        }
        self.seal(self.current)?;
        if ends_current {
            self.end(self.current)?;
        }
        Ok(())
    }

    fn seal(&mut self, at: usize) -> Fallible {
        let part = &mut self.open[at];
        let Some(buffer) = part.buffer.take() else { return Ok(()) };
        self.buffered -= buffer.size();
        let segment = buffer.seal(self.files.packing)?;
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

    fn end_where(&mut self, is_due: impl Fn(&OpenPart<B>) -> bool) -> Fallible {
        for at in (0..self.open.len()).rev() {
            if is_due(&self.open[at]) { self.end(at)? } else { self.seal(at)? }
        }
        Ok(())
    }

    pub fn set_idle(&mut self, is_idle: bool) -> Fallible {
        self.is_idle = is_idle;
        self.pending.iter_mut().for_each(|pending| pending.is_idle &= is_idle);
        match &mut self.markers {
            Some(markers) if !is_idle => markers.wake(&mut *self.store),
            _ => Ok(()),
        }
    }

    /// Fails if an earlier snapshot has failed half-way, even if that failure was tolerated.
    pub fn check(&self) -> Fallible {
        self.damage.as_deref().map_or(Ok(()), |damage| Err(damage.into()))
    }

    pub fn prepare(&mut self, prepared: &mut Prepared<Commit>) -> Fallible {
        self.check()?;
        self.sweep.list(&self.names, &mut *self.store)?;
        self.make_durable(prepared.is_last())
            .inspect_err(|error| self.damage = Some(error.to_string()))?;
        self.keeps_receipts.store(self.checkpointing && !prepared.is_last(), Ordering::Relaxed);
        self.receipts.1.append(&mut self.receipts.0);
        self.memory.resize(0);

        if self.time_folders.as_ref().is_some_and(|it| self.watermark >= it.next_end(self.reported))
            || self.watermark == chainring_chain::END_OF_TIME
        {
            self.reported = self.watermark;
        }
        if !self.ended.is_empty() || self.markers.is_some() {
            let ended = std::mem::take(&mut self.ended);
            let commit = self.new_commit(ended, false);
            prepared.ready(Commit::Staged(commit.clone()));
            self.pending.push_back(Pending {
                commit,
                watermark: self.reported,
                is_idle: self.is_idle,
            });
        }
        let open = Vec::from_iter(self.open.iter().filter_map(|part| part.staged.clone()));
        let mut unfinished = self.new_commit(open, true);
        unfinished.unmarked.extend(self.markers.iter().flat_map(|it| it.unmarked().clone()));
        self.unfinished = (!self.checkpointing).then(|| unfinished.clone());
        if !unfinished.parts.is_empty() || !unfinished.unmarked.is_empty() {
            prepared.unfinished(Commit::Staged(unfinished));
        }
        Ok(())
    }

    /// Ends the parts that are due, and stores all rows.
    fn make_durable(&mut self, is_last: bool) -> Fallible {
        let (watermark, age) = (self.watermark, self.roll_after);
        // Nobody waits for an idle subtask to mark a folder.
        let ends_all = is_last || self.is_idle && self.markers.is_some();
        self.end_where(|part| {
            let is_passed = part.time_folder.is_some_and(|folder| folder.end <= watermark);
            ends_all || is_passed && !part.is_late || part.started.elapsed() >= age
        })?;
        self.log.flush(&mut *self.store)?;
        self.store.sync()?;
        fail_point("staged-after-prepare").cannot("write to", self.store.path())
    }

    fn new_commit(&mut self, parts: Vec<StagedPart>, is_unfinished: bool) -> StagedCommit {
        self.commits += 1;
        StagedCommit {
            output: self.store.path().to_owned(),
            prefix: self.log.prefix().to_owned(),
            number: self.commits,
            files: self.files.clone(),
            parts,
            is_unfinished,
            unmarked: Default::default(),
            keeps_receipt: Arc::clone(&self.keeps_receipts),
        }
    }

    /// Whether it is the next of this writer's own commits.
    pub fn has_prepared(&self, commit: &StagedCommit) -> bool {
        self.pending.front().is_some_and(|next| next.commit.receipt() == commit.receipt())
    }

    /// Makes the next of its own commits.
    pub fn commit(&mut self) -> Fallible {
        let commit = self.pending[0].commit.clone();
        self.publish(&commit)?;
        let Pending { watermark, is_idle, .. } = self.pending.pop_front().expect("it was prepared");
        if let Some(markers) = &mut self.markers {
            markers.add(commit.time_folders());
            markers.committed(watermark, is_idle, &mut *self.store)?;
        }
        Ok(())
    }

    fn publish(&mut self, commit: &StagedCommit) -> Fallible {
        if commit.parts.is_empty() {
            return Ok(());
        }
        let store = &mut *self.store;
        for index in 0..commit.parts.len() {
            commit
                .write_part(index, self.limit, store)?
                .map_err(|why| format!("cannot commit: {why}"))?;
        }
        commit.write_receipt(store)?;
        commit.reveal(store)?;

        let others = self.pending.iter().map(|it| &it.commit).chain(&self.unfinished);
        let others = others.filter(|other| other.number > commit.number).flat_map(|it| &it.parts);
        let live = others.chain(&self.ended).chain(self.open.iter().flat_map(|it| &it.staged));
        self.log.keep_from(live.map(|part| part.first_chunk).min().unwrap_or(u64::MAX), store)?;
        if commit.keeps_receipt() {
            self.receipts.0.push(commit.receipt());
            return Ok(());
        }
        store.remove(&[commit.receipt()])
    }

    /// Takes on the marking of the folders of a restored commit.
    pub fn take_over_folders(&mut self, commit: &StagedCommit) {
        self.markers.iter_mut().for_each(|markers| markers.add(commit.time_folders()));
    }

    pub fn checkpoint_complete(&mut self) -> Fallible {
        self.store.remove(&std::mem::take(&mut self.receipts.1))?;
        self.sweep.remove(&self.names, &mut *self.store)
    }
}

/// With checkpoints, the restore commits or removes what is staged. Without them there may be no
/// restore, and a savepoint may refer to these parts. So they are committed now.
///
/// Errors go unreported here: the subtask has ended, most likely with one of its own.
impl<B: Buffer> Drop for StagedWriter<B> {
    fn drop(&mut self) {
        if self.checkpointing {
            return;
        }
        self.store.outlast_cancel();
        let pending = self.pending.iter().map(|pending| pending.commit.clone());
        let commits = Vec::from_iter(pending.chain(self.unfinished.clone()));
        let published = commits.iter().try_for_each(|commit| self.publish(commit));
        let _ = published.and_then(|()| self.log.keep_from(u64::MAX, &mut *self.store));
    }
}
