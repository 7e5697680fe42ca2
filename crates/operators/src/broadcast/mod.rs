//! State that one input updates in every subtask, for the records of the other to read.

mod keyed;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, Fallible, Flow, Operator, Result, Setup,
};
use chainring_codec::RoundTrips;
pub use keyed::{Shell, UpdateContext, visiting};

use crate::context::Emitting;
use crate::two_inputs::Adapter;
use crate::{Context, Process, ProcessOperator, TwoInputs};

/// Broadcast state, as the functions of one subtask hold it. Subtasks share it until one changes it.
pub type BroadcastState<B> = Rc<RefCell<Arc<B>>>;

/// Gives records `T` to the operator, and records `R` to a function `F` that changes the state `B`.
pub struct Broadcast<T, R, B, F> {
    state: BroadcastState<B>,
    update: F,
    effects: Effects,
    checks: RoundTrips,
    signal: Batch<T>,
    updates: PhantomData<fn(R)>,
}

/// What an update does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effects {
    /// It changes the broadcast state. A rescale gives all subtasks the state of the first, and the
    /// updates that that one had yet to take in.
    OnState,
    /// It also emits, or changes keys. All subtasks must then have had the same updates at a
    /// snapshot, or a rescale would repeat one for some keys and skip it for others.
    OnOutput,
}

/// The stored state, or else what `initial` gives.
pub fn restore<B: Data>(
    setup: &Setup,
    initial: impl FnOnce() -> Fallible<Arc<B>>,
) -> Fallible<BroadcastState<B>> {
    let state = setup.restored.broadcast()?.map_or_else(initial, |stored| Ok(Arc::new(stored)))?;
    Ok(Rc::new(RefCell::new(state)))
}

/// `update` gets the operator, the state, an update with its event time, and the output.
fn around<T: Data, R: Data, B: Data, O: Operator + ?Sized + 'static>(
    inner: Box<O>,
    (state, effects): (BroadcastState<B>, Effects),
    update: impl Fn(&mut O, &mut B, (R, i64), &mut dyn Downstream) -> Result + 'static,
) -> Box<dyn Operator> {
    let (checks, signal) = (RoundTrips::default(), Batch::<T>::default());
    let adapter = Broadcast { state, update, effects, checks, signal, updates: PhantomData };
    Box::new(TwoInputs { adapter, inner })
}

/// Lets updates change the state that `inner` reads, and nothing else.
pub fn folding<T: Data, R: Data, B: Data>(
    inner: Box<dyn Operator>,
    state: BroadcastState<B>,
    update: Arc<impl Fn(&mut B, R) + 'static>,
) -> Box<dyn Operator> {
    around::<T, R, B, _>(inner, (state, Effects::OnState), move |_, state, (record, _), _| {
        update(state, record);
        Ok(())
    })
}

/// Lets them emit too.
pub fn emitting<T: Data, R: Data, B: Data, P: Process<T>>(
    inner: ProcessOperator<T, P>,
    state: BroadcastState<B>,
    update: Arc<impl Fn(R, &mut B, &mut Context<'_, P::Out>) -> Fallible + 'static>,
) -> Box<dyn Operator> {
    around::<T, R, B, _>(
        Box::new(inner),
        (state, Effects::OnOutput),
        move |inner, state, (record, time), out| {
            let mut context = Context { outputs: inner.outputs(), out, time };
            let result = update(record, state, &mut context);
            context.settle(result)?;
            inner.outputs().flush(out)
        },
    )
}

impl<T: Data, R: Data, B: Data, O: Operator + ?Sized, F> Adapter<O> for Broadcast<T, R, B, F>
where
    F: Fn(&mut O, &mut B, (R, i64), &mut dyn Downstream) -> Result,
{
    fn process(
        &mut self,
        inner: &mut O,
        input: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        if input == 0 {
            return inner.process(0, batch, out);
        }
        batch.typed::<R>().consume_runs(
            &mut (self, inner, out),
            |(this, inner, out), records, times| {
                let state = &mut *this.state.borrow_mut();
                for time in times {
                    (this.update)(inner, Arc::make_mut(state), (records.take(), *time), *out)?;
                    if out.should_yield() {
                        return Ok(Break(()));
                    }
                }
                Ok(Continue(()))
            },
            |(this, inner, out), signal| -> Result<_> {
                this.signal.signal(signal);
                let flow = inner.process(0, &mut this.signal, *out)?;
                this.signal.clear();
                Ok(if flow == Flow::Done { Continue(()) } else { Break(()) })
            },
        )?;
        Ok(Flow::done_if(batch.is_empty()))
    }

    fn may_be_overtaken(&self, input: usize) -> bool {
        input == 0 || self.effects == Effects::OnState
    }

    fn add_state(&mut self, snapshot: Snapshot, barrier: Barrier) -> Snapshot {
        snapshot.with_broadcast::<B>(&self.state.borrow(), barrier, &mut self.checks)
    }
}
