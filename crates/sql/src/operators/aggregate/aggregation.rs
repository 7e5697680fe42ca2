//! All aggregate calls of one operator.

use chainring_chain::Fallible;
use chainring_chain::state::paged::OrderedMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::accumulator::Accumulator;
use super::{Aggregate, Function};
use crate::data::{Column, Packed, Value, pack};
use crate::operators::keyed::Rows;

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

/// The values that a set of `DISTINCT` calls has had.
#[derive(Clone, Serialize, Deserialize)]
enum Seen {
    /// Without retractions, a bit for each call that has had it.
    Once(OrderedMap<Packed, u64>),
    /// How often each call has it.
    Counted(OrderedMap<Packed, SmallVec<[i64; 2]>>),
}

type Args<'a> = SmallVec<[Value<'a>; 2]>;

impl Accumulators {
    pub fn is_empty(&self) -> bool {
        self.rows <= 0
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
                    .find(|set| this.calls[set[0]].args == args && set.len() < 64)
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
            let none = if self.retracts {
                Seen::Counted(OrderedMap::default())
            } else {
                Seen::Once(OrderedMap::default())
            };
            state.distinct = vec![none; self.distinct.len()];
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
            if let Some(values) = self.distinct_ints(set, columns, rows.clone()) {
                for (value, bits) in values {
                    bytes.clear();
                    pack(&value.into(), &mut bytes);
                    self.add_distinct(state, index, bytes[..].into(), |nth| {
                        (bits >> nth & 1) as i64
                    })?;
                }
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

    /// The values of many rows for a set that counts integers, each with a bit for the calls that
    /// take it. Finding the repeats here is far cheaper than in the state.
    fn distinct_ints(
        &self,
        set: &[usize],
        columns: &[Column],
        rows: impl Iterator<Item = (usize, i64)>,
    ) -> Option<foldhash::HashMap<i64, u64>> {
        let calls = || set.iter().map(|call| &self.calls[*call]);
        let counts_ints = |call: &Call| {
            call.aggregate.function == Function::Count
                && matches!(&call.aggregate.args[..], [ty] if ty.is_integer())
        };
        if self.retracts || rows.size_hint().0 < 32 || !calls().all(counts_ints) {
            return None;
        }
        let (column, mut values) =
            (&columns[self.calls[set[0]].args[0]], foldhash::HashMap::default());
        values.reserve(rows.size_hint().0 / 4);
        for (row, _) in rows {
            if let Some(value) = column.int(row) {
                let bits = calls().zip(0..).fold(0, |bits, (call, nth)| {
                    bits | u64::from(call.passes(columns, row)) << nth
                });
                *values.entry(value).or_default() |= bits;
            }
        }
        Some(values)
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
        let (set, mut changes) = (&self.distinct[index], SmallVec::<[_; 4]>::new());
        match &mut state.distinct[index] {
            Seen::Once(seen) => {
                let wanted = (0..set.len())
                    .fold(0, |bits, nth| bits | u64::from(weight_for(nth) > 0) << nth);
                // A value that comes again must change no page.
                let had = seen.get(&value, |bits| *bits).unwrap_or(0);
                if wanted & !had == 0 {
                    return Ok(());
                }
                seen.insert(value.clone(), had | wanted);
                changes.extend(
                    (0..set.len())
                        .filter(|nth| (wanted & !had) >> nth & 1 == 1)
                        .map(|nth| (set[nth], 1)),
                );
            }
            Seen::Counted(seen) => seen.update(value.clone(), |counts| {
                counts.resize(set.len(), 0);
                for (nth, count) in counts.iter_mut().enumerate() {
                    let after = (*count + weight_for(nth)).max(0);
                    changes.extend(
                        Some((set[nth], after.signum() - count.signum()))
                            .filter(|(_, weight)| *weight != 0),
                    );
                    *count = after;
                }
                counts.iter().any(|count| *count > 0)
            }),
        }
        let args = Args::from_iter(value.values());
        changes.into_iter().try_for_each(|(call, weight)| {
            state.each[call].add(&self.calls[call].aggregate, &args, weight)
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
            match seen {
                Seen::Once(seen) => seen.iter().try_for_each(|(value, bits)| {
                    self.add_distinct(state, index, value, |nth| (bits >> nth & 1) as i64)
                })?,
                Seen::Counted(seen) => seen.iter().try_for_each(|(value, counts)| {
                    self.add_distinct(state, index, value, |nth| counts[nth])
                })?,
            }
        }
        Ok(())
    }

    /// Appends the results in their packed form.
    pub fn results(&self, state: &Accumulators, out: &mut Vec<u8>) -> Fallible {
        for call in &self.results {
            match call.map(|index| (&self.calls[index].aggregate, state.each.get(index))) {
                None => pack(&state.rows.into(), out),
                Some((aggregate, Some(accumulator))) => accumulator.result(aggregate, out)?,
                Some((aggregate, None)) => {
                    Accumulator::new(aggregate, self.retracts).result(aggregate, out)?
                }
            }
        }
        Ok(())
    }
}
