//! Windows that fire when a [`Trigger`] says so.

mod built_in;
mod logic;
mod timers;

use std::ops::{BitOr, Range};

pub use built_in::{ContinuousTrigger, CountTrigger, OnClose, OrOnClose, Purging};
use chainring_chain::state::ValueState;
use chainring_chain::{Data, NO_TIME};
pub use logic::Triggered;
use timers::WindowTimers;

use crate::keyed::{Clock, Timer};

/// Decides when a window fires, and when it drops its records.
///
/// Whatever it says, a window goes with its state and timers once its allowed lateness is over.
pub trait Trigger<T>: Send + Sync + Sized + 'static {
    /// What it keeps for each window.
    type State: Data;

    /// A record is being added to the window. What fires includes it.
    fn on_record(
        &self,
        record: &T,
        state: &mut ValueState<Self::State>,
        context: &mut TriggerContext<'_>,
    ) -> Action;

    /// One of the window's timers has fired.
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut ValueState<Self::State>,
        _context: &mut TriggerContext<'_>,
    ) -> Action {
        Action::Continue
    }

    /// Time has passed the window's last millisecond. A global window closes when the input ends.
    ///
    /// If a timer has the same time, the window fires once at most.
    fn on_close(
        &self,
        state: &mut ValueState<Self::State>,
        context: &mut TriggerContext<'_>,
    ) -> Action;

    /// A session has grown, and taken in the state of a `later` one if there was any. It has the
    /// timers of both.
    fn merge(
        &self,
        state: &mut ValueState<Self::State>,
        later: Option<Self::State>,
        context: &mut TriggerContext<'_>,
    );

    #[doc(hidden)]
    fn check(&self) -> Result<Option<Clock>, &'static str> {
        Ok(None)
    }
}

/// What a [`Trigger`] has its window do. A window without records never fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Action {
    /// Nothing.
    Continue,
    /// Give a result, and keep the records.
    Fire,
    /// Drop the records.
    Purge,
    /// Give a result, and then drop the records.
    FireAndPurge,
}

impl Action {
    /// Whether it gives a result.
    pub fn fires(self) -> bool {
        matches!(self, Self::Fire | Self::FireAndPurge)
    }

    /// Whether it drops the records.
    pub fn purges(self) -> bool {
        matches!(self, Self::Purge | Self::FireAndPurge)
    }
}

/// What either would do.
impl BitOr for Action {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        match (self.fires() || other.fires(), self.purges() || other.purges()) {
            (false, false) => Self::Continue,
            (true, false) => Self::Fire,
            (false, true) => Self::Purge,
            (true, true) => Self::FireAndPurge,
        }
    }
}

/// What a [`Trigger`] sees of its window and of time.
pub struct TriggerContext<'a> {
    window: Range<i64>,
    is_closed: bool,
    /// The clock that closes the window, and at which reading.
    closes: (Clock, i64),
    time: i64,
    watermark: i64,
    now: i64,
    timers: &'a mut WindowTimers,
}

impl TriggerContext<'_> {
    /// The window's start and end.
    pub fn window(&self) -> Range<i64> {
        self.window.clone()
    }

    /// Whether the window has closed, so that a record is a late one.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn event_time(&self) -> Option<i64> {
        Some(self.time).filter(|time| *time != NO_TIME)
    }

    /// The operator's watermark, once there has been one.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.watermark).filter(|time| *time != NO_TIME)
    }

    /// The machine's clock, or the manual one in a test harness.
    pub fn processing_time(&self) -> i64 {
        self.now
    }

    /// Sets a timer for this window. Setting one that is pending does nothing.
    pub fn set_timer(&mut self, timer: Timer) {
        self.timers.set(timer);
    }

    /// Deletes a timer of this window, if it is pending.
    pub fn delete_timer(&mut self, timer: Timer) {
        self.timers.delete(timer);
    }
}
