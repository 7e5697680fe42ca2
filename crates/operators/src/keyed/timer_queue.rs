//! Which keys to look at next, in order of time.

use std::collections::BTreeMap;

use chainring_chain::state::{Frozen, Slab};
use smallvec::SmallVec;

/// No time is asked for before this, so the lowest one is free to mean "none".
const UNSCHEDULED: i64 = i64::MIN;

/// The time in a frozen queue's slot.
pub(super) fn scheduled(time: i64) -> Option<i64> {
    Some(time).filter(|time| *time != UNSCHEDULED)
}

type Slots = SmallVec<[u32; 4]>;

#[derive(Default)]
struct SlotsDue {
    time: i64,
    slots: Slots,
    next: usize,
}

/// Wakes each key no later than its state asks.
///
/// The timers and windows themselves are in the keys' state, so this is built again as keys are
/// loaded. A key has one live entry. Postponing a timer leaves that entry alone, and the
/// key is woken in vain once, which is far cheaper than moving it for every record.
#[derive(Default)]
pub(super) struct TimerQueue {
    slots_by_time: BTreeMap<i64, Slots>,
    /// For each slot, the time of its live entry. Its other entries are stale.
    scheduled: Slab<i64>,
    entries: usize,
    /// The entries of one time that are being taken out. They come before all others.
    due: SlotsDue,
}

impl TimerQueue {
    /// Makes sure that `slot` is woken at or before `time`.
    pub fn schedule(&mut self, slot: u32, time: i64) {
        let time = time.max(UNSCHEDULED + 1);
        if self.time_of(slot).is_none_or(|scheduled| time < scheduled) {
            self.scheduled.grow(slot as usize + 1, UNSCHEDULED);
            *self.scheduled.get_mut(slot) = time;
            self.slots_by_time.entry(time).or_default().push(slot);
            self.entries += 1;
            if self.entries > 2 * self.scheduled.len() + 1024 {
                self.drop_stale_entries();
            }
        }
    }

    pub fn cancel(&mut self, slot: u32) {
        if self.time_of(slot).is_some() {
            *self.scheduled.get_mut(slot) = UNSCHEDULED;
        }
    }

    /// When `slot` is to be woken.
    #[inline]
    pub fn time_of(&self, slot: u32) -> Option<i64> {
        self.scheduled.try_get(slot).copied().and_then(scheduled)
    }

    /// Forgets the slots from this one on, which are not scheduled.
    pub fn truncate(&mut self, slots: usize) {
        self.scheduled.truncate(slots);
    }

    /// By slot, for [`scheduled`].
    pub fn freeze(&mut self) -> Frozen<i64> {
        self.scheduled.freeze()
    }

    /// About its memory with so many `keys`. Stale entries are dropped in time, and do not count.
    pub fn bytes(&self, keys: usize) -> usize {
        let of_keys = self.scheduled.len().min(keys);
        16 * of_keys + 64 * self.slots_by_time.len().min(of_keys)
    }

    pub fn earliest(&self) -> Option<i64> {
        let due = (self.due.next < self.due.slots.len()).then_some(self.due.time);
        due.or_else(|| self.slots_by_time.first_key_value().map(|(time, _)| *time))
    }

    /// Takes out the next live entry if it is due by `now`. Its slot is then no longer scheduled.
    #[inline]
    pub fn pop_due(&mut self, now: i64) -> Option<(u32, i64)> {
        loop {
            let Some(&slot) = self.due.slots.get(self.due.next) else {
                self.due = SlotsDue::default();
                let earliest = self.slots_by_time.first_entry().filter(|it| *it.key() <= now)?;
                (self.due.time, self.due.slots) = earliest.remove_entry();
                self.entries -= self.due.slots.len();
                continue;
            };
            if self.due.time > now {
                return None;
            }
            self.due.next += 1;
            if self.time_of(slot) == Some(self.due.time) {
                self.cancel(slot);
                return Some((slot, self.due.time));
            }
        }
    }

    /// The slots of the next entries, of which some may be stale.
    #[inline]
    pub fn upcoming(&self) -> impl Iterator<Item = u32> {
        self.due.slots[self.due.next..].iter().chain(self.slots_by_time.values().flatten()).copied()
    }

    /// The slot that comes so many entries later, if it has the same time.
    #[inline]
    pub fn peek(&self, ahead: usize) -> Option<u32> {
        self.due.slots.get(self.due.next + ahead).copied()
    }

    fn drop_stale_entries(&mut self) {
        self.slots_by_time.retain(|time, slots| {
            slots.retain(|slot| self.scheduled.try_get(*slot) == Some(time));
            slots.sort_unstable();
            slots.dedup();
            !slots.is_empty()
        });
        self.entries = self.slots_by_time.values().map(Slots::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancelled_entries_do_not_pile_up() {
        let mut queue = TimerQueue::default();
        queue.schedule(1, 7);
        for time in 100..100_000 {
            queue.schedule(0, time / 2);
            queue.cancel(0);
        }
        assert!(queue.entries < 2000);
        assert_eq!([6, 7, 7].map(|now| queue.pop_due(now)), [None, Some((1, 7)), None]);
    }
}
