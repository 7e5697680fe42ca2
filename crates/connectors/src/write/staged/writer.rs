//! Both phases of the commits of one subtask's parts.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chainring_chain::{END_OF_TIME, Fallible, NO_TIME, Subtask};
use chainring_operators::sink::Prepared;

use super::commit::{FileForm, StagedPart};
use super::markers::Markers;
use super::parts::Parts;
use super::{Buffer, Packing, StagedCommit};
use crate::message::Cannot;
use crate::store::{self, Directory};
use crate::write::folders::TimeFolders;
use crate::write::names::Sweep;
use crate::write::{Commit, WriteOptions, fail_point};

/// A commit that awaits its checkpoint.
struct Pending {
    commit: StagedCommit,
    watermark: i64,
    /// Whether the input was idle then, and has been ever since.
    is_idle: bool,
}

pub struct StagedWriter<B: Buffer> {
    parts: Parts<B>,
    files: FileForm,
    markers: Option<Markers>,
    watermark: i64,
    /// The watermark that the markers know. It follows the other only past the ends of folders.
    reported: i64,
    is_idle: bool,
    pending: VecDeque<Pending>,
    /// The open parts at the last `prepare`, if the job takes no checkpoints.
    unfinished: Option<StagedCommit>,
    commits: u64,
    checkpointing: bool,
    keeps_receipts: Arc<AtomicBool>,
    /// The receipts that a restore from the newest checkpoint would look for.
    needed: Vec<String>,
    /// Those that are of no use once the snapshot in progress is complete.
    expiring: Vec<String>,
    sweep: Sweep,
    /// Why the log may lack what was appended to it.
    damage: Option<String>,
}

impl<B: Buffer> StagedWriter<B> {
    pub fn open(
        path: &Path,
        packing: Packing,
        options: &WriteOptions,
        roll_after: Duration,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let time_folders = options.time_pattern.as_deref().map(TimeFolders::new).transpose()?;
        if let Some(folders) = time_folders.as_ref().filter(|_| options.success_marker) {
            folders.check_never_recurs()?;
        }
        let store = match store::is_on_s3(path) {
            true => store::open(path, subtask)?,
            false => Box::new(Directory::create(path)?),
        };
        let mut parts = Parts::new(store, time_folders, packing, options, roll_after, subtask);
        parts.names.probe(&mut *parts.store)?;
        let markers = options.success_marker.then(|| Markers::open(subtask, &mut *parts.store));
        Ok(Self {
            markers: markers.transpose()?,
            parts,
            files: FileForm {
                packing,
                extension: packing.extension().to_owned(),
                header: Vec::new(),
            },
            watermark: NO_TIME,
            reported: NO_TIME,
            is_idle: false,
            pending: VecDeque::new(),
            unfinished: None,
            commits: 0,
            checkpointing: subtask.checkpointing,
            keeps_receipts: Arc::default(),
            needed: Vec::new(),
            expiring: Vec::new(),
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
        add: impl FnOnce(&mut B) -> Fallible,
    ) -> Fallible {
        self.parts.append(by_fields, time, add)
    }

    /// With markers, a folder is closed only when it is marked.
    pub fn set_watermark(&mut self, time: i64) {
        self.watermark = time;
        if self.markers.is_none() {
            self.parts.closed_until = time;
        }
    }

    pub fn set_idle(&mut self, is_idle: bool) -> Fallible {
        self.is_idle = is_idle;
        self.pending.iter_mut().for_each(|pending| pending.is_idle &= is_idle);
        match &mut self.markers {
            Some(markers) if !is_idle => markers.wake(&mut *self.parts.store),
            _ => Ok(()),
        }
    }

    /// Fails if an earlier snapshot has failed half-way, even if that failure was tolerated.
    pub fn check(&self) -> Fallible {
        self.damage.as_deref().map_or(Ok(()), |damage| Err(damage.into()))
    }

    pub fn prepare(&mut self, prepared: &mut Prepared<Commit>) -> Fallible {
        self.check()?;
        self.sweep.list(&self.parts.names, &mut *self.parts.store)?;
        // Nobody waits for an idle subtask to mark a folder.
        let ends_all = prepared.is_last() || self.is_idle && self.markers.is_some();
        self.parts
            .make_durable(self.watermark, ends_all)
            .inspect_err(|error| self.damage = Some(error.to_string()))?;
        fail_point("staged-after-prepare").cannot("write to", self.parts.store.path())?;
        self.keeps_receipts.store(self.checkpointing && !prepared.is_last(), Ordering::Relaxed);
        self.expiring.append(&mut self.needed);

        let next_end = self.parts.time_folders.as_ref().map(|it| it.next_end(self.reported));
        if self.watermark >= next_end.unwrap_or(END_OF_TIME) || self.watermark == END_OF_TIME {
            self.reported = self.watermark;
        }
        if !self.parts.ended.is_empty() || self.markers.is_some() {
            let ended = std::mem::take(&mut self.parts.ended);
            let commit = self.new_commit(ended, false);
            prepared.ready(Commit::Staged(commit.clone()));
            self.pending.push_back(Pending {
                commit,
                watermark: self.reported,
                is_idle: self.is_idle,
            });
        }
        let mut unfinished = self.new_commit(self.parts.unfinished().cloned().collect(), true);
        unfinished.unmarked.extend(self.markers.iter().flat_map(|it| it.unmarked().clone()));
        self.unfinished = (!self.checkpointing).then(|| unfinished.clone());
        if !unfinished.parts.is_empty() || !unfinished.unmarked.is_empty() {
            prepared.unfinished(Commit::Staged(unfinished));
        }
        Ok(())
    }

    fn new_commit(&mut self, parts: Vec<StagedPart>, is_unfinished: bool) -> StagedCommit {
        self.commits += 1;
        StagedCommit {
            output: self.parts.store.path().to_owned(),
            prefix: self.parts.log.prefix().to_owned(),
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
        self.take_over_folders(&commit);
        self.mark(watermark, is_idle)
    }

    fn publish(&mut self, commit: &StagedCommit) -> Fallible {
        if commit.parts.is_empty() {
            return Ok(());
        }
        let (memory, store) = (self.parts.limit, &mut *self.parts.store);
        let is_shared = store.exists(&commit.sharing_note())?;
        for (index, part) in commit.parts.iter().enumerate() {
            let published = if is_shared { commit.published_rows(part, store)? } else { 0 };
            commit
                .write_part(index, published, memory, store)?
                .map_err(|why| format!("cannot commit: {why}"))?;
        }
        commit.write_receipt(store)?;
        commit.reveal(store)?;

        let others = self.pending.iter().map(|it| &it.commit).chain(&self.unfinished);
        let others = others.filter(|other| other.number > commit.number).flat_map(|it| &it.parts);
        let live = others.chain(&self.parts.ended).chain(self.parts.unfinished());
        let oldest = live.map(|part| part.first_chunk).min().unwrap_or(u64::MAX);
        self.parts.log.keep_from(oldest, &mut *self.parts.store)?;
        if commit.keeps_receipt() {
            self.needed.push(commit.receipt());
            return Ok(());
        }
        self.parts.store.remove(&[commit.receipt()])
    }

    /// Takes on the marking of the folders of a commit that has been made.
    pub fn take_over_folders(&mut self, commit: &StagedCommit) {
        self.markers.iter_mut().for_each(|markers| markers.add(commit.time_folders()));
    }

    fn mark(&mut self, watermark: i64, is_idle: bool) -> Fallible {
        if let Some(markers) = &mut self.markers {
            markers.committed(watermark, is_idle, &mut *self.parts.store)?;
            self.parts.closed_until = markers.marked;
        }
        Ok(())
    }

    pub fn checkpoint_complete(&mut self) -> Fallible {
        // With nothing prepared, it is the restored checkpoint of a job that had reached its end.
        if self.commits == 0 {
            self.mark(END_OF_TIME, false)?;
        }
        self.parts.store.remove(&std::mem::take(&mut self.expiring))?;
        self.sweep.remove(&self.parts.names, &mut *self.parts.store)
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
        self.parts.store.outlast_cancel();
        let pending = self.pending.iter().map(|pending| pending.commit.clone());
        let commits = Vec::from_iter(pending.chain(self.unfinished.clone()));
        let published = commits.iter().try_for_each(|commit| self.publish(commit));
        let _ = published.and_then(|()| self.parts.log.keep_from(u64::MAX, &mut *self.parts.store));
    }
}
