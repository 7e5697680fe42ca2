//! Bounds the output that waits in memory for a checkpoint.
//!
//! A writer cannot just block when it is full: the barrier that would relieve it is queued behind
//! the records. So it asks for a checkpoint early, and then lets records in slowly until one comes.

use std::time::Duration;

use chainring_chain::{Fallible, Subtask};

use super::pause;

/// The budget is reckoned in this many equal steps.
const STEPS: usize = 1024;
const ASK_FROM: usize = STEPS / 8;
const SLOW_FROM: usize = STEPS / 2;

/// It gives a checkpoint about a minute to get through.
const PAUSE_PER_STEP: Duration = Duration::from_millis(125);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    step: usize,
    held: usize,
}

/// What a writer does about the bytes that it holds.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum BudgetAction {
    None,
    /// Ask for a checkpoint, and then wait this long.
    Ask(Duration),
    Fail,
}

impl Budget {
    pub const DEFAULT_BYTES: usize = 256 << 20;

    pub fn of(bytes: usize) -> Self {
        Self { step: bytes.div_ceil(STEPS).max(1), held: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, bytes: usize) -> BudgetAction {
        let before = self.held;
        self.held += bytes;
        if self.held < ASK_FROM * self.step {
            return BudgetAction::None;
        }
        let (before, now) = (before / self.step, self.held / self.step);
        match now {
            _ if now == before => BudgetAction::None,
            STEPS.. => BudgetAction::Fail,
            _ => {
                BudgetAction::Ask(PAUSE_PER_STEP * now.saturating_sub(before.max(SLOW_FROM)) as u32)
            }
        }
    }

    #[inline]
    pub(super) fn spend(&mut self, bytes: usize, subtask: &Subtask) -> Fallible {
        match self.add(bytes) {
            BudgetAction::None => Ok(()),
            BudgetAction::Ask(wait) => {
                subtask.request_checkpoint();
                pause(subtask, wait)
            }
            BudgetAction::Fail => Err(format!(
                "{} bytes of output wait for a checkpoint, which is the sink's `max_held`; \
                 checkpoint more often, raise `max_held`, or choose `at_least_once`",
                self.held
            )
            .into()),
        }
    }

    pub(super) fn give_back(&mut self, bytes: usize) {
        self.held -= bytes;
    }
}
