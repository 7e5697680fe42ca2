//! A sink that hands records to the program.

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, mem, vec};

use chainring_chain::memory::{Holder, Reservation};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::lead::{Amount, Lead, Progress, Unread};
use super::sampler::Sampler;
use crate::sink::{OutputClosed, Prepared, Sink, SinkWriter};
use crate::{Data, Fallible, Subtask};

/// The records of a stream, as an iterator. Each subtask's are in order.
///
/// `next` blocks until a record comes or the job ends, so start the job first. The end does not say
/// whether the job succeeded: its [`wait`](crate::Job::wait) does. In a job with checkpoints, records
/// come once a checkpoint covers them, so that a restart repeats none.
#[must_use = "the records are lost unless they are read"]
pub struct Results<T> {
    chunks: Receiver<(Chunk<T>, Unread)>,
    chunk: vec::IntoIter<T>,
}

impl<T> Results<T> {
    /// Takes the records that have come so far, without waiting.
    pub fn ready(&mut self) -> Vec<T> {
        let arrived = self.chunks.try_iter().take(self.chunks.len());
        self.chunk.by_ref().chain(arrived.flat_map(|(it, _)| it.records)).collect()
    }

    /// Takes all records, up to the end of the job.
    pub fn into_vec(self) -> Vec<T> {
        self.collect()
    }
}

impl<T> Iterator for Results<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if self.chunk.len() == 0 {
            self.chunk = self.chunks.recv().ok()?.0.records.into_iter();
        }
        self.chunk.next()
    }
}

impl<T> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Records pile up until they are read.
    Later,
    /// The job waits for the reader, and ends without one.
    Lazily,
}

/// Records that count against the budget until the reader takes them.
struct Chunk<T> {
    records: Vec<T>,
    memory: Reservation,
}

impl<T> Chunk<T> {
    fn amount(&self) -> Amount {
        Amount { records: self.records.len(), bytes: self.memory.bytes() }
    }
}

#[derive(Clone)]
pub(crate) struct Collector<T> {
    chunks: Sender<(Chunk<T>, Unread)>,
    reading: Reading,
    progress: Arc<Progress>,
    /// The prepared chunks. A checkpoint holds only their tickets, since after a restore in another
    /// process nobody would read the records.
    prepared: Arc<Mutex<HashMap<Ticket, Vec<Chunk<T>>>>>,
}

/// The attempt, the subtask, and a running number.
type Ticket = (String, usize, u64);

pub(crate) fn collector<T>(reading: Reading) -> (Collector<T>, Results<T>) {
    let (sender, chunks) = crossbeam_channel::unbounded();
    let (progress, prepared) = Default::default();
    let collector = Collector { chunks: sender, reading, progress, prepared };
    (collector, Results { chunks, chunk: Vec::new().into_iter() })
}

impl<T: Data> Sink<T> for Collector<T> {
    type Writer = Writer<T>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Writer<T>> {
        Ok(Writer {
            to: self.clone(),
            subtask: subtask.clone(),
            lead: Lead::new(self.progress.clone(), subtask),
            open: Vec::new(),
            measured: Amount::default(),
            measure_at: 1,
            sampler: Sampler::new(),
            unprepared: Vec::new(),
            tickets: 0,
        })
    }

    fn name(&self) -> &'static str {
        "collect"
    }
}

pub(crate) struct Writer<T> {
    to: Collector<T>,
    subtask: Subtask,
    lead: Lead,
    /// The records of the next chunk.
    open: Vec<T>,
    /// The first of those records, whose size has been estimated.
    measured: Amount,
    /// The length of `open` at which the next record is sampled.
    measure_at: usize,
    sampler: Sampler,
    /// The complete chunks since the last barrier.
    unprepared: Vec<Chunk<T>>,
    tickets: u64,
}

impl<T: Data> Writer<T> {
    fn measure(&mut self) {
        let Some(last) = self.open.last() else { return };
        let records = self.open.len() - self.measured.records;
        self.measured += Amount { records, bytes: self.sampler.bytes_of(records, last) };
        self.measure_at = (self.open.len() + self.sampler.stride()).min(self.lead.chunk.records);
    }

    /// Makes a chunk of the open records, and gives its size.
    fn close_chunk(&mut self) -> Fallible<Amount> {
        if self.measured.records < self.open.len() {
            self.measure();
        }
        let amount = mem::take(&mut self.measured);
        self.measure_at = self.sampler.stride();
        let memory = self.subtask.budget.reserve(Holder::Sinks, amount.bytes);
        let chunk = Chunk { records: mem::take(&mut self.open), memory };
        if self.subtask.checkpointing {
            self.lead.uncommitted += amount;
            self.unprepared.push(chunk);
        } else {
            self.hand_over(chunk)?;
        }
        Ok(amount)
    }

    fn close_chunk_and_hold_back(&mut self) -> Fallible {
        let amount = self.close_chunk()?;
        if self.to.reading == Reading::Lazily {
            self.lead.hold_back(amount);
            // Stop here, or the rest of the input would pile up with nothing to hold it back.
            if self.subtask.is_cancelled() {
                return Err(OutputClosed.into());
            }
        }
        Ok(())
    }

    #[cold]
    fn sample(&mut self) -> Fallible {
        self.measure();
        match self.measured.reaches(self.lead.chunk) {
            true => self.close_chunk_and_hold_back(),
            false => Ok(()),
        }
    }

    fn hand_over(&self, chunk: Chunk<T>) -> Fallible {
        let unread = Unread::new(&self.to.progress, chunk.amount());
        match self.to.chunks.send((chunk, unread)) {
            Err(_) if self.to.reading == Reading::Lazily => Err(OutputClosed.into()),
            _ => Ok(()),
        }
    }
}

impl<T: Data> SinkWriter<T> for Writer<T> {
    type Commit = Ticket;

    #[inline]
    fn write(&mut self, record: T, _: Option<i64>) -> Fallible {
        self.open.push(record);
        if self.open.len() == self.measure_at { self.sample() } else { Ok(()) }
    }

    fn flush(&mut self) -> Fallible {
        if self.subtask.checkpointing || self.open.is_empty() {
            return Ok(());
        }
        self.close_chunk_and_hold_back()
    }

    fn prepare(&mut self, prepared: &mut Prepared<Ticket>) -> Fallible {
        if !self.open.is_empty() {
            self.close_chunk()?;
        }
        if !self.unprepared.is_empty() {
            self.tickets += 1;
            let ticket = (self.subtask.attempt.clone(), self.subtask.index, self.tickets);
            self.to.prepared.lock().insert(ticket.clone(), mem::take(&mut self.unprepared));
            prepared.ready(ticket);
        }
        Ok(())
    }

    /// It never waits, so a restart finds all of a ticket's records or none.
    fn commit(&mut self, ticket: Ticket) -> Fallible {
        let chunks = self.to.prepared.lock().remove(&ticket);
        chunks.into_iter().flatten().try_for_each(|chunk| {
            if ticket.0 == self.subtask.attempt {
                self.lead.uncommitted -= chunk.amount();
            }
            self.hand_over(chunk)
        })
    }

    fn checkpoint_complete(&mut self) -> Fallible {
        self.to.prepared.lock().retain(|(attempt, ..), _| *attempt == self.subtask.attempt);
        self.lead.checkpoint_complete();
        Ok(())
    }
}
