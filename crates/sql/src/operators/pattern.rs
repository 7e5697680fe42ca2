//! `MATCH_RECOGNIZE`: gives the matcher each key's rows in order, and evaluates what it asks for.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use chainring_chain::Fallible;
use chainring_chain::state::paged::OrderedMap;
use chainring_operators::keyed::{Clock, Wakes};
pub use chainring_operators::pattern::{Contiguity, Link, Matcher, Skip, Step};
use chainring_operators::pattern::{Path, Paths, Test};
use serde::{Deserialize, Serialize};

use super::aggregate::{Accumulators, Aggregate, Aggregation};
use super::keyed::{Input, Output, Rows, TableLogic, TimeColumn};
use super::over::{TimeOrder, Waiting};
use crate::data::{Chunk, Column, Packed, PackedRows, RowKind, pack};
use crate::functions::Program;

/// Which value is taken from some rows of a match.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    /// That of the row so many after the first.
    First(u64),
    /// That of the row so many before the last.
    Last(u64),
    Aggregate(Aggregate),
}

/// A [`Selection`] with its columns of the payload.
pub enum Reading {
    First(u64, usize),
    Last(u64, usize),
    Aggregate(Aggregation),
}

/// Expressions over values from a match.
pub struct Formula {
    /// For each of the program's columns, the step whose rows count, and what is read from them.
    pub inputs: Vec<(Option<usize>, Reading)>,
    pub types: Vec<DataType>,
    pub program: Program,
}

/// Whether a row can be a step of the pattern.
pub enum Condition {
    /// This column of the payload says so, as no other row matters.
    Column(usize),
    Formula(Formula),
}

/// It emits the key, and then the measures.
pub struct MatchRecognize {
    pub order: TimeOrder,
    pub pattern: Matcher,
    pub conditions: Vec<Condition>,
    pub measures: Formula,
}

/// The rows that some match may still need, by number.
type Events = OrderedMap<u64, Packed>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Partition {
    waiting: Waiting,
    events: Events,
    matches: Paths,
}

impl Formula {
    fn evaluate(&self, found: &Path, events: &Events) -> Fallible<Vec<ArrayRef>> {
        let mut values = Vec::new();
        for (step, reading) in &self.inputs {
            // The rows of a match have no gaps.
            let positions = found.positions(*step);
            let mut ids = found.event(positions.start)..found.event(positions.end);
            let (id, column) = match reading {
                Reading::First(skipped, column) => (ids.nth(*skipped as usize), *column),
                Reading::Last(skipped, column) => (ids.nth_back(*skipped as usize), *column),
                Reading::Aggregate(aggregation) => {
                    let mut accumulators = Accumulators::default();
                    for (_, row) in
                        events.iter_from(|id| *id < ids.start).take_while(|(id, _)| *id < ids.end)
                    {
                        aggregation.add_row(&mut accumulators, &Vec::from_iter(row.values()), 1)?;
                    }
                    aggregation.results(&accumulators, &mut values)?;
                    continue;
                }
            };
            let row = id.and_then(|id| events.get(&id, Packed::clone)).unwrap_or_default();
            pack(&row.value(column), &mut values);
        }
        let columns = PackedRows::from_iter([&values[..]]).columns(&self.types);
        self.program.evaluate(&Chunk::new(columns, 1))
    }
}

impl MatchRecognize {
    fn emit_matches(&self, partition: &mut Partition, out: &mut Output<'_, '_>) -> Fallible {
        while let Some(found) = self.pattern.next_match(&mut partition.matches)? {
            let measures = Column::all(&self.measures.evaluate(&found, &partition.events)?);
            out.emit(
                RowKind::Insert,
                [out.key(), &Packed::of(measures.iter().map(|column| column.get(0)))],
            );
        }
        let needed = partition.matches.first_event();
        while partition.events.pop_first_if(|id| *id < needed).is_some() {}
        Ok(())
    }

    fn advance(&self, time: i64, partition: &mut Partition, out: &mut Output<'_, '_>) -> Fallible {
        self.pattern.time_out(&mut partition.matches, time);
        self.emit_matches(partition, out)?;
        while let Some(row) = partition.waiting.pop(time) {
            let Partition { events, matches, .. } = partition;
            let event = matches.next_event();
            events.insert(event, row.clone());
            self.pattern.take(matches, time, |test, so_far| {
                let Test::Condition(step) = test else { return Ok(false) };
                match &self.conditions[step] {
                    Condition::Column(column) => Ok(row.value(*column).is_true()),
                    Condition::Formula(formula) => {
                        let values = formula.evaluate(&so_far.with(step, event), events)?;
                        Ok(Column::new(&values[0]).is_true(0))
                    }
                }
            })?;
            self.emit_matches(partition, out)?;
        }
        Ok(())
    }
}

impl TableLogic for MatchRecognize {
    type State = Partition;
    const GROUPS: bool = false;

    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event).filter(|event| *event == self.order.time.clock())
    }

    fn time_of(&self, input: &Input, row: usize) -> Fallible<i64> {
        self.order.time.of(input, row)
    }

    fn is_late(&self, _: Option<&Partition>, _: i64, _: i64) -> bool {
        true
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Partition>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        state.get_or_insert_default().waiting.add(&self.order, rows, out);
        if let TimeColumn::Processing = self.order.time {
            self.on_wake(out.now(), state, out)?;
        }
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, partition: &Partition, clock: Clock) -> Option<i64> {
        let times = partition
            .waiting
            .first_time()
            .into_iter()
            .chain(self.pattern.next_timeout(&partition.matches));
        times.min().filter(|_| clock == self.order.time.clock())
    }

    fn on_wake(
        &self,
        time: i64,
        state: &mut Option<Partition>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        state.as_mut().map_or(Ok(()), |partition| self.advance(time, partition, out))?;
        state.take_if(|it| it.events.is_empty() && it.waiting.first_time().is_none());
        Ok(())
    }

    fn expire(&self, state: &mut Option<Partition>) {
        let waiting = state.take().map(|it| it.waiting).filter(|it| it.first_time().is_some());
        *state = waiting.map(|waiting| Partition { waiting, ..Partition::default() });
    }
}
