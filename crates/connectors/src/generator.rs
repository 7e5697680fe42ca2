//! A source of computed records.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::source::{
    Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId,
};
use serde::{Deserialize, Serialize};

use crate::rate::{self, Pacer};

/// A source that makes record `i` by calling a function with `i`, from 0 up.
///
/// At parallelism `p`, subtask `s` gives records `s`, `s + p`, and so on. After a restore it goes
/// on from the checkpoint, so the function should depend on `i` alone.
#[must_use = "a source does nothing until a job reads it"]
pub struct Generator<F> {
    make: Arc<F>,
    count: u64,
    rate: Option<f64>,
}

impl<T, F: Fn(u64) -> T> Generator<F> {
    /// Gives `count` records and ends.
    pub fn new(count: u64, make: F) -> Self {
        Self { make: Arc::new(make), count, rate: None }
    }

    /// Gives records until the job is stopped.
    pub fn endless(make: F) -> Self {
        Self::new(u64::MAX, make)
    }

    /// Gives this many records a second over all subtasks, evenly spaced.
    ///
    /// Time lost to a restart or to backpressure is not made up for with a burst.
    pub fn rate(mut self, per_second: f64) -> Self {
        self.rate = Some(per_second);
        self
    }
}

impl<F> fmt::Debug for Generator<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, rate, .. } = self;
        f.debug_struct("Generator").field("count", count).field("rate", rate).finish()
    }
}

impl<T: Data, F: Fn(u64) -> T + Send + Sync + 'static> Source for Generator<F> {
    type Record = T;
    type Split = Stride;
    type Seen = ();
    type Reader = GeneratorReader<F>;

    fn discover(&self, _: &mut (), found: &mut Discovery<Stride>) -> Fallible<Found> {
        let step = found.parallelism() as u64;
        (0..step).for_each(|next| found.add(Stride { next, step }));
        Ok(Found::All)
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self::Reader> {
        self.rate.map(rate::check).transpose()?;
        let generator = Self { make: Arc::clone(&self.make), ..*self };
        Ok(GeneratorReader { generator, pacers: HashMap::new() })
    }

    fn name(&self) -> &'static str {
        "generator"
    }

    fn resumes_from_commits(&self) -> bool {
        false
    }
}

/// The numbers `next`, `next + step`, and so on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stride {
    next: u64,
    step: u64,
}

pub struct GeneratorReader<F> {
    generator: Generator<F>,
    /// Each split has an equal share of the rate, so subtasks need no common clock.
    pacers: HashMap<SplitId, Pacer>,
}

impl<T: Data, F: Fn(u64) -> T + Send + Sync + 'static> SourceReader for GeneratorReader<F> {
    type Record = T;
    type Split = Stride;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut Stride,
        out: &mut SourceOutput<T>,
    ) -> Fallible<Poll> {
        let Stride { next, step } = *split;
        let left = self.generator.count.saturating_sub(next).div_ceil(step);
        let mut records = left.min(out.room() as u64) as usize;
        let mut wait = None;
        if let Some(rate) = self.generator.rate {
            let pacer = self.pacers.entry(id).or_insert_with(|| {
                Pacer::new(rate / step as f64, (next % step) as f64 / step as f64)
            });
            records = pacer.take(records, Instant::now());
            wait = pacer.wait();
        }

        let make = &*self.generator.make;
        out.extend((0..records).map(|n| make(next + n as u64 * step)));
        split.next = next.saturating_add(records as u64 * step);
        Ok(if records as u64 == left { Poll::Done } else { wait.map_or(Poll::More, Poll::Sleep) })
    }
}
