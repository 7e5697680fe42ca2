//! Adds a second input whose records update state that is the same in every subtask.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use chainring_codec::RoundTrips;

use crate::halt::Result;
use crate::state::Snapshot;
use crate::{AnyBatch, Barrier, Batch, Data, Downstream, Element, Fallible, Operator, Setup, Tick};

/// Broadcast state, as the function that reads it holds it.
pub type Shares<B> = Rc<RefCell<B>>;

type Update<B, R> = dyn Fn(&mut B, R) + Send + Sync;

/// Gives records `T` to an inner operator, and folds records `R` into the state `B` that it reads.
pub struct Broadcast<T, R, B> {
    inner: Box<dyn Operator>,
    update: Arc<Update<B, R>>,
    state: Shares<B>,
    checks: RoundTrips,
    signals: Batch<T>,
}

impl<T, R, B: Data + Default> Broadcast<T, R, B> {
    /// Restores the state, and opens the inner operator with it.
    pub fn open(
        setup: Setup,
        update: Arc<Update<B, R>>,
        open_inner: impl FnOnce(Setup, Shares<B>) -> Fallible<Box<dyn Operator>>,
    ) -> Fallible<Self> {
        let state = Rc::new(RefCell::new(setup.broadcast()?.unwrap_or_default()));
        let inner = open_inner(setup, state.clone())?;
        Ok(Self { inner, update, state, checks: RoundTrips::default(), signals: Batch::default() })
    }
}

impl<T: Data, R: Data, B: Data> Operator for Broadcast<T, R, B> {
    fn process(
        &mut self,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result {
        if input == 0 {
            return self.inner.process(0, batch, out);
        }
        for element in batch.typed::<R>().drain() {
            match element {
                Element::Record(record, _) => (self.update)(&mut self.state.borrow_mut(), record),
                Element::Signal(signal) => {
                    self.signals.signal(signal);
                    self.inner.process(0, &mut self.signals, out)?;
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, out: &mut dyn Downstream) -> Result {
        self.inner.start(out)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        self.inner.tick(out)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        let inner = self.inner.snapshot(barrier)?;
        Ok(inner.with_broadcast(&*self.state.borrow(), barrier, &mut self.checks))
    }
}
