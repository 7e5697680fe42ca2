//! Divides a thread's time among the operators and edges of its chain.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Account;
use crate::{Host, ThreadTimes};

/// The pause between samples of the thread's clocks, for each reading that the last one took.
/// A reading costs a few microseconds, so this keeps their cost well under one percent.
const PAUSE_PER_READING: Duration = Duration::from_micros(2500);

/// Charges each stretch of time to one account, with one clock reading per change of account.
///
/// Now and then it follows one whole call with the thread's own clocks as well, which tell
/// computing from waiting.
pub(crate) struct Stopwatch {
    host: Rc<dyn Host>,
    last: Instant,
    /// The sum of all charges.
    charged: Duration,
    /// The thread's clocks at `last`, during a sampled call.
    thread: Option<ThreadTimes>,
    next_sample: Instant,
}

impl Stopwatch {
    pub fn new(host: Rc<dyn Host>) -> Self {
        let now = Instant::now();
        Self { host, last: now, charged: Duration::ZERO, thread: None, next_sample: now }
    }

    /// Starts a call from the host. The time since the last one is nobody's.
    pub fn resume(&mut self) {
        self.last = Instant::now();
        self.thread = None;
        if self.last >= self.next_sample {
            self.next_sample = self.last;
            self.read_thread();
        }
    }

    /// The time of the latest reading.
    pub fn now(&self) -> Instant {
        self.last
    }

    pub fn charged(&self) -> Duration {
        self.charged
    }

    /// Charges the time since the latest reading.
    #[inline]
    pub fn charge(&mut self, account: &Account) {
        let now = Instant::now();
        let took = now - self.last;
        (self.last, self.charged) = (now, self.charged + took);
        account.total.add_time(took);
        if let Some(before) = self.thread {
            self.charge_sample(account, took, before);
        }
    }

    #[cold]
    fn charge_sample(&mut self, account: &Account, took: Duration, before: ThreadTimes) {
        let Some(after) = self.read_thread() else { return };
        // The thread's clocks also ran while they were being read.
        let running = after.running.saturating_sub(before.running).min(took);
        let queued = after.queued.saturating_sub(before.queued).min(took - running);
        account.sampled.add_time(took);
        account.sampled_running.add_time(running);
        account.sampled_queued.add_time(queued);
    }

    fn read_thread(&mut self) -> Option<ThreadTimes> {
        self.thread = self.host.thread_times();
        self.next_sample += PAUSE_PER_READING;
        self.last = Instant::now();
        self.thread
    }
}
