//! What a keyed operator does with one key.

use crate::state::{Keys, Layout};
use crate::{Context, Data, Fallible, Key};

/// One of the two kinds of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time in the records, which passes when the watermark rises.
    Event,
    /// The time on the machine.
    Processing,
}

/// Whether a record may have brought a key's next wake-up forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakes {
    /// No.
    Same,
    /// Perhaps, so [`Logic::next_wake`] is asked.
    Changed,
}

/// The key at hand and the operator's output.
pub struct Scope<'a, K, Out> {
    pub(crate) context: Context<'a, Out>,
    pub(crate) keys: &'a Keys<K>,
    pub(crate) slot: u32,
    /// Processing time at the start of the batch or tick. It never goes back.
    pub(crate) now: i64,
}

impl<'a, K: Key, Out> Scope<'a, K, Out> {
    #[inline]
    pub(crate) fn key(&self) -> &'a K {
        self.keys.get(self.slot)
    }

    #[inline]
    pub(crate) fn watermark(&self) -> i64 {
        self.context.ports.watermark
    }

    /// The event time of the record at hand, which it must have.
    #[inline]
    pub(crate) fn event_time(&self) -> Fallible<i64> {
        match self.context.time {
            crate::NO_TIME => Err(no_event_time()),
            time => Ok(time),
        }
    }
}

#[cold]
fn no_event_time() -> crate::BoxError {
    let why = "got a record without an event time, or with the time `i64::MIN`; call \
               `.event_time(..)` on the source, or `.assign_event_time(..)` on a stream";
    crate::Permanent::new(why).into()
}

/// The behaviour of a keyed operator with keys `K`.
///
/// Everything about a key is in its state, timers included. A key whose state is `None` is gone.
pub trait Logic<K>: 'static {
    /// What it takes.
    type In: Data;
    /// What it keeps for each key.
    type State: Data;
    /// What it emits.
    type Out: Data;

    /// Handles a record.
    fn on_record(
        &mut self,
        record: Self::In,
        state: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible<Wakes>;

    /// Starts to load what a record would touch beyond its key's state itself.
    #[inline(always)]
    fn prefetch<'a>(_state: impl FnOnce() -> Option<&'a Self::State>) {}

    /// The same for a state that is about to be woken.
    #[inline(always)]
    fn prefetch_for_wake(_state: &Self::State) {}

    /// When this key next needs [`on_wake`](Self::on_wake).
    fn next_wake(&self, _state: &Self::State, _clock: Clock) -> Option<i64> {
        None
    }

    /// Handles what [`next_wake`](Self::next_wake) announced for `time`, so that it moves on.
    fn on_wake(
        &mut self,
        _clock: Clock,
        _time: i64,
        _state: &mut Option<Self::State>,
        _scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible {
        Ok(())
    }

    /// Drops what a time-to-live applies to.
    fn expire(&self, state: &mut Option<Self::State>) {
        *state = None;
    }

    /// Whether the end of the input makes all processing-time wake-ups due.
    fn ends_processing_time(&self) -> bool {
        false
    }

    /// The parameters that its state depends on.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// Takes the layout that its state was stored with, and the restored watermark.
    fn resume(&mut self, _stored: &Layout, _watermark: i64) {}

    /// Releases what it owns.
    fn close(&mut self) -> Fallible {
        Ok(())
    }
}
