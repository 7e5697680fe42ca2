//! A source that replays, and whose progress does not depend on the speed of the machine.

use chainring::prelude::*;
use chainring::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};

const SPLITS: u64 = 4;

/// The numbers from 0 up. A split is the next number of its stride.
#[derive(Clone, Copy)]
pub struct Numbers {
    end: u64,
    /// Numbers from here on have not arrived yet.
    arrived: u64,
    per_checkpoint: u64,
    may_end: fn() -> bool,
}

impl Numbers {
    pub fn below(end: u64) -> Self {
        Self { end, arrived: end, per_checkpoint: 0, may_end: || true }
    }

    /// Gives the numbers below `arrived`, and waits for ever.
    pub fn pausing_at(arrived: u64) -> Self {
        Self { arrived, ..Self::below(u64::MAX) }
    }

    /// Gives about `step` more after each complete checkpoint.
    pub fn per_checkpoint(self, step: u64) -> Self {
        Self { arrived: step, per_checkpoint: step, ..self }
    }

    /// Goes on past its end until this holds.
    pub fn and_until(self, may_end: fn() -> bool) -> Self {
        Self { may_end, ..self }
    }
}

impl Source for Numbers {
    type Record = u64;
    type Split = u64;
    type Seen = ();
    type Reader = Self;

    fn discover(&self, _: &mut (), found: &mut Discovery<u64>) -> Fallible<Found> {
        (0..SPLITS).for_each(|first| found.add(first));
        Ok(Found::All)
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self> {
        Ok(*self)
    }

    fn name(&self) -> &'static str {
        "numbers"
    }
}

impl SourceReader for Numbers {
    type Record = u64;
    type Split = u64;

    fn poll(&mut self, _: SplitId, next: &mut u64, out: &mut SourceOutput<u64>) -> Fallible<Poll> {
        if *next >= self.end && (self.may_end)() {
            return Ok(Poll::Done);
        }
        if *next >= self.arrived {
            return Ok(Poll::Sleep(millis(2)));
        }
        out.emit(*next);
        *next += SPLITS;
        Ok(Poll::More)
    }

    fn committed(&mut self, splits: &[u64]) -> Fallible {
        if let Some(slowest) = splits.iter().min() {
            self.arrived = self.arrived.max(slowest + self.per_checkpoint);
        }
        Ok(())
    }
}
