//! Lets an operator with one input take two.

use chainring_chain::state::{Snapshot, StateCount};
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, Either, Flow, Operator, Result, Tick,
};

/// Makes the one input of an operator out of two. The chain has merged their watermarks already.
pub trait Adapter<O: ?Sized = dyn Operator> {
    /// As [`Operator::process`].
    fn process(
        &mut self,
        inner: &mut O,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow>;

    /// As [`Operator::may_be_overtaken`].
    fn may_be_overtaken(&self, _input: usize) -> bool {
        true
    }

    /// Adds its own state to that of the operator.
    fn add_state(&mut self, snapshot: Snapshot, _barrier: Barrier) -> Snapshot {
        snapshot
    }
}

/// An operator behind an adapter.
pub struct TwoInputs<A, O: ?Sized = dyn Operator> {
    /// Takes the two inputs.
    pub adapter: A,
    /// Gets every other call as it is.
    pub inner: Box<O>,
}

#[deny(clippy::missing_trait_methods)]
impl<A: Adapter<O>, O: Operator + ?Sized> Operator for TwoInputs<A, O> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        self.inner.start(out)
    }

    fn process(
        &mut self,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        self.adapter.process(&mut *self.inner, input, batch, out)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        self.inner.tick(out)
    }

    fn flush(&mut self) -> Result {
        self.inner.flush()
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        self.inner.finish(out)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        Ok(self.adapter.add_state(self.inner.snapshot(barrier)?, barrier))
    }

    fn may_be_overtaken(&self, input: usize) -> bool {
        self.adapter.may_be_overtaken(input)
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.inner.commit(checkpoint)
    }

    fn count_state(&mut self) -> Result<Option<StateCount>> {
        self.inner.count_state()
    }

    fn close(&mut self) -> Result {
        self.inner.close()
    }
}

/// Tags each record with its input, for an operator on [`Either`].
pub struct Tagging<A, B>(Batch<Either<A, B>>);

impl<A, B> Default for Tagging<A, B> {
    fn default() -> Self {
        Self(Batch::default())
    }
}

impl<A: Data, B: Data> Adapter for Tagging<A, B> {
    fn process(
        &mut self,
        inner: &mut (dyn Operator + 'static),
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let Self(tagged) = self;
        match input {
            0 => batch.typed().map_into(tagged, Either::Left),
            _ => batch.typed().map_into(tagged, Either::Right),
        }
        let flow = inner.process(0, tagged, out)?;
        // What is left goes back as it came.
        tagged.records.drain(..).for_each(|record| match record {
            Either::Left(left) => batch.typed().records.push(left),
            Either::Right(right) => batch.typed().records.push(right),
        });
        std::mem::swap(&mut tagged.times, batch.times());
        std::mem::swap(&mut tagged.signals, batch.signals());
        Ok(flow)
    }
}
