//! The panes as an engine of the keyed shell.

use chainring_chain::raw::Taker;
use chainring_chain::state::{Frozen, Layout};
use chainring_chain::{Data, Fallible, Key, Result};

use super::stored::{FrozenTable, State};
use super::table::{KeyInfo, Out, Panes};
use crate::keyed::{Clock, Engine, Scope, TimeRules};
use crate::time::count_within;
use crate::window::Aggregate;

impl<T, A: Aggregate<T>> TimeRules for Panes<T, A> {
    fn clock(&self) -> Option<Clock> {
        Some(self.timing.clock)
    }

    fn layout(&self) -> Option<Layout> {
        Some(self.timing.layout(format_args!("panes of {}", self.grid)))
    }

    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.timing.resume(stored, watermark);
    }
}

impl<K: Key, T: Data, A: Aggregate<T>> Engine<K> for Panes<T, A> {
    type In = T;
    type Out = Out<K, T, A>;
    type State = State<A::Acc>;
    type Frozen = FrozenTable<K, A::Acc>;

    fn rules(&mut self) -> &mut impl TimeRules {
        self
    }

    fn restore(&mut self, slot: u32, state: Self::State, _: i64) -> Fallible {
        self.restore_key(slot, state)
    }

    fn grow(&mut self, slots: usize) {
        self.key_infos.grow(slots, KeyInfo::EMPTY);
        self.totals.grow(slots);
    }

    fn add_run(
        &mut self,
        records: &mut Taker<'_, T>,
        times: &[i64],
        slots: &[u32],
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Result {
        let now = (self.timing.clock == Clock::Processing).then_some(scope.now);
        let taken =
            self.add_to_pane(records, now.unwrap_or(times[0]), slots, |pane| match now {
                Some(_) => times.len(),
                None => count_within(times, pane.start..=pane.end - 1),
            })?;
        if let Some(due) = self.timing.next_early(scope.now) {
            let run = slots[..taken].iter().zip(times);
            run.for_each(|(slot, time)| self.changes.note(*slot, now.unwrap_or(*time), due));
        }
        Ok(())
    }

    fn is_late(&self, _: u32, time: i64, watermark: i64) -> bool {
        self.timing.is_late_in(&self.grid, time, watermark)
    }

    fn add_behind(&mut self, record: T, scope: &mut Scope<'_, K, Self::Out>) -> Result {
        let added = self.add_to_closed(record, scope);
        scope.emptied.push(scope.slot);
        scope.context.settle(added)
    }

    fn next_due(&self, clock: Clock) -> Option<i64> {
        self.first_due(clock).map(|(time, _)| time)
    }

    fn advance(&mut self, clock: Clock, until: i64, scope: &mut Scope<'_, K, Self::Out>) -> Result {
        while let Some((_, due)) = self.first_due(clock).filter(|(time, _)| *time <= until) {
            self.perform(due, scope);
            scope.context.settle(Ok(()))?;
            if scope.context.next().is_break() {
                break;
            }
        }
        Ok(())
    }

    fn release(&mut self, slot: u32) -> bool {
        self.key_infos.get(slot).cells == 0
    }

    fn freeze(&mut self, keys: Frozen<K>) -> Self::Frozen {
        self.freeze_panes(keys)
    }
}
