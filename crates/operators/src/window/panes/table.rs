//! The panes of all keys: what records add to them, and the results that come of them.

use std::marker::PhantomData;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use chainring_chain::memory::heap_bytes_of;
use chainring_chain::raw::Taker;
use chainring_chain::state::Slab;
use chainring_chain::{Data, END_OF_TIME, Fallible, Key, Result};

use super::out_of_turn::{Changes, around};
use super::pane::{Cell, Pane};
use super::totals::{PaneMap, Totals};
use crate::keyed::{Clock, Scope};
use crate::time::count_within;
use crate::window::timing::{begin_firing, check_range};
use crate::window::{Aggregate, Firing, Grid, Timing, Windowed};

pub(super) type Out<K, T, A> = Windowed<K, <A as Aggregate<T>>::Out>;

/// Overlapping windows over records `T`, with an [`Aggregate`].
pub(super) struct Panes<T, A: Aggregate<T>> {
    pub(super) grid: Grid,
    pub(super) timing: Timing,
    pub(super) aggregate: Arc<A>,
    pub(super) panes: PaneMap<A::Acc>,
    pub(super) key_infos: Slab<KeyInfo>,
    /// The end of the first window that has records and is still to fire, for some keys at least.
    pub(super) next_end: Option<i64>,
    pub(super) changes: Changes,
    pub(super) totals: Totals<A::Acc>,
    /// How many cells there were, and how many more calls pass before they are counted again.
    counted: (usize, usize),
    record: PhantomData<fn(T)>,
}

/// What is known of a key beside its cells.
#[derive(Clone, Copy)]
pub(super) struct KeyInfo {
    pub cells: u32,
    /// Its windows that end before this do not fire. That matters after a rescale, which brings
    /// together keys whose subtasks had come unequally far. It also tells a snapshot which keys a
    /// window has fired for, if the firing has yielded.
    pub from: i64,
}

impl KeyInfo {
    pub const EMPTY: Self = Self { cells: 0, from: END_OF_TIME };
}

/// What the passing of time makes due. At the same time, they go in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    Fire { end: i64 },
    DropFirstPane,
    FireEarly,
}

pub(super) fn lower(lowest: &mut Option<i64>, time: i64) {
    *lowest = Some(lowest.map_or(time, |lowest| lowest.min(time)));
}

/// Calls `work` on the pane around `time`, which is made if there is none.
#[inline(always)]
pub(super) fn with_pane<Acc: Clone, R>(
    panes: &mut PaneMap<Acc>,
    grid: &Grid,
    time: i64,
    work: impl FnOnce(&mut Pane<Acc>) -> R,
) -> Fallible<R> {
    let pane = match panes.range_mut(..=time).next_back() {
        Some((_, pane)) if time < pane.times.end => pane,
        _ => {
            check_range(time, grid.reach())?;
            let times = grid.pane(time);
            panes.entry(times.start).or_insert_with(|| Pane::new(grid, times))
        }
    };
    Ok(work(pane))
}

/// A key's accumulator in a pane, whose first open window ends at `from`.
#[inline(always)]
fn acc_in<'a, Acc: Clone>(
    pane: &'a mut Pane<Acc>,
    key_infos: &mut Slab<KeyInfo>,
    (slot, from): (u32, i64),
    create: impl FnOnce() -> Acc,
) -> &'a mut Acc {
    let place = pane.place(slot).unwrap_or_else(|| {
        let info = key_infos.get_mut(slot);
        (info.cells, info.from) = (info.cells + 1, info.from.min(from));
        pane.insert(Cell { slot, acc: create() }, key_infos.len())
    });
    &mut pane.cells.get_mut(place).acc
}

impl<T: Data, A: Aggregate<T>> Panes<T, A> {
    /// Computes `aggregate` over the windows of `grid`.
    pub fn new(grid: Grid, timing: Timing, aggregate: Arc<A>) -> Self {
        Self {
            grid,
            timing,
            aggregate,
            panes: PaneMap::new(),
            key_infos: Slab::default(),
            next_end: None,
            changes: Changes::default(),
            totals: Totals::default(),
            counted: (0, 0),
            record: PhantomData,
        }
    }

    pub(super) fn grow(&mut self, slots: usize) {
        self.key_infos.grow(slots, KeyInfo::EMPTY);
        self.totals.grow(slots);
    }

    /// About its memory with so many `keys`, without what accumulators have on the heap.
    pub(super) fn bytes(&mut self, keys: usize) -> usize {
        self.counted = match self.counted {
            (_, 0) => {
                (self.panes.values().map(|pane| pane.cells.len()).sum(), self.panes.len() / 16)
            }
            (cells, calls) => (cells, calls - 1),
        };
        // A cell has an entry in its pane's index and in `later`, and a snapshot sorts them all.
        let (acc, cells) = (size_of::<Option<A::Acc>>(), self.counted.0);
        let of_panes = self.panes.len() * 2 * size_of::<Pane<A::Acc>>();
        cells * (size_of::<Cell<A::Acc>>() + acc + 16) + keys * (2 * acc + 40) + of_panes
    }

    /// About what a key's accumulators have there, judging by its latest.
    pub(super) fn heap_bytes(&self, slot: u32) -> usize {
        let latest = self.panes.values().rev().find_map(|pane| pane.acc(slot));
        latest.map_or(0, heap_bytes_of) * (2 * self.key_infos.get(slot).cells as usize + 2)
    }

    /// See [`Engine::add_run`](crate::keyed::Engine::add_run).
    pub(super) fn add_run(
        &mut self,
        records: &mut Taker<'_, T>,
        times: &[i64],
        slots: &[u32],
        now: i64,
    ) -> Result {
        let of_clock = (self.timing.clock == Clock::Processing).then_some(now);
        let taken =
            self.add_to_pane(
                records,
                of_clock.unwrap_or(times[0]),
                slots,
                |pane| match of_clock {
                    Some(_) => times.len(),
                    None => count_within(times, pane.start..=pane.end - 1),
                },
            )?;
        if let Some(due) = self.timing.next_early(now) {
            let run = slots[..taken].iter().zip(times);
            run.for_each(|(slot, time)| self.changes.note(*slot, of_clock.unwrap_or(*time), due));
        }
        Ok(())
    }

    /// See [`Engine::advance`](crate::keyed::Engine::advance).
    pub(super) fn advance<K: Key>(
        &mut self,
        clock: Clock,
        until: i64,
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) -> Result {
        while let Some((_, due)) = self.first_due(clock).filter(|(time, _)| *time <= until) {
            self.perform(due, scope);
            scope.context.settle(Ok(()))?;
            if scope.context.next().is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Adds the first records, for as long as they belong to the pane around `time`. `count` says
    /// how many those are, given the times of that pane.
    #[inline(never)]
    fn add_to_pane(
        &mut self,
        records: &mut Taker<'_, T>,
        time: i64,
        slots: &[u32],
        count: impl FnOnce(&Range<i64>) -> usize,
    ) -> Fallible<usize> {
        let Self { grid, aggregate, key_infos, next_end, .. } = self;
        let aggregate = &**aggregate;
        with_pane(&mut self.panes, grid, time, |pane| {
            let (taken, from) = (count(&pane.times), pane.first_end);
            for slot in &slots[..taken] {
                let acc = acc_in(pane, key_infos, (*slot, from), || aggregate.create());
                aggregate.add(acc, &records.take());
            }
            lower(next_end, from);
            taken
        })
    }

    /// Adds a record that is behind the watermark, and so in some windows that have closed.
    pub(super) fn add_to_closed<K: Key>(
        &mut self,
        record: T,
        scope: &mut Scope<'_, K, Out<K, T, A>>,
    ) -> Fallible {
        let Self { grid, timing, ref aggregate, .. } = *self;
        let ((time, passed), slot) = (timing.place(scope)?, scope.slot);
        check_range(time, grid.reach())?;
        let last_end = grid.last_end(time);
        if timing.expires(last_end) <= passed {
            return Ok(());
        }
        with_pane(&mut self.panes, &grid, time, |pane| {
            let acc = acc_in(pane, &mut self.key_infos, (slot, END_OF_TIME), || aggregate.create());
            aggregate.add(acc, &record);
        })?;
        self.totals.add(&**aggregate, slot, time, &record);
        if last_end - 1 > passed {
            let first_open = grid.end_after(time.max(passed + 1));
            let info = self.key_infos.get_mut(slot);
            info.from = info.from.min(first_open);
            lower(&mut self.next_end, first_open);
        }
        if let Some(due) = timing.next_early(scope.now) {
            self.changes.note(slot, time, due);
        }
        if timing.lateness > 0 {
            self.one_key(slot, around(&grid, (time, time))).fire_late(
                &timing,
                (time, passed),
                scope,
            );
        }
        Ok(())
    }

    /// What is due first on `clock`, and when.
    pub(super) fn first_due(&self, clock: Clock) -> Option<(i64, Due)> {
        let (timing, first) = (&self.timing, self.panes.values().next());
        let fire = self.next_end.map(|end| (timing.closes(end), Due::Fire { end }));
        let expire = first.map(|pane| (timing.expires(pane.last_end), Due::DropFirstPane));
        let early = self.changes.due().filter(|_| clock == Clock::Processing);
        let of_windows = fire.into_iter().chain(expire).filter(|_| clock == timing.clock);
        of_windows.chain(early.map(|due| (due, Due::FireEarly))).min()
    }

    /// Does what is due, or the part of it up to where the scope says to stop.
    fn perform<K: Key>(&mut self, due: Due, scope: &mut Scope<'_, K, Out<K, T, A>>) {
        match due {
            Due::Fire { end } => {
                let window = begin_firing(end - self.grid.size, end, Firing::OnTime, scope);
                self.fire(end, |slot, result| {
                    scope.context.emit(Windowed::new(scope.keys.get(slot).clone(), window, result));
                    scope.after_key()
                });
            }
            Due::DropFirstPane => self.drop_first_pane(scope.changed),
            Due::FireEarly => self.fire_early(scope),
        }
    }

    /// Gives `emit` the slot and result of each key in the window that is next, until it stops.
    pub(super) fn fire(&mut self, end: i64, mut emit: impl FnMut(u32, A::Out) -> ControlFlow<()>) {
        let Self { grid, ref aggregate, .. } = *self;
        let (aggregate, start) = (&**aggregate, end - grid.size);
        self.totals.begin_firing(aggregate, &mut self.panes, start..end);
        let stopped = self.totals.fire(aggregate, |slot, total| match self.key_infos.get(slot) {
            info if info.from <= end => emit(slot, aggregate.result(total)),
            _ => ControlFlow::Continue(()),
        });
        if let Some(fired) = stopped {
            for slot in fired {
                let info = self.key_infos.get_mut(*slot);
                info.from = info.from.max(end + grid.slide);
            }
            return;
        }
        self.totals.end_firing(&mut self.panes, grid.slide);
        // Going by panes skips empty windows, of which one stray time could make billions.
        let next_pane = self.panes.range(start + grid.slide..).next();
        self.next_end = next_pane.map(|(_, pane)| pane.first_end.max(end + grid.slide));
    }

    fn drop_first_pane(&mut self, changed: &mut Vec<u32>) {
        let Some((_, pane)) = self.panes.pop_first() else { return };
        for Cell { slot, .. } in pane.cells.iter() {
            let info = self.key_infos.get_mut(*slot);
            info.cells -= 1;
            if info.cells == 0 {
                *info = KeyInfo::EMPTY;
                self.changes.take(*slot);
                changed.push(*slot);
            }
        }
    }
}
