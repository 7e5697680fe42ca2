//! The value of an aggregate function, from its accumulator.

use chainring_chain::Fallible;
use chainring_chain::state::paged::Bag;

use super::accumulator::{Accumulator, as_double, items};
use super::{Aggregate, Function};
use crate::data::decimal::{Decimal, Rounding};
use crate::data::text::json::write_string;
use crate::data::{Fault, Packed, Type, Value, pack, pack_int};
use crate::functions::Overflow;

impl Accumulator {
    /// Appends the result in its packed form.
    #[inline(always)]
    pub fn result(&self, aggregate: &Aggregate, out: &mut Vec<u8>) -> Fallible {
        match self {
            Self::Count(count) => pack_int(*count, out),
            Self::One(Some(best)) => out.extend_from_slice(best),
            _ => self.compute(aggregate, out)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn compute(&self, aggregate: &Aggregate, out: &mut Vec<u8>) -> Fallible {
        let value = match (self, &aggregate.function) {
            (Self::User(bytes), Function::User(user)) => user.function.result(bytes)?,
            (Self::Bag(bag), Function::User(user)) => {
                let (mut bytes, rows) = (Vec::new(), bag.copies());
                user.function.add(
                    &mut bytes,
                    &mut rows.map(|args| args.values().map(Value::into_owned).collect()),
                )?;
                user.function.result(&bytes)?
            }
            _ => self.built_in(aggregate).map_err(|fault| {
                aggregate.place.failure(&self.describe(aggregate), &fault, &aggregate.result)
            })?,
        };
        pack(&value, out);
        Ok(())
    }

    fn describe(&self, aggregate: &Aggregate) -> String {
        match self {
            Self::Exact(sum) if let Some(total) = sum.total() => {
                format!(
                    "for {} values whose sum is {}",
                    sum.count,
                    Decimal::new(total, aggregate.args[0].scale())
                )
            }
            _ => "for a group".to_owned(),
        }
    }

    fn built_in(&self, aggregate: &Aggregate) -> Result<Value<'static>, Fault> {
        let Aggregate { function, result, overflow, .. } = aggregate;
        let first_of = |args: Option<Packed>| args.map(|args| args.value(0).into_owned()).into();
        Ok(match (self, function) {
            (Self::Rank(ranks), _) => ranks.1.into(),
            (Self::Exact(sum), Function::Sum) if sum.count > 0 => {
                overflow.exact(sum.total(), result)?
            }
            (Self::Exact(sum), _) if sum.count > 0 => {
                overflow.exact(mean(sum.total(), sum.count, aggregate), result)?
            }
            (Self::Float(sum), Function::Sum) if sum.count > 0 => {
                of_double(sum.total(), aggregate)?
            }
            (Self::Float(sum), _) if sum.count > 0 => {
                of_double(sum.total() / sum.count as f64, aggregate)?
            }
            (Self::Moments(it), Function::Variance { of_sample })
                if let Some(variance) = it.variance(*of_sample) =>
            {
                of_double(variance, aggregate)?
            }
            (Self::Moments(it), Function::Deviation { of_sample })
                if let Some(variance) = it.variance(*of_sample) =>
            {
                of_double(variance.sqrt(), aggregate)?
            }
            (Self::Bag(bag), Function::SingleValue) if bag.copies().nth(1).is_some() => {
                return Err(Fault::new("the subquery has more than one row"));
            }
            (Self::Bag(bag), Function::Min | Function::SingleValue) => {
                first_of(bag.first_key().cloned())
            }
            (Self::Bag(bag), Function::Max) => {
                first_of(bag.last_where(|_| true, |args, _| args.clone()))
            }
            (Self::Bag(bag), Function::Collect) => bag
                .iter()
                .map(|(args, count)| vec![args.value(0).into_owned(), count.into()])
                .collect(),
            (Self::Bag(bag), Function::Percentile) => percentile(bag, aggregate)?,
            (Self::Bag(bag), Function::JsonObject { .. }) => json_object(bag)?,
            (Self::List(list), Function::FirstValue) => first_of(items(list).next()),
            (Self::List(list), Function::LastValue) => {
                first_of(list.part(list.last_part_where(|()| true)).back().cloned())
            }
            (Self::List(list), Function::Lag { offset }) if list.len() > *offset => {
                first_of(items(list).next())
            }
            (Self::List(list), Function::Lag { .. }) => {
                items(list).last().map(|it| it.value(1).into_owned()).into()
            }
            (Self::List(list), Function::JsonArray { .. }) => {
                let elements = items(list).map(|args| json_or_null(&args.value(0)).to_owned());
                format!("[{}]", Vec::from_iter(elements).join(",")).into()
            }
            (Self::List(list), Function::ArrayAgg { .. }) if !list.is_empty() => {
                items(list).map(Some).map(first_of).collect::<Value<'_>>()
            }
            (Self::List(list), Function::ListAgg) if !list.is_empty() => {
                let mut joined = String::new();
                for (index, args) in items(list).enumerate() {
                    joined.extend([
                        if index > 0 { args.value(1) } else { Value::Null }.text(),
                        args.value(0).text(),
                    ]);
                }
                joined.into()
            }
            _ => Value::Null,
        })
    }
}

fn mean(total: Option<i128>, count: i64, aggregate: &Aggregate) -> Option<i128> {
    match (&aggregate.result, aggregate.overflow) {
        (Type::Decimal(_, scale), _) => Decimal::new(total?, aggregate.args[0].scale())
            .divide(Decimal::new(count.into(), 0), (*scale).into()),
        (_, Overflow::Flink) => Some(i128::from(total? as i64 / count)),
        (_, Overflow::Error) => Some(total? / i128::from(count)),
    }
}

fn of_double(
    number: f64,
    Aggregate { result, overflow, .. }: &Aggregate,
) -> Result<Value<'static>, Fault> {
    match result {
        Type::Double => Ok(number.into()),
        Type::Float => Ok(f64::from(number as f32).into()),
        Type::Decimal(_, scale) => overflow.exact(
            Decimal::of_f64(number).and_then(|it| it.rescale((*scale).into(), Rounding::HalfUp)),
            result,
        ),
        // A whole number may have come out a rounding error too low.
        _ => overflow.exact(Some((number * (1.0 + 1e-14)) as i128), result),
    }
}

fn json_or_null<'a>(json: &'a Value<'_>) -> &'a str {
    if json.is_null() { "null" } else { json.text() }
}

fn json_object(members: &Bag<Packed>) -> Result<Value<'static>, Fault> {
    let (mut json, mut last) = (String::new(), Value::Null);
    for member in members.copies() {
        let key = member.value(0).into_owned();
        if key.is_null() || key == last {
            return Err(Fault::new("its keys must differ, and not be NULL"));
        }
        json.push_str(if last.is_null() { "" } else { "," });
        write_string(&mut json, key.text());
        json.extend([":", json_or_null(&member.value(1))]);
        last = key;
    }
    Ok(format!("{{{json}}}").into())
}

/// Interpolates between the two nearest values.
fn percentile(bag: &Bag<Packed>, aggregate: &Aggregate) -> Result<Value<'static>, Fault> {
    let weighted = || {
        let frequency = |args: &Packed| args.values().nth(2).map_or(1, |it| it.int().max(0));
        bag.iter().map(move |(args, count)| {
            (as_double(&args.value(0), aggregate), count.saturating_mul(frequency(&args)))
        })
    };
    let total = weighted().fold(0_i64, |total, (_, count)| total.saturating_add(count));
    let nth = |mut rank: i64| {
        let is_reached = |(_, count): &(f64, i64)| {
            rank -= count;
            rank < 0
        };
        weighted().find(is_reached).map_or(f64::NAN, |(value, _)| value)
    };
    let at = |fraction: &Value<'_>| {
        let rank = (total - 1) as f64 * fraction.float();
        let (low, high) = (nth(rank.floor() as i64), nth(rank.ceil() as i64));
        let invalid = || Fault::new("the fraction must be from 0 to 1");
        (0.0..=1.0)
            .contains(&fraction.float())
            .then(|| Value::from(low + (high - low) * rank.fract()))
            .ok_or_else(invalid)
    };
    match bag.first_key().filter(|_| total > 0).map(|args| args.value(1)) {
        None | Some(Value::Null) => Ok(Value::Null),
        Some(Value::List(fractions)) => fractions.iter().map(at).collect(),
        Some(fraction) => at(&fraction),
    }
}
