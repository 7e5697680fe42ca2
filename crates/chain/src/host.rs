//! What a chain needs from whoever runs it.

use std::task::Waker;
use std::time::{Duration, Instant};

use crate::source::ReaderStatus;
use crate::{BoxBatch, Marker};

/// The clocks and the thread of one subtask.
pub trait Host {
    /// Processing time, in milliseconds since the epoch.
    fn wall_millis(&self) -> i64;

    /// Time since some fixed moment. It never goes back.
    fn uptime(&self) -> Duration;

    /// Asks for a [step](crate::Driver::step), and ends a [`wait`](Self::wait).
    fn waker(&self) -> &Waker;

    /// Blocks until the waker is woken, mail comes, the subtask is cancelled or a barrier becomes
    /// overdue. It may return sooner.
    fn wait(&self);

    /// Whether mail waits for the step under way to end. Operators ask often.
    fn has_mail(&self) -> bool {
        false
    }

    /// Whether that step has run for long enough to yield to mail or to an overdue barrier.
    fn is_slice_over(&self) -> bool {
        true
    }

    /// The id of the latest barrier that has taken too long, or 0. Until it has passed, operators
    /// that are behind keep records for its snapshot instead of working through them.
    fn overdue_barrier(&self) -> u64 {
        0
    }

    /// Has every source of the job send a [probe](crate::Signal::Probe) soon. Gives the lowest
    /// number that such a probe can have, which none that was sent before has.
    fn request_probe(&self) -> u64;

    /// Mails the status of the source at the head to all its subtasks, this one too.
    fn tell_siblings(&self, status: ReaderStatus);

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

/// The way out of a chain along one edge. It has a channel for each subtask that it reaches.
pub trait Writer {
    /// How many channels there are.
    fn channels(&self) -> usize;

    /// How many records the channel's reader would like at once.
    fn batch_size(&self, channel: usize) -> usize;

    /// How long the channel's reader will take over each record, if the host knows.
    fn cost(&self, _channel: usize) -> Duration {
        Duration::ZERO
    }

    /// Sends a batch of about `bytes` without blocking, and leaves an empty one in its place.
    /// `origin` is when its oldest record left a source.
    fn write(
        &mut self,
        channel: usize,
        batch: &mut BoxBatch,
        bytes: usize,
        origin: Instant,
    ) -> Room;

    /// Sends a marker on every channel.
    fn broadcast(&mut self, marker: Marker);

    /// Blocks until the channel has room, or for a short while.
    fn wait(&mut self, channel: usize) -> Room;

    /// Makes sure that readers get to see all that was written.
    fn flush(&mut self);
}

/// Whether a channel takes more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Room {
    /// Go on.
    Free,
    /// Wait first.
    Full,
}
