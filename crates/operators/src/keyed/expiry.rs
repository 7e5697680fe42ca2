//! The time-to-live of a key's whole state.

use std::time::Duration;

use chainring_chain::state::Slab;
use chainring_chain::{NO_TIME, millis_of};

use super::Clock;
use super::timer_queue::TimerQueue;

/// Event times are stored less this, and so apart from all processing times. A job that changes its
/// time-to-live's clock then cannot take one for the other.
const EVENT_BIAS: i64 = 1 << 62;

/// How long state lasts after it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeToLive {
    /// In milliseconds.
    pub length: i64,
    /// What measures that.
    pub clock: Clock,
}

impl TimeToLive {
    /// So long on this clock.
    pub fn new(length: Duration, clock: Clock) -> Self {
        Self { length: millis_of(length), clock }
    }
}

/// When each key in memory had its latest record.
///
/// A restored key has no *age* if it was stored under another clock, or without a time-to-live. It
/// is then due at once, and counts as written when it is woken.
pub(super) struct Expiry {
    pub time_to_live: TimeToLive,
    /// As it is stored.
    pub written: Slab<i64>,
    pub queue: TimerQueue,
}

impl Expiry {
    pub fn after(time_to_live: TimeToLive) -> Self {
        Self { time_to_live, written: Slab::default(), queue: TimerQueue::default() }
    }

    pub fn clock(&self) -> Clock {
        self.time_to_live.clock
    }

    #[inline]
    fn written_at(&self, slot: u32) -> Option<i64> {
        let stored = *self.written.get(slot);
        match (self.clock(), stored < -EVENT_BIAS / 2) {
            (Clock::Processing, false) => Some(stored),
            (Clock::Event, true) if stored != NO_TIME => Some(stored + EVENT_BIAS),
            _ => None,
        }
    }

    #[inline]
    fn deadline(&self, slot: u32) -> Option<i64> {
        self.written_at(slot).map(|written| written.saturating_add(self.time_to_live.length))
    }

    #[inline]
    pub fn has_expired(&self, slot: u32, time: i64) -> bool {
        self.deadline(slot).is_some_and(|deadline| deadline <= time)
    }

    /// Notes a record. One that is out of order does not shorten the life of a key that `has_state`.
    #[inline]
    pub fn touch(&mut self, slot: u32, time: i64, has_state: bool) {
        *self.written.get_mut(slot) = match self.clock() {
            Clock::Processing => time,
            Clock::Event => {
                let latest = self.written_at(slot).filter(|_| has_state).unwrap_or(time).max(time);
                latest.clamp(-EVENT_BIAS / 2, EVENT_BIAS / 2 - 1) - EVENT_BIAS
            }
        };
        self.schedule(slot);
    }

    pub fn restore(&mut self, slot: u32, stored: i64) {
        *self.written.get_mut(slot) = stored;
        self.schedule(slot);
    }

    #[inline]
    pub fn schedule(&mut self, slot: u32) {
        self.queue.schedule(slot, self.deadline(slot).unwrap_or(NO_TIME));
    }

    /// Looks at a key that was due by `until`, when the clock shows `now`. Says whether it expires,
    /// and whether it has got an age.
    pub fn check(&mut self, slot: u32, until: i64, now: i64) -> (bool, bool) {
        let (has_expired, is_ageless) =
            (self.has_expired(slot, until), self.written_at(slot).is_none());
        if is_ageless {
            self.touch(slot, now, false);
        } else if !has_expired {
            self.schedule(slot);
        }
        (has_expired, is_ageless)
    }
}
