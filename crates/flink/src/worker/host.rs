//! What a chain gets of its worker.

use std::cell::RefCell;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use chainring_chain::source::ReaderStatus;
use chainring_chain::{Host, millis_of};

use super::link::Link;
use super::probes::JobClock;
use crate::frame::Kind;

pub(super) struct WorkerHost {
    link: Link,
    waker: Waker,
    started: Instant,
    pub clock: RefCell<JobClock>,
}

impl WorkerHost {
    /// `clock` is the first reading of the JobManager's.
    pub fn new(link: Link, clock: u64) -> Self {
        let clock = RefCell::new(JobClock::new(clock, link.began));
        Self { waker: link.alarm.clone().into(), link, started: Instant::now(), clock }
    }
}

impl Host for WorkerHost {
    fn wall_millis(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis_of)
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn waker(&self) -> &Waker {
        &self.waker
    }

    fn wait(&self) {
        self.link.alarm.wait();
    }

    fn request_probe(&self) -> u64 {
        self.clock.borrow().unreached(Instant::now())
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        let body = chainring_codec::to_vec(&status).expect("a status is plain data");
        // If the task has gone, the next request shows it.
        let _ = self.link.notices.send(|to| Kind::Standing.write(to, 0, 0, &body));
    }
}
