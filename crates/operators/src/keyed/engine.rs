//! What the keyed shell runs.

use std::ops::ControlFlow;

use chainring_chain::raw::Taker;
use chainring_chain::state::{Clock, Keys, Layout, Values};
use chainring_chain::{Data, Fallible, Key, Result};

use crate::Context;

/// How time bears on keyed state. By default it does not.
pub trait TimeRules {
    /// The clock that closes its windows, if it has any. In event time a record can be late. In
    /// processing time the end of the input closes them all.
    fn clock(&self) -> Option<Clock> {
        None
    }

    /// The parameters that its state depends on.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// The parameters that the times of its wakes depend on, as text. Wakes that were stored with
    /// others are worked out anew.
    fn timing(&self) -> String {
        String::new()
    }

    /// Takes the layout that its state was stored with, and the restored watermark.
    fn resume(&mut self, _stored: &Layout, _watermark: i64) {}
}

/// Holds the state of a keyed operator's keys in memory, and works on it.
///
/// It calls users' functions with the scope's context, and returns early when that says to stop.
pub trait Engine<K: Key>: Values<K> {
    /// What it takes.
    type In: Data;
    /// What it emits.
    type Out: Data;

    /// How time bears on it.
    fn rules(&mut self) -> &mut impl TimeRules;

    /// Takes the first of the records with these times, and any number after it. None is behind the
    /// watermark, if that matters. `slots` has the slot of each, and of all that follow in the batch.
    fn add_run(
        &mut self,
        records: &mut Taker<'_, Self::In>,
        times: &[i64],
        slots: &[u32],
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Result;

    /// Whether it has no more use for a record of this key and time, which is behind the watermark.
    fn is_late(&self, record: &Self::In, slot: u32, time: i64, watermark: i64) -> bool;

    /// Takes a record of the scope's key and time that is behind the watermark, but not late.
    fn add_behind(&mut self, record: Self::In, scope: &mut Scope<'_, K, Self::Out>) -> Result;

    /// When something is next due on `clock`.
    fn next_due(&self, clock: Clock) -> Option<i64>;

    /// Does what is due by `until` in order of time, and at least some of it. It stops when
    /// [`Scope::after_key`] says so, and goes on from there at the next call.
    fn advance(&mut self, clock: Clock, until: i64, scope: &mut Scope<'_, K, Self::Out>) -> Result;

    /// Whether [`advance`](Self::advance) changes what is stored for keys that it does not report.
    fn advances_all_keys(&self) -> bool {
        false
    }

    /// See [`Logic::timers`](super::Logic::timers).
    fn timers(&self, _state: &Self::State) -> usize {
        1
    }

    /// Releases what it owns.
    fn close(&mut self) -> Fallible {
        Ok(())
    }
}

/// The key at hand and the operator's output.
pub struct Scope<'a, K, Out> {
    pub(crate) context: Context<'a, Out>,
    pub(crate) keys: &'a Keys<K>,
    pub(crate) slot: u32,
    /// Processing time at the start of the batch or tick. It never goes back.
    pub(crate) now: i64,
    /// How many keys have state, in memory or not.
    pub(crate) key_count: u64,
    /// Slots whose state time has changed, or that may have none left. A later record of the batch
    /// may still refer to one.
    pub(crate) changed: &'a mut Vec<u32>,
    /// How many more keys this call may wake.
    pub(crate) keys_left: usize,
}

impl<'a, K: Key, Out: Data> Scope<'a, K, Out> {
    /// The key at hand.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.keys.get(self.slot)
    }

    /// The operator's watermark.
    #[inline]
    pub fn watermark(&self) -> i64 {
        self.context.outputs.watermark
    }

    /// Processing time.
    #[inline]
    pub fn now(&self) -> i64 {
        self.now
    }

    /// The event time of the record at hand, or `NO_TIME`.
    #[inline]
    pub fn time(&self) -> i64 {
        self.context.time
    }

    /// Emits a record with that time.
    #[inline]
    pub fn emit(&mut self, record: Out) {
        self.context.emit(record);
    }

    /// Whether all that has been emitted has also been handed on.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.context.outputs.main.records.is_empty()
    }

    /// The same scope, for one key and time. The compiler can keep this one's fields in registers.
    #[inline(always)]
    pub(crate) fn at(&mut self, slot: u32, time: i64) -> Scope<'_, K, Out> {
        let context = Context { outputs: self.context.outputs, out: self.context.out, time };
        Scope { context, slot, changed: self.changed, ..*self }
    }

    /// Counts a key that time has woken, and says whether to go on with the next.
    #[inline]
    pub fn after_key(&mut self) -> ControlFlow<()> {
        self.keys_left = self.keys_left.saturating_sub(1);
        self.context.outputs.is_interrupted |= self.keys_left == 0;
        self.context.next()
    }

    /// The event time of the record at hand, which it must have.
    #[inline]
    pub(crate) fn event_time(&self) -> Fallible<i64> {
        match self.context.time {
            chainring_chain::NO_TIME => Err(no_event_time()),
            time => Ok(time),
        }
    }
}

#[cold]
fn no_event_time() -> chainring_chain::BoxError {
    let why = "got a record without an event time, or with the time `i64::MIN`; call \
               `.event_time(..)` on the source, or `.assign_event_time(..)` on a stream";
    chainring_chain::Permanent::new(why).into()
}
