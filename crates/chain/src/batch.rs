//! Records in bulk, with their event times and the watermarks between them.

use std::any::Any;
use std::convert::Infallible;
use std::{mem, vec};

use crate::data::render;
use crate::raw::Taker;
use crate::time::Origin;
use crate::{Data, Encoder, Encoding, Fallible, NO_TIME};

/// What a stream says about event time, between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Signal {
    /// No record at or before `time` is expected any more.
    Watermark {
        /// Milliseconds since the epoch.
        time: i64,
        /// Whether it must arrive even if a higher one follows with no record in between.
        exact: bool,
        /// Who made it.
        #[serde(default)]
        origin: Origin,
    },
    /// Do not wait for this stream's watermark.
    Idle,
    /// Wait for it again.
    Active,
    /// All that the sources could read when this number was
    /// [requested](crate::Host::request_probe) has woken the streams that it reaches.
    Probe(u64),
    /// While this is set, another subtask holds the watermark for a part of this stream, and the
    /// rest has come this far. Unlike a watermark, that can be taken back.
    Provisional(Option<i64>),
}

impl Signal {
    /// A watermark that must arrive, and has no maker to name.
    pub(crate) fn exact_watermark(time: i64) -> Self {
        Self::Watermark { time, exact: true, origin: Origin::UNKNOWN }
    }

    /// Whether it leaves nothing to say to the signal directly before it.
    ///
    /// The watermark before the end stays, since it is what counts beside an idle input.
    #[inline]
    pub(crate) fn replaces(self, last: Self) -> bool {
        match (last, self) {
            (Self::Watermark { exact, .. }, Self::Watermark { time, .. }) => {
                !exact && time != crate::END_OF_TIME
            }
            (Self::Probe(_), Self::Probe(_)) | (Self::Provisional(_), Self::Provisional(_)) => true,
            _ => false,
        }
    }
}

/// A signal that comes before the record at index `at`.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub(crate) at: usize,
    pub(crate) signal: Signal,
}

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
    pub(crate) records: Vec<T>,
    /// One for each record.
    pub(crate) times: Vec<i64>,
    /// In order of position.
    pub(crate) marks: Vec<Mark>,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { records: Vec::new(), times: Vec::new(), marks: Vec::new() }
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
    pub(crate) fn is_timeless(&self) -> bool {
        // With no early exit the compiler compares many at once.
        let differences = || self.times.iter().fold(0, |bits, time| bits | (time ^ NO_TIME));
        self.times.first().is_none_or(|first| *first == NO_TIME && differences() == 0)
    }

    /// Takes out all records and signals in order, and gives each to a function along with `state`.
    /// It stops at an error, and is empty afterwards in any case.
    #[inline(always)]
    pub fn consume<S, E>(
        &mut self,
        state: &mut S,
        mut on_record: impl FnMut(&mut S, T, i64) -> Result<(), E>,
        mut on_signal: impl FnMut(&mut S, Signal) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut records, mut marks) = (Taker::new(&mut self.records), self.marks.drain(..));
        let times = self.times.drain(..);
        let (times, mut start) = (times.as_slice(), 0);
        loop {
            let mark = marks.next();
            let end = mark.map_or(times.len(), |mark| mark.at);
            for time in &times[start..end] {
                on_record(state, records.take(), *time)?;
            }
            let Some(mark) = mark else { return Ok(()) };
            on_signal(state, mark.signal)?;
            start = end;
        }
    }

    /// A simpler and slower [`consume`](Self::consume).
    pub fn drain(&mut self) -> vec::IntoIter<Element<T>> {
        let mut elements = Vec::with_capacity(self.records.len() + self.marks.len());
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

/// Appends a mark, in place of the last one if that would say nothing more.
pub(crate) fn push_mark(marks: &mut Vec<Mark>, at: usize, signal: Signal) {
    match marks.last_mut() {
        Some(last) if last.at == at && signal.replaces(last.signal) => last.signal = signal,
        _ => marks.push(Mark { at, signal }),
    }
}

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
    fn marks(&mut self) -> &mut Vec<Mark>;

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

    /// Appends everything to `out`, as bytes.
    fn encode(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible;

    /// Replaces the contents with those of an encoded batch.
    fn decode(&mut self, encoding: Encoding, bytes: &[u8]) -> Fallible;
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

    /// Replaces each signal with those that `rewrite` makes of it.
    pub(crate) fn rewrite_signals<I>(&mut self, mut rewrite: impl FnMut(Signal) -> I)
    where
        I: IntoIterator<Item = Signal>,
    {
        let marks = self.marks();
        let old = marks.len();
        for index in 0..old {
            let Mark { at, signal } = marks[index];
            marks.extend(rewrite(signal).into_iter().map(|signal| Mark { at, signal }));
        }
        marks.drain(..old);
    }
}

impl<T: Data> AnyBatch for Batch<T> {
    fn records(&self) -> usize {
        self.records.len()
    }

    fn len(&self) -> usize {
        self.records.len() + self.marks.len()
    }

    fn new_empty(&self) -> BoxBatch {
        Box::new(Self::default())
    }

    fn clear(&mut self) {
        self.records.clear();
        self.times.clear();
        self.marks.clear();
    }

    fn signal(&mut self, signal: Signal) {
        push_mark(&mut self.marks, self.records.len(), signal);
    }

    fn marks(&mut self) -> &mut Vec<Mark> {
        &mut self.marks
    }

    fn render(&self, index: usize) -> String {
        render(&self.records[index])
    }

    fn move_to(&mut self, target: &mut dyn AnyBatch) {
        if target.is_empty() { mem::swap(self, target.typed()) } else { self.append_to(target) }
    }

    fn append_to(&mut self, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        append_marks(&mut target.marks, target.records.len(), &self.marks);
        self.marks.clear();
        target.records.append(&mut self.records);
        target.times.append(&mut self.times);
    }

    fn move_front_to(&mut self, records: usize, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        let marks = self.marks.partition_point(|mark| mark.at < records);
        append_marks(&mut target.marks, target.records.len(), self.marks.drain(..marks).as_slice());
        self.marks.iter_mut().for_each(|mark| mark.at -= records);
        target.records.extend(self.records.drain(..records));
        target.times.extend(self.times.drain(..records));
    }

    fn copy_to(&self, target: &mut dyn AnyBatch) {
        let target = target.typed::<T>();
        append_marks(&mut target.marks, target.records.len(), &self.marks);
        target.records.extend_from_slice(&self.records);
        target.times.extend_from_slice(&self.times);
    }

    fn encode(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible {
        self.write(encoder, out)
    }

    fn decode(&mut self, encoding: Encoding, bytes: &[u8]) -> Fallible {
        self.read(encoding, bytes)
    }

    fn scatter(&mut self, choices: &[u32], targets: &mut [BoxBatch]) {
        let mut targets: Vec<&mut Self> = targets.iter_mut().map(|batch| batch.typed()).collect();
        if self.marks.is_empty() && self.is_timeless() {
            let mut records = Taker::new(&mut self.records);
            for choice in &choices[..self.times.len()] {
                records.push_to(&mut targets[*choice as usize].records);
            }
            self.times.clear();
            targets.iter_mut().for_each(|it| it.times.resize(it.records.len(), NO_TIME));
            return;
        }
        let (mut records, mut start) = (Taker::new(&mut self.records), 0);
        for mark in self.marks.drain(..).map(Some).chain([None]) {
            let end = mark.map_or(self.times.len(), |mark| mark.at);
            for (time, choice) in self.times[start..end].iter().zip(&choices[start..end]) {
                let target = &mut *targets[*choice as usize];
                records.push_to(&mut target.records);
                target.times.push(*time);
            }
            mark.inspect(|mark| targets.iter_mut().for_each(|target| target.signal(mark.signal)));
            start = end;
        }
        self.times.clear();
    }
}

fn append_marks(marks: &mut Vec<Mark>, offset: usize, more: &[Mark]) {
    more.iter().for_each(|mark| push_mark(marks, offset + mark.at, mark.signal));
}
