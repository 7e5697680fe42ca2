//! The clock, the fields of a time, and arithmetic on times.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use jiff::civil::{self, DateTime};

use super::{Call, Function, Typed, function};
use crate::Result;
use crate::data::decimal::Rounding;
use crate::data::time::{self, DAY, MILLI, SECOND, Zone};
use crate::data::{Fault, Type, Value};

/// The function whose result is a time attribute in processing time.
pub const PROCTIME: &str = "PROCTIME";

/// The function whose result the operator supplies.
pub const CURRENT_WATERMARK: &str = "CURRENT_WATERMARK";

const INSTANT: Type = Type::TimestampLtz(3);

pub const FUNCTIONS: &[Function] = &[
    function("PROCTIME()", |call| now(call, INSTANT)),
    function("NOW()", |call| now(call, INSTANT)),
    function("CURRENT_ROW_TIMESTAMP()", |call| now(call, INSTANT)),
    function("CURRENT_TIMESTAMP", |call| now(call, INSTANT)),
    function("CURRENT_DATE", |call| now(call, Type::Date)),
    function("CURRENT_TIME", |call| now(call, Type::Time(0))),
    function("LOCALTIME", |call| now(call, Type::Time(0))),
    function("LOCALTIMESTAMP", |call| now(call, Type::Timestamp(3))),
    function("CURRENT_WATERMARK(rowtime TEMPORAL)", |call| {
        let ty = call.ty(0).clone();
        call.volatile(ty, |_| {
            Err(Fault::new("it belongs in a SELECT or WHERE on a table with a watermark"))
        })
    }),
    function("$EXTRACT(time ANY, unit STRING)", |call| {
        let unit = call.literal(1)?;
        extract(call, unit.text())
    }),
    function("YEAR(time TEMPORAL)", |call| extract(call, "YEAR")),
    function("QUARTER(time TEMPORAL)", |call| extract(call, "QUARTER")),
    function("MONTH(time TEMPORAL)", |call| extract(call, "MONTH")),
    function("WEEK(time TEMPORAL)", |call| extract(call, "WEEK")),
    function("DAYOFYEAR(time TEMPORAL)", |call| extract(call, "DOY")),
    function("DAYOFMONTH(time TEMPORAL)", |call| extract(call, "DAY")),
    function("DAYOFWEEK(time TEMPORAL)", |call| extract(call, "DOW")),
    function("HOUR(time TEMPORAL)", |call| extract(call, "HOUR")),
    function("MINUTE(time TEMPORAL)", |call| extract(call, "MINUTE")),
    function("SECOND(time TEMPORAL)", |call| extract(call, "SECOND")),
    function("$TIMESTAMPADD(unit STRING, count INTEGER, time TEMPORAL)", timestamp_add),
    function("$TIMESTAMPDIFF(unit STRING, from TEMPORAL, to TEMPORAL)", timestamp_diff),
];

pub(super) fn clock() -> i128 {
    jiff::Timestamp::now().as_nanosecond()
}

fn now(mut call: Call<'_>, ty: Type) -> Result<Typed> {
    let zone = if ty == INSTANT { Zone::utc() } else { call.zone() };
    call.volatile(ty.clone(), move |_| time::value_of(zone.local(clock()), &ty))
}

/// A unit of time.
#[derive(Clone, Copy)]
enum Unit {
    Nanos(i128),
    Months(i64),
}

fn unit_of(call: &Call<'_>, name: &str) -> Result<Unit> {
    Ok(match name.trim_start_matches("SQL_TSI_") {
        "NANOSECOND" => Unit::Nanos(1),
        "MICROSECOND" => Unit::Nanos(1_000),
        "MILLISECOND" => Unit::Nanos(MILLI),
        "SECOND" => Unit::Nanos(SECOND),
        "MINUTE" => Unit::Nanos(60 * SECOND),
        "HOUR" => Unit::Nanos(3_600 * SECOND),
        "DAY" => Unit::Nanos(DAY),
        "WEEK" => Unit::Nanos(7 * DAY),
        "MONTH" => Unit::Months(1),
        "QUARTER" => Unit::Months(3),
        "YEAR" => Unit::Months(12),
        "DECADE" => Unit::Months(120),
        "CENTURY" => Unit::Months(1_200),
        "MILLENNIUM" => Unit::Months(12_000),
        _ => return Err(call.place.error(format_args!("{name} is not a unit of time here"))),
    })
}

fn extract(mut call: Call<'_>, unit: &str) -> Result<Typed> {
    let (ty, zone) = (call.ty(0).clone(), call.zone_of_instants());
    // The unit's length, and that of the next larger one.
    let of_clock = match unit {
        "HOUR" => Some((3_600 * SECOND, DAY)),
        "MINUTE" => Some((60 * SECOND, 3_600 * SECOND)),
        "SECOND" => Some((SECOND, 60 * SECOND)),
        "MILLISECOND" => Some((MILLI, SECOND)),
        "MICROSECOND" => Some((1_000, SECOND)),
        "NANOSECOND" => Some((1, SECOND)),
        _ => None,
    };
    let whole = |call: Call<'_>, of: fn(i64) -> i64| {
        call.strict(Type::BigInt, move |args| Ok(of(args[0].int()).into()))
    };
    let of_calendar: fn(DateTime) -> i16 = match (unit, &ty, of_clock) {
        ("YEAR", Type::IntervalYearMonth, _) => return whole(call, |months| months / 12),
        ("QUARTER", Type::IntervalYearMonth, _) => {
            return whole(call, |months| (months % 12 - 1) / 3 + 1);
        }
        ("MONTH", Type::IntervalYearMonth, _) => return whole(call, |months| months % 12),
        ("DAY", Type::IntervalDayTime, _) => return whole(call, |millis| millis / 86_400_000),
        (_, Type::IntervalDayTime, Some((unit, larger))) => {
            return call.strict(Type::BigInt, move |args| {
                Ok(((args[0].exact() * MILLI % larger / unit) as i64).into())
            });
        }
        _ if !ty.is_temporal() => return Err(call.mismatch()),
        (_, _, Some((unit, larger))) => {
            let tick = Some(time::tick(&ty))
                .filter(|tick| matches!(ty, Type::Timestamp(_)) && *tick <= unit);
            let kernel = call.kernel(Type::BigInt, move |args| {
                Ok((zone.reading(&args[0], &ty).rem_euclid(larger) as i64 / unit as i64).into())
            });
            return call.finish(kernel.strict().vectorised(move |call| {
                let (tick, times) = (tick?, call.args[0].to_array(call.number_rows).ok()?);
                let (unit, larger) = ((unit / tick) as i64, (larger / tick) as i64);
                let ticks = arrow::compute::cast(&times, &Type::BigInt.arrow()).ok()?;
                let fields: Int64Array =
                    ticks.as_primitive::<Int64Type>().unary(|it| it.rem_euclid(larger) / unit);
                Some(Arc::new(fields))
            }));
        }
        ("EPOCH", ..) => {
            return call.strict(Type::BigInt, move |args| {
                Ok(((args[0].exact() * time::tick(&ty) / SECOND) as i64).into())
            });
        }
        (_, Type::Time(_), _) => {
            return Err(call.place.error(format_args!("a TIME has no {unit}")));
        }
        ("MILLENNIUM", ..) => |time| (time.year() + 999) / 1000,
        ("CENTURY", ..) => |time| (time.year() + 99) / 100,
        ("DECADE", ..) => |time| time.year() / 10,
        ("YEAR", ..) => |time| time.year(),
        ("ISOYEAR", ..) => |time| time.iso_week_date().year(),
        ("QUARTER", ..) => |time| (i16::from(time.month()) + 2) / 3,
        ("MONTH", ..) => |time| time.month().into(),
        ("WEEK", ..) => |time| time.iso_week_date().week().into(),
        ("DAY", ..) => |time| time.day().into(),
        ("DOY", ..) => |time| time.day_of_year(),
        ("DOW", ..) => |time| time.weekday().to_sunday_one_offset().into(),
        ("ISODOW", ..) => |time| time.weekday().to_monday_one_offset().into(),
        _ => return Err(call.place.error(format_args!("{unit} is not a unit of time"))),
    };
    call.strict(Type::BigInt, move |args| {
        Ok(i64::from(of_calendar(time::on_calendar(zone.reading(&args[0], &ty))?)).into())
    })
}

/// `FLOOR(time TO unit)` and `CEIL(time TO unit)`.
pub(super) fn round(mut call: Call<'_>, rounding: Rounding) -> Result<Typed> {
    let unit = unit_of(&call, call.literal(1)?.text())?;
    let (ty, zone) = (call.ty(0).clone(), call.zone_of_instants());
    call.strict(ty.clone(), move |args| {
        let reading = zone.reading(&args[0], &ty);
        let floor = match unit {
            // Weeks start on Sunday, as 4 January 1970 was.
            Unit::Nanos(length) => reading - (reading - 3 * DAY).rem_euclid(length),
            Unit::Months(length) => {
                let date = time::on_calendar(reading)?;
                // Centuries start with their year 1.
                let months = i64::from(date.year()) * 12 + i64::from(date.month()) - 1;
                let months =
                    months - (months - if length > 120 { 12 } else { 0 }).rem_euclid(length);
                let first = civil::Date::new(
                    months.div_euclid(12) as i16,
                    months.rem_euclid(12) as i8 + 1,
                    1,
                );
                time::nanos_of(first.map_err(Fault::new)?.into())
            }
        };
        let rounded = match unit {
            _ if floor == reading => return Ok(args[0].clone()),
            _ if rounding == Rounding::Floor => floor,
            Unit::Nanos(length) => floor + length,
            Unit::Months(length) => time::add_months(floor, length)?,
        };
        match unit {
            // Within an hour that a zone repeats, the offset must stay the one that it was.
            Unit::Nanos(..DAY) => {
                time::value_of(args[0].exact() * time::tick(&ty) + rounded - reading, &ty)
            }
            _ => zone.value(rounded, &ty),
        }
    })
}

/// Adds so many units. An instant moves as a `TIMESTAMP` in UTC would.
fn shift(value: &Value<'_>, ty: &Type, unit: Unit, count: i64) -> Result<i128, Fault> {
    let nanos = value.exact() * time::tick(ty);
    match unit {
        Unit::Nanos(length) => Ok(nanos + length * i128::from(count)),
        Unit::Months(_) if matches!(ty, Type::Time(_)) => Ok(nanos),
        Unit::Months(length) => time::add_months(nanos, count.saturating_mul(length)),
    }
}

/// `time + interval`, with the interval multiplied by `sign`.
pub(super) fn add_interval(call: Call<'_>, sign: i64) -> Result<Typed> {
    let ty = call.ty(0).clone();
    if *call.ty(1) == Type::IntervalYearMonth {
        return call.strict(ty.clone(), move |args| {
            time::value_of(shift(&args[0], &ty, Unit::Months(sign), args[1].int())?, &ty)
        });
    }
    let tick = time::tick(&ty);
    call.strict(ty.clone(), move |args| match ty {
        Type::Time(_) => time::value_of(
            shift(&args[0], &ty, Unit::Nanos(MILLI), sign * args[1].int())?,
            &Type::Time(3),
        ),
        _ if tick == MILLI => {
            args[0].int().checked_add(sign * args[1].int()).map(Value::from).ok_or(Fault::Overflow)
        }
        // A date moves by whole days only.
        _ => time::value_of(
            (args[0].exact() + i128::from(sign) * args[1].exact() * MILLI / tick) * tick,
            &ty,
        ),
    })
}

fn timestamp_add(call: Call<'_>) -> Result<Typed> {
    let (unit, from) = (unit_of(&call, call.literal(0)?.text())?, call.ty(2).clone());
    let digits = match unit {
        Unit::Nanos(..MILLI) => 6,
        Unit::Nanos(MILLI) => 3,
        _ => 0,
    };
    let ty = match (&from, unit) {
        (Type::Date, Unit::Nanos(..DAY)) => Type::Timestamp(6),
        (Type::Timestamp(precision), _) => Type::Timestamp(digits.max(*precision)),
        (Type::TimestampLtz(precision), _) => Type::TimestampLtz(digits.max(*precision)),
        _ => from.clone(),
    };
    call.strict(ty.clone(), move |args| {
        time::value_of(shift(&args[2], &from, unit, args[1].int())?, &ty)
    })
}

fn timestamp_diff(mut call: Call<'_>) -> Result<Typed> {
    let (unit, overflow) = (unit_of(&call, call.literal(0)?.text())?, call.context.overflow);
    let tick = time::tick(&call.unify(1)?);
    let ty = if let Unit::Nanos(1) = unit { Type::BigInt } else { Type::Int };
    call.strict(ty.clone(), move |args| {
        let [from, to] = [1, 2].map(|index| args[index].exact() * tick);
        let units = match unit {
            Unit::Nanos(length) => (to - from) / length,
            Unit::Months(length) => (months_between(from, to)? / length).into(),
        };
        overflow.exact(Some(units), &ty)
    })
}

/// Flink counts the whole months between the dates. It takes one off if they end on the last date
/// at an earlier time of day, even when it counts backwards.
fn months_between(from: i128, to: i128) -> Result<i64, Fault> {
    let [first, last] = [from, to].map(|nanos| nanos - nanos.rem_euclid(time::DAY));
    let months = whole_months(first.min(last), first.max(last))? * (last - first).signum() as i64;
    Ok(months - i64::from(time::add_months(first, months)? == last && to - last < from - first))
}

/// The most months that can be added to `from` without passing `to`.
fn whole_months(from: i128, to: i128) -> Result<i64, Fault> {
    let month = |nanos| {
        time::on_calendar(nanos).map(|it| i64::from(it.year()) * 12 + i64::from(it.month()))
    };
    let months = month(to)? - month(from)?;
    Ok(months - i64::from(time::add_months(from, months)? > to))
}
