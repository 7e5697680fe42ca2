//! The writer that holds batches until their checkpoint is complete, and what it stores.

use std::collections::VecDeque;
use std::sync::Arc;

use chainring_chain::memory::{Holder, Reservation};
use chainring_chain::{Fallible, Subtask, notice};
use chainring_operators::sink::{Prepared, SinkWriter};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{BatchId, Destination, HeldBytes, fail_point};

/// Without writing ahead, a batch of at most this many bytes is sent without waiting for a flush.
const BATCH_BYTES: usize = 1 << 20;

/// What a checkpoint holds for a writer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Pending<B> {
    /// Lets the writer deliver its batches up to this one. A restored writer ignores it.
    Release(BatchId),
    /// All undelivered batches, as one item so that a rescale cannot separate them.
    Backlog(Backlog<B>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Backlog<B> {
    #[serde(rename = "lane")]
    writer_id: String,
    batches: Vec<(BatchId, Arc<B>)>,
    /// The identity of the writer id's destination. Release 5b73a32 did not store it.
    destination: Option<String>,
    /// The commit mark before these batches. Release 5b73a32 did not store it.
    delivered: Option<BatchId>,
}

struct HeldBatch<B> {
    batch_id: BatchId,
    batch: Arc<B>,
    bytes: usize,
}

/// The writer of a sink that delivers to `D`.
pub struct WriteAheadWriter<D: Destination> {
    destination: D,
    subtask: Subtask,
    /// Present if it writes ahead.
    held_bytes: Option<HeldBytes>,
    /// Otherwise, the size at which a batch is sent.
    full_batch: Reservation,
    /// The writer id that it has claimed.
    writer_id: Option<String>,
    /// That writer id's commit mark.
    delivered: Option<BatchId>,
    open_bytes: usize,
    held: VecDeque<HeldBatch<D::Batch>>,
    /// The highest number that a batch of the writer id has had.
    last_number: i64,
}

impl<D: Destination> WriteAheadWriter<D> {
    /// It writes ahead if it may hold bytes and the job takes checkpoints.
    pub(crate) fn new(destination: D, held_bytes: Option<HeldBytes>, subtask: &Subtask) -> Self {
        let held_bytes = held_bytes.filter(|_| subtask.checkpointing);
        // The other half of the share is for the destination's client.
        let full_batch = BATCH_BYTES.min(subtask.memory_share() / 2);
        Self {
            destination,
            subtask: subtask.clone(),
            full_batch: subtask
                .budget
                .reserve(Holder::Sinks, if held_bytes.is_some() { 0 } else { full_batch }),
            held_bytes,
            writer_id: None,
            delivered: None,
            open_bytes: 0,
            held: VecDeque::new(),
            last_number: 0,
        }
    }

    fn take(&mut self) -> Option<(D::Batch, usize)> {
        let bytes = std::mem::take(&mut self.open_bytes);
        (bytes > 0).then(|| (self.destination.take(), bytes))
    }

    fn batch_id(&self) -> BatchId {
        BatchId { attempt: self.subtask.attempt.clone(), number: self.last_number }
    }

    /// This writer's id, claimed on first use. The claim must precede any checkpoint that names the
    /// id, so that it cannot fence a successor restored from that checkpoint.
    fn own_writer_id(&mut self) -> Fallible<String> {
        if let Some(writer_id) = &self.writer_id {
            return Ok(writer_id.clone());
        }
        let Subtask { job, index, .. } = &self.subtask;
        let writer_id = format!("{job}-{index}-{:012x}", fastrand::u64(..1 << 48));
        self.destination.claim(&writer_id)?;
        Ok(self.writer_id.insert(writer_id).clone())
    }

    fn deliver(&mut self, batch: &D::Batch, batch_id: BatchId) -> Fallible {
        self.destination.transact(batch, &batch_id)?;
        self.last_number = self.last_number.max(batch_id.number);
        self.delivered = Some(batch_id);
        Ok(())
    }

    fn release(&mut self, up_to: &BatchId) -> Fallible {
        while let Some(held) = self.held.pop_front_if(|held| up_to.covers(&held.batch_id)) {
            fail_point("delivery-before-transaction")?;
            self.deliver(&held.batch, held.batch_id)?;
            fail_point("delivery-after-transaction")?;
            if let Some(held_bytes) = &mut self.held_bytes {
                held_bytes.give_back(held.bytes);
            }
        }
        Ok(())
    }

    /// Delivers a restored backlog. If there are several, this writer keeps the last one's writer
    /// id.
    fn inherit(&mut self, backlog: Backlog<D::Batch>) -> Fallible {
        let backlog = if self.wrote_here(&backlog) { Some(backlog) } else { self.adopt(backlog)? };
        let Some(mut backlog) = backlog else { return Ok(()) };
        self.destination.claim(&backlog.writer_id)?;
        let last = self.destination.last_committed()?;
        backlog.delivered.iter().try_for_each(|batch_id| self.destination.check_kept(batch_id))?;
        backlog.forget_up_to(last.as_ref());
        if last.is_none() && backlog.delivered.is_some() && !backlog.batches.is_empty() {
            notice::warn(format_args!(
                "the server no longer has the mark of `{}`, so the output that the snapshot holds \
                 is written even if it had arrived",
                backlog.writer_id
            ));
        }
        self.last_number = last.as_ref().map_or(0, |batch_id| batch_id.number);
        (self.writer_id, self.delivered) = (Some(backlog.writer_id), last);
        backlog.batches.into_iter().try_for_each(|(batch_id, batch)| self.deliver(&batch, batch_id))
    }

    fn wrote_here(&self, backlog: &Backlog<D::Batch>) -> bool {
        match (&backlog.destination, backlog.batches.first()) {
            (Some(identity), _) => identity == self.destination.identity(),
            (None, Some((_, batch))) => self.destination.is_named_by(batch),
            // Nothing is left to deliver, so there is no need to claim a writer id of another job.
            (None, None) => backlog.writer_id.starts_with(&self.subtask.job),
        }
    }

    /// Takes over undelivered batches that were meant for another destination. Their writer may
    /// still be running and must not be fenced, so they move to a new writer id.
    fn adopt(&mut self, mut backlog: Backlog<D::Batch>) -> Fallible<Option<Backlog<D::Batch>>> {
        if let Some(delivered) = &backlog.delivered {
            self.destination.check_kept_by_copy(&backlog.writer_id, delivered)?;
        }
        let Some((_, first)) = backlog.batches.first() else { return Ok(None) };
        let last = self.destination.last_committed_elsewhere(&backlog.writer_id, first)?;
        backlog.forget_up_to(last.as_ref());
        // The new id is deterministic, so that another restore of this snapshot sees what was
        // delivered.
        let name = format!("{} {}", backlog.writer_id, self.destination.identity());
        let writer_id = format!("moved-{:016x}", xxh3_64(name.as_bytes()));
        Ok((!backlog.batches.is_empty()).then_some(Backlog {
            writer_id,
            delivered: None,
            ..backlog
        }))
    }
}

impl<B> Backlog<B> {
    fn forget_up_to(&mut self, last: Option<&BatchId>) {
        self.batches.retain(|(batch_id, _)| !last.is_some_and(|last| last.covers(batch_id)));
    }
}

impl<D: Destination> SinkWriter<D::Record> for WriteAheadWriter<D> {
    type Commit = Pending<D::Batch>;

    /// Delivers an empty batch, so that missing permissions show before any records are held.
    fn start(&mut self) -> Fallible {
        if self.held_bytes.is_none() || self.writer_id.is_some() {
            return Ok(());
        }
        self.own_writer_id()?;
        let empty = self.destination.take();
        self.deliver(&empty, self.batch_id())
    }

    fn write(&mut self, record: D::Record, time: Option<i64>) -> Fallible {
        let bytes = self.destination.encode(record, time)?;
        self.open_bytes += bytes;
        match &mut self.held_bytes {
            Some(held_bytes) => held_bytes.spend(bytes, &self.subtask),
            None if self.open_bytes >= self.full_batch.bytes() => self.flush(),
            None => Ok(()),
        }
    }

    fn flush(&mut self) -> Fallible {
        if self.held_bytes.is_none()
            && let Some((batch, _)) = self.take()
        {
            self.destination.send(&batch)?;
        }
        Ok(())
    }

    fn prepare(&mut self, prepared: &mut Prepared<Self::Commit>) -> Fallible {
        self.destination.settle()?;
        if self.held_bytes.is_none() {
            return Ok(());
        }
        let writer_id = self.own_writer_id()?;
        if let Some((batch, bytes)) = self.take() {
            self.last_number += 1;
            prepared.ready(Pending::Release(self.batch_id()));
            self.held.push_back(HeldBatch {
                batch_id: self.batch_id(),
                batch: Arc::new(batch),
                bytes,
            });
        }
        if prepared.is_last() && !self.held.is_empty() {
            // The job may stay stopped for longer than the server keeps a commit mark, so ask for
            // one more checkpoint, which will hold no batches.
            self.subtask.request_checkpoint();
        }
        let batches = self.held.iter().map(|held| (held.batch_id.clone(), held.batch.clone()));
        prepared.unfinished(Pending::Backlog(Backlog {
            writer_id,
            batches: batches.collect(),
            destination: Some(self.destination.identity().to_owned()),
            delivered: self.delivered.clone(),
        }));
        Ok(())
    }

    fn commit(&mut self, commit: Self::Commit) -> Fallible {
        match commit {
            Pending::Release(batch_id) => self.release(&batch_id),
            Pending::Backlog(backlog) => self.inherit(backlog),
        }
    }
}
