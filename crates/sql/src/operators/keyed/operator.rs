//! Runs a [`TableLogic`] in the keyed shell, which gives it timers, spilling and snapshots.
//!
//! The shell sees a record for each [group](groups) of rows, which refers to the columns at hand.
//! What the logic [emits](super::output) is packed, and becomes columns again on its way out.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use chainring_chain::state::BorrowedKey;
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, END_OF_TIME, Fallible, Flow, Operator, Result,
    Setup, Signal, Tick, state,
};
use chainring_operators::Context;
use chainring_operators::keyed::{
    Clock, Fate, Keyed, LateOutput, Logic, PerKey, Scope, TimeRules, TimeToLive, Wakes,
};

use super::groups::{self, Group};
use super::output::{Emitted, Scratch};
use super::{Input, Output, Rows, TableLogic};
use crate::data::{Chunk, Column, Packed, RowGroups, TableBatch};

/// The rows for which the shell's records stand.
#[derive(Default)]
struct RowBuffers {
    input: RefCell<Input>,
    emitted: RefCell<Emitted>,
}

struct DropLate;

impl LateOutput<Group> for DropLate {
    fn set_aside<Out: Data>(&self, group: Group, _: &mut Context<'_, Out>) -> Fate {
        Fate::Dropped(group.rows.len() as u64)
    }
}

struct AsLogic<L> {
    logic: Arc<L>,
    buffers: Rc<RowBuffers>,
    scratch: Scratch,
}

impl<L: TableLogic> TimeRules for AsLogic<L> {
    fn clock(&self) -> Option<Clock> {
        self.logic.clock()
    }
}

impl<L: TableLogic> Logic<Packed> for AsLogic<L> {
    type In = Group;
    type State = L::State;
    type Out = ();

    fn on_record(
        &mut self,
        group: Group,
        state: &mut Option<L::State>,
        scope: &mut Scope<'_, Packed, ()>,
    ) -> Fallible<Wakes> {
        let input = &*self.buffers.input.borrow();
        let rows = Rows {
            input,
            rows: &input.order[group.rows.start as usize..group.rows.end as usize],
            time: scope.time(),
        };
        let (emitted, scratch) = (&self.buffers.emitted, &mut self.scratch);
        self.logic.on_rows(rows, state, &mut Output { scope, emitted, scratch })
    }

    #[inline(always)]
    fn prefetch<'a>(state: impl FnOnce() -> Option<&'a L::State>) {
        state().into_iter().for_each(L::prefetch);
    }

    #[inline(always)]
    fn prefetch_wake<'a>(state: impl FnOnce() -> Option<&'a L::State>) {
        Self::prefetch(state);
    }

    fn is_late(&self, _: &Self::In, state: Option<&L::State>, time: i64, watermark: i64) -> bool {
        self.logic.is_late(state, time, watermark)
    }

    fn next_wake(&self, state: &L::State, clock: Clock) -> Option<i64> {
        self.logic.next_wake(state, clock)
    }

    fn on_wake(
        &mut self,
        _: Clock,
        time: i64,
        state: &mut Option<L::State>,
        scope: &mut Scope<'_, Packed, ()>,
    ) -> Fallible {
        let (emitted, scratch) = (&self.buffers.emitted, &mut self.scratch);
        self.logic.on_wake(time, state, &mut Output { scope, emitted, scratch })
    }

    fn expire(&self, state: &mut Option<L::State>) {
        self.logic.expire(state);
    }
}

/// The columns around a logic.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// How many of the input's are the key.
    pub keys: usize,
    /// The types of those in each part of the output.
    pub output: [Vec<DataType>; 2],
    /// How far the output's watermark stays behind the input's.
    pub watermark_delay: i64,
    /// Whether the operator or its output goes by the watermark, which must then keep its place.
    pub has_time_attribute: bool,
    /// How long a key lives after its latest row.
    pub time_to_live: Option<Duration>,
}

/// Restores the operator.
pub fn open_keyed<L: TableLogic>(
    setup: Setup,
    logic: Arc<L>,
    layout: Layout,
) -> Fallible<Box<dyn Operator>> {
    fn key_of(group: &Group) -> &Packed {
        &group.key
    }
    let (buffers, is_parallel) = (Rc::<RowBuffers>::default(), setup.subtask.parallelism > 1);
    let engine = PerKey::new(
        AsLogic { logic: logic.clone(), buffers: buffers.clone(), scratch: Scratch::default() },
        layout.time_to_live.map(|length| TimeToLive::new(length, Clock::Processing)),
    );
    let shell =
        Keyed::open(setup, Arc::new(BorrowedKey::<_, Packed>::new(key_of)), engine, DropLate)?;
    Ok(Box::new(TableOperator {
        shell: Box::new(shell),
        logic,
        layout,
        buffers,
        groups: Batch::default(),
        is_parallel,
    }))
}

struct TableOperator<L> {
    shell: Box<dyn Operator>,
    logic: Arc<L>,
    layout: Layout,
    buffers: Rc<RowBuffers>,
    groups: Batch<Group>,
    is_parallel: bool,
}

#[deny(clippy::missing_trait_methods)]
impl<L: TableLogic> Operator for TableOperator<L> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        self.shell.start(&mut Unpacking(out, &self.layout, &self.buffers))
    }

    fn process(
        &mut self,
        side: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (chunk, mut signals) = TableBatch::of(batch).take();
        let (chunk, keys) = (chunk.unwrap_or_default(), self.layout.keys);
        let mut input =
            Input { side, columns: Column::all(&chunk.columns), chunk, order: Vec::new() };
        let times = self.logic.times(&input)?;
        if times.is_empty() {
            self.groups.signals = signals;
        } else {
            if self.logic.clock().is_none() && !self.layout.has_time_attribute {
                groups::delay_watermarks(&mut signals, times.len());
            }
            let grouped = if L::GROUPS {
                groups::group_rows(&input, keys, &times, &signals)
            } else if self.is_parallel && self.logic.groups_after_shuffle(side) {
                groups::group_rows(&input, keys, &times, &signals).at_most(groups::MOST_JOINED_ROWS)
            } else {
                RowGroups::each_alone(times.len())
            };
            groups::fill_batch(&mut input, keys, &grouped, (&times, &signals), &mut self.groups);
        }
        self.buffers.input.replace(input);
        let out = &mut Unpacking(out, &self.layout, &self.buffers);
        let flow = self.shell.process(0, &mut self.groups, out)?;
        *TableBatch::of(batch) = groups::left_over(&self.buffers.input.take(), &self.groups);
        self.groups.clear();
        Ok(flow)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        self.shell.tick(&mut Unpacking(out, &self.layout, &self.buffers))
    }

    fn flush(&mut self) -> Result {
        self.shell.flush()
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        self.shell.finish(&mut Unpacking(out, &self.layout, &self.buffers))
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<state::Snapshot> {
        self.shell.snapshot(barrier)
    }

    fn may_be_overtaken(&self, input: usize) -> bool {
        self.shell.may_be_overtaken(input)
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.shell.commit(checkpoint)
    }

    fn count_state(&mut self) -> Result<Option<state::StateCount>> {
        self.shell.count_state()
    }

    fn close(&mut self) -> Result {
        self.shell.close()
    }
}

/// Turns the shell's output into columns.
struct Unpacking<'a>(&'a mut dyn Downstream, &'a Layout, &'a RowBuffers);

impl Downstream for Unpacking<'_> {
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        let (Self(out, layout, buffers), changes) = (self, batch.typed::<()>());
        let chunk = match changes.records.is_empty() {
            true => Chunk::default(),
            false => buffers.emitted.borrow().chunk(&layout.output, &buffers.input.borrow()),
        };
        let mut signals = std::mem::take(&mut changes.signals);
        for placed in &mut signals {
            if let Signal::Watermark { time, .. } | Signal::Provisional(Some(time)) =
                &mut placed.signal
                && *time != END_OF_TIME
            {
                *time = time.saturating_sub(layout.watermark_delay);
            }
        }
        changes.clear();
        out.emit(port, &mut TableBatch::new(chunk, signals))
    }

    fn batch_size(&self, port: usize) -> usize {
        self.0.batch_size(port)
    }

    fn should_yield(&mut self) -> bool {
        self.0.should_yield()
    }

    fn is_replaying(&self) -> bool {
        self.0.is_replaying()
    }
}
