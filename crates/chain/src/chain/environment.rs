//! What all members of a chain use.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Stage;
use crate::memory::Budget;
use crate::meter::Stopwatch;
use crate::{Halt, Host, Result};

pub(super) struct Environment {
    pub host: Rc<dyn Host>,
    pub cancelled: Arc<AtomicBool>,
    pub budget: Budget,
    pub watch: Stopwatch,
    /// The position of the member whose code is running. After a failure, that is the culprit.
    pub running: usize,
    /// When the records at hand left their source.
    pub origin: Instant,
    /// The time that other subtasks need for all that was sent to them. Batches are sized by it as
    /// by time spent here, or each quick task before a slow one would queue more than the next.
    pub handed_on: Duration,
    /// Barriers up to this one are not overdue here: they have passed, or cannot overtake.
    pub settled_barrier: u64,
    /// What comes before this stands still.
    pub first_stage: Stage,
    /// How often the host has been told to wait. A wait can use up another operator's wake-up.
    pub waits: u64,
}

impl Environment {
    pub fn check_cancelled(&self) -> Result {
        if self.cancelled.load(Relaxed) { Err(Halt::Cancelled) } else { Ok(()) }
    }

    pub fn is_barrier_overdue(&self) -> bool {
        self.host.overdue_barrier() > self.settled_barrier
    }

    /// Whether the step under way should end as soon as it can.
    pub fn wants_control(&self) -> bool {
        self.cancelled.load(Relaxed)
            || (self.host.has_mail() || self.is_barrier_overdue()) && self.host.is_slice_over()
    }

    /// Whether records may pile up instead of being waited for, so that a barrier gets through.
    pub fn may_hold(&self) -> bool {
        self.is_barrier_overdue() && self.budget.has_room_for_records()
    }

    /// The time spent here and the time handed on, to measure a call by.
    pub fn clocks(&self) -> (Duration, Duration) {
        (self.watch.charged(), self.handed_on)
    }

    /// What has been done since `clocks` takes this long, here or in the slowest task after.
    pub fn cost_since(&self, (started, handed_on): (Duration, Duration)) -> Duration {
        (self.watch.charged() - started).max(self.handed_on - handed_on)
    }
}
