//! The checkpoints of one job under a prefix.
//!
//! Beginning a checkpoint sends no request, as the coordinator does that: each swap reserves ids
//! ahead, and the newest checkpoint is kept at hand.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::bucket::Bucket;
use super::draft::CheckpointDraft;
use super::garbage::{self, Needed};
use super::head::{Head, Ownership};
use super::lease::Heartbeat;
use super::open::{fallback_advice, read_checkpoint};
use super::{S3Url, layout};
use crate::storage::{ID_RESERVE, require_newer};
use crate::{Draft, Error, Snapshot, Storage, StoredFile};

/// Clones share it.
#[derive(Clone)]
pub struct S3Storage {
    pub bucket: Bucket,
    pub prefix: S3Url,
    retained: usize,
    job_id: String,
    state: Arc<Mutex<State>>,
    _heartbeat: Arc<Heartbeat>,
}

struct State {
    ownership: Ownership,
    last_id: u64,
    /// The checkpoint that was last completed or restored. It holds local copies of its files.
    newest: Option<Snapshot>,
    /// Its shared files that the last sweep did not find, as after a lifecycle rule has expired them.
    lost: BTreeSet<String>,
    /// As far as the manifests have been seen.
    needed: Needed,
    /// That of the checkpoint which was last completed, so that abandoning it also ends its sweep.
    sweeper: Bucket,
}

impl S3Storage {
    pub fn open(
        bucket: Bucket,
        prefix: S3Url,
        retained: usize,
        (ownership, last_id): (Ownership, u64),
    ) -> Result<Self, Error> {
        let heartbeat = Arc::new(Heartbeat::start(&bucket, &prefix, &ownership.head()?.owner)?);
        let (job_id, sweeper) = (ownership.head()?.job_id.clone(), bucket.clone());
        let (newest, lost, needed) = Default::default();
        let state = Arc::new(State { ownership, last_id, newest, lost, needed, sweeper }.into());
        let storage = Self {
            bucket,
            prefix,
            retained: retained.max(1),
            job_id,
            state,
            _heartbeat: heartbeat,
        };
        // What cannot be swept now is tried again after each checkpoint, which reports it.
        let _ = storage.sweep(&mut storage.state.lock(), last_id);
        Ok(storage)
    }

    /// Lists a checkpoint whose objects are stored. After an error, it may be listed all the same.
    pub fn complete(&self, snapshot: &Snapshot, bucket: &Bucket) -> Result<(), Error> {
        let (id, state) = (snapshot.metadata().header.id, &mut *self.state.lock());
        require_newer(id, state.ownership.head()?.checkpoints.last().copied())?;
        let reserved = state.last_id.saturating_add(ID_RESERVE);
        state.ownership.swap(bucket, |Head { checkpoints, ids_reserved, .. }| {
            checkpoints.push(id);
            checkpoints.drain(..checkpoints.len().saturating_sub(self.retained));
            *ids_reserved = reserved.max(*ids_reserved);
        })?;
        state.needed.insert(id, shared_files(snapshot));
        (state.newest, state.sweeper) = (Some(snapshot.clone()), bucket.clone());
        state.lost.clear();
        Ok(())
    }

    /// Calls `choose` with the highest id used so far, and records the id that it returns as used.
    fn use_id(&self, choose: impl FnOnce(u64) -> u64) -> Result<u64, Error> {
        let state = &mut *self.state.lock();
        let id = choose(state.last_id);
        if id > state.ownership.head()?.ids_reserved {
            let reserved = id.saturating_add(ID_RESERVE);
            let reserve = |head: &mut Head| head.ids_reserved = reserved.max(head.ids_reserved);
            state.ownership.swap(&self.bucket, reserve)?;
        }
        state.last_id = state.last_id.max(id);
        Ok(id)
    }

    /// If a complete checkpoint cannot be read, nothing is known to be garbage.
    fn sweep(&self, state: &mut State, newest: u64) -> Result<(), Error> {
        let checkpoints = &state.ownership.head()?.checkpoints;
        state.needed.retain(|id, _| checkpoints.contains(id));
        for &id in checkpoints {
            if !state.needed.contains_key(&id) {
                let snapshot = read_checkpoint(&state.sweeper, &self.prefix, id, None)?;
                state.needed.insert(id, shared_files(&snapshot));
            }
        }
        let listing = layout::list(&state.sweeper, &self.prefix)?;
        let is_lost = |file: &&String| !listing.contains_key(&layout::shared_name(file));
        let of_newest = state.needed.values().next_back().into_iter().flatten();
        state.lost = of_newest.filter(is_lost).cloned().collect();
        garbage::sweep(&state.sweeper, &self.prefix, &listing, (&state.needed, newest))
    }
}

impl Storage for S3Storage {
    fn job_id(&self) -> &str {
        &self.job_id
    }

    fn next_id(&self, above: u64) -> Result<u64, Error> {
        self.use_id(|last_id| last_id.max(above).saturating_add(1))
    }

    fn draft(&self, id: u64) -> Result<Box<dyn Draft>, Error> {
        require_newer(id, self.state.lock().ownership.head()?.checkpoints.last().copied())?;
        self.use_id(|_| id)?;
        Ok(Box::new(CheckpointDraft::new(self.clone(), id)))
    }

    fn latest(&self) -> Result<Option<Snapshot>, Error> {
        let state = &mut *self.state.lock();
        let checkpoints = &state.ownership.settle(&self.bucket)?.checkpoints;
        let Some(&id) = checkpoints.last() else { return Ok(None) };
        if state.newest.as_ref().is_none_or(|newest| newest.metadata().header.id != id) {
            let advice = Some(fallback_advice(&self.prefix, checkpoints));
            state.newest = Some(read_checkpoint(&self.bucket, &self.prefix, id, advice)?);
        }
        Ok(state.newest.clone())
    }

    /// A newer checkpoint may have been listed without our hearing of it. The files of this one are
    /// there even so, since only a completed checkpoint is followed by a sweep.
    fn reusable_files(&self) -> Vec<StoredFile> {
        let State { newest, lost, .. } = &*self.state.lock();
        let files = newest.iter().flat_map(|newest| &newest.metadata().files);
        files
            .filter(|it| it.shared.as_ref().is_some_and(|it| !lost.contains(it)))
            .cloned()
            .collect()
    }

    fn discard_older(&self) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        let listed = state.ownership.head()?.checkpoints.last().copied();
        match state.newest.as_ref().map(|newest| newest.metadata().header.id) {
            Some(newest) if Some(newest) == listed => self.sweep(state, newest)?,
            _ => return Ok(()),
        }
        let Some(lost) = state.lost.first() else { return Ok(()) };
        // A newer owner removes our files once it no longer needs them.
        state.ownership.settle(&state.sweeper)?;
        Err(Error::Damaged {
            file: self.prefix.child(&layout::shared_name(lost)).to_path(),
            reason: "it is missing, so the next checkpoint writes it again".into(),
            advice: Some("No lifecycle rule may expire the objects under this prefix.".into()),
        })
    }
}

fn shared_files(snapshot: &Snapshot) -> BTreeSet<String> {
    snapshot.metadata().files.iter().filter_map(|file| file.shared.clone()).collect()
}
