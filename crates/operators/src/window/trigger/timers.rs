//! The timers of windows.
//!
//! Each window has its own, and its key has an index of the earliest of each. So the next is found
//! without a pass over all the key's windows.

use std::ops::Range;

use chainring_chain::state::paged::OrderedMap;
use serde::{Deserialize, Serialize};

use crate::keyed::{CLOCKS, Clock, Timer, Times};

/// A timer's time, and its window's end and start.
type Position = (i64, i64, i64);

/// The timers of one window. Most windows have none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct WindowTimers(Option<Box<ByClock>>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct ByClock {
    times: [Times; 2],
    /// What the index has of them.
    indexed: [Option<Position>; 2],
}

impl WindowTimers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn len(&self) -> usize {
        self.0.iter().flat_map(|timers| &timers.times).map(Times::len).sum()
    }

    pub fn earliest(&self, clock: Clock) -> Option<i64> {
        self.0.as_ref()?.times[clock as usize].earliest()
    }

    pub fn set(&mut self, timer: Timer) {
        self.0.get_or_insert_default().times[timer.clock() as usize].insert(timer.time());
    }

    pub fn delete(&mut self, timer: Timer) {
        if let Some(timers) = &mut self.0 {
            timers.times[timer.clock() as usize].remove(timer.time());
        }
    }

    /// Takes in those of another window, which is no longer in the index.
    pub fn absorb(&mut self, mut other: Self) {
        for clock in CLOCKS {
            while let Some(timer) = other.earliest(clock).map(|time| Timer::on(clock, time)) {
                other.delete(timer);
                self.set(timer);
            }
        }
    }
}

/// By clock, the windows of one key in order of their earliest timers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TimerIndex(Option<Box<[OrderedMap<Position, ()>; 2]>>);

impl TimerIndex {
    /// The earliest timer, with its window.
    pub fn first(&self, clock: Clock) -> Option<(i64, Range<i64>)> {
        let (time, end, start) = *self.0.as_ref()?[clock as usize].first_key()?;
        Some((time, start..end))
    }

    /// Follows a change to a window or its timers, and says whether there was any.
    #[inline]
    pub fn update(&mut self, timers: &mut WindowTimers, window: Range<i64>) -> bool {
        let Some(ByClock { times, indexed }) = timers.0.as_deref_mut() else { return false };
        let wanted = times.each_ref().map(|it| Some((it.earliest()?, window.end, window.start)));
        let has_changed = wanted != *indexed;
        if has_changed {
            self.replace(std::mem::replace(indexed, wanted), wanted);
        }
        timers.0.take_if(|_| wanted == [None; 2]);
        has_changed
    }

    /// Forgets a window.
    pub fn remove(&mut self, timers: &WindowTimers) {
        timers.0.iter().for_each(|timers| self.replace(timers.indexed, [None; 2]));
    }

    fn replace(&mut self, old: [Option<Position>; 2], new: [Option<Position>; 2]) {
        let by_clock = self.0.get_or_insert_default();
        for (index, (old, new)) in by_clock.iter_mut().zip(old.into_iter().zip(new)) {
            old.inspect(|old| _ = index.remove(old));
            new.inspect(|new| index.insert(*new, ()));
        }
        self.0.take_if(|by_clock| by_clock.iter().all(OrderedMap::is_empty));
    }
}
