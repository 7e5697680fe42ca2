//! Drops the records that repeat a key within a period.

use std::marker::PhantomData;

use chainring_chain::state::Layout;
use chainring_chain::state::paged::TimeQueue;
use chainring_chain::{Data, Fallible, Key, NO_TIME};

use super::{Clock, Logic, Scope, TimeRules, TimeToLive, Wakes};

/// Passes a record unless it has passed one of its key whose time is less than a period away.
pub struct Deduplicate<T> {
    period: TimeToLive,
    record: PhantomData<fn(T)>,
}

impl<T> Deduplicate<T> {
    /// The period is positive.
    pub fn new(period: TimeToLive) -> Self {
        Self { period, record: PhantomData }
    }

    /// How long a record that has passed is remembered. In event time another may be a period behind
    /// the watermark, and a period from that.
    fn memory(&self) -> i64 {
        self.period.length.saturating_mul(if self.period.clock == Clock::Event { 2 } else { 1 })
    }
}

impl<T> TimeRules for Deduplicate<T> {
    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event).filter(|event| *event == self.period.clock)
    }

    fn layout(&self) -> Option<Layout> {
        let clock = if self.period.clock == Clock::Event { "event" } else { "processing" };
        Some(Layout::Plain(format!("a deduplication in {clock} time")))
    }

    fn timing(&self) -> String {
        self.memory().to_string()
    }
}

impl<K: Key, T: Data> Logic<K> for Deduplicate<T> {
    type In = T;
    /// The times of the records that have passed.
    type State = TimeQueue<()>;
    type Out = T;

    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<TimeQueue<()>>,
        scope: &mut Scope<'_, K, T>,
    ) -> Fallible<Wakes> {
        let time = if self.period.clock == Clock::Event { scope.event_time()? } else { scope.now };
        let (passed, reach, mut is_repeat) =
            (state.get_or_insert_default(), self.period.length - 1, false);
        passed.between(time.saturating_sub(reach), time.saturating_add(reach), |_, ()| {
            is_repeat = true;
        });
        if is_repeat {
            return Ok(Wakes::Same);
        }
        scope.emit(record);
        Ok(Wakes::changed_if(passed.insert(time, ())))
    }

    /// What it might repeat is forgotten.
    fn is_late(&self, _: &T, _: Option<&TimeQueue<()>>, time: i64, watermark: i64) -> bool {
        time != NO_TIME && time.saturating_add(self.period.length) <= watermark
    }

    fn next_wake(&self, passed: &TimeQueue<()>, clock: Clock) -> Option<i64> {
        let first = passed.first_time().filter(|_| clock == self.period.clock);
        first.map(|time| time.saturating_add(self.memory()))
    }

    fn on_wake(
        &mut self,
        _: Clock,
        now: i64,
        state: &mut Option<TimeQueue<()>>,
        _: &mut Scope<'_, K, T>,
    ) -> Fallible {
        state.take_if(|passed| {
            passed.drop_while(|time| time.saturating_add(self.memory()) <= now);
            passed.is_empty()
        });
        Ok(())
    }
}
