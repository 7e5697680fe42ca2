//! Carries the watermark of a source through a restore when the splits that made it have ended.

use chainring_chain::{Fallible, NO_TIME, Setup};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reached {
    by_subtask: i64,
    /// A rescale keeps the state of one subtask only, so each also stores this.
    by_source: i64,
}

impl Reached {
    pub fn new(by_subtask: i64, by_siblings: Option<i64>) -> Self {
        Self { by_subtask, by_source: by_subtask.max(by_siblings.unwrap_or(NO_TIME)) }
    }

    /// The watermark that this subtask has while it has no split.
    pub fn restore(setup: &Setup) -> Fallible<i64> {
        Ok(match setup.restored.broadcast::<Self>()? {
            Some(reached) if !setup.restored.is_rescaled() => reached.by_subtask,
            Some(reached) if setup.subtask.index == 0 => reached.by_source,
            _ => NO_TIME,
        })
    }
}
