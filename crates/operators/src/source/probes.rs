//! Decides when a source's subtask may send a [probe](Signal::Probe).

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use chainring_chain::Signal;

/// How long a probe waits for a backlog, which may be endless.
const BACKLOG_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Probes {
    /// Those that wait for the reader to be current, each with the time that it came.
    requested: VecDeque<(u64, Instant)>,
    /// To send once the splits that were waiting have been polled, and since when one is.
    begun: Option<(u64, Duration)>,
    /// One record wakes an idle source. An assigner after it may be behind a filter, and need many.
    waits_for_backlog: bool,
}

impl Probes {
    pub fn new(waits_for_backlog: bool) -> Self {
        Self { requested: VecDeque::new(), begun: None, waits_for_backlog }
    }

    pub fn request(&mut self, number: u64) {
        self.requested.push_back((number, Instant::now()));
    }

    /// Begins those that polls can now vouch for. If there are any, all splits must be polled.
    pub fn begin(&mut self, now: Duration, mut is_current: impl FnMut(Instant) -> bool) -> bool {
        let waiting = self.requested.len();
        while let Some((number, _)) = self.requested.pop_front_if(|(_, since)| is_current(*since)) {
            self.begun = Some((number, self.begun.map_or(now, |(_, since)| since)));
        }
        self.requested.len() < waiting
    }

    /// Whether the probe may follow a record though more can be read.
    pub fn may_precede_backlog(&self, now: Duration) -> bool {
        !self.waits_for_backlog || self.begun.is_some_and(|(_, since)| now >= since + BACKLOG_WAIT)
    }

    pub fn take(&mut self) -> Option<Signal> {
        self.begun.take().map(|(number, _)| Signal::Probe(number))
    }
}
