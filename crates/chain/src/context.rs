//! What a process function sees of its operator.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use crate::data::render;
use crate::halt::Result;
use crate::ports::{ERRORS, Ports};
use crate::{Data, Downstream, Fallible, NO_TIME, Rejected, Subtask};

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
    pub(crate) ports: &'a mut Ports<T>,
    pub(crate) out: &'a mut dyn Downstream,
    pub(crate) time: i64,
}

impl<T: Data> Context<'_, T> {
    /// Emits a record, with the current [`event_time`](Self::event_time).
    ///
    /// Output is handed on in pieces, so a function may emit any amount. It may block.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.ports.main.push(record, self.time);
        if self.ports.main.records.len() >= self.ports.sides.batch_size {
            self.ports.hand_on(self.out);
        }
    }

    /// Emits a record to a side output. It is dropped if nothing reads that output.
    pub fn emit_to<S: Data>(&mut self, side: SideOutput<S>, record: S) {
        if self.ports.halt.is_none() {
            self.ports.halt = self.ports.sides.push(side.name, record, self.time, self.out).err();
        }
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn event_time(&self) -> Option<i64> {
        Some(self.time).filter(|time| *time != NO_TIME)
    }

    /// The operator's watermark, once there has been one.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.ports.watermark).filter(|time| *time != NO_TIME)
    }

    /// The machine's clock, or the manual one in a test harness.
    pub fn processing_time(&self) -> i64 {
        self.ports.host.wall_millis()
    }

    /// Which copy of the operator this is, and its metrics.
    pub fn subtask(&self) -> &Subtask {
        &self.ports.subtask
    }

    /// Whether the job is ending, so that output is dropped. A long loop should return then.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.ports.halt.is_some() || self.ports.host.cancelled()
    }

    /// The outcome of a call into a function. A failed emit came first, so it beats `result`.
    #[inline]
    pub(crate) fn settle<R>(&mut self, result: Fallible<R>) -> Result<R> {
        if self.ports.halt.is_some() {
            Err(self.ports.halt.take().expect("checked"))
        } else {
            Ok(result?)
        }
    }

    /// Gives a record that came too late to `side`, or drops it if nothing reads that.
    pub(crate) fn late<S: Data>(&mut self, side: Option<SideOutput<S>>, record: S) {
        match side.filter(|side| self.ports.sides.is_read(side.name)) {
            Some(side) => {
                self.ports.late.set_aside();
                self.emit_to(side, record);
            }
            None => self.drop_late(1),
        }
    }

    /// Counts and reports records of the time at hand that are lost.
    pub(crate) fn drop_late(&mut self, records: u64) {
        self.ports.late.drop(records, self.time, self.ports.watermark);
    }

    pub(crate) fn reject<R: Data>(
        &mut self,
        record: Option<&R>,
        error: crate::BoxError,
    ) -> Fallible {
        if self.ports.sides.on_error == crate::OnError::Fail {
            return Err(error);
        }
        let text = record.map(|record| match (record as &dyn Any).downcast_ref::<String>() {
            Some(text) => text.clone(),
            None => render(record),
        });
        let rejected = Rejected::new(error.to_string(), text.unwrap_or_default());
        if self.ports.halt.is_none() {
            self.ports.halt = self.ports.sides.reject(rejected, self.time, self.out).err();
        }
        Ok(())
    }
}

/// Runs a fallible function on a record. None if it failed and the operator skips such records.
#[inline]
pub fn attempt<T: Data, U: Data, R>(
    context: &mut Context<'_, U>,
    record: T,
    function: impl FnOnce(T) -> Fallible<R>,
) -> Fallible<Option<R>> {
    // The function consumes the record, so only those who read the errors pay for a copy.
    let copy = context.ports.sides.is_read(ERRORS).then(|| record.clone());
    match function(record) {
        Ok(result) => Ok(Some(result)),
        Err(error) => context.reject(copy.as_ref(), error).map(|()| None),
    }
}
