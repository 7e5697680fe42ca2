//! What a chain gets of its worker.

use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use chainring_chain::source::Standing;
use chainring_chain::{Host, millis_of};

use super::link::Link;
use crate::frame::Kind;

/// Nothing leads from a task back to the sources, so they send probes unasked, this often.
///
/// A probe's number is the time that it vouches for. That is one interval ago, which allows for
/// clocks that differ, and for splits that are still on their way from the JobManager.
pub(super) const PROBE_INTERVAL: Duration = Duration::from_millis(200);

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The number of a probe that is sent now.
pub(super) fn probe_number() -> u64 {
    since_epoch().saturating_sub(PROBE_INTERVAL).as_millis() as u64
}

pub(super) struct WorkerHost {
    link: Link,
    waker: Waker,
    started: Instant,
}

impl WorkerHost {
    pub fn new(link: Link) -> Self {
        Self { waker: link.alarm.clone().into(), link, started: Instant::now() }
    }
}

impl Host for WorkerHost {
    fn wall_millis(&self) -> i64 {
        millis_of(since_epoch())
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

    fn cancelled(&self) -> bool {
        self.link.alarm.cancelled.load(Ordering::Relaxed)
    }

    fn request_probe(&self) -> u64 {
        since_epoch().as_millis() as u64 + 1
    }

    fn tell_siblings(&self, standing: Standing) {
        let body = chainring_codec::to_vec(&standing).expect("a standing is plain data");
        // If the task has gone, the next request shows it.
        let _ = self.link.notices.send(|to| Kind::Standing.write(to, 0, 0, &body));
    }
}
