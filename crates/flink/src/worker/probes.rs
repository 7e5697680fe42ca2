//! Numbers and paces the probes that let watermarks pass idle inputs. It does no I/O.
//!
//! On Flink a task cannot ask the sources for a probe, so they send probes all the time:
//!
//! - A source asks `WorkerEnumerator.java` for each, and its number is the time on the JobManager's
//!   clock. That answer arrives after every split that was assigned before that time.
//! - A task that needs a probe waits for a number which that clock cannot have reached yet.
//!
//! So no two machines have to agree on the time.

use std::time::{Duration, Instant};

/// The pause between the answer to a source's request for a probe and its next request.
const PROBE_PAUSE: Duration = Duration::from_millis(200);
/// The minimum pause per source subtask, so that a wide source does not flood the JobManager.
const PROBE_PAUSE_PER_SUBTASK: Duration = Duration::from_millis(5);
/// The pause between two readings of the JobManager's clock.
const CLOCK_PAUSE: Duration = Duration::from_secs(10);
/// The JobManager's clock may run faster than this machine's by one part in this many.
const DRIFT: u32 = 1000;

/// Schedules a periodic request to the JobManager, with at most one outstanding.
pub(super) struct PeriodicQuery {
    pause: Duration,
    asked: Instant,
    /// None while it is unanswered.
    due: Option<Instant>,
}

impl PeriodicQuery {
    pub fn for_probes(parallelism: usize, now: Instant) -> Self {
        let pause = PROBE_PAUSE.max(PROBE_PAUSE_PER_SUBTASK * parallelism as u32);
        Self { pause, asked: now, due: Some(now) }
    }

    /// Whether to ask it now.
    pub fn ask(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).inspect(|_| self.asked = now).is_some()
    }

    pub fn answered(&mut self, now: Instant) {
        self.due = Some(now + self.pause);
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }
}

/// What a task knows of the JobManager's clock.
pub(super) struct JobClock {
    pub query: PeriodicQuery,
    /// In milliseconds.
    reading: u64,
    /// A local time that is known to precede the reading.
    since: Instant,
}

impl JobClock {
    pub fn new(reading: u64, asked: Instant) -> Self {
        let query = PeriodicQuery { pause: CLOCK_PAUSE, asked, due: Some(asked) };
        Self { query, reading, since: asked }
    }

    pub fn read(&mut self, reading: u64, now: Instant) {
        (self.reading, self.since) = (reading, self.query.asked);
        self.query.answered(now);
    }

    /// A time that the clock has not reached by `now`.
    pub fn future_time(&self, now: Instant) -> u64 {
        let elapsed = now - self.since;
        // Both the reading and the elapsed time are rounded down.
        self.reading + (elapsed + elapsed / DRIFT).as_millis() as u64 + 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_ahead_of_every_earlier_probe_however_slow_the_answers_are() {
        let start = Instant::now();
        let at = |millis: u64| start + Duration::from_millis(millis);
        // It has another origin, and runs fast.
        let theirs = |millis: u64| 7_000_000 + millis + millis / 2000;
        for (there, back) in [(0, 0), (0, 5000), (5000, 0)] {
            let mut clock = JobClock::new(theirs(0), start);
            assert!(clock.query.ask(at(60_000)) && !clock.query.ask(at(999_000)));
            let answered = 60_000 + there + back;
            clock.read(theirs(60_000 + there), at(answered));
            assert!(!clock.query.ask(at(answered)));
            for now in [answered, answered + 10_000] {
                let lead = clock.future_time(at(now)) - theirs(now);
                assert!((1..there + 20).contains(&lead), "{lead}");
            }
        }
    }
}
