//! What a chain needs from whoever runs it.

use std::task::Waker;
use std::time::{Duration, Instant};

use crate::BoxBatch;
use crate::source::Standing;

/// The clocks and the thread of one subtask.
pub trait Host {
    /// Processing time, in milliseconds since the epoch.
    fn wall_millis(&self) -> i64;

    /// Time since some fixed moment. It never goes back.
    fn uptime(&self) -> Duration;

    /// Asks for a [tick](crate::Chain::tick), and ends a [`wait`](Self::wait).
    fn waker(&self) -> &Waker;

    /// Blocks until the waker is woken or the subtask is cancelled. It may return sooner.
    fn wait(&self);

    /// Whether the subtask should drop its work. Asked once for each batch and operator.
    fn cancelled(&self) -> bool;

    /// Has every source of the job send a [probe](crate::Signal::Probe) soon. Gives the lowest
    /// number that such a probe can have, which none that was sent before has.
    fn request_probe(&self) -> u64;

    /// Mails the standing of the source at the head to all its subtasks, this one too.
    fn tell_siblings(&self, standing: Standing);

    /// The calling thread's clocks, if the host can read them. It may take system calls.
    fn thread_times(&self) -> Option<ThreadTimes> {
        None
    }
}

/// How a thread has spent its life, as far as the kernel counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTimes {
    /// On a core.
    pub running: Duration,
    /// Ready, but waiting for a core.
    pub queued: Duration,
}

/// The way out of a chain along one edge. It has a lane for each subtask that it reaches.
pub trait Writer {
    /// How many lanes there are.
    fn lanes(&self) -> usize;

    /// How many records the lane's reader would like at once.
    fn batch_size(&self, lane: usize) -> usize;

    /// How long the lane's reader will take over each record, if the host knows.
    fn cost(&self, _lane: usize) -> Duration {
        Duration::ZERO
    }

    /// Sends a batch without blocking, and leaves an empty one in its place. `origin` is when its
    /// oldest record left a source.
    fn write(&mut self, lane: usize, batch: &mut BoxBatch, origin: Instant) -> Room;

    /// Blocks until the lane has room, or for a short while.
    fn wait(&mut self, lane: usize) -> Room;

    /// Makes sure that readers get to see all that was written.
    fn flush(&mut self);
}

/// Whether a lane takes more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Room {
    /// Go on.
    Free,
    /// Wait first.
    Full,
}
