//! Tells a job that has hung from one that is slow, restoring or backpressured.
//!
//! A thread beats at each call to an operator, each read or write of state, and each turn of a wait
//! that a cancel would end. It has hung if it neither beats nor is parked for lack of work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chainring_chain::notice::{self, Span};
use chainring_plan::keys;
use chainring_status::facts::JobState;
use chainring_store::pulse::Pulse;
use parking_lot::Mutex;

use super::Status;
use crate::deployment::{Deployment, SubtaskId};

/// Follows one thread's pulse.
#[derive(Default)]
pub(crate) struct Watchdog {
    pub pulse: Pulse,
    /// The count when it was last seen to have risen, and that time.
    seen: Mutex<Option<(u64, Duration)>>,
}

impl Watchdog {
    /// For how long the thread is known to have shown no life.
    fn silence(&self, is_excused: bool, now: Duration) -> Duration {
        let (beats, mut seen) = (self.pulse.beats(), self.seen.lock());
        let is_excused = is_excused || self.pulse.is_backpressured();
        seen.take_if(|(before, _)| is_excused || *before != beats);
        now.saturating_sub(seen.get_or_insert((beats, now)).1)
    }
}

impl Status {
    /// What has hung, if anything. It is only as exact as it is called often.
    pub(super) fn stall(&self, deployment: &Deployment, state: JobState) -> Option<String> {
        let timeout = deployment.plan.settings.get(&keys::HEALTH_TIMEOUT)?;
        let (now, is_running) = (deployment.clock.now(), state == JobState::Running);
        let has_hung = |id: &SubtaskId| {
            let thread = deployment.thread(*id);
            let is_excused = !is_running || !thread.is_at_work();
            thread.watchdog.silence(is_excused, now) >= timeout
        };
        let mut hung = Vec::from_iter(deployment.subtasks().filter(has_hung).map(|id| {
            deployment.operator_in_call(id).unwrap_or_else(|| id.name(&deployment.plan))
        }));
        // It loads the snapshot itself, which takes as long as it takes.
        if self.coordinator.silence(self.is_loading.load(Relaxed), now) >= timeout {
            hung.push("the writing of a checkpoint".to_owned());
        }
        let stall = (!hung.is_empty() && !state.has_ended()).then(|| {
            let (hung, timeout) = (hung.join(", "), Span(timeout.as_millis() as u64));
            format!("no progress for over {timeout} in {hung}")
        });
        self.log_change(&stall);
        stall
    }

    fn log_change(&self, stall: &Option<String>) {
        if self.is_stalled.swap(stall.is_some(), Relaxed) == stall.is_some() {
            return;
        }
        let _scope = self.scope.enter();
        match stall {
            Some(stall) => notice::warn(format_args!(
                "{stall}; /healthz fails until it moves again ({})",
                keys::HEALTH_TIMEOUT.name
            )),
            None => notice::info(format_args!("the job is no longer stalled")),
        }
    }
}

#[cfg(test)]
mod tests {
    use chainring_store::pulse;

    use super::*;

    #[test]
    fn silence_counts_from_the_last_beat_or_excuse() {
        let watchdog = Watchdog::default();
        watchdog.pulse.attach();
        let silence = |excused, at| watchdog.silence(excused, Duration::from_secs(at)).as_secs();
        assert_eq!([silence(false, 10), silence(false, 15)], [0, 5]);
        pulse::beat();
        assert_eq!([silence(false, 20), silence(false, 22)], [0, 2]);
        assert_eq!([silence(true, 90), silence(false, 91)], [0, 1]);
        assert_eq!(pulse::under_backpressure(|| silence(false, 200)), 0);
    }
}
