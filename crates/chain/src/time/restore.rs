//! Which watermarks survive a restore.

use chainring_plan::{keys, printable};

use super::horizon;
use crate::notice::{self, Time};
use crate::{END_OF_TIME, Fallible, NO_TIME, Setup};

impl Setup {
    /// Whether this copy gets the records that the copy which stored its state would have got.
    ///
    /// That copy must have stored its `lineage.routing` as broadcast state.
    ///
    /// Only then does a watermark hold that was made from, or travelled with, that copy's records.
    /// Splits and key groups need no such test, as their watermarks move with them.
    pub(crate) fn is_routed_as_before(&self) -> Fallible<bool> {
        Ok(!self.is_rescaled() && self.broadcast::<String>()? == self.lineage.routing)
    }

    /// Takes back restored watermarks: those that no record could make now because they are in the
    /// future, and all if the user says so.
    pub(crate) fn reset_spoilt_watermarks<'a>(&self, restored: impl Iterator<Item = &'a mut i64>) {
        let limit = match self.lineage.max_ahead {
            _ if self.resets_watermarks => NO_TIME,
            Some(max_ahead) => horizon(&*self.host, max_ahead),
            None => END_OF_TIME,
        };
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
