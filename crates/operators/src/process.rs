//! Runs a function that may emit any number of records for each that it gets.

use std::marker::PhantomData;
use std::ops::ControlFlow::{Break, Continue};

use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Data, Downstream, Fallible, Flow, NO_TIME, Operator, Result, Setup, Signal,
};

use crate::Context;
use crate::context::Emitting;
use crate::outputs::Outputs;

/// A function that owns something in each subtask: a connection, a model, a counter.
///
/// It is made on its subtask's thread and stays there, so it need not be `Send`. It is made anew
/// at a restart or re-plan; what must outlive those goes through [`Checkpointed`].
pub trait Process<T>: 'static {
    /// What it emits.
    type Out: Data;

    /// Handles one record. An error fails the job.
    fn process(&mut self, record: T, context: &mut Context<'_, Self::Out>) -> Fallible;

    /// The watermark has risen to `time`. What is emitted here goes before it, with that time.
    fn on_watermark(&mut self, _time: i64, _context: &mut Context<'_, Self::Out>) -> Fallible {
        Ok(())
    }

    /// The input has ended: the last chance to emit. If other parts of the job run on and are
    /// restored from a later checkpoint, it is called again, so emit only what you take out.
    fn finish(&mut self, _context: &mut Context<'_, Self::Out>) -> Fallible {
        Ok(())
    }

    /// Releases what it owns. Called however the job ends.
    fn close(&mut self) -> Fallible {
        Ok(())
    }
}

/// State that a [`Process`] keeps without keys, as a list of items.
///
/// At the same parallelism each subtask gets its own items back. Otherwise all are dealt out anew.
pub trait Checkpointed {
    /// One independent piece of the state.
    type Item: Data;

    /// The items to store in a checkpoint.
    fn snapshot(&mut self) -> Fallible<Vec<Self::Item>>;

    /// Takes this subtask's items, which may be none. Called only in a restore, before any record.
    fn restore(&mut self, items: Vec<Self::Item>) -> Fallible;
}

/// A closure as a [`Process`] with output `U`.
pub struct ProcessFn<F, U>(F, PhantomData<fn() -> U>);

impl<F, U> ProcessFn<F, U> {
    /// Calls `function` for each record.
    pub fn new<T>(function: F) -> Self
    where
        F: FnMut(T, &mut Context<'_, U>) -> Fallible,
    {
        Self(function, PhantomData)
    }
}

impl<T, U: Data, F> Process<T> for ProcessFn<F, U>
where
    F: FnMut(T, &mut Context<'_, U>) -> Fallible + 'static,
{
    type Out = U;

    #[inline]
    fn process(&mut self, record: T, context: &mut Context<'_, U>) -> Fallible {
        self.0(record, context)
    }
}

/// Runs a [`Process`].
pub struct ProcessOperator<T, P: Process<T>> {
    function: P,
    outputs: Outputs<P::Out>,
    snapshot: fn(&mut P, Barrier) -> Result<Snapshot>,
}

impl<T, P: Process<T>> ProcessOperator<T, P> {
    /// For a function that stores nothing in checkpoints.
    pub fn new(setup: Setup, function: P) -> Self {
        Self { function, outputs: Outputs::new(setup), snapshot: |_, _| Ok(Snapshot::default()) }
    }

    /// For a function with list state, which is restored here.
    pub fn checkpointed(setup: Setup, mut function: P) -> Fallible<Self>
    where
        P: Checkpointed,
    {
        if setup.restored.exists() {
            function.restore(setup.restored.items()?)?;
        }
        let snapshot =
            |function: &mut P, barrier| Ok(Snapshot::of_values(function.snapshot()?, barrier));
        Ok(Self { function, outputs: Outputs::new(setup), snapshot })
    }
}

impl<T, P: Process<T>> Emitting for ProcessOperator<T, P> {
    type Out = P::Out;

    fn outputs(&mut self) -> &mut Outputs<P::Out> {
        &mut self.outputs
    }
}

impl<T: Data, P: Process<T>> Operator for ProcessOperator<T, P> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let mut context = Context { outputs: &mut self.outputs, out, time: NO_TIME };
        batch.typed::<T>().consume_runs(
            &mut (&mut self.function, &mut context),
            |(function, context), records, times| {
                for time in times {
                    if context.next().is_break() {
                        return Ok(Break(()));
                    }
                    context.time = *time;
                    let result = function.process(records.take(), context);
                    context.settle(result)?;
                }
                Ok(context.next())
            },
            |(function, context), signal| -> Result<_> {
                if context.next().is_break() {
                    return Ok(Break(()));
                }
                if let Signal::Watermark { time, .. } = signal {
                    (context.time, context.outputs.watermark) = (time, time);
                    let result = function.on_watermark(time, context);
                    context.settle(result)?;
                }
                context.outputs.signal(signal);
                Ok(Continue(()))
            },
        )?;
        self.outputs.flush(out).map(|()| Flow::done_if(batch.is_empty()))
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        let mut context = Context { outputs: &mut self.outputs, out, time: NO_TIME };
        let result = self.function.finish(&mut context);
        context.settle(result)?;
        self.outputs.flush(out).map(|()| Flow::Done)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        (self.snapshot)(&mut self.function, barrier)
    }

    fn close(&mut self) -> Result {
        Ok(self.function.close()?)
    }
}
