//! A batch as operators see it.

use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};
use std::{mem, vec};

use super::{PlacedSignal, Signal};
use crate::NO_TIME;
use crate::raw::Taker;

/// One step through a batch.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(bound(serialize = "T: serde::Serialize"))]
pub enum Element<T> {
    /// A record and its event time, which may be [`NO_TIME`](crate::NO_TIME).
    Record(#[serde(serialize_with = "chainring_codec::Variant::write")] T, i64),
    /// A watermark, a change of idleness or a probe.
    Signal(Signal),
}

/// A piece of a stream.
///
/// Signals travel inside it as positions, so disorder does not cut batches into small ones.
#[derive(Clone, Debug)]
pub struct Batch<T> {
    /// The records, in order.
    pub records: Vec<T>,
    /// One for each record.
    pub times: Vec<i64>,
    /// In order of position.
    pub signals: Vec<PlacedSignal>,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { records: Vec::new(), times: Vec::new(), signals: Vec::new() }
    }
}

impl<T> Batch<T> {
    /// Appends a record.
    #[inline(always)]
    pub fn push(&mut self, record: T, time: i64) {
        self.records.push(record);
        self.times.push(time);
    }

    /// Whether no record has an event time, so that the column of times need not be rearranged.
    pub fn is_timeless(&self) -> bool {
        are_timeless(&self.times)
    }

    /// Takes records and signals out in order, until all are gone or a function says to stop.
    /// Both functions get `state`.
    ///
    /// `on_run` gets the times of the records up to the next signal, and takes at least one of
    /// those records. A signal at which `on_signal` stops stays in the batch, with all after it.
    #[inline(always)]
    pub fn consume_runs<S, E>(
        &mut self,
        state: &mut S,
        mut on_run: impl FnMut(&mut S, &mut Taker<'_, T>, &[i64]) -> Result<ControlFlow<()>, E>,
        mut on_signal: impl FnMut(&mut S, Signal) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let (mut records, mut passed) = (Taker::new(&mut self.records), 0);
        loop {
            let next = self.signals.get(passed);
            let run = &self.times[records.taken()..next.map_or(self.times.len(), |it| it.at)];
            let flow = match next {
                _ if !run.is_empty() => on_run(state, &mut records, run)?,
                Some(next) => on_signal(state, next.signal)?,
                None => break,
            };
            if flow.is_break() {
                break;
            }
            passed += usize::from(run.is_empty());
        }
        let taken = records.taken();
        self.times.drain(..taken);
        self.signals.drain(..passed);
        self.signals.iter_mut().for_each(|placed| placed.at -= taken);
        Ok(())
    }

    /// Takes out all records and signals in order, and gives each to a function along with `state`.
    #[inline(always)]
    pub fn consume<S, E>(
        &mut self,
        state: &mut S,
        mut on_record: impl FnMut(&mut S, T, i64) -> Result<(), E>,
        mut on_signal: impl FnMut(&mut S, Signal) -> Result<(), E>,
    ) -> Result<(), E> {
        self.consume_runs(
            state,
            |state, records, times| {
                times.iter().try_for_each(|at| on_record(state, records.take(), *at)).map(Continue)
            },
            |state, signal| on_signal(state, signal).map(Continue),
        )
    }

    /// Moves everything into an empty batch. Times and signals stay where they are.
    #[inline]
    pub fn map_into<U>(&mut self, output: &mut Batch<U>, mut function: impl FnMut(T) -> U) {
        let (len, mut records) = (self.records.len(), Taker::new(&mut self.records));
        output.records.extend((0..len).map(move |_| function(records.take())));
        self.swap_times_and_signals(output);
    }

    /// Exchanges all but the records.
    pub fn swap_times_and_signals<U>(&mut self, other: &mut Batch<U>) {
        mem::swap(&mut self.times, &mut other.times);
        mem::swap(&mut self.signals, &mut other.signals);
    }

    /// A simpler and slower [`consume`](Self::consume).
    pub fn drain(&mut self) -> vec::IntoIter<Element<T>> {
        let mut elements = Vec::with_capacity(self.records.len() + self.signals.len());
        let push = |elements: &mut Vec<_>, element| {
            elements.push(element);
            Ok::<(), Infallible>(())
        };
        let Ok(()) = self.consume(
            &mut elements,
            |elements, record, time| push(elements, Element::Record(record, time)),
            |elements, signal| push(elements, Element::Signal(signal)),
        );
        elements.into_iter()
    }
}

pub(super) fn are_timeless(times: &[i64]) -> bool {
    // Comparing the column with itself, shifted, runs as a `memcmp`.
    let Some((first, rest)) = times.split_first() else { return true };
    *first == NO_TIME && *rest == times[..rest.len()]
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow::Break;

    use super::*;
    use crate::AnyBatch;

    #[test]
    fn what_is_left_at_a_stop_keeps_its_order_and_places() {
        let mut whole = Batch::default();
        for record in 0..4 {
            whole.push(record, record);
            (0..record % 3).for_each(|_| whole.signal(Signal::exact_watermark(record)));
        }
        let elements: Vec<_> = whole.clone().drain().collect();
        for stop in 0..elements.len() {
            let mut batch = whole.clone();
            let Ok(()) = batch.consume_runs::<_, Infallible>(
                &mut 0,
                |seen, records, _| {
                    if *seen == stop {
                        return Ok(Break(()));
                    }
                    (_, *seen) = (records.take(), *seen + 1);
                    Ok(Continue(()))
                },
                |seen, _| {
                    *seen += 1;
                    Ok(if *seen > stop { Break(()) } else { Continue(()) })
                },
            );
            assert_eq!(batch.drain().as_slice(), &elements[stop..]);
        }
    }
}
