//! The worker as the [`Host`] of a chain.

use std::cell::RefCell;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use chainring_chain::source::ReaderStatus;
use chainring_chain::{Host, millis_of};

use super::connection::Connection;
use super::probes::JobClock;
use crate::protocol::Notice;

pub(super) struct WorkerHost {
    connection: Connection,
    waker: Waker,
    started: Instant,
    pub clock: RefCell<JobClock>,
}

impl WorkerHost {
    /// `clock` is the first reading of the JobManager's clock.
    pub fn new(connection: Connection, clock: u64) -> Self {
        let clock = RefCell::new(JobClock::new(clock, connection.began));
        Self { waker: connection.ticks.clone().into(), connection, started: Instant::now(), clock }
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
        self.connection.ticks.wait();
    }

    fn request_probe(&self) -> u64 {
        self.clock.borrow().future_time(Instant::now())
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        let body = chainring_codec::to_vec(&status).expect("a status is plain data");
        // If the task has gone, the next request shows it.
        let _ = self.connection.notices.send([Notice::Status(&body)]);
    }
}
