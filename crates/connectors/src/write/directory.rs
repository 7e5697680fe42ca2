//! One subtask's part files: when they start and end, and what becomes of those left behind.
//!
//! A part is written as `.JOB-ATTEMPT-NAME` in the directory itself, and committed by renaming it
//! to `FOLDER/NAME`. The hidden name says whose it is, so that a sweep spares other jobs' files.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use chainring_chain::memory::Reservation;
use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::Prepared;

use super::commit::{PartCommit, fail_point, remove_if_present, sync_directory};
use super::folders::Folders;
use super::part::Part;
use super::{Encoder, WriteOptions};
use crate::message::Cannot;

/// The most bytes buffered over all parts.
const BUFFER: usize = 256 << 10;

/// Parts in progress, one per folder. Beyond this, all are ended.
const MOST_PARTS: usize = 4096;

pub(super) struct DirectoryWriter {
    names: Names,
    options: WriteOptions,
    folders: Option<Folders>,
    /// By folder.
    open: BTreeMap<String, Part>,
    buffered: usize,
    /// The limit of that.
    buffer: Reservation,
    /// Ended since the last `prepare`.
    ended: Vec<Part>,
    /// The parts that are prepared but not committed, by hidden name.
    promised: BTreeMap<String, PartCommit>,
    checkpointing: bool,
    /// The hidden files of earlier attempts, once they are listed.
    left_overs: Option<Vec<PathBuf>>,
    swept: bool,
    has_failed_to_sync: bool,
}

impl DirectoryWriter {
    pub fn open(directory: &Path, options: &WriteOptions, subtask: &Subtask) -> Fallible<Self> {
        let folders = options.folders.as_deref().map(Folders::new).transpose()?;
        let directory = create(directory).cannot("create the output directory", directory)?;
        let names = Names::new(directory, subtask);
        names.probe().cannot("write to the output directory", &names.directory)?;
        Ok(Self {
            names,
            options: options.clone(),
            folders,
            open: BTreeMap::new(),
            buffered: 0,
            buffer: subtask.budget.reserve(BUFFER.min(subtask.memory_share())),
            ended: Vec::new(),
            promised: BTreeMap::new(),
            checkpointing: subtask.checkpointing,
            left_overs: None,
            swept: false,
            has_failed_to_sync: false,
        })
    }

    pub fn directory(&self) -> &Path {
        &self.names.directory
    }

    pub fn write<T>(
        &mut self,
        encoder: &mut impl Encoder<T>,
        record: &T,
        time: Option<i64>,
    ) -> Fallible {
        let folder = self.folders.as_mut().map_or(Ok(""), |folders| folders.of(time))?;
        let part = match self.open.get_mut(folder) {
            Some(part) => part,
            None => {
                let mut header = Vec::new();
                encoder.header(record, &mut header)?;
                let part = Part::new(self.names.next(folder, &encoder.extension()), header);
                self.open.entry(folder.to_owned()).or_insert(part)
            }
        };
        let whole = part.buffer.len();
        encoder.encode(record, &mut part.buffer).inspect_err(|_| part.buffer.truncate(whole))?;
        self.buffered += part.buffer.len() - whole;

        if part.len() >= self.options.roll_size {
            part.spill()?;
            self.ended.extend(self.open.remove(folder));
        }
        if self.buffered >= self.buffer.bytes() || self.open.len() > MOST_PARTS {
            self.open.values_mut().try_for_each(Part::spill)?;
            self.buffered = 0;
        }
        if self.open.len() > MOST_PARTS {
            self.ended.extend(std::mem::take(&mut self.open).into_values());
        }
        Ok(())
    }

    /// Fails if an error during an earlier snapshot has damaged a part, even if that failure was
    /// tolerated.
    pub fn check(&self) -> Fallible {
        match self.has_failed_to_sync {
            true => self.ended.iter().chain(self.open.values()).try_for_each(Part::check),
            false => Ok(()),
        }
    }

    /// If it fails, the next checkpoint can try again, unless [`check`](Self::check) says otherwise.
    pub fn prepare(&mut self, prepared: &mut Prepared<PartCommit>) -> Fallible {
        self.list_left_overs()?;
        let (last, age) = (prepared.is_last(), self.options.roll_after);
        self.names.with_receipts.store(self.checkpointing && !last, Ordering::Relaxed);
        let due = self.open.extract_if(.., |_, part| last || part.started.elapsed() >= age);
        self.ended.extend(due.map(|(_, part)| part));

        let mut new_names = false;
        for part in self.ended.iter_mut().chain(self.open.values_mut()) {
            part.sync().inspect_err(|_| self.has_failed_to_sync = true)?;
            new_names |= !self.promised.contains_key(&part.file.hidden);
        }
        self.buffered = 0;
        if new_names {
            sync_directory(&self.names.directory).cannot("sync", &self.names.directory)?;
        }
        fail_point("file-sink-after-prepare")?;

        let mut promise = |part: &Part| {
            self.promised.insert(part.file.hidden.clone(), part.file.clone());
            part.file.clone()
        };
        let written = |part: &&Part| part.len() > 0;
        self.ended.iter().filter(written).for_each(|part| prepared.ready(promise(part)));
        self.open.values().filter(written).for_each(|part| prepared.unfinished(promise(part)));
        self.ended.clear();
        Ok(())
    }

    /// Marks a part as committed, and returns whether this writer had prepared it.
    pub fn published(&mut self, commit: &PartCommit) -> bool {
        self.promised.remove(&commit.hidden).is_some()
    }

    /// Removes the hidden files of this job's earlier attempts.
    pub fn sweep(&mut self) -> Fallible {
        if !self.swept {
            self.list_left_overs()?;
            // Every subtask sweeps, since they may not share a file system.
            let mut left_overs = self.left_overs.iter().flatten();
            fail_point("file-sink-before-sweep")
                .and_then(|()| left_overs.try_for_each(|path| remove_if_present(path)))
                .cannot("remove left-over files from", &self.names.directory)?;
            self.swept = true;
        }
        Ok(())
    }

    /// This comes before the checkpoint that allows the sweep, whose completion proves that no newer
    /// process had taken the job over. After it, another attempt's files may be a later one's.
    fn list_left_overs(&mut self) -> Fallible {
        if self.checkpointing && self.left_overs.is_none() {
            let directory = &self.names.directory;
            self.left_overs = Some(self.names.left_overs().cannot("list", directory)?);
        }
        Ok(())
    }
}

/// Errors go unreported here: the subtask has ended, most likely with one of its own.
impl Drop for DirectoryWriter {
    fn drop(&mut self) {
        for part in self.ended.iter().chain(self.open.values()) {
            if !self.promised.contains_key(&part.file.hidden) {
                let _ = fs::remove_file(part.file.hidden_path());
            }
        }
        // With checkpoints, the restore commits or removes prepared parts. Without them there may
        // be no restore, and a savepoint may refer to these parts. So publish them now.
        if !self.checkpointing {
            for commit in self.promised.values() {
                let _ = commit.publish(true, false);
            }
        }
    }
}

fn create(directory: &Path) -> io::Result<PathBuf> {
    let directory = path::absolute(directory)?;
    if directory.is_file() {
        return Err(io::Error::other("it is a file, and output goes to part files in a directory"));
    }
    let missing = directory.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&directory)?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync_directory)?;
    Ok(directory)
}

struct Names {
    directory: PathBuf,
    job_prefix: String,
    attempt_prefix: String,
    /// Random, because two sinks of one job may share a directory and all else that names them.
    writer: u64,
    subtask: usize,
    parts: u64,
    with_receipts: Arc<AtomicBool>,
}

impl Names {
    fn new(directory: PathBuf, subtask: &Subtask) -> Self {
        Self {
            directory,
            job_prefix: format!(".{}-", subtask.job),
            attempt_prefix: format!(".{}-{}-", subtask.job, subtask.attempt),
            writer: RandomState::new().hash_one(&subtask.attempt),
            subtask: subtask.index,
            parts: 0,
            with_receipts: Arc::default(),
        }
    }

    /// Checks now that the directory is writable, since the first record may come days later.
    fn probe(&self) -> io::Result<()> {
        let name = format!("{}part-probe-{:016x}", self.attempt_prefix, self.writer);
        let path = self.directory.join(name);
        fs::write(&path, []).and_then(|()| remove_if_present(&path))
    }

    /// One subtask's names sort in the order it wrote them.
    fn next(&mut self, folder: &str, extension: &str) -> PartCommit {
        let Self { writer, subtask, parts, .. } = *self;
        self.parts += 1;
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let name = format!("part-{now}-{subtask}-{parts:06}-{writer:016x}{extension}");
        PartCommit {
            directory: self.directory.clone(),
            hidden: format!("{}{name}", self.attempt_prefix),
            visible: Path::new(folder).join(name),
            length: 0,
            with_receipt: Arc::clone(&self.with_receipts),
        }
    }

    fn left_overs(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(|name| self.is_left_over(name)) {
                found.push(entry.path());
            }
        }
        Ok(found)
    }

    fn is_left_over(&self, name: &str) -> bool {
        name.starts_with(&self.job_prefix)
            && !name.starts_with(&self.attempt_prefix)
            && name.contains("-part-")
    }
}
