//! Everything that one subtask waits for, under one lock, so that no wake-up is lost.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Wake;
use std::time::{Duration, Instant};

use chainring_chain::memory::{Budget, Holder, Reservation};
use chainring_chain::{BoxBatch, Channels, Mail, Marker, Message, Pace, Room};
use chainring_store::pulse;
use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};
use smallvec::{SmallVec, smallvec};

use super::RoomLimits;

/// Up to this many channels each get full batches. More than that share as much room.
const FULL_CHANNELS: usize = 4;

/// Writers are not told of so small a change in what a record costs.
const COST_NOISE: Duration = Duration::from_nanos(20);

/// If a batch takes so long, its writer is woken as soon as there is room. Until then it feeds none of
/// its other readers, which would run dry.
const SLOW_BATCH: Duration = Duration::from_millis(1);

/// How long a blocked operator waits at most. Nothing wakes it when the budget has room again.
pub(crate) const BUDGET_POLL: Duration = Duration::from_millis(100);

/// The input channels and the mail of one subtask.
///
/// Room follows the reader's pace, so a channel holds some milliseconds of work whatever a record
/// costs. It is limited in bytes too. With cheap records each side wakes the other only at half full,
/// because a wake-up costs as much as a batch of them.
pub(crate) struct Inbox {
    /// The fields after these two change seldom, and stay in the caches of both sides.
    state: CachePadded<Mutex<State>>,
    arrival: CachePadded<Condvar>,
    /// One for each channel.
    room: Box<[Condvar]>,
    has_mail: AtomicBool,
    /// The batch size of one channel.
    batch_size: AtomicUsize,
    /// The nanoseconds that a record of one channel waits for the one before it.
    cost: AtomicU64,
    limits: RoomLimits,
    cancelled: Arc<AtomicBool>,
}

/// A batch in a channel.
pub(crate) struct Sent {
    pub batch: BoxBatch,
    /// When its oldest record left its source.
    pub origin: Instant,
    bytes: usize,
}

struct State {
    messages: Channels<Sent>,
    loads: SmallVec<[Load; 2]>,
    /// Batches that have been read, for any writer of their type to fill again.
    spares: Vec<BoxBatch>,
    /// In all channels.
    bytes: usize,
    /// It follows `bytes` whenever either side waits. For each batch, that would be slow.
    memory: Reservation,
    mail: Vec<Mail>,
    /// The waker has been woken since the subtask last parked, and since an operator last waited.
    woken_since_park: bool,
    woken_since_wait: bool,
}

impl State {
    fn count_memory(&mut self) {
        if self.memory.bytes() != self.bytes {
            self.memory.resize(self.bytes);
        }
    }
}

/// What waits in one channel.
#[derive(Clone, Copy, Default)]
struct Load {
    /// Records and signals.
    elements: usize,
    bytes: usize,
}

impl Inbox {
    pub fn new(
        channels: usize,
        limits: RoomLimits,
        budget: &Budget,
        cancelled: Arc<AtomicBool>,
    ) -> Self {
        let state = State {
            messages: Channels::new(channels),
            loads: smallvec![Load::default(); channels],
            spares: Vec::new(),
            bytes: 0,
            memory: budget.reserve(Holder::Channels, 0),
            mail: Vec::new(),
            woken_since_park: false,
            woken_since_wait: false,
        };
        Self {
            state: Mutex::new(state).into(),
            arrival: Condvar::new().into(),
            room: (0..channels).map(|_| Condvar::new()).collect(),
            has_mail: AtomicBool::new(false),
            batch_size: AtomicUsize::new(1),
            cost: AtomicU64::new(0),
            limits,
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
        let cost = pace.cost() * channels as u32;
        if size != self.batch_size() || cost.abs_diff(self.cost()) > cost / 4 + COST_NOISE {
            self.batch_size.store(size, Relaxed);
            self.cost.store(cost.as_nanos() as u64, Relaxed);
        }
    }

    /// 1 for a channel that is just full, by its elements or by its bytes.
    ///
    /// A channel may exceed its share of the bytes while the others leave theirs unused, as with
    /// Flink's floating buffers. Otherwise a wide shuffle would switch threads for every few records.
    fn fill_of(&self, state: &State, channel: usize) -> f64 {
        let Load { elements, bytes } = state.loads[channel];
        let capacity = self.batch_size().saturating_mul(self.limits.channel_batches);
        let bytes = bytes.min(state.bytes / self.room.len());
        (elements as f64 / capacity as f64)
            .max(bytes as f64 / self.limits.channel_bytes.max(1) as f64)
    }

    /// How full the fullest channel is, from 0 to 1.
    pub fn fill(&self) -> f64 {
        let state = self.state.lock();
        (0..self.room.len())
            .map(|channel| self.fill_of(&state, channel))
            .fold(0.0, f64::max)
            .min(1.0)
    }

    /// Takes a batch, even into a full channel, and leaves an empty one in its place.
    pub fn write(
        &self,
        channel: usize,
        batch: &mut BoxBatch,
        bytes: usize,
        origin: Instant,
    ) -> Room {
        let mut state = self.state.lock();
        let State { messages, loads, spares, bytes: total, .. } = &mut *state;
        let load = &mut loads[channel];
        *load = Load { elements: load.elements + batch.len(), bytes: load.bytes + bytes };
        let spare = spares.iter().rposition(|spare| spare.has_type_of(&**batch));
        let empty = spare.map_or_else(|| batch.new_empty(), |index| spares.swap_remove(index));
        messages.push(
            channel,
            Message::Batch(Sent { batch: mem::replace(batch, empty), origin, bytes }),
        );
        *total += bytes;
        let fill = self.fill_of(&state, channel);
        drop(state);
        if fill >= 0.5 {
            self.notify();
        }
        if fill >= 1.0 { Room::Full } else { Room::Free }
    }

    /// Sends a barrier or an end.
    pub fn send(&self, channel: usize, marker: Marker) {
        self.state.lock().messages.push(channel, Message::Marker(marker));
        self.notify();
    }

    /// Has the reader look at what was written.
    pub fn notify(&self) {
        self.arrival.notify_one();
    }

    pub fn wait_for_room(&self, channel: usize, timeout: Duration) -> Room {
        pulse::beat();
        let mut state = self.state.lock();
        let is_full = |state: &State| self.fill_of(state, channel) >= 1.0;
        if is_full(&state) && !self.cancelled.load(Relaxed) {
            // The reader's pace may have dropped since the write, which then did not wake it.
            self.notify();
            state.count_memory();
            self.room[channel].wait_for(&mut state, timeout);
        }
        if is_full(&state) { Room::Full } else { Room::Free }
    }

    /// The next message, with the channels taking turns. `used` is the last batch, now empty.
    pub fn next(&self, used: Option<BoxBatch>) -> Option<(usize, Message<Sent>)> {
        let mut state = self.state.lock();
        let State { messages, loads, spares, bytes: total, .. } = &mut *state;
        spares.extend(used);
        let (channel, message) = messages.pop()?;
        let load = &mut loads[channel];
        if let Message::Batch(Sent { batch, bytes, .. }) = &message {
            *load = Load { elements: load.elements - batch.len(), bytes: load.bytes - bytes };
            *total -= bytes;
        }
        let fill = self.fill_of(&state, channel);
        drop(state);
        if fill <= 0.5 || fill < 1.0 && self.cost() * self.batch_size() as u32 >= SLOW_BATCH {
            self.room[channel].notify_one();
        }
        Some((channel, message))
    }

    /// Reads all channels again, after a barrier has passed.
    pub fn release(&self) {
        self.state.lock().messages.release();
    }

    pub fn post(&self, mail: Mail) {
        let mut state = self.state.lock();
        state.mail.push(mail);
        state.woken_since_wait = true;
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
        if !self.has_work(&state, reading) {
            state.count_memory();
            match timeout {
                Some(Duration::ZERO) => {}
                Some(timeout) => drop(self.arrival.wait_for(&mut state, timeout)),
                None => self.arrival.wait(&mut state),
            }
        }
        state.woken_since_park = false;
    }

    /// Whether [`park`](Self::park) would block.
    pub fn would_park(&self, reading: bool) -> bool {
        !self.has_work(&self.state.lock(), reading)
    }

    fn has_work(&self, state: &State, reading: bool) -> bool {
        state.woken_since_park
            || !state.mail.is_empty()
            || reading && state.messages.is_readable()
            || self.cancelled.load(Relaxed)
    }

    /// Blocks an operator until the waker is woken or mail comes, and for a short while at most.
    pub fn wait_for_waker(&self) {
        pulse::beat();
        let mut state = self.state.lock();
        if !state.woken_since_wait && !self.cancelled.load(Relaxed) {
            self.arrival.wait_for(&mut state, BUDGET_POLL);
        }
        state.woken_since_wait = false;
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
        state.messages = Channels::new(self.room.len());
        state.loads.fill(Load::default());
        state.spares = Vec::new();
        state.bytes = 0;
        state.count_memory();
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
    use chainring_chain::Batch;

    use super::*;

    fn inbox(channel_batches: usize, channel_bytes: usize, budget: &Budget) -> Inbox {
        let limits = RoomLimits { channel_batches, channel_bytes, ..RoomLimits::NONE };
        let inbox = Inbox::new(1, limits, budget, Arc::default());
        inbox.set_pace(&Pace::fixed(100));
        inbox
    }

    /// Each record counts as ten bytes.
    fn write(inbox: &Inbox, records: usize) -> Room {
        let mut batch = Batch::default();
        (0..records).for_each(|record| batch.push(record, 0));
        inbox.write(0, &mut (Box::new(batch) as BoxBatch), 10 * records, Instant::now())
    }

    #[test]
    fn room_follows_the_readers_pace() {
        let inbox = inbox(2, usize::MAX, &Budget::new(usize::MAX));
        assert_eq!(write(&inbox, 100), Room::Free);
        inbox.set_pace(&Pace::fixed(1));
        assert_eq!(inbox.wait_for_room(0, Duration::ZERO), Room::Full);
        inbox.next(None);
        assert_eq!([write(&inbox, 1), write(&inbox, 1)], [Room::Free, Room::Full]);
    }

    #[test]
    fn a_channel_borrows_unused_room_and_the_others_keep_their_share() {
        let limits = RoomLimits { channel_bytes: 50, ..RoomLimits::NONE };
        let inbox = Inbox::new(4, limits, &Budget::new(1000), Arc::default());
        assert_eq!([write(&inbox, 19), write(&inbox, 1)], [Room::Free, Room::Full]);
        assert_eq!(inbox.wait_for_room(1, Duration::ZERO), Room::Free);
    }

    #[test]
    fn a_channel_is_full_at_its_bytes_which_count_until_they_are_read() {
        let budget = Budget::new(1000);
        let inbox = inbox(16, 50, &budget);
        assert_eq!([write(&inbox, 4), write(&inbox, 4)], [Room::Free, Room::Full]);
        assert_eq!((inbox.wait_for_room(0, Duration::ZERO), budget.used()), (Room::Full, 80));
        inbox.next(None);
        inbox.park(false, Some(Duration::ZERO));
        assert_eq!((inbox.wait_for_room(0, Duration::ZERO), budget.used()), (Room::Free, 40));
    }
}
