//! The interface between a chain and the operators in it.
//!
//! An operator is called on one thread, and one call at a time. It emits through [`Downstream`],
//! which runs the operators after it before it returns.
//!
//! **Operators yield.** One that can do unbounded work for a batch asks
//! [`should_yield`](Downstream::should_yield) as it goes. If so, it returns with the rest of its
//! input still in the batch. The chain keeps that, stores it in a snapshot if one comes, and gives
//! it to the operator again.

mod setup;
mod stand_ins;

use std::time::Duration;

pub use setup::Setup;
pub use stand_ins::{Discard, Silent};

use crate::source::SourceMail;
use crate::state::{Snapshot, StateCount};
use crate::{AnyBatch, Barrier, Result};

const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365);

/// An operator with input.
///
/// Calls come in this order: `start`; any number of `process`, `tick` and `flush`; `finish` if the
/// input ends; `close`. `snapshot` and `commit` come at any time between `start` and `close`.
pub trait Operator {
    /// Announces the restored watermark, before any record.
    ///
    /// It may answer with a higher watermark that some of its state had reached. It is given that
    /// as input, after any restored input and before all that is new.
    fn start(&mut self, _out: &mut dyn Downstream) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Takes records and signals out of `batch` from the front, and emits what follows from them.
    ///
    /// Unless it is [done](Flow::Done), the next call brings what it has left in the batch, and no
    /// tick comes in between.
    fn process(
        &mut self,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow>;

    /// Does a bounded amount of work that no input calls for.
    fn tick(&mut self, _out: &mut dyn Downstream) -> Result<Tick> {
        Ok(Tick::Never)
    }

    /// Hands on what is buffered for the outside world.
    fn flush(&mut self) -> Result {
        Ok(())
    }

    /// The input has ended, and all of it has been processed. It is called until it is done.
    fn finish(&mut self, _out: &mut dyn Downstream) -> Result<Flow> {
        Ok(Flow::Done)
    }

    /// Captures the state. Quick: what is large is only frozen here, and written elsewhere.
    fn snapshot(&mut self, _barrier: Barrier) -> Result<Snapshot> {
        Ok(Snapshot::default())
    }

    /// Whether a snapshot may hold records of this input that it has not processed. If not, even an
    /// overdue barrier waits for those.
    fn may_be_overtaken(&self, _input: usize) -> bool {
        true
    }

    /// Recovery would now choose this snapshot, or a later one. Ids can skip.
    fn commit(&mut self, _checkpoint: u64) -> Result {
        Ok(())
    }

    /// Goes through all its keyed state, if it has any. Only the test harness asks.
    fn count_state(&mut self) -> Result<Option<StateCount>> {
        Ok(None)
    }

    /// Releases what it owns. Called after a cancellation and another operator's failure too.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// An operator without input. It is closed by being dropped.
pub trait SourceOperator {
    /// Announces what is known before any record, such as the restored watermark.
    fn start(&mut self, out: &mut dyn Downstream) -> Result;

    /// Reads at most one batch, and never waits for input. None if the source has ended.
    fn poll(&mut self, out: &mut dyn Downstream) -> Result<Option<Tick>>;

    /// Takes mail from the host. It may come before `start`.
    fn tell(&mut self, mail: SourceMail) -> Result;

    /// Captures how far each split has been read.
    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot>;

    /// See [`Operator::commit`].
    fn commit(&mut self, checkpoint: u64) -> Result;
}

/// How far a call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Flow {
    /// All the way.
    Done,
    /// It has made progress, and has more to do at once.
    Yielded,
    /// It can go on when the [waker](crate::Host::waker) is woken.
    Blocked,
}

impl Flow {
    /// For a call that only ever stops in order to yield.
    pub fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::Yielded }
    }
}

/// When the next tick is wanted, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tick {
    /// At once.
    Now,
    /// Within this time.
    After(Duration),
    /// After more input, or when the waker is woken.
    OnWake,
    /// This operator has no use for ticks, and is spared them from now on.
    Never,
}

impl Tick {
    /// For a `deadline` in processing time, if there is one.
    pub fn at(deadline: Option<i64>, now: i64) -> Self {
        match deadline {
            Some(time) if time <= now => Self::Now,
            // A global window closes at the end of time, which is too far for some clocks.
            Some(time) => Self::After(Duration::from_millis(time.abs_diff(now)).min(LONGEST_WAIT)),
            None => Self::OnWake,
        }
    }
}

/// All that reads an operator's output: chained operators, and edges that leave the chain.
///
/// Port 0 is the main output, and port `i + 1` is [side output](Setup::side_outputs) `i`.
pub trait Downstream {
    /// Takes everything out of `batch`. It blocks under backpressure.
    ///
    /// If the operator was told to yield and cannot, as inside a user's loop, an overdue barrier
    /// ends that blocking. The chain then holds the output until the call has returned.
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result;

    /// As `emit`, for an operator that does no more work in this call. It saves a clock reading.
    fn emit_last(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        self.emit(port, batch)
    }

    /// How many records to emit at once, so that an `emit` takes some milliseconds at most.
    fn batch_size(&self, port: usize) -> usize;

    /// Whether the operator should return as soon as it can.
    fn should_yield(&mut self) -> bool;

    /// Whether the sources still wait for records that were in flight at a restore. After a
    /// rescale, those may be of other splits than the records that follow them.
    fn is_replaying(&self) -> bool {
        false
    }
}
