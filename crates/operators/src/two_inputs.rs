//! Lets an operator with one input take two.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, Either, Fallible, Flow, Operator, Result, Setup,
    Tick,
};
use chainring_codec::RoundTrips;

/// Makes the one input of an operator out of two. The chain has merged their watermarks already.
pub trait Adapter {
    /// As [`Operator::process`].
    fn process(
        &mut self,
        inner: &mut dyn Operator,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow>;

    /// Adds its own state to that of the operator.
    fn add_state(&mut self, snapshot: Snapshot, _barrier: Barrier) -> Snapshot {
        snapshot
    }
}

/// An operator behind an adapter.
pub struct TwoInputs<A> {
    /// Takes the two inputs.
    pub adapter: A,
    /// Gets every other call as it is.
    pub inner: Box<dyn Operator>,
}

#[deny(clippy::missing_trait_methods)]
impl<A: Adapter> Operator for TwoInputs<A> {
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

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.inner.commit(checkpoint)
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
        inner: &mut dyn Operator,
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

/// Broadcast state, as the function that reads it holds it.
pub type BroadcastState<B> = Rc<RefCell<B>>;

type Update<B, R> = dyn Fn(&mut B, R) + Send + Sync;

/// Gives records `T` to the operator, and folds records `R` into the state `B` that it reads.
pub struct Broadcast<T, R, B> {
    /// The same in every subtask.
    pub state: BroadcastState<B>,
    update: Arc<Update<B, R>>,
    checks: RoundTrips,
    signal: Batch<T>,
}

impl<T, R, B: Data + Default> Broadcast<T, R, B> {
    /// Restores the state.
    pub fn open(setup: &Setup, update: Arc<Update<B, R>>) -> Fallible<Self> {
        let state = Rc::new(RefCell::new(setup.restored.broadcast()?.unwrap_or_default()));
        Ok(Self { state, update, checks: RoundTrips::default(), signal: Batch::default() })
    }
}

impl<T: Data, R: Data, B: Data> Adapter for Broadcast<T, R, B> {
    fn process(
        &mut self,
        inner: &mut dyn Operator,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        if input == 0 {
            return inner.process(0, batch, out);
        }
        batch.typed::<R>().consume_runs(
            self,
            |this, records, times| {
                let state = &mut *this.state.borrow_mut();
                times.iter().for_each(|_| (this.update)(state, records.take()));
                Ok(ControlFlow::Continue(()))
            },
            |this, signal| -> Result<_> {
                this.signal.signal(signal);
                let flow = inner.process(0, &mut this.signal, out)?;
                this.signal.clear();
                Ok(if flow == Flow::Done {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            },
        )?;
        Ok(Flow::done_if(batch.is_empty()))
    }

    fn add_state(&mut self, snapshot: Snapshot, barrier: Barrier) -> Snapshot {
        snapshot.with_broadcast(&*self.state.borrow(), barrier, &mut self.checks)
    }
}
