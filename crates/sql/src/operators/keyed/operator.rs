//! Runs a [`TableLogic`] in the keyed shell, which gives it timers, spilling and snapshots.
//!
//! The shell sees a record for each *group* of rows with one key, which refers to the columns at
//! hand. What the logic emits is packed, and becomes columns again on its way out.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use chainring_chain::state::BorrowedKey;
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, END_OF_TIME, Fallible, Flow, Operator,
    PlacedSignal, Result, Setup, Signal, Tick, state,
};
use chainring_operators::Context;
use chainring_operators::keyed::{
    Clock, Fate, Keyed, LateOutput, Logic, PerKey, Scope, TimeRules, TimeToLive, Wakes,
};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::{Change, Input, Output, Rows, TableLogic};
use crate::data::{Chunk, ChunkBuilder, Column, Packed, TableBatch};

/// The shell's record.
#[derive(Clone, Serialize, Deserialize)]
struct Group {
    key: Packed,
    /// Within [`Input::order`].
    rows: Range<u32>,
}

struct DropLate;

impl LateOutput<Group> for DropLate {
    fn set_aside<Out: Data>(&self, group: Group, _: &mut Context<'_, Out>) -> Fate {
        Fate::Dropped(group.rows.len() as u64)
    }
}

struct AsLogic<L> {
    logic: Arc<L>,
    input: Rc<RefCell<Input>>,
    scratch: Vec<u8>,
}

impl<L: TableLogic> TimeRules for AsLogic<L> {
    fn clock(&self) -> Option<Clock> {
        self.logic.clock()
    }
}

impl<L: TableLogic> Logic<Packed> for AsLogic<L> {
    type In = Group;
    type State = L::State;
    type Out = Change;

    fn on_record(
        &mut self,
        group: Group,
        state: &mut Option<L::State>,
        scope: &mut Scope<'_, Packed, Change>,
    ) -> Fallible<Wakes> {
        let input = &*self.input.borrow();
        let rows = Rows {
            input,
            rows: &input.order[group.rows.start as usize..group.rows.end as usize],
            time: scope.time(),
        };
        self.logic.on_rows(rows, state, &mut Output { scope, scratch: &mut self.scratch })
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
        scope: &mut Scope<'_, Packed, Change>,
    ) -> Fallible {
        self.logic.on_wake(time, state, &mut Output { scope, scratch: &mut self.scratch })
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
    let input = Rc::<RefCell<Input>>::default();
    let engine = PerKey::new(
        AsLogic { logic: logic.clone(), input: input.clone(), scratch: Vec::new() },
        layout.time_to_live.map(|length| TimeToLive::new(length, Clock::Processing)),
    );
    let shell =
        Keyed::open(setup, Arc::new(BorrowedKey::<_, Packed>::new(key_of)), engine, DropLate)?;
    Ok(Box::new(TableOperator {
        shell: Box::new(shell),
        logic,
        layout,
        input,
        groups: Batch::default(),
        index: HashTable::new(),
    }))
}

struct TableOperator<L> {
    shell: Box<dyn Operator>,
    logic: Arc<L>,
    layout: Layout,
    input: Rc<RefCell<Input>>,
    groups: Batch<Group>,
    /// The groups since the last signal, by key and time.
    index: HashTable<(u64, u32)>,
}

impl<L: TableLogic> TableOperator<L> {
    /// Fills `groups` and the input's order. No group reaches across a signal.
    fn group(&mut self, input: &mut Input, signals: Vec<PlacedSignal>) -> Fallible {
        let (rows, hasher) = (input.chunk.rows(), foldhash::fast::RandomState::default());
        let (mut key, mut signals, mut members) =
            (Vec::new(), signals.into_iter().peekable(), Vec::with_capacity(rows));
        self.index.clear();
        for row in 0..rows {
            while let Some(placed) = signals.next_if(|placed| placed.at == row) {
                self.groups.signals.push(PlacedSignal { at: self.groups.records.len(), ..placed });
                self.index.clear();
            }
            key.clear();
            input.columns[..self.layout.keys].iter().for_each(|column| column.pack(row, &mut key));
            let (time, new) = (self.logic.time_of(input, row)?, self.groups.records.len() as u32);
            let mut group = new;
            if L::GROUPS {
                let (Batch { records, times, .. }, hash) =
                    (&self.groups, hasher.hash_one((&key[..], time)));
                let is_same = |(_, it): &(u64, u32)| {
                    times[*it as usize] == time && records[*it as usize].key[..] == key
                };
                group = self.index.entry(hash, is_same, |it| it.0).or_insert((hash, new)).get().1;
            }
            if group == new {
                self.groups.push(Group { key: key[..].into(), rows: 0..0 }, time);
            }
            self.groups.records[group as usize].rows.end += 1;
            members.push(group);
        }
        let at = self.groups.records.len();
        self.groups.signals.extend(signals.map(|placed| PlacedSignal { at, ..placed }));

        let mut start = 0;
        for Group { rows, .. } in &mut self.groups.records {
            (*rows, start) = (start..start, start + rows.end);
        }
        input.order.resize(rows, 0);
        for (row, group) in (0..).zip(members) {
            let rows = &mut self.groups.records[group as usize].rows;
            input.order[rows.end as usize] = row;
            rows.end += 1;
        }
        Ok(())
    }

    /// The rows and signals that the shell has not come to.
    fn left_over(&mut self, input: &Input) -> TableBatch {
        let start_of = |group: usize| {
            self.groups.records.get(group).map_or(input.order.len(), |it| it.rows.start as usize)
        };
        let signals = self
            .groups
            .signals
            .iter()
            .map(|it| PlacedSignal { at: start_of(it.at) - start_of(0), ..*it });
        let rows = &input.order[start_of(0)..];
        let chunk =
            if rows.is_empty() { Chunk::default() } else { input.chunk.take(rows.to_vec()) };
        let batch = TableBatch::new(chunk, signals.collect());
        self.groups.clear();
        batch
    }
}

#[deny(clippy::missing_trait_methods)]
impl<L: TableLogic> Operator for TableOperator<L> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        self.shell.start(&mut Unpacking(out, &self.layout))
    }

    fn process(
        &mut self,
        side: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (chunk, signals) = TableBatch::of(batch).take();
        let chunk = chunk.unwrap_or_default();
        let mut input =
            Input { side, columns: Column::all(&chunk.columns), chunk, order: Vec::new() };
        self.group(&mut input, signals)?;
        self.input.replace(input);
        let flow = self.shell.process(0, &mut self.groups, &mut Unpacking(out, &self.layout))?;
        *TableBatch::of(batch) = self.left_over(&self.input.take());
        Ok(flow)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        self.shell.tick(&mut Unpacking(out, &self.layout))
    }

    fn flush(&mut self) -> Result {
        self.shell.flush()
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        self.shell.finish(&mut Unpacking(out, &self.layout))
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
struct Unpacking<'a>(&'a mut dyn Downstream, &'a Layout);

impl Downstream for Unpacking<'_> {
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        let (Self(out, layout), changes) = (self, batch.typed::<Change>());
        let mut chunk = Chunk::default();
        if !changes.records.is_empty() {
            let mut builder = ChunkBuilder::new(&layout.output.concat(), changes.records.len());
            for Change(kind, [first, second]) in changes.records.drain(..) {
                builder.push_packed(kind, [&first, &second], layout.output[0].len());
            }
            chunk = builder.finish();
        }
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
