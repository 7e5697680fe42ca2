//! Which stored keys to load next, in order of time.
//!
//! Each segment lists the wakes of its own rows. So the index has no tombstones, and shrinks with
//! its rows. A wake may be stale, as a newer row may hide its own, so the reader looks at the key's
//! newest row. Nothing records what has been read: a new or restored segment starts at its first.

use std::vec;

use crate::{Clock, Result, Slice};

/// How far the wakes of one slice have been read, on one clock.
pub(crate) struct WakeCursor {
    /// No later than the next wake. None after the last.
    pub time: Option<i64>,
    ahead: vec::IntoIter<(i64, u64)>,
    next_sheet: usize,
}

impl WakeCursor {
    pub fn new(slice: &Slice, clock: Clock) -> Self {
        Self { time: slice.segment.first_wake(clock), ahead: Vec::new().into_iter(), next_sheet: 0 }
    }

    /// Takes the next wake. None if it is another subtask's.
    pub fn pop(&mut self, slice: &Slice, clock: Clock) -> Result<Option<(i64, u64)>> {
        self.fill(slice, clock)?;
        let wake = self.ahead.next();
        self.fill(slice, clock)?;
        self.time = self.ahead.as_slice().first().map(|(time, _)| *time);
        Ok(wake.filter(|(_, position)| slice.positions.contains(position)))
    }

    fn fill(&mut self, slice: &Slice, clock: Clock) -> Result {
        if self.ahead.len() == 0 {
            self.ahead = slice.segment.wakes(clock, self.next_sheet)?.into_iter();
            self.next_sheet += 1;
        }
        Ok(())
    }
}
