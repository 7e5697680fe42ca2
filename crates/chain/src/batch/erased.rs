//! A batch without its record type.

use std::any::Any;
use std::mem;

use smallvec::SmallVec;

use super::{Batch, Decoder, Encoder, PlacedSignal, Signal, push_signal};
use crate::memory::bytes_of;
use crate::{Data, Fallible, NO_TIME, raw, render};

/// A batch whose record type only the operators at the two ends of its edge know.
pub type BoxBatch = Box<dyn AnyBatch>;

/// All that chains and hosts do with a [`Batch`], so that they are compiled once.
///
/// Two batches in one call always have the same record type.
pub trait AnyBatch: Any + Send {
    /// The number of records.
    fn records(&self) -> usize;

    /// The number of records and signals.
    fn len(&self) -> usize;

    /// Whether it holds neither records nor signals.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A new batch for the same record type.
    fn new_empty(&self) -> BoxBatch;

    /// Drops the contents and keeps the memory.
    fn clear(&mut self);

    /// Appends a signal.
    fn signal(&mut self, signal: Signal);

    /// The signals, in order of position.
    fn signals(&mut self) -> &mut Vec<PlacedSignal>;

    /// The event time of each record.
    fn times(&mut self) -> &mut Vec<i64>;

    /// About how much memory record `index` takes, with its time.
    fn bytes_of(&self, index: usize) -> usize;

    /// Record `index` as JSON, for people to look at.
    fn render(&self, index: usize) -> String;

    /// Moves everything to the end of `target`. If that is empty, no record is copied.
    fn move_to(&mut self, target: &mut dyn AnyBatch);

    /// Moves everything to the end of `target`. Each keeps its own memory.
    fn append_to(&mut self, target: &mut dyn AnyBatch);

    /// Moves the first `records` records, and the signals before them, to the end of `target`.
    fn move_front_to(&mut self, records: usize, target: &mut dyn AnyBatch);

    /// Appends clones of everything to `target`.
    fn copy_to(&self, target: &mut dyn AnyBatch);

    /// Moves record `i` to `targets[choices[i]]`, and gives every signal to all targets.
    fn scatter(&mut self, choices: &[u32], targets: &mut [BoxBatch]);

    /// Appends the records to `out`, without their times and the signals.
    fn encode_records(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible;

    /// Reads records off the front of `bytes` until there is one for each time.
    fn decode_records(&mut self, decoder: &mut Decoder, bytes: &mut &[u8]) -> Fallible;
}

impl dyn AnyBatch {
    /// The batch with its type.
    ///
    /// # Panics
    /// If its records are not `T`s, which the typed API rules out.
    pub fn typed<T: Data>(&mut self) -> &mut Batch<T> {
        self.try_typed().expect("both ends of an edge have the same record type")
    }

    /// The batch with its type, if its records are `T`s.
    pub fn try_typed<T: Data>(&mut self) -> Option<&mut Batch<T>> {
        (self as &mut dyn Any).downcast_mut()
    }

    /// Whether the two have the same record type.
    pub fn has_type_of(&self, other: &Self) -> bool {
        (self as &dyn Any).type_id() == (other as &dyn Any).type_id()
    }

    /// Replaces each signal with those that `rewrite` makes of it.
    pub fn rewrite_signals<I>(&mut self, mut rewrite: impl FnMut(Signal) -> I)
    where
        I: IntoIterator<Item = Signal>,
    {
        let signals = self.signals();
        let old = signals.len();
        for index in 0..old {
            let PlacedSignal { at, signal } = signals[index];
            signals.extend(rewrite(signal).into_iter().map(|signal| PlacedSignal { at, signal }));
        }
        signals.drain(..old);
    }
}

impl<T: Data> AnyBatch for Batch<T> {
    fn records(&self) -> usize {
        self.records.len()
    }

    fn len(&self) -> usize {
        self.records.len() + self.signals.len()
    }

    fn new_empty(&self) -> BoxBatch {
        Box::new(Self::default())
    }

    fn clear(&mut self) {
        self.records.clear();
        self.times.clear();
        self.signals.clear();
    }

    fn signal(&mut self, signal: Signal) {
        push_signal(&mut self.signals, self.records.len(), signal);
    }

    fn signals(&mut self) -> &mut Vec<PlacedSignal> {
        &mut self.signals
    }

    fn times(&mut self) -> &mut Vec<i64> {
        &mut self.times
    }

    fn bytes_of(&self, index: usize) -> usize {
        bytes_of(&self.records[index]) + size_of::<i64>()
    }

    fn render(&self, index: usize) -> String {
        render(&self.records[index])
    }

    fn move_to(&mut self, target: &mut dyn AnyBatch) {
        if target.is_empty() { mem::swap(self, target.typed()) } else { self.append_to(target) }
    }

    fn append_to(&mut self, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        append_signals(&mut target.signals, target.records.len(), &self.signals);
        self.signals.clear();
        target.records.append(&mut self.records);
        target.times.append(&mut self.times);
    }

    fn move_front_to(&mut self, records: usize, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        let signals = self.signals.partition_point(|placed| placed.at < records);
        append_signals(
            &mut target.signals,
            target.records.len(),
            self.signals.drain(..signals).as_slice(),
        );
        self.signals.iter_mut().for_each(|placed| placed.at -= records);
        target.records.extend(self.records.drain(..records));
        target.times.extend(self.times.drain(..records));
    }

    fn copy_to(&self, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        append_signals(&mut target.signals, target.records.len(), &self.signals);
        target.records.extend_from_slice(&self.records);
        target.times.extend_from_slice(&self.times);
    }

    fn encode_records(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible {
        encoder.write(&self.records, out)
    }

    fn decode_records(&mut self, decoder: &mut Decoder, bytes: &mut &[u8]) -> Fallible {
        decoder.read(bytes, self.times.len(), &mut self.records)
    }

    fn scatter(&mut self, choices: &[u32], targets: &mut [BoxBatch]) {
        let mut targets: Vec<&mut Self> = targets.iter_mut().map(|batch| batch.typed()).collect();
        let choices = &choices[..self.times.len()];
        let (mut ends, mut start) = (Counts::from_iter(targets.iter().map(|it| it.records())), 0);
        for placed in self.signals.drain(..) {
            count(&choices[start..placed.at], &mut ends);
            for (target, at) in targets.iter_mut().zip(&ends) {
                push_signal(&mut target.signals, *at, placed.signal);
            }
            start = placed.at;
        }
        count(&choices[start..], &mut ends);
        for (target, end) in targets.iter_mut().zip(ends) {
            target.records.reserve(end - target.records.len());
            target.times.reserve(end - target.times.len());
        }
        raw::scatter(&mut self.records, choices, targets.iter_mut().map(|it| &mut it.records));
        if self.is_timeless() {
            self.times.clear();
            targets.iter_mut().for_each(|it| it.times.resize(it.records.len(), NO_TIME));
        } else {
            raw::scatter(&mut self.times, choices, targets.iter_mut().map(|it| &mut it.times));
        }
    }
}

type Counts = SmallVec<[usize; 16]>;

/// Adds to each target's count how often it is chosen.
fn count(choices: &[u32], counts: &mut [usize]) {
    // A sum is vectorised.
    if let [first, second] = counts {
        let seconds = choices.iter().sum::<u32>() as usize;
        (*first, *second) = (*first + choices.len() - seconds, *second + seconds);
    } else {
        choices.iter().for_each(|choice| counts[*choice as usize] += 1);
    }
}

fn append_signals(signals: &mut Vec<PlacedSignal>, offset: usize, more: &[PlacedSignal]) {
    more.iter().for_each(|placed| push_signal(signals, offset + placed.at, placed.signal));
}
