//! What one aggregate function keeps.

use chainring_chain::Fallible;
use chainring_chain::state::paged::Bag;
use chainring_chain::state::paged::Sequence;
use serde::{Deserialize, Serialize};

use super::numbers::{ExactSum, FloatSum, Moments};
use super::{Aggregate, Function};
use crate::data::decimal::Decimal;
use crate::data::{Packed, Value};

/// Its stored form is fixed for ever.
#[derive(Clone, Serialize, Deserialize)]
pub enum Accumulator {
    Count(i64),
    Exact(ExactSum),
    Float(FloatSum),
    Moments(Moments),
    /// The arguments of the row that has won so far.
    One(Option<Packed>),
    /// Those of all rows, by value.
    Bag(Box<Bag<Packed>>),
    /// Those of all rows, as they came.
    List(Box<Sequence<Packed>>),
    /// The rows so far, the rank of the last, and its arguments.
    Rank(Box<(i64, i64, Packed)>),
    User(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Accumulator {
    /// With `retracts`, it keeps enough to take any row out again.
    pub fn new(aggregate: &Aggregate, retracts: bool) -> Self {
        use Function as F;
        match aggregate.function {
            F::Count | F::RowNumber => Self::Count(0),
            F::Rank { .. } => Self::Rank(Box::default()),
            F::Sum | F::Avg if aggregate.result.is_approximate() => {
                Self::Float(FloatSum::default())
            }
            F::Sum | F::Avg => Self::Exact(ExactSum::default()),
            F::Variance { .. } | F::Deviation { .. } => Self::Moments(Moments::default()),
            F::Min | F::Max | F::FirstValue | F::LastValue if !retracts => Self::One(None),
            F::User(_) if !retracts => Self::User(Vec::new()),
            F::Min
            | F::Max
            | F::Percentile
            | F::Collect
            | F::SingleValue
            | F::JsonObject { .. }
            | F::User(_) => Self::Bag(Box::default()),
            F::FirstValue
            | F::LastValue
            | F::ListAgg
            | F::ArrayAgg { .. }
            | F::JsonArray { .. }
            | F::Lag { .. } => Self::List(Box::default()),
        }
    }

    /// Adds a row's arguments, or with a weight of -1 takes them out.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, args: &[Value<'_>], weight: i64) -> Fallible {
        match (self, &aggregate.function) {
            (Self::Rank(ranks), function) => {
                let ((rows, rank, last), args) = (&mut **ranks, Packed::of(args));
                *rows += 1;
                if *last != args {
                    let is_dense = *function == Function::Rank { is_dense: true };
                    (*rank, *last) = (if is_dense { *rank + 1 } else { *rows }, args);
                }
            }
            _ if !aggregate.takes(args) => {}
            (Self::Count(count), _) => *count += weight,
            (Self::Exact(sum), _) => sum.add(args[0].exact(), weight),
            (Self::Float(sum), _) => sum.add(args[0].float(), weight),
            (Self::Moments(moments), _) => moments.add(as_double(&args[0], aggregate), weight),
            (Self::One(best), function) => {
                if best
                    .as_ref()
                    .is_none_or(|best| beats(function, || args[0].compare(&best.value(0))))
                {
                    *best = Some(Packed::of(args));
                }
            }
            (Self::Bag(bag), _) => bag.add(Packed::of(args), weight),
            (Self::List(list), Function::Lag { offset }) => {
                list.push(Packed::of(args));
                if list.len() - 1 > *offset {
                    list.pop_front();
                }
            }
            (Self::List(list), _) if weight > 0 => list.push(Packed::of(args)),
            (Self::List(list), _) => remove_first(list, &Packed::of(args)),
            (Self::User(bytes), Function::User(user)) => {
                user.function.add(bytes, &mut [args.to_vec()].into_iter())?
            }
            (Self::User(_), _) => unreachable!("only a user's function has such an accumulator"),
        }
        Ok(())
    }

    /// Adds all that a `later` one has.
    pub fn merge(&mut self, aggregate: &Aggregate, later: &Self) -> Fallible {
        match (self, later, &aggregate.function) {
            (Self::Count(count), Self::Count(more), _) => *count += more,
            (Self::Exact(sum), Self::Exact(more), _) => sum.merge(*more),
            (Self::Float(sum), Self::Float(more), _) => sum.merge(*more),
            (Self::Moments(moments), Self::Moments(more), _) => moments.merge(*more),
            (Self::One(_), Self::One(None), _) => {}
            (Self::One(best), Self::One(Some(other)), function) => {
                if best.as_ref().is_none_or(|best| beats(function, || other.cmp(best))) {
                    *best = Some(other.clone());
                }
            }
            (Self::Bag(bag), Self::Bag(more), _) => {
                more.iter().for_each(|(args, count)| bag.add(args, count))
            }
            (Self::List(list), Self::List(more), _) => items(more).for_each(|args| list.push(args)),
            (Self::User(bytes), Self::User(more), Function::User(user)) => {
                user.function.merge(bytes, more)?
            }
            _ => unreachable!("one function has one kind of accumulator"),
        }
        Ok(())
    }
}

/// Whether a later value takes the place of the best so far, given how it compares with that.
fn beats(function: &Function, order: impl FnOnce() -> std::cmp::Ordering) -> bool {
    match function {
        Function::Min => order().is_lt(),
        Function::Max => order().is_gt(),
        _ => *function == Function::LastValue,
    }
}

pub(super) fn items(list: &Sequence<Packed>) -> impl Iterator<Item = Packed> {
    list.copies_from(|()| false)
}

fn remove_first(list: &mut Sequence<Packed>, args: &Packed) {
    if items(list).next().as_ref() == Some(args) {
        list.pop_front();
    } else {
        let mut is_gone = false;
        list.retain(|other| other != args || std::mem::replace(&mut is_gone, true));
    }
}

/// The first argument, of any numeric type.
pub(super) fn as_double(value: &Value<'_>, aggregate: &Aggregate) -> f64 {
    match value {
        Value::Float(number) => *number,
        exact => Decimal::new(exact.exact(), aggregate.args[0].scale()).to_f64(),
    }
}
