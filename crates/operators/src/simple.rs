//! Map and filter, which work on a whole batch at once.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;

use chainring_chain::{AnyBatch, Batch, Data, Downstream, Flow, Operator, Result, raw};

/// Turns each record into one other.
pub struct Map<T, U, F> {
    function: Arc<F>,
    output: Batch<U>,
    input: PhantomData<fn(T)>,
}

impl<T, U, F> Map<T, U, F> {
    /// Maps with `function`.
    pub fn new(function: Arc<F>) -> Self {
        Self { function, output: Batch::default(), input: PhantomData }
    }
}

impl<T: Data, U: Data, F: Fn(T) -> U> Operator for Map<T, U, F> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (batch, output) = (batch.typed::<T>(), &mut self.output);
        if Layout::new::<T>() != Layout::new::<U>() {
            batch.map_into(output, &*self.function);
            return out.emit_last(0, output).map(|()| Flow::Done);
        }
        // Such a `collect` works in place, so fields that the function leaves alone are not moved.
        output.records = mem::take(&mut batch.records).into_iter().map(&*self.function).collect();
        batch.swap_times_and_signals(output);
        let emitted = out.emit_last(0, output);
        output.records.clear();
        let changed = mem::take(&mut output.records).into_iter();
        batch.records = changed.map(|_| unreachable!("it is empty")).collect();
        batch.swap_times_and_signals(output);
        emitted.map(|()| Flow::Done)
    }
}

/// Keeps some records, in place.
pub struct Filter<T, F> {
    keep: Arc<F>,
    input: PhantomData<fn(T)>,
}

impl<T, F> Filter<T, F> {
    /// Keeps the records for which `keep` is true.
    pub fn new(keep: Arc<F>) -> Self {
        Self { keep, input: PhantomData }
    }
}

impl<T: Data, F: Fn(&T) -> bool> Operator for Filter<T, F> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let typed = batch.typed::<T>();
        if typed.signals.is_empty() && typed.is_timeless() {
            let keep = &*self.keep;
            raw::retain(&mut typed.records, |record, _, _| keep(record));
            typed.times.truncate(typed.records.len());
            return out.emit_last(0, batch).map(|()| Flow::Done);
        }
        let Batch { records, times, signals } = typed;
        let (keep, column) = (&*self.keep, &mut times[..records.len()]);
        let mut unmoved = signals.iter_mut().peekable();
        let mut next_mark = unmoved.peek().map_or(usize::MAX, |mark| mark.at);
        raw::retain(records, |record, from, to| {
            while from == next_mark {
                unmoved.next().into_iter().for_each(|mark| mark.at = to);
                next_mark = unmoved.peek().map_or(usize::MAX, |mark| mark.at);
            }
            column[to] = column[from];
            keep(record)
        });
        unmoved.for_each(|mark| mark.at = records.len());
        times.truncate(records.len());
        out.emit_last(0, batch).map(|()| Flow::Done)
    }
}
