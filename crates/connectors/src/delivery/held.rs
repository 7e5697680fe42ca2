//! Bounds the output that waits in memory for a checkpoint.
//!
//! A full writer cannot simply block, because the barrier that would let it deliver is queued
//! behind the records. So it requests a checkpoint early, and then slows its input until one comes.
//! Its share of the memory budget only slows it down. It fails at `max_held` alone.

use std::time::Duration;

use chainring_chain::memory::{Holder, PAUSES_PER_LIMIT, Reservation, pause_at};
use chainring_chain::{Fallible, Subtask};

use super::pause;

const DEFAULT_MAX_HELD: usize = 256 << 20;

/// At its slowest, a writer takes this long for all of `max_held`. It is that slow from half on,
/// which gives a checkpoint about a minute to get through.
const SLOWEST_FILL: Duration = Duration::from_secs(128);

pub(crate) struct HeldBytes {
    max_held: usize,
    share: usize,
    /// The limits are checked once in this many bytes.
    step: usize,
    /// The bytes held at the last check.
    counted: Reservation,
    uncounted: usize,
}

/// What a writer does about the bytes that it holds.
#[derive(Debug, PartialEq, Eq)]
enum Action {
    None,
    /// Ask for a checkpoint, and then wait this long.
    Ask(Duration),
    Fail,
}

impl HeldBytes {
    /// A `max_held` that the user has given takes the place of the subtask's share.
    pub fn new(max_held: Option<usize>, subtask: &Subtask) -> Self {
        let share = max_held.unwrap_or(subtask.memory_share());
        let max_held = max_held.unwrap_or(DEFAULT_MAX_HELD).max(1);
        let step = (max_held / 1024).min(share / PAUSES_PER_LIMIT).max(1);
        Self {
            max_held,
            share,
            step,
            counted: subtask.budget.reserve(Holder::Sinks, 0),
            uncounted: 0,
        }
    }

    #[inline]
    fn add(&mut self, bytes: usize) -> Action {
        self.uncounted += bytes;
        if self.uncounted < self.step {
            return Action::None;
        }
        let added = std::mem::take(&mut self.uncounted);
        let held = self.counted.bytes() + added;
        self.counted.resize(held);
        // A few records must fit, however large they are.
        let (max_held, share) = (self.max_held, self.share.max(4 * added));
        let at_slowest = |bytes: usize| SLOWEST_FILL.mul_f64(bytes as f64 / max_held as f64);
        if held >= max_held {
            Action::Fail
        } else if held > max_held / 2 {
            Action::Ask(at_slowest(added.min(held - max_held / 2)))
        } else if held >= (max_held / 8).min(share / 2) {
            Action::Ask(pause_at(held, share).min(at_slowest(added)))
        } else {
            Action::None
        }
    }

    #[inline]
    pub(super) fn spend(&mut self, bytes: usize, subtask: &Subtask) -> Fallible {
        match self.add(bytes) {
            Action::None => Ok(()),
            Action::Ask(wait) => {
                subtask.request_checkpoint();
                pause(subtask, wait)
            }
            Action::Fail => Err(format!(
                "{} bytes of output wait for a checkpoint, which is the sink's `max_held`; \
                 checkpoint more often, raise `max_held`, or choose `at_least_once`",
                self.counted.bytes()
            )
            .into()),
        }
    }

    pub(super) fn give_back(&mut self, bytes: usize) {
        self.counted.resize(self.counted.bytes() + std::mem::take(&mut self.uncounted) - bytes);
    }
}

#[cfg(test)]
mod tests {
    use chainring_chain::memory::Budget;

    use super::*;

    const MB: usize = 1 << 20;

    fn one_of_eight(budget: usize) -> Subtask {
        let mut subtask = Subtask::new(0, 8);
        subtask.budget = Budget::new(budget);
        subtask
    }

    /// The bytes at which it first asks, first waits, and fails.
    fn thresholds(mut held: HeldBytes) -> [usize; 3] {
        let actions = Vec::from_iter((0..300 * 32).map(|_| held.add(MB / 32)));
        let first = |is: fn(&Action) -> bool| (actions.iter().position(is).unwrap() + 1) * MB / 32;
        [
            first(|it| *it != Action::None),
            first(|it| matches!(it, Action::Ask(wait) if !wait.is_zero())),
            first(|it| *it == Action::Fail),
        ]
    }

    #[test]
    fn a_filling_writer_asks_then_slows_then_fails() {
        let mut held = HeldBytes::new(Some(1024), &Subtask::new(0, 1));
        assert_eq!(held.add(127), Action::None);
        assert_eq!(held.add(385), Action::Ask(Duration::ZERO));
        assert_eq!(held.add(8), Action::Ask(Duration::from_secs(1)));
        assert_eq!(held.add(504), Action::Fail);
        held.give_back(1000);
        assert_eq!(held.add(1), Action::None);
    }

    #[test]
    fn a_small_budget_slows_a_writer_sooner_unless_it_has_its_own_limit() {
        let in_mb = |max_held, budget| {
            thresholds(HeldBytes::new(max_held, &one_of_eight(budget))).map(|it| it / MB)
        };
        assert_eq!(in_mb(None, 8192 * MB), [32, 128, 256]);
        assert_eq!(in_mb(None, 128 * MB), [1, 2, 256]);
        assert_eq!(in_mb(Some(64 * MB), 128 * MB), [8, 32, 64]);
    }

    #[test]
    fn held_bytes_count_against_the_budget_until_they_are_delivered() {
        let subtask = one_of_eight(64 * MB);
        let mut held = HeldBytes::new(None, &subtask);
        assert_eq!(held.add(100 * MB), Action::Ask(Duration::ZERO));
        assert_eq!(subtask.budget.used(), 100 * MB);
        held.add(1);
        held.give_back(100 * MB + 1);
        assert_eq!(subtask.budget.used(), 0);
    }
}
