//! Flink's triggers.

use std::time::Duration;

use chainring_chain::state::ValueState;
use chainring_chain::{END_OF_TIME, Permanent, millis_of, raise};

use super::{Action, Trigger, TriggerContext};
use crate::keyed::{Clock, Timer};

type Check = Result<Option<Clock>, &'static str>;

fn fire_if(is_due: bool) -> Action {
    if is_due { Action::Fire } else { Action::Continue }
}

/// Fires when the window closes, and for each record after that. Windows do so by default.
#[derive(Clone, Copy, Debug)]
pub struct OnClose;

impl<T> Trigger<T> for OnClose {
    type State = ();

    #[inline]
    fn on_record(&self, _: &T, _: &mut ValueState<()>, context: &mut TriggerContext<'_>) -> Action {
        fire_if(context.is_closed)
    }

    fn on_close(&self, _: &mut ValueState<()>, _: &mut TriggerContext<'_>) -> Action {
        Action::Fire
    }

    fn merge(&self, _: &mut ValueState<()>, _: Option<()>, _: &mut TriggerContext<'_>) {}
}

/// Fires on every so many records.
///
/// As in Flink, it does not fire when the window closes. For the records since its last firing, wrap
/// it in [`OrOnClose`].
#[derive(Clone, Copy, Debug)]
pub struct CountTrigger(u64);

impl CountTrigger {
    /// Fires on every `count`-th record.
    pub fn new(count: u64) -> Self {
        Self(count)
    }
}

impl<T> Trigger<T> for CountTrigger {
    /// The records since it last fired.
    type State = u64;

    #[inline]
    fn on_record(&self, _: &T, count: &mut ValueState<u64>, _: &mut TriggerContext<'_>) -> Action {
        *count.or_default() += 1;
        let is_due = count.get() >= Some(&self.0);
        if is_due {
            count.clear();
        }
        fire_if(is_due)
    }

    fn on_close(&self, _: &mut ValueState<u64>, _: &mut TriggerContext<'_>) -> Action {
        Action::Continue
    }

    fn merge(&self, count: &mut ValueState<u64>, later: Option<u64>, _: &mut TriggerContext<'_>) {
        later.inspect(|later| *count.or_default() += later);
    }

    fn check(&self) -> Check {
        if self.0 == 0 { Err("a trigger's count must be at least 1") } else { Ok(None) }
    }
}

/// Fires at the multiples of an interval from the window's first record on, and as [`OnClose`] does.
#[derive(Clone, Copy, Debug)]
pub struct ContinuousTrigger {
    interval: i64,
    clock: Clock,
}

impl ContinuousTrigger {
    /// As the watermark passes them, even if no record has come in between.
    pub fn event_time(interval: Duration) -> Self {
        Self { interval: millis_of(interval), clock: Clock::Event }
    }

    /// As the machine's clock passes them.
    pub fn processing_time(interval: Duration) -> Self {
        Self { interval: millis_of(interval), clock: Clock::Processing }
    }

    fn closes(&self, context: &TriggerContext<'_>) -> Option<i64> {
        let (clock, time) = context.closes;
        (clock == self.clock).then_some(time)
    }

    fn set(&self, time: i64, next: &mut ValueState<i64>, context: &mut TriggerContext<'_>) {
        let time = time.min(self.closes(context).unwrap_or(END_OF_TIME));
        next.set(time);
        context.set_timer(Timer::on(self.clock, time));
    }

    /// Sets the timer for the first multiple after `time`. As in Flink, it rounds towards 0.
    fn set_after(&self, time: i64, next: &mut ValueState<i64>, context: &mut TriggerContext<'_>) {
        self.set((time - time % self.interval).saturating_add(self.interval), next, context);
    }
}

impl<T> Trigger<T> for ContinuousTrigger {
    /// When it fires next.
    type State = i64;

    #[inline]
    fn on_record(
        &self,
        _: &T,
        next: &mut ValueState<i64>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        if !context.is_closed && next.get().is_none() {
            let time = match self.clock {
                Clock::Event => context.event_time().unwrap_or_else(|| {
                    raise(Permanent::new(
                        "a trigger in event time got a record without an event time",
                    ))
                }),
                Clock::Processing => context.now,
            };
            self.set_after(time, next, context);
        }
        fire_if(context.is_closed)
    }

    fn on_timer(
        &self,
        timer: Timer,
        next: &mut ValueState<i64>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        let (time, closes) = (timer.time(), self.closes(context));
        match self.clock {
            _ if next.get() != Some(&time) => return Action::Continue,
            // A session that grows goes on from here.
            _ if closes == Some(time) => {}
            Clock::Processing if context.is_closed => return Action::Continue,
            // After a pause it fires once, and not for each interval that it has missed.
            Clock::Processing => self.set_after(context.now, next, context),
            // Nothing else would end it.
            Clock::Event if closes.is_none() && context.watermark == END_OF_TIME => next.clear(),
            Clock::Event => self.set(time.saturating_add(self.interval), next, context),
        }
        Action::Fire
    }

    fn on_close(&self, _: &mut ValueState<i64>, _: &mut TriggerContext<'_>) -> Action {
        Action::Fire
    }

    fn merge(
        &self,
        next: &mut ValueState<i64>,
        later: Option<i64>,
        context: &mut TriggerContext<'_>,
    ) {
        let times = [next.take(), later].into_iter().flatten();
        times.clone().for_each(|time| context.delete_timer(Timer::on(self.clock, time)));
        times.min().into_iter().for_each(|time| self.set(time, next, context));
    }

    fn check(&self) -> Check {
        match self.interval {
            0 => Err("a trigger's interval must be at least a millisecond"),
            _ => Ok(Some(self.clock)),
        }
    }
}

/// Drops a window's records whenever this trigger fires, so that each is in one result.
#[derive(Clone, Copy, Debug)]
pub struct Purging<G>(pub G);

/// Fires as this trigger does, and also as [`OnClose`] does.
#[derive(Clone, Copy, Debug)]
pub struct OrOnClose<G>(pub G);

/// Implements a trigger that changes what the one inside it answers.
macro_rules! wrapper {
    ($name:ident, |$action:ident, $is_closing:pat_param| $changed:expr) => {
        impl<G> $name<G> {
            #[inline]
            fn change($action: Action, $is_closing: bool) -> Action {
                $changed
            }
        }

        impl<T, G: Trigger<T>> Trigger<T> for $name<G> {
            type State = G::State;

            #[inline]
            fn on_record(
                &self,
                record: &T,
                state: &mut ValueState<G::State>,
                context: &mut TriggerContext<'_>,
            ) -> Action {
                Self::change(self.0.on_record(record, state, context), context.is_closed)
            }

            fn on_timer(
                &self,
                timer: Timer,
                state: &mut ValueState<G::State>,
                context: &mut TriggerContext<'_>,
            ) -> Action {
                Self::change(self.0.on_timer(timer, state, context), false)
            }

            fn on_close(
                &self,
                state: &mut ValueState<G::State>,
                context: &mut TriggerContext<'_>,
            ) -> Action {
                Self::change(self.0.on_close(state, context), true)
            }

            fn merge(
                &self,
                state: &mut ValueState<G::State>,
                later: Option<G::State>,
                context: &mut TriggerContext<'_>,
            ) {
                self.0.merge(state, later, context);
            }

            fn check(&self) -> Check {
                self.0.check()
            }
        }
    };
}

wrapper!(Purging, |action, _| if action.fires() { Action::FireAndPurge } else { action });
wrapper!(OrOnClose, |action, is_closing| action | fire_if(is_closing));
