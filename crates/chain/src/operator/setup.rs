//! What an operator is built from.

use std::cell::Cell;
use std::rc::Rc;

use chainring_plan::{OnError, keys, printable};

use crate::notice::{self, Time};
use crate::state::Restored;
use crate::time::{AlignmentHandle, Lineage, horizon};
use crate::{BoxBatch, END_OF_TIME, Fallible, Host, NO_TIME, Origin, Pace, Subtask};

/// What an operator is built from.
pub struct Setup {
    /// Which copy it is.
    pub subtask: Subtask,
    /// Its share of the stored state.
    pub restored: Restored,
    /// The name of each side output that something reads, with an empty batch of its type.
    pub side_outputs: Vec<(&'static str, BoxBatch)>,
    /// What becomes of records that it rejects.
    pub on_error: OnError,
    /// The clocks and the waker.
    pub host: Rc<dyn Host>,
    /// How batches are sized before anything has been measured.
    pub pace: Pace,
    /// Where a source compares its progress with others.
    pub alignment: Option<AlignmentHandle>,
    /// The watermark made in mid-chain, by which a source without event time is aligned.
    pub chain_watermark: Rc<Cell<i64>>,
    /// What the watermarks that it makes are marked with.
    pub origin: Origin,
    /// Where its records and watermarks come from. Empty for an operator without state.
    pub lineage: Lineage,
    /// Whether the user has asked for the restored watermarks to be dropped.
    pub(crate) resets_watermarks: bool,
    /// Whether it is opened only to see that its state loads. It must then have no effect, so
    /// nothing of the user's that reads or writes is opened.
    pub is_rehearsal: bool,
}

impl Setup {
    /// Whether this copy gets the records that the copy which stored its state would have got.
    /// That copy must have stored its `lineage.routing` as broadcast state.
    ///
    /// Only then does a watermark hold that was made from, or travelled with, that copy's records.
    /// Splits and key groups need no such test, as their watermarks move with them.
    pub fn is_routed_as_before(&self) -> Fallible<bool> {
        let restored = &self.restored;
        Ok(!restored.is_rescaled() && restored.broadcast::<String>()? == self.lineage.routing)
    }

    /// Restored watermarks above this are dropped: no record could make one now, as it is in the
    /// future, or the user has said to drop all.
    pub(crate) fn watermark_limit(&self) -> i64 {
        match self.lineage.max_ahead {
            _ if self.resets_watermarks => NO_TIME,
            Some(max_ahead) => horizon(&*self.host, max_ahead),
            None => END_OF_TIME,
        }
    }

    /// Sets restored watermarks that must be dropped to [`NO_TIME`], and warns of that.
    pub fn reset_spoilt_watermarks<'a>(&self, restored: impl Iterator<Item = &'a mut i64>) {
        let limit = self.watermark_limit();
        let spoilt = restored.filter(|time| **time > limit);
        let reset = spoilt.map(|time| std::mem::replace(time, NO_TIME));
        // An input that has ended says so again by itself.
        let Some(time) = reset.filter(|time| *time != END_OF_TIME).max() else { return };
        let (operator, subtask) = (printable(&self.subtask.operator), self.subtask.index);
        let why = match self.resets_watermarks {
            true => format!("as {} says; remove that setting now", keys::RESET_WATERMARKS.name),
            false => "as it is in the future and would make all records late".to_owned(),
        };
        notice::warn(format_args!(
            "the restored watermark of `{operator}` (subtask {subtask}), {}, is reset, {why}",
            Time(time)
        ));
    }
}
