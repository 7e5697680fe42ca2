//! An input whose records are in order, within a bound, and arrive over time.

use std::time::Duration;

use fastrand::Rng;

use super::job::{Record, mix};
use super::world::{Point, world};
use crate::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::time::millis;
use crate::{Fallible, Subtask};

/// No record is further behind an earlier one of its split.
pub const DISORDER: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Log {
    id: u64,
    pub splits: u64,
    records_per_split: u64,
    /// Whether its splits appear one after another, as files do. Otherwise they are partitions.
    is_rotated: bool,
    is_endless: bool,
    /// Between two records of a split.
    gap: Duration,
}

impl Log {
    pub fn new(id: u64, is_endless: bool, random: &mut Rng) -> Self {
        let is_rotated = random.u8(..5) < 2;
        let (splits, records) = if is_rotated { (10, 25) } else { (4, 50) };
        Self {
            id,
            splits: random.u64(1..=splits),
            records_per_split: random.u64(5..records),
            is_rotated,
            is_endless,
            gap: millis(random.choice([0, 10, 100]).unwrap()),
        }
    }

    pub fn records(&self) -> u64 {
        self.splits * self.records_per_split
    }

    /// The same records as a bounded input, if it has all its splits from the start.
    pub fn archive(self) -> Option<Self> {
        (!self.is_rotated).then_some(Self { is_endless: false, ..self })
    }

    /// Every event time ends in 9, also after a window. So none is exactly a session's gap after
    /// another, which would join that session or not depending on when the watermark comes.
    fn record(&self, split: u64, index: u64) -> Record {
        let (key, start) = (self.id * 10 + split, split * (self.records_per_split + 10));
        let value = mix(key, index);
        let tens = index + value % 5 + if self.is_rotated { start } else { 0 };
        Record { key, value, time: 10 * tens as i64 + 9 }
    }
}

impl Source for Log {
    type Record = Record;
    /// Its number, and the index of its next record.
    type Split = (u64, u64);
    type Seen = u64;
    type Reader = Self;

    fn discover(&self, seen: &mut u64, found: &mut Discovery<(u64, u64)>) -> Fallible<Found> {
        world().may_fail(Point::DISCOVER)?;
        let known = if self.is_rotated { self.splits.min(*seen + 1) } else { self.splits };
        (std::mem::replace(seen, known)..known).for_each(|split| found.add((split, 0)));
        let is_all = known == self.splits && !self.is_endless;
        Ok(if is_all { Found::All } else { Found::SoFar(millis(world().below(1_000))) })
    }

    fn resumes_from_commits(&self) -> bool {
        !self.is_rotated
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self> {
        Ok(world().may_fail(Point::OPEN).map(|()| *self)?)
    }
}

impl SourceReader for Log {
    type Record = Record;
    type Split = (u64, u64);

    fn poll(
        &mut self,
        _: SplitId,
        (split, next): &mut (u64, u64),
        out: &mut SourceOutput<Record>,
    ) -> Fallible<Poll> {
        let now = world().now();
        while *next < self.records_per_split {
            let arrives = self.gap * *next as u32;
            if arrives > now {
                return Ok(Poll::Sleep(arrives - now));
            } else if out.room() == 0 {
                return Ok(Poll::More);
            }
            out.emit(self.record(*split, *next));
            *next += 1;
        }
        Ok(if self.is_endless && !self.is_rotated { Poll::Pending } else { Poll::Done })
    }
}
