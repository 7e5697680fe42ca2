//! Ends event-time timers that set each other for ever.
//!
//! At the end of the input every timer is due, so a heartbeat never stops. Nothing tells it from a
//! chain of timers that will end, such as three reminders, except its length.

use chainring_chain::{Data, END_OF_TIME, Fallible, Key, NO_TIME, Permanent};

use super::Scope;
use crate::time::MAX_AHEAD;

/// How many suspect timers may follow each other with no record in between: in all, and for each key.
const ALLOWED: (u64, u64) = (1_000_000, 500);

pub(crate) struct RunawayTimers {
    latest_record: i64,
    suspects: u64,
    most_keys: u64,
}

impl Default for RunawayTimers {
    fn default() -> Self {
        Self { latest_record: NO_TIME, suspects: 0, most_keys: 0 }
    }
}

impl RunawayTimers {
    #[inline]
    pub fn note_record(&mut self, time: i64, now: i64) {
        // A record from the future is no reason for timers to run up to it.
        if time <= now.saturating_add(MAX_AHEAD) {
            self.latest_record = self.latest_record.max(time);
        }
        self.suspects = 0;
    }

    /// The timer of the time `fired` has set another, and its key's next is now at `next`.
    pub fn note_rearming<K: Key, U: Data>(
        &mut self,
        fired: i64,
        next: i64,
        scope: &Scope<'_, K, U>,
    ) -> Fallible {
        let advice = if next <= fired {
            "a timer should set only later ones"
        } else if scope.watermark() == END_OF_TIME && next > self.latest_record {
            "the input has ended, so set no timer once `context.watermark()` is `Some(i64::MAX)`"
        } else {
            return Ok(());
        };
        self.suspects += 1;
        self.most_keys = self.most_keys.max(scope.key_count);
        let allowed = ALLOWED.0 + ALLOWED.1 * self.most_keys;
        if self.suspects <= allowed {
            return Ok(());
        }
        let why =
            format!("its event-time timers keep setting new ones, {allowed} so far; {advice}");
        Err(Permanent::new(why).into())
    }
}
