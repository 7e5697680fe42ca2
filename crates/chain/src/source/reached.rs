//! Carries the watermark of a source through a restore when the splits that made it have ended.

use serde::{Deserialize, Serialize};

use crate::{Fallible, NO_TIME, Setup};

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
        Ok(match setup.broadcast::<Self>()? {
            Some(reached) if !setup.is_rescaled() => reached.by_subtask,
            Some(reached) if setup.subtask.index == 0 => reached.by_source,
            _ => NO_TIME,
        })
    }
}
