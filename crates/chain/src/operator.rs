//! The one interface between a chain and the operators in it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use chainring_codec::SubtaskState;

use crate::halt::Result;
use crate::ports::Sides;
use crate::source::SourceMail;
use crate::state::Snapshot;
use crate::time::{Lineage, Origin, Seat};
use crate::{AnyBatch, Fallible, Host, Pace, Subtask};

/// One copy of an operator. It is restored and opened by its [`Factory`](crate::Factory).
///
/// Calls come in this order: `start`; any number of `process`, `tick` and `flush`; `finish` if the
/// input ends; `close`. `snapshot` and `commit` come at any time between `start` and `close`.
pub trait Operator {
    /// Announces the restored watermark, before any record.
    fn start(&mut self, _out: &mut dyn Downstream) -> Result {
        Ok(())
    }

    /// Takes everything out of `batch`, and emits all that follows from it before returning.
    fn process(
        &mut self,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result;

    /// Does a bounded amount of work that no input calls for. It never waits for input.
    fn tick(&mut self, _out: &mut dyn Downstream) -> Result<Tick> {
        Ok(Tick::Never)
    }

    /// Hands on what is buffered for the outside world.
    fn flush(&mut self) -> Result {
        Ok(())
    }

    /// The input has ended, and its last watermark has been processed.
    fn finish(&mut self, _out: &mut dyn Downstream) -> Result {
        Ok(())
    }

    /// Captures the state. Quick: what is large is only frozen here, and written elsewhere.
    fn snapshot(&mut self, _barrier: Barrier) -> Result<Snapshot> {
        Ok(Snapshot::default())
    }

    /// Recovery would now choose this snapshot, or a later one. Ids can skip.
    fn commit(&mut self, _checkpoint: u64) -> Result {
        Ok(())
    }

    /// Gives a source its mail. It emits nothing before its next tick.
    fn tell(&mut self, _mail: SourceMail) -> Result {
        Ok(())
    }

    /// Makes a source end as if its input had.
    fn drain(&mut self) {}

    /// Releases what it owns. Called after a cancellation and another operator's failure too.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// When the next tick is wanted, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tick {
    /// Not at all: the source has ended.
    Ended,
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
    pub(crate) fn at(deadline: Option<i64>, now: i64) -> Self {
        match deadline {
            Some(time) if time <= now => Self::Now,
            Some(time) => Self::After(Duration::from_millis(time.abs_diff(now))),
            None => Self::OnWake,
        }
    }
}

/// The occasion of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// Rises with each snapshot of a job.
    pub id: u64,
    /// Whether the job stops here.
    pub last: bool,
}

/// All that reads an operator's output: chained operators, and edges that leave the chain.
pub trait Downstream {
    /// Takes everything out of `batch`. Port 0 is the main output. It may block.
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result;

    /// Pushes out what is buffered further down, before this operator blocks.
    fn flush(&mut self) -> Result;

    /// The time that other subtasks need for all that the chain has sent them so far.
    fn handed_on(&self) -> Duration;
}

/// What an operator is built from.
pub struct Setup {
    /// Which copy it is.
    pub subtask: Subtask,
    pub(crate) state: Option<SubtaskState>,
    pub(crate) key_groups: u32,
    pub(crate) sides: Sides,
    pub(crate) host: Rc<dyn Host>,
    pub(crate) pace: Pace,
    pub(crate) seat: Option<Seat>,
    /// The watermark made in mid-chain, by which a source without event time is aligned.
    pub(crate) chain_watermark: Rc<Cell<i64>>,
    pub(crate) origin: Origin,
    pub(crate) lineage: Lineage,
    /// Whether the user has asked for the restored watermarks to be dropped.
    pub(crate) resets_watermarks: bool,
}

impl Setup {
    /// Whether the restored state was stored at another parallelism.
    pub(crate) fn is_rescaled(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.rescaled)
    }

    /// Decodes this copy's share of the restored list state.
    pub(crate) fn items<I: crate::Data>(&self) -> Fallible<Vec<I>> {
        let Some(state) = &self.state else { return Ok(Vec::new()) };
        match &state.originals.items[..] {
            [] => self.load(state.items.iter().map(Vec::as_slice)),
            originals => Ok(originals.iter().map(|it| it.get::<I>().clone()).collect()),
        }
    }

    /// Decodes the restored state that is the same in all copies.
    pub(crate) fn broadcast<B: crate::Data>(&self) -> Fallible<Option<B>> {
        let Some(state) = &self.state else { return Ok(None) };
        match &state.originals.broadcast {
            None => Ok(self.load(state.broadcast.as_deref())?.pop()),
            Some(original) => Ok(Some(original.get::<B>().clone())),
        }
    }

    fn load<'a, T: crate::Data>(
        &self,
        stored: impl IntoIterator<Item = &'a [u8]>,
    ) -> Fallible<Vec<T>> {
        let droppable = self.state.as_ref().map_or(&[][..], |state| &state.droppable_fields);
        crate::state::load_all(stored, &self.subtask.operator, droppable)
    }
}
