//! An operator's output buffers.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use crate::halt::Result;
use crate::meter::OperatorMeter;
use crate::time::{LateRecords, Origin};
use crate::{
    AnyBatch, Batch, BoxBatch, Data, Downstream, Halt, Host, NO_TIME, OnError, Permanent, Rejected,
    Setup, Signal, Subtask,
};

/// The side output that takes [`Rejected`] records.
pub const ERRORS: &str = "errors";

/// The side outputs that something reads. The one at index `i` is port `i + 1`.
pub(crate) struct Sides {
    pub outputs: Vec<(&'static str, BoxBatch)>,
    pub on_error: OnError,
    pub meter: Arc<OperatorMeter>,
    pub batch_size: usize,
}

impl Sides {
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
        if batch.records.len() >= self.batch_size { out.emit(index + 1, batch) } else { Ok(()) }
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
pub(crate) struct Ports<T> {
    pub main: Batch<T>,
    pub sides: Sides,
    /// Why an emit failed. Functions emit without a result, so it waits here until they return.
    pub halt: Option<Halt>,
    pub watermark: i64,
    /// The highest watermark that any of the restored state had seen.
    pub furthest: i64,
    pub late: LateRecords,
    pub subtask: Subtask,
    pub host: Rc<dyn Host>,
}

impl<T: Data> Ports<T> {
    pub fn new(setup: Setup) -> Self {
        let (late, Setup { sides, subtask, host, .. }) = (LateRecords::new(&setup), setup);
        let (watermark, furthest) = (NO_TIME, NO_TIME);
        Self { main: Batch::default(), sides, halt: None, watermark, furthest, late, subtask, host }
    }

    /// For a keyed operator. A rescale can bring together state from subtasks whose watermarks had
    /// come unequally far.
    pub fn restored(setup: Setup, watermarks: RangeInclusive<i64>, late: LateRecords) -> Self {
        let (mut watermark, mut furthest) = watermarks.into_inner();
        setup.reset_spoilt_watermarks([&mut watermark, &mut furthest].into_iter());
        let furthest = furthest.max(watermark);
        setup.sides.meter.watermark_in.raise(furthest);
        Self { watermark, furthest, late, ..Self::new(setup) }
    }

    /// Takes a watermark, unless it is no news, as the first after a restore are.
    pub fn raise_watermark(&mut self, time: i64, origin: Origin) -> bool {
        let is_higher = time > self.watermark;
        if is_higher {
            (self.watermark, self.late.origin) = (time, origin);
        }
        is_higher
    }

    /// Passes a signal on to every output.
    pub fn signal(&mut self, signal: Signal) {
        self.main.signal(signal);
        self.sides.signal(signal);
    }

    /// Passes on the lowest, and gives the highest. The operator must take that before any record,
    /// so that windows in between fire on time, and none that has fired is opened again.
    pub fn announce_restored_watermark(&mut self) -> Signal {
        if self.watermark != NO_TIME {
            self.signal(Signal::exact_watermark(self.watermark));
        }
        Signal::exact_watermark(self.furthest)
    }

    /// Emits the main output in the middle of a function's call.
    #[cold]
    pub fn hand_on(&mut self, out: &mut dyn Downstream) {
        if self.halt.is_none() {
            self.halt = out.emit(0, &mut self.main).err();
        }
        self.main.clear();
    }

    pub fn flush(&mut self, out: &mut dyn Downstream) -> Result {
        out.emit(0, &mut self.main)?;
        self.sides.flush(out)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    struct Nowhere;

    impl Downstream for Nowhere {
        fn emit(&mut self, _: usize, _: &mut dyn AnyBatch) -> Result {
            Ok(())
        }

        fn flush(&mut self) -> Result {
            Ok(())
        }

        fn handed_on(&self) -> Duration {
            Duration::ZERO
        }
    }

    #[test]
    fn two_side_outputs_of_one_name_are_a_permanent_error() {
        let mut sides = Sides {
            outputs: vec![("odd", Box::new(Batch::<u8>::default()))],
            on_error: OnError::Fail,
            meter: Arc::default(),
            batch_size: 8,
        };
        assert!(sides.push("odd", 1u8, 0, &mut Nowhere).is_ok());
        let pushed = sides.push("odd", 1u16, 0, &mut Nowhere);
        assert!(matches!(pushed, Err(Halt::Failed(error)) if error.is::<Permanent>()));
    }
}
