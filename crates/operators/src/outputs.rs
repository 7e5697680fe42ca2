//! An operator's output buffers.

use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::meter::OperatorMeter;
use chainring_chain::{
    AnyBatch, Batch, BoxBatch, Data, Downstream, Halt, Host, NO_TIME, OnError, Permanent, Rejected,
    Result, Setup, Signal, Subtask,
};

/// The side output that takes [`Rejected`] records.
pub const ERRORS: &str = "errors";

/// The side outputs that something reads. The one at index `i` is port `i + 1`.
pub(crate) struct SideOutputs {
    outputs: Vec<(&'static str, BoxBatch)>,
    pub on_error: OnError,
    pub meter: Arc<OperatorMeter>,
}

impl SideOutputs {
    pub fn new(setup: &mut Setup) -> Self {
        let outputs = std::mem::take(&mut setup.side_outputs);
        Self { outputs, on_error: setup.on_error, meter: setup.subtask.meter.clone() }
    }

    pub fn is_read(&self, name: &str) -> bool {
        self.outputs.iter().any(|(output, _)| *output == name)
    }

    pub fn push<S: Data>(
        &mut self,
        name: &str,
        record: S,
        time: i64,
        out: &mut dyn Downstream,
    ) -> Result {
        let Some(index) = self.outputs.iter().position(|(output, _)| *output == name) else {
            return Ok(());
        };
        let batch = self.outputs[index].1.try_typed().ok_or_else(|| {
            let why = format!("two side outputs of different types are called `{name}`");
            Halt::Failed(Permanent::new(why).into())
        })?;
        batch.push(record, time);
        if batch.records.len() >= out.batch_size(index + 1) {
            out.emit(index + 1, batch)
        } else {
            Ok(())
        }
    }

    pub fn reject(&mut self, rejected: Rejected, time: i64, out: &mut dyn Downstream) -> Result {
        self.meter.bad_records.add(1);
        match self.on_error {
            OnError::Fail => Err(Halt::Failed(rejected.into())),
            OnError::Skip => self.push(ERRORS, rejected, time, out),
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        self.outputs.iter_mut().for_each(|(_, batch)| batch.signal(signal));
    }

    pub fn flush(&mut self, out: &mut dyn Downstream) -> Result {
        (1..).zip(&mut self.outputs).try_for_each(|(port, (_, batch))| out.emit(port, &mut **batch))
    }
}

/// All outputs of an operator that emits record by record, and what its function may ask about.
pub(crate) struct Outputs<T> {
    pub main: Batch<T>,
    pub sides: SideOutputs,
    /// The main output is handed on when it has this many records.
    pub batch_size: usize,
    /// Whether the operator must return after the record or timer at hand, to yield or to fail.
    pub is_interrupted: bool,
    /// Why an emit failed. Functions emit without a result, so it waits here until they return.
    pub halt: Option<Halt>,
    /// The watermark in force.
    pub watermark: i64,
    pub subtask: Subtask,
    pub host: Rc<dyn Host>,
}

impl<T: Data> Outputs<T> {
    pub fn new(mut setup: Setup) -> Self {
        Self {
            main: Batch::default(),
            sides: SideOutputs::new(&mut setup),
            batch_size: setup.pace.size(),
            is_interrupted: false,
            halt: None,
            watermark: NO_TIME,
            subtask: setup.subtask,
            host: setup.host,
        }
    }

    /// Passes a signal on to every output.
    pub fn signal(&mut self, signal: Signal) {
        self.main.signal(signal);
        self.sides.signal(signal);
    }

    /// Emits the main output in the middle of a function's call.
    #[cold]
    pub fn hand_on(&mut self, out: &mut dyn Downstream) {
        self.emit_in_call(out, |outputs, out| out.emit(0, &mut outputs.main));
        self.main.clear();
        self.batch_size = out.batch_size(0);
    }

    /// Runs `emit` unless an earlier one has failed, and notes whether the operator must return.
    pub fn emit_in_call(
        &mut self,
        out: &mut dyn Downstream,
        emit: impl FnOnce(&mut Self, &mut dyn Downstream) -> Result,
    ) {
        if self.halt.is_none() {
            self.halt = emit(self, out).err();
        }
        self.is_interrupted |= self.halt.is_some() || out.should_yield();
    }

    /// Emits all that is buffered, at the end of a call into the operator.
    pub fn flush(&mut self, out: &mut dyn Downstream) -> Result {
        out.emit(0, &mut self.main)?;
        (self.is_interrupted, self.batch_size) = (false, out.batch_size(0));
        self.sides.flush(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Nowhere;

    impl Downstream for Nowhere {
        fn emit(&mut self, _: usize, _: &mut dyn AnyBatch) -> Result {
            Ok(())
        }

        fn batch_size(&self, _: usize) -> usize {
            8
        }

        fn should_yield(&mut self) -> bool {
            false
        }
    }

    #[test]
    fn two_side_outputs_of_one_name_are_a_permanent_error() {
        let mut sides = SideOutputs {
            outputs: vec![("odd", Box::new(Batch::<u8>::default()))],
            on_error: OnError::Fail,
            meter: Arc::default(),
        };
        assert!(sides.push("odd", 1u8, 0, &mut Nowhere).is_ok());
        let pushed = sides.push("odd", 1u16, 0, &mut Nowhere);
        assert!(matches!(pushed, Err(Halt::Failed(error)) if error.is::<Permanent>()));
    }
}
