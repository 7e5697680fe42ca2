//! Sliding windows as an engine of the keyed shell.

use std::sync::Arc;

use chainring_chain::raw::Taker;
use chainring_chain::state::{Frozen, FrozenKeys, KeyVisitor, Layout, Values};
use chainring_chain::{Data, Fallible, Key, Result};

use super::by_key::PanesByKey;
use super::stored::{FrozenTable, State};
use super::table::{Out, Panes};
use crate::keyed::{Clock, Engine, FrozenStates, PerKey, Scope, TimeRules};
use crate::window::{Aggregate, Grid, Timing};

/// Overlapping windows over records `T`, with an [`Aggregate`].
pub struct Sliding<K: Key, T: Data, A: Aggregate<T>> {
    grid: Grid,
    timing: Timing,
    aggregate: Arc<A>,
    form: Form<K, T, A>,
}

enum Form<K: Key, T: Data, A: Aggregate<T>> {
    ByPane(Panes<T, A>),
    /// While keys may be on disk.
    ByKey(PerKey<K, PanesByKey<T, A>>),
}

impl<K: Key, T: Data, A: Aggregate<T>> Sliding<K, T, A> {
    /// Computes `aggregate` over the windows of `grid`.
    pub fn new(grid: Grid, timing: Timing, aggregate: Arc<A>) -> Self {
        Self {
            grid,
            timing,
            form: Form::ByPane(Panes::new(grid, timing, aggregate.clone())),
            aggregate,
        }
    }
}

impl<K: Key, T: Data, A: Aggregate<T>> TimeRules for Sliding<K, T, A> {
    fn clock(&self) -> Option<Clock> {
        Some(self.timing.clock)
    }

    fn layout(&self) -> Option<Layout> {
        Some(self.timing.layout(format_args!("panes of {}", self.grid)))
    }

    /// It has no state yet.
    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.timing.resume(stored, watermark);
        *self = Self::new(self.grid, self.timing, self.aggregate.clone());
    }
}

impl<K: Key, T: Data, A: Aggregate<T>> Values<K> for Sliding<K, T, A> {
    type State = State<A::Acc>;
    type Frozen = FrozenPanes<K, A::Acc>;

    fn timing(&self) -> String {
        format!("{:?}", self.timing)
    }

    fn grow(&mut self, slots: usize) {
        match &mut self.form {
            Form::ByPane(panes) => panes.grow(slots),
            Form::ByKey(keys) => keys.grow(slots),
        }
    }

    fn put(&mut self, slot: u32, state: Self::State, written: i64) -> Fallible {
        match &mut self.form {
            Form::ByPane(panes) => panes.restore_key(slot, state),
            Form::ByKey(keys) => keys.put(slot, state, written),
        }
    }

    fn release(&mut self, slot: u32) -> bool {
        match &mut self.form {
            Form::ByPane(panes) => panes.key_infos.get(slot).cells == 0,
            Form::ByKey(keys) => keys.release(slot),
        }
    }

    fn freeze(&mut self, by_slot: Frozen<K>) -> Self::Frozen {
        match &mut self.form {
            Form::ByPane(panes) => FrozenPanes::ByPane(panes.freeze_panes(by_slot)),
            Form::ByKey(keys) => FrozenPanes::ByKey(keys.freeze(by_slot)),
        }
    }

    fn bytes(&mut self, count: usize) -> usize {
        match &mut self.form {
            Form::ByPane(panes) => panes.bytes(count),
            Form::ByKey(keys) => keys.bytes(count),
        }
    }

    fn has_heap(&self) -> bool {
        self.is_by_key() || std::mem::needs_drop::<A::Acc>()
    }

    fn heap_bytes(&self, slot: u32) -> usize {
        match &self.form {
            Form::ByPane(panes) if self.has_heap() => panes.heap_bytes(slot),
            Form::ByPane(_) => 0,
            Form::ByKey(keys) => keys.heap_bytes(slot),
        }
    }

    fn is_by_key(&self) -> bool {
        matches!(self.form, Form::ByKey(_))
    }

    fn show(&self, slot: u32, key: &K, visitor: &mut impl KeyVisitor<K, Self::State>) -> Fallible {
        let Form::ByKey(keys) = &self.form else { unreachable!("it is by key") };
        keys.show(slot, key, visitor)
    }

    fn evict(&mut self, slot: u32) {
        let Form::ByKey(keys) = &mut self.form else { unreachable!("it is by key") };
        keys.evict(slot);
    }

    fn truncate(&mut self, slots: usize) {
        let Form::ByKey(keys) = &mut self.form else { unreachable!("it is by key") };
        keys.truncate(slots);
    }

    fn clear(&mut self) {
        let logic = PanesByKey::new(self.grid, self.timing, self.aggregate.clone());
        self.form = Form::ByKey(PerKey::new(logic, None));
    }

    fn stop_spilling(&mut self, slots: usize) -> Fallible<bool> {
        let Form::ByKey(keys) = &mut self.form else { return Ok(false) };
        let mut panes = Panes::new(self.grid, self.timing, self.aggregate.clone());
        panes.grow(slots);
        keys.take_states().try_for_each(|(slot, state)| panes.restore_key(slot, state))?;
        self.form = Form::ByPane(panes);
        Ok(true)
    }
}

impl<K: Key, T: Data, A: Aggregate<T>> Engine<K> for Sliding<K, T, A> {
    type In = T;
    type Out = Out<K, T, A>;

    fn rules(&mut self) -> &mut impl TimeRules {
        self
    }

    fn add_run(
        &mut self,
        records: &mut Taker<'_, T>,
        times: &[i64],
        slots: &[u32],
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Result {
        match &mut self.form {
            Form::ByPane(panes) => panes.add_run(records, times, slots, scope.now),
            Form::ByKey(keys) => keys.add_run(records, times, slots, scope),
        }
    }

    fn is_late(&self, _: &T, _: u32, time: i64, watermark: i64) -> bool {
        self.timing.is_late_in(&self.grid, time, watermark)
    }

    fn add_behind(&mut self, record: T, scope: &mut Scope<'_, K, Self::Out>) -> Result {
        match &mut self.form {
            Form::ByPane(panes) => {
                let added = panes.add_to_closed(record, scope);
                scope.changed.push(scope.slot);
                scope.context.settle(added)
            }
            Form::ByKey(keys) => keys.add_behind(record, scope),
        }
    }

    fn next_due(&self, clock: Clock) -> Option<i64> {
        match &self.form {
            Form::ByPane(panes) => panes.first_due(clock).map(|(time, _)| time),
            Form::ByKey(keys) => keys.next_due(clock),
        }
    }

    fn advance(&mut self, clock: Clock, until: i64, scope: &mut Scope<'_, K, Self::Out>) -> Result {
        match &mut self.form {
            Form::ByPane(panes) => panes.advance(clock, until, scope),
            Form::ByKey(keys) => keys.advance(clock, until, scope),
        }
    }

    fn advances_all_keys(&self) -> bool {
        !self.is_by_key()
    }
}

/// Either form at one moment.
#[derive(Clone)]
pub enum FrozenPanes<K, Acc> {
    ByPane(FrozenTable<K, Acc>),
    ByKey(FrozenStates<K, State<Acc>>),
}

impl<K: Key, Acc: Data> FrozenKeys for FrozenPanes<K, Acc> {
    type Key = K;
    type State = State<Acc>;

    fn visit(self, visitor: &mut impl KeyVisitor<K, State<Acc>>) -> Fallible {
        match self {
            Self::ByPane(table) => table.visit(visitor),
            Self::ByKey(states) => states.visit(visitor),
        }
    }
}
