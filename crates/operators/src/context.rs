//! What a process function sees of its operator.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;

use chainring_chain::{
    BoxError, Data, Downstream, Fallible, NO_TIME, Rejected, Result, Subtask, render,
};

use crate::outputs::{ERRORS, Outputs};

/// Names a second output of an operator, with records of type `T`.
pub struct SideOutput<T> {
    name: &'static str,
    record: PhantomData<fn() -> T>,
}

impl<T> SideOutput<T> {
    /// The side output called `name`. Keep it in a `const`, for the writer and the reader to share.
    pub const fn new(name: &'static str) -> Self {
        Self { name, record: PhantomData }
    }

    /// Its name.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<T> Clone for SideOutput<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SideOutput<T> {}

impl<T> fmt::Debug for SideOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SideOutput").field(&self.name).finish()
    }
}

/// Takes a function's output of type `T`, and tells it the time.
///
/// All times are milliseconds since the epoch.
pub struct Context<'a, T> {
    pub(crate) outputs: &'a mut Outputs<T>,
    pub(crate) out: &'a mut dyn Downstream,
    pub(crate) time: i64,
}

impl<T: Data> Context<'_, T> {
    /// Emits a record, with the current [`event_time`](Self::event_time).
    ///
    /// Output is handed on in pieces, so a function may emit any amount. It blocks under
    /// backpressure. If that holds up a checkpoint, the rest is kept in memory and in the checkpoint.
    #[inline(always)]
    pub fn emit(&mut self, record: T) {
        self.outputs.main.push(record, self.time);
        if self.outputs.main.records.len() >= self.outputs.batch_size {
            self.outputs.hand_on(self.out);
        }
    }

    /// Emits `make(i)` with `times[i]`, for at least one `i` and until the batch is full. The caller
    /// comes again for the rest.
    #[inline(always)]
    pub(crate) fn emit_run(&mut self, times: &[i64], make: impl FnMut(usize) -> T) {
        let Outputs { main, batch_size, .. } = &mut *self.outputs;
        let count = times.len().min(batch_size.saturating_sub(main.records.len()).max(1));
        main.records.extend((0..count).map(make));
        main.times.extend_from_slice(&times[..count]);
        if main.records.len() >= *batch_size {
            self.outputs.hand_on(self.out);
        }
    }

    /// Emits a record to a side output. It is dropped if nothing reads that output.
    pub fn emit_to<S: Data>(&mut self, side: SideOutput<S>, record: S) {
        let time = self.time;
        self.outputs.emit_in_call(self.out, |it, out| it.sides.push(side.name, record, time, out));
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn event_time(&self) -> Option<i64> {
        Some(self.time).filter(|time| *time != NO_TIME)
    }

    /// The operator's watermark, once there has been one.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.outputs.watermark).filter(|time| *time != NO_TIME)
    }

    /// The machine's clock, or the manual one in a test harness.
    pub fn processing_time(&self) -> i64 {
        self.outputs.host.wall_millis()
    }

    /// Which copy of the operator this is, and its metrics.
    pub fn subtask(&self) -> &Subtask {
        &self.outputs.subtask
    }

    /// Whether the job is ending, so that output is dropped. A long loop should return then.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.outputs.halt.is_some() || self.outputs.subtask.is_cancelled()
    }

    /// The same for a loop that emits, which has no need to show that it is alive.
    #[doc(hidden)]
    #[inline]
    pub fn is_halted(&self) -> bool {
        let Outputs { halt, subtask, .. } = &*self.outputs;
        halt.is_some() || subtask.cancelled.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The outcome of a call into a function. A failed emit came first, so it beats `result`.
    #[inline]
    pub(crate) fn settle<R>(&mut self, result: Fallible<R>) -> Result<R> {
        if self.outputs.is_interrupted
            && let Some(halt) = self.outputs.halt.take()
        {
            return Err(halt);
        }
        Ok(result?)
    }

    /// Whether to go on with the next record or timer.
    #[inline]
    pub(crate) fn next(&self) -> ControlFlow<()> {
        if self.outputs.is_interrupted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(crate) fn reject<R: Data>(&mut self, record: Option<&R>, error: BoxError) -> Fallible {
        if self.outputs.sides.on_error == chainring_chain::OnError::Fail {
            return Err(error);
        }
        let text = record.map(|record| match (record as &dyn Any).downcast_ref::<String>() {
            Some(text) => text.clone(),
            None => render(record),
        });
        let rejected = Rejected::new(error.to_string(), text.unwrap_or_default());
        let time = self.time;
        self.outputs.emit_in_call(self.out, |it, out| it.sides.reject(rejected, time, out));
        Ok(())
    }
}

/// An operator through whose outputs another function can emit between its calls.
pub(crate) trait Emitting {
    type Out: Data;

    fn outputs(&mut self) -> &mut Outputs<Self::Out>;
}

/// Runs a fallible function on a record, and has `emit` take its result. A failure is passed over
/// if the operator skips such records.
///
/// The result is in no further `Result` or `Option`, as a record with a `bool` or an enum in it
/// stalls the processor each time that it is moved out of one.
#[inline(always)]
pub fn attempt<T: Data, U: Data, R, E: Into<BoxError>>(
    context: &mut Context<'_, U>,
    record: T,
    function: impl FnOnce(T) -> std::result::Result<R, E>,
    emit: impl FnOnce(R, &mut Context<'_, U>),
) -> Fallible {
    // The function consumes the record, so only those who read the errors pay for a copy.
    let copy = context.outputs.sides.is_read(ERRORS).then(|| record.clone());
    match function(record) {
        Ok(result) => emit(result, context),
        Err(error) => context.reject(copy.as_ref(), error.into())?,
    }
    Ok(())
}
