//! Everything that one subtask waits for, under one lock, so that no wake-up is lost.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Wake;
use std::time::{Duration, Instant};

use chainring_chain::{BoxBatch, Pace, Room};
use parking_lot::{Condvar, Mutex};

use super::{Mail, Message};

/// Up to this many channels each get full batches. More than that share as much room.
const FULL_CHANNELS: usize = 4;

/// The input channels and the mail of one subtask.
///
/// Room is counted in records and follows the reader's pace, so a channel holds some milliseconds
/// of work whatever a record costs. Each side wakes the other only at half full, because a wake-up
/// costs as much as a batch of cheap records.
#[repr(align(128))]
pub(crate) struct Inbox {
    state: Mutex<State>,
    arrival: Condvar,
    /// One for each channel.
    room: Box<[Condvar]>,
    has_mail: AtomicBool,
    /// The batch size of one channel.
    batch_size: AtomicUsize,
    /// The nanoseconds that a record of one channel waits for the one before it.
    cost: AtomicU64,
    batches: usize,
    cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    channels: Vec<Channel>,
    /// The channels that have messages and are not held, in the order of their turns.
    readable: VecDeque<usize>,
    mail: Vec<Mail>,
    /// The waker has been woken since the subtask last parked, and since an operator last waited.
    woken_since_park: bool,
    woken_since_wait: bool,
}

#[derive(Default)]
struct Channel {
    messages: VecDeque<Message>,
    /// The records and signals in `messages`.
    load: usize,
    /// It has delivered a barrier that others have not.
    held: bool,
    /// Batches that have been read, for the writer to fill again.
    spares: Vec<BoxBatch>,
}

impl State {
    fn push(&mut self, channel: usize, message: Message) {
        let Channel { messages, held, .. } = &mut self.channels[channel];
        if messages.is_empty() && !*held {
            self.readable.push_back(channel);
        }
        messages.push_back(message);
    }
}

impl Inbox {
    /// Each of the `channels` holds `batches` batches.
    pub fn new(channels: usize, batches: usize, cancelled: Arc<AtomicBool>) -> Self {
        let state = State {
            channels: (0..channels).map(|_| Channel::default()).collect(),
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            arrival: Condvar::new(),
            room: (0..channels).map(|_| Condvar::new()).collect(),
            has_mail: AtomicBool::new(false),
            batch_size: AtomicUsize::new(1),
            cost: AtomicU64::new(0),
            batches,
            cancelled,
        }
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    pub fn cost(&self) -> Duration {
        Duration::from_nanos(self.cost.load(Relaxed))
    }

    /// Tells the writers how quickly the reader gets through records.
    pub fn set_pace(&self, pace: &Pace) {
        let channels = self.room.len();
        let size = pace.size().div_ceil(channels.div_ceil(FULL_CHANNELS).max(1));
        self.batch_size.store(size, Relaxed);
        self.cost.store(pace.cost().as_nanos() as u64 * channels as u64, Relaxed);
    }

    fn capacity(&self) -> usize {
        self.batch_size().saturating_mul(self.batches)
    }

    /// How full the fullest channel is, from 0 to 1.
    pub fn fill(&self) -> f64 {
        let load = self.state.lock().channels.iter().map(|channel| channel.load).max();
        (load.unwrap_or(0) as f64 / self.capacity() as f64).min(1.0)
    }

    /// Takes a batch, even into a full channel, and leaves an empty one in its place.
    pub fn write(&self, channel: usize, batch: &mut BoxBatch, origin: Instant) -> Room {
        let mut state = self.state.lock();
        let Channel { load, spares, .. } = &mut state.channels[channel];
        *load += batch.len();
        let (load, empty) = (*load, spares.pop().unwrap_or_else(|| batch.new_empty()));
        state.push(channel, Message::Batch(mem::replace(batch, empty), origin));
        drop(state);
        if load >= self.capacity() / 2 {
            self.notify();
        }
        if load >= self.capacity() { Room::Full } else { Room::Free }
    }

    /// Sends a barrier or an end. These take no room, so they never wait.
    pub fn send(&self, channel: usize, message: Message) {
        self.state.lock().push(channel, message);
        self.notify();
    }

    /// Has the reader look at what was written.
    pub fn notify(&self) {
        self.arrival.notify_one();
    }

    pub fn wait_for_room(&self, channel: usize, timeout: Duration) -> Room {
        let mut state = self.state.lock();
        let is_full = |state: &State| state.channels[channel].load >= self.capacity();
        if is_full(&state) && !self.cancelled.load(Relaxed) {
            // The reader's pace may have dropped since the write, which then did not wake it.
            self.notify();
            self.room[channel].wait_for(&mut state, timeout);
        }
        if is_full(&state) { Room::Full } else { Room::Free }
    }

    /// The next message, with the channels taking turns. `used` is the last batch, now empty.
    pub fn next(&self, used: Option<(usize, BoxBatch)>) -> Option<(usize, Message)> {
        let mut state = self.state.lock();
        if let Some((channel, batch)) = used {
            state.channels[channel].spares.push(batch);
        }
        let index = state.readable.pop_front()?;
        let channel = &mut state.channels[index];
        let message = channel.messages.pop_front().expect("a readable channel has a message");
        match &message {
            Message::Batch(batch, _) => channel.load -= batch.len(),
            Message::Barrier(_) => channel.held = true,
            Message::End => {}
        }
        let has_room = channel.load <= self.capacity() / 2;
        if !channel.held && !channel.messages.is_empty() {
            state.readable.push_back(index);
        }
        drop(state);
        if has_room {
            self.room[index].notify_one();
        }
        Some((index, message))
    }

    /// Reads all channels again, after a barrier has come on each.
    pub fn release(&self) {
        let State { channels, readable, .. } = &mut *self.state.lock();
        for (index, channel) in channels.iter_mut().enumerate() {
            if mem::take(&mut channel.held) && !channel.messages.is_empty() {
                readable.push_back(index);
            }
        }
    }

    pub fn post(&self, mail: Mail) {
        let mut state = self.state.lock();
        state.mail.push(mail);
        self.has_mail.store(true, Release);
        drop(state);
        self.notify();
    }

    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    /// Costs one load when there is none.
    pub fn take_mail(&self) -> Vec<Mail> {
        if !self.has_mail() {
            return Vec::new();
        }
        let mut state = self.state.lock();
        self.has_mail.store(false, Relaxed);
        mem::take(&mut state.mail)
    }

    /// Blocks until there is mail or a wake-up, or a message if it is `reading`.
    pub fn park(&self, reading: bool, timeout: Option<Duration>) {
        let mut state = self.state.lock();
        let has_work = state.woken_since_park
            || !state.mail.is_empty()
            || reading && !state.readable.is_empty();
        if !has_work && !self.cancelled.load(Relaxed) {
            match timeout {
                Some(timeout) => drop(self.arrival.wait_for(&mut state, timeout)),
                None => self.arrival.wait(&mut state),
            }
        }
        state.woken_since_park = false;
    }

    /// Blocks an operator until the waker is woken.
    pub fn wait_for_waker(&self) {
        let mut state = self.state.lock();
        while !mem::take(&mut state.woken_since_wait) && !self.cancelled.load(Relaxed) {
            self.arrival.wait(&mut state);
        }
    }

    /// Ends every wait here, after the job has been cancelled.
    pub fn interrupt(&self) {
        let _no_wait_is_beginning = self.state.lock();
        self.notify();
        self.room.iter().for_each(|room| _ = room.notify_one());
    }

    /// Frees what is left unread, as the inbox outlives its subtask for the sake of metrics.
    pub fn discard(&self) {
        let mut state = self.state.lock();
        state.readable.clear();
        state.channels.fill_with(Channel::default);
    }
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.state.lock();
        (state.woken_since_park, state.woken_since_wait) = (true, true);
        drop(state);
        self.notify();
    }
}

#[cfg(test)]
mod tests {
    use chainring_chain::{Barrier, Batch};

    use super::*;

    fn write(inbox: &Inbox, channel: usize, records: u32) -> Room {
        let mut batch = Batch::default();
        (0..records).for_each(|record| batch.push(record, 0));
        inbox.write(channel, &mut (Box::new(batch) as BoxBatch), Instant::now())
    }

    fn channels_read(inbox: &Inbox) -> Vec<usize> {
        std::iter::from_fn(|| inbox.next(None)).map(|(channel, _)| channel).collect()
    }

    #[test]
    fn room_follows_the_readers_pace() {
        let inbox = Inbox::new(1, 2, Arc::default());
        inbox.set_pace(&Pace::fixed(100));
        assert_eq!(write(&inbox, 0, 100), Room::Free);
        inbox.set_pace(&Pace::fixed(1));
        assert_eq!(inbox.wait_for_room(0, Duration::ZERO), Room::Full);
        inbox.next(None);
        assert_eq!([write(&inbox, 0, 1), write(&inbox, 0, 1)], [Room::Free, Room::Full]);
    }

    #[test]
    fn a_barrier_holds_its_channel_until_the_release() {
        let inbox = Inbox::new(2, 8, Arc::default());
        inbox.send(0, Message::Barrier(Barrier { id: 1, last: false }));
        for channel in [0, 1, 1] {
            let _ = write(&inbox, channel, 1);
        }
        assert_eq!(channels_read(&inbox), [0, 1, 1]);
        inbox.release();
        assert_eq!(channels_read(&inbox), [0]);
    }
}
