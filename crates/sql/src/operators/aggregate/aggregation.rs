//! All aggregate calls of one operator.

use chainring_chain::Fallible;
use chainring_chain::raw::prefetch;
use chainring_chain::state::paged::OrderedMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::accumulator::Accumulator;
use super::distinct::{MOST_CALLS, Seen, each_bit, mark};
use super::numbers::ExactSum;
use super::{Aggregate, Function};
use crate::data::{Column, Packed, RowGroups, Value, pack_int};
use crate::operators::keyed::Rows;

/// From so many rows on, repeated values are found among them before the state is asked.
const MANY_ROWS: usize = 32;

/// Some calls, and the columns that they read.
pub struct Aggregation {
    /// For each result, its call. A plain `COUNT(*)` needs none.
    results: Vec<Option<usize>>,
    calls: Vec<Call>,
    /// The `DISTINCT` calls. Those with the same arguments share one set of values.
    distinct: Vec<Vec<usize>>,
    retracts: bool,
}

struct Call {
    aggregate: Aggregate,
    args: Vec<usize>,
    filter: Option<usize>,
}

/// What an [`Aggregation`] keeps for one group. Its stored form is fixed for ever.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Accumulators {
    rows: i64,
    /// One for each call, from the first row on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    each: Vec<Accumulator>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    distinct: Vec<Seen>,
}

type Args<'a> = SmallVec<[Value<'a>; 2]>;

impl Accumulators {
    pub fn is_empty(&self) -> bool {
        self.rows <= 0
    }

    #[inline]
    pub fn prefetch(&self) {
        self.each.iter().for_each(prefetch);
        self.distinct.iter().for_each(prefetch);
    }

    /// What [`prefetch`](Self::prefetch) could not reach yet.
    #[inline]
    pub fn prefetch_distinct(&self) {
        self.distinct.iter().for_each(Seen::prefetch);
    }
}

impl Call {
    #[inline]
    fn passes(&self, columns: &[Column], row: usize) -> bool {
        self.filter.is_none_or(|filter| columns[filter].is_true(row))
    }
}

impl Aggregation {
    /// Each call comes with the columns of its arguments, and then that of its filter.
    pub fn new(all: impl IntoIterator<Item = (Aggregate, Vec<usize>)>, retracts: bool) -> Self {
        let mut this =
            Self { results: Vec::new(), calls: Vec::new(), distinct: Vec::new(), retracts };
        for (aggregate, mut args) in all {
            if aggregate.function == Function::Count && args.is_empty() {
                this.results.push(None);
                continue;
            }
            let (index, filter) = (this.calls.len(), args.pop_if(|_| aggregate.is_filtered));
            if aggregate.is_distinct {
                match this
                    .distinct
                    .iter_mut()
                    .find(|set| this.calls[set[0]].args == args && set.len() < MOST_CALLS)
                {
                    Some(set) => set.push(index),
                    None => this.distinct.push(vec![index]),
                }
            }
            this.results.push(Some(index));
            this.calls.push(Call { aggregate, args, filter });
        }
        this
    }

    #[inline]
    fn open(&self, state: &mut Accumulators) {
        if state.each.len() < self.calls.len() {
            state.each = self
                .calls
                .iter()
                .map(|call| Accumulator::new(&call.aggregate, self.retracts))
                .collect();
            let counts_ints = |call: &usize| {
                let Aggregate { function, args, .. } = &self.calls[*call].aggregate;
                *function == Function::Count && matches!(&args[..], [ty] if ty.is_integer())
            };
            let none = |set: &Vec<usize>| match set.iter().all(counts_ints) {
                _ if self.retracts => Seen::Counted(OrderedMap::default()),
                true => Seen::Ints(OrderedMap::default()),
                false => Seen::Once(OrderedMap::default()),
            };
            state.distinct = self.distinct.iter().map(none).collect();
        }
    }

    /// Adds rows and retractions, call by call.
    pub fn add_rows(&self, state: &mut Accumulators, rows: Rows<'_>) -> Fallible {
        if !self.retracts {
            state.rows += rows.rows.len() as i64;
            return self.add_weighted(
                state,
                &rows.input.columns,
                rows.rows.iter().map(|row| (*row as usize, 1)),
            );
        }
        // A retraction finds nothing if its row has expired, or was late.
        let is_there = |(_, weight): &(usize, i64)| {
            let is_there = state.rows + weight >= 0;
            state.rows += if is_there { *weight } else { 0 };
            is_there
        };
        let weighted: SmallVec<[_; 4]> =
            rows.iter().map(|(row, kind)| (row, kind.weight())).filter(is_there).collect();
        self.add_weighted(state, &rows.input.columns, weighted.iter().copied())
    }

    #[inline]
    fn add_weighted(
        &self,
        state: &mut Accumulators,
        columns: &[Column],
        rows: impl Iterator<Item = (usize, i64)> + Clone,
    ) -> Fallible {
        self.open(state);
        let args_of =
            |call: &Call, row| Args::from_iter(call.args.iter().map(|arg| columns[*arg].get(row)));
        for (call, accumulator) in
            self.calls.iter().zip(&mut state.each).filter(|it| !it.0.aggregate.is_distinct)
        {
            let mut rows = rows.clone().filter(|(row, _)| call.passes(columns, *row));
            match (&call.args[..], &mut *accumulator, &call.aggregate.function) {
                ([], Accumulator::Count(count), _) => {
                    *count += rows.map(|(_, weight)| weight).sum::<i64>()
                }
                ([arg], Accumulator::Exact(sum), _) if let Some(ints) = columns[*arg].ints() => {
                    let add = |(count, total): (i64, i128), (row, weight): (usize, i64)| {
                        (count + weight, total + i128::from(ints[row]) * i128::from(weight))
                    };
                    let (count, total) = rows.fold((0, 0), add);
                    sum.merge(ExactSum::of(count, total));
                }
                ([arg], Accumulator::One(best), function @ (Function::Min | Function::Max))
                    if let Some(ints) = columns[*arg].ints() =>
                {
                    let (values, is_min) =
                        (rows.map(|(row, _)| ints[row]), *function == Function::Min);
                    let new = if is_min { values.min() } else { values.max() }.map(Packed::of_int);
                    let is_better = |new: &Packed| {
                        best.as_ref()
                            .is_none_or(|best| if is_min { new < best } else { new > best })
                    };
                    if let Some(new) = new.filter(is_better) {
                        *best = Some(new);
                    }
                }
                ([arg], Accumulator::One(_), function @ (Function::Min | Function::Max)) => {
                    let values = rows
                        .map(|(row, _)| columns[*arg].get(row))
                        .filter(|value| !value.is_null());
                    let best = if *function == Function::Min {
                        values.min_by(Value::compare)
                    } else {
                        values.max_by(Value::compare)
                    };
                    accumulator.add(&call.aggregate, &[best.into()], 1)?;
                }
                ([arg], ..) => rows.try_for_each(|(row, weight)| {
                    accumulator.add(&call.aggregate, &[columns[*arg].get(row)], weight)
                })?,
                _ => rows.try_for_each(|(row, weight)| {
                    accumulator.add(&call.aggregate, &args_of(call, row), weight)
                })?,
            }
        }
        let mut bytes = Vec::new();
        for (index, set) in self.distinct.iter().enumerate() {
            if let Seen::Ints(seen) = &mut state.distinct[index] {
                self.count_ints(set, seen, &mut state.each, columns, rows.clone().map(|it| it.0));
                continue;
            }
            for (row, weight) in rows.clone() {
                bytes.clear();
                self.calls[set[0]].args.iter().for_each(|arg| columns[*arg].pack(row, &mut bytes));
                let weight_for =
                    |nth: usize| if self.calls[set[nth]].passes(columns, row) { weight } else { 0 };
                self.add_distinct(state, index, bytes[..].into(), weight_for)?;
            }
        }
        Ok(())
    }

    /// Adds rows to a set of calls that count distinct integers.
    #[inline]
    fn count_ints(
        &self,
        set: &[usize],
        seen: &mut OrderedMap<i64, u64>,
        accumulators: &mut [Accumulator],
        columns: &[Column],
        rows: impl Iterator<Item = usize> + Clone,
    ) {
        let mut count = |(value, bits): (i64, u64)| {
            for nth in each_bit(mark(seen, &value, bits)) {
                if let Accumulator::Count(count) = &mut accumulators[set[nth]] {
                    *count += 1;
                }
            }
        };
        let column = &columns[self.calls[set[0]].args[0]];
        let rows = rows.filter(|row| !column.is_null(*row));
        let mut values = SmallVec::<[_; 4]>::from_iter(
            rows.clone().map(|row| (column.int(row).unwrap_or(0), 0)),
        );
        for (nth, call) in set.iter().map(|call| &self.calls[*call]).enumerate() {
            for ((_, bits), row) in values.iter_mut().zip(rows.clone()) {
                *bits |= u64::from(call.passes(columns, row)) << nth;
            }
        }
        if values.len() < MANY_ROWS {
            return values.into_iter().for_each(count);
        }
        let values = &values[..];
        let RowGroups { groups, firsts } = RowGroups::by(values.len(), |nth| values[nth].0);
        let mut distinct = Vec::from_iter(firsts.iter().map(|first| values[*first as usize]));
        groups
            .iter()
            .zip(values)
            .for_each(|(group, (_, bits))| distinct[*group as usize].1 |= bits);
        distinct.into_iter().for_each(&mut count);
    }

    /// Adds one row that is not in columns, or with a weight of -1 takes it out.
    pub fn add_row(&self, state: &mut Accumulators, row: &[Value<'_>], weight: i64) -> Fallible {
        self.open(state);
        state.rows += weight;
        let args_of = |call: &Call| Args::from_iter(call.args.iter().map(|arg| row[*arg].clone()));
        let weight_for = |call: &Call| {
            if call.filter.is_none_or(|filter| row[filter].is_true()) { weight } else { 0 }
        };
        for (call, accumulator) in self.calls.iter().zip(&mut state.each) {
            if !call.aggregate.is_distinct && weight_for(call) != 0 {
                accumulator.add(&call.aggregate, &args_of(call), weight)?;
            }
        }
        self.distinct.iter().enumerate().try_for_each(|(index, set)| {
            let value = Packed::of(args_of(&self.calls[set[0]]));
            self.add_distinct(state, index, value, |nth| weight_for(&self.calls[set[nth]]))
        })
    }

    /// Counts a value for each call of a set, and passes on its first coming and its last going.
    #[inline]
    fn add_distinct(
        &self,
        state: &mut Accumulators,
        index: usize,
        value: Packed,
        weight_for: impl Fn(usize) -> i64,
    ) -> Fallible {
        let set = &self.distinct[index];
        let changes = state.distinct[index].add(&value, set.len(), weight_for);
        if changes.is_empty() {
            return Ok(());
        }
        let args = Args::from_iter(value.values());
        changes.into_iter().try_for_each(|(nth, weight)| {
            state.each[set[nth]].add(&self.calls[set[nth]].aggregate, &args, weight)
        })
    }

    /// Adds all that a `later` group has.
    pub fn merge(&self, state: &mut Accumulators, later: &Accumulators) -> Fallible {
        self.open(state);
        state.rows += later.rows;
        for ((call, accumulator), more) in self.calls.iter().zip(&mut state.each).zip(&later.each) {
            if !call.aggregate.is_distinct {
                accumulator.merge(&call.aggregate, more)?;
            }
        }
        for (index, seen) in later.distinct.iter().enumerate() {
            seen.try_for_each(|value, weights| self.add_distinct(state, index, value, weights))?;
        }
        Ok(())
    }

    /// Appends the results in their packed form.
    pub fn results(&self, state: &Accumulators, out: &mut Vec<u8>) -> Fallible {
        for call in &self.results {
            match call.map(|index| (&self.calls[index].aggregate, state.each.get(index))) {
                None => pack_int(state.rows, out),
                Some((aggregate, Some(accumulator))) => accumulator.result(aggregate, out)?,
                Some((aggregate, None)) => {
                    Accumulator::new(aggregate, self.retracts).result(aggregate, out)?
                }
            }
        }
        Ok(())
    }
}
