//! A source that other threads feed.
//!
//! A record that it has accepted is processed, unless the job fails or is cancelled: the queue
//! outlives a re-plan, and a stop or a drain closes it and reads it to its end.

use std::fmt;
use std::sync::Arc;
use std::thread;

use chainring_chain::memory::{Budget, Holder, Reservation};
use chainring_chain::{NO_TIME, catch_panic};
use crossbeam_channel::{Receiver, Sender, TryRecvError, TrySendError};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::gate::{Gate, Phase};
use super::sampler::Sampler;
use crate::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::{BoxError, Data, Error, Fallible, Subtask};

/// How many records the thread of an iterator may run ahead of the job.
const ITERATOR_LEAD: usize = 4096;

/// How many portions it may run ahead, which limits its lead in bytes.
const PORTIONS: usize = 4;

/// The largest portion, unless one record is larger.
const PORTION_BYTES: usize = 2 << 20;

enum Message<T> {
    Record(T, i64),
    Watermark(i64),
    Failed(BoxError),
    /// Follows the last record of an iterator's portion.
    EndOfPortion,
}

/// Feeds a job's [channel](crate::Env::channel). Clones feed the same one.
pub struct Input<T> {
    sender: Sender<Message<T>>,
    gate: Arc<Gate>,
    /// Dropped after the sender, so that the reader finds the channel closed.
    reader: WakeOnDrop,
}

#[derive(Clone)]
struct WakeOnDrop(Arc<AtomicWaker>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// Why an [`Input`] did not take a record, which it gives back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputError<T> {
    /// The job has ended, or is about to.
    Ended(T),
    /// There is no room now. Only from [`try_send`](Input::try_send).
    Full(T),
}

impl<T> Input<T> {
    /// Sends a record, and blocks while the channel is full.
    pub fn send(&self, record: T) -> Result<(), InputError<T>> {
        self.send_at(record, NO_TIME)
    }

    /// Sends a record with its event time.
    pub fn send_at(&self, record: T, time: i64) -> Result<(), InputError<T>> {
        self.post(Message::Record(record, time)).map_err(|it| InputError::Ended(it.into_record()))
    }

    /// Sends a record if there is room. It never blocks, so it suits async code.
    pub fn try_send(&self, record: T) -> Result<(), InputError<T>> {
        let message = Message::Record(record, NO_TIME);
        let sent = self.gate.pass(false, |phase| match phase {
            Phase::Open => self.sender.try_send(message),
            Phase::Closed(_) => Err(TrySendError::Full(message)),
            Phase::Ended => Err(TrySendError::Disconnected(message)),
        });
        sent.map_err(|error| match error {
            TrySendError::Full(message) => InputError::Full(message.into_record()),
            TrySendError::Disconnected(message) => InputError::Ended(message.into_record()),
        })?;
        self.reader.0.wake();
        Ok(())
    }

    /// Says that no record at or before `time` will be sent any more.
    pub fn watermark(&self, time: i64) -> Result<(), InputError<()>> {
        self.post(Message::Watermark(time)).map_err(|_| InputError::Ended(()))
    }

    fn post(&self, message: Message<T>) -> Result<(), Message<T>> {
        self.gate.pass(true, |phase| match phase {
            Phase::Open => self.sender.send(message).map_err(|error| error.0),
            Phase::Closed(_) | Phase::Ended => Err(message),
        })?;
        self.reader.0.wake();
        Ok(())
    }
}

impl<T> Message<T> {
    fn into_record(self) -> T {
        match self {
            Self::Record(record, _) => record,
            _ => unreachable!("a channel gives back what was put in"),
        }
    }
}

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), gate: self.gate.clone(), reader: self.reader.clone() }
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("waiting", &self.sender.len()).finish()
    }
}

impl<T> fmt::Display for InputError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ended(_) => "the job has ended",
            Self::Full(_) => "the job's input is full",
        })
    }
}

impl<T> fmt::Debug for InputError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> std::error::Error for InputError<T> {}

impl<T> From<InputError<T>> for Error {
    fn from(error: InputError<T>) -> Self {
        error.to_string().into()
    }
}

type IteratorLoop = Box<dyn FnOnce(Subtask) + Send>;

pub(crate) struct Channel<T> {
    name: &'static str,
    reader: Reader<T>,
    /// Started by the first reader, so that a job which is only explained consumes nothing.
    iterator_loop: Mutex<Option<IteratorLoop>>,
}

#[derive(Clone)]
pub(crate) struct Reader<T> {
    receiver: Receiver<Message<T>>,
    /// `None` for an iterator, which is not drained at a stop.
    gate: Option<Arc<Gate>>,
    waker: Arc<AtomicWaker>,
    /// One reservation for each queued portion. The iterator's thread blocks while this is full.
    portions: Receiver<Reservation>,
}

impl<T: Data> Reader<T> {
    fn give(&self, message: Message<T>, out: &mut SourceOutput<T>) -> Fallible {
        match message {
            Message::Record(record, time) => out.emit_at(record, time),
            Message::Watermark(time) => out.watermark(time),
            Message::Failed(error) => return Err(error),
            Message::EndOfPortion => drop(self.portions.try_recv()),
        }
        Ok(())
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        self.gate.iter().for_each(|gate| gate.settle(Phase::Ended));
    }
}

pub(crate) fn channel<T>(capacity: usize) -> (Input<T>, Channel<T>) {
    let (sender, receiver) = crossbeam_channel::bounded(capacity.max(1));
    let (gate, waker) = (Arc::<Gate>::default(), Arc::<AtomicWaker>::default());
    let input = Input { sender, gate: gate.clone(), reader: WakeOnDrop(waker.clone()) };
    let reader = Reader { receiver, gate: Some(gate), waker, portions: crossbeam_channel::never() };
    (input, Channel { name: "channel", reader, iterator_loop: Mutex::new(None) })
}

pub(crate) fn from_iterator<T: Data>(
    records: impl IntoIterator<Item = T> + Send + 'static,
) -> Channel<T> {
    let (input, mut channel) = channel(ITERATOR_LEAD);
    let (portions, waiting) = crossbeam_channel::bounded(PORTIONS - 1);
    let iterator_loop = move |subtask: Subtask| {
        let size = (subtask.memory_share() / PORTIONS).min(PORTION_BYTES);
        let feed = || feed(records.into_iter(), &input, &portions, size, &subtask.budget);
        if let Err(panic) = catch_panic(feed) {
            let _ = input.post(Message::Failed(panic));
        }
    };
    (channel.reader.gate, channel.reader.portions) = (None, waiting);
    Channel { name: "iter", iterator_loop: Mutex::new(Some(Box::new(iterator_loop))), ..channel }
}

/// Sends an iterator's records in portions of `size` bytes. None if the job ends first.
fn feed<T: Data>(
    records: impl Iterator<Item = T>,
    input: &Input<T>,
    portions: &Sender<Reservation>,
    size: usize,
    budget: &Budget,
) -> Option<()> {
    let (mut sampler, mut unsampled, mut bytes) = (Sampler::new(), 0, 0);
    for record in records {
        unsampled += 1;
        if unsampled == sampler.stride() {
            bytes += sampler.bytes_of(std::mem::take(&mut unsampled), &record);
        }
        input.send(record).ok()?;
        if bytes >= size {
            portions.send(budget.reserve(Holder::Sources, std::mem::take(&mut bytes))).ok()?;
            input.post(Message::EndOfPortion).ok()?;
        }
    }
    Some(())
}

impl<T: Data> Source for Channel<T> {
    type Record = T;
    type Split = ();
    type Seen = ();
    type Reader = Reader<T>;

    fn discover(&self, _: &mut (), found: &mut Discovery<()>) -> Fallible<Found> {
        found.add(());
        Ok(Found::All)
    }

    fn reader(&self, subtask: &Subtask) -> Fallible<Reader<T>> {
        if let Some(iterator_loop) = self.iterator_loop.lock().take() {
            let subtask = subtask.clone();
            thread::Builder::new()
                .name("chainring-iter".into())
                .spawn(|| iterator_loop(subtask))?;
        }
        Ok(self.reader.clone())
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn replays(&self) -> bool {
        false
    }
}

impl<T: Data> SourceReader for Reader<T> {
    type Record = T;
    type Split = ();

    fn poll(&mut self, _: SplitId, _: &mut (), out: &mut SourceOutput<T>) -> Fallible<Poll> {
        // The gate is still closed here only if a stop has failed, so reopen it.
        self.gate.iter().for_each(|gate| gate.settle(Phase::Open));
        // Counts watermarks too, or a flood of them would never end the call.
        for _ in 0..out.room() {
            let message = self.receiver.try_recv().or_else(|_| {
                self.waker.register(out.waker());
                self.receiver.try_recv()
            });
            match message {
                Ok(message) => self.give(message, out)?,
                Err(TryRecvError::Empty) => return Ok(Poll::Pending),
                Err(TryRecvError::Disconnected) => return Ok(Poll::Done),
            }
        }
        Ok(Poll::More)
    }

    fn drained(&mut self, _: SplitId, _: &mut (), out: &mut SourceOutput<T>) -> Fallible {
        let Some(gate) = &self.gate else { return Ok(()) };
        loop {
            let is_last_round = gate.close();
            self.receiver.try_iter().try_for_each(|message| self.give(message, out))?;
            if is_last_round {
                return Ok(());
            }
            thread::yield_now();
        }
    }
}
