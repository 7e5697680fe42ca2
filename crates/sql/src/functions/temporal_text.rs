//! Times to and from text and numbers.

use arrow::array::{Array, ArrayRef, StringViewArray, UInt32Array};
use datafusion_expr::ColumnarValue;

use super::date_pattern::{DatePattern, Parsing};
use super::regexp::Prepared;
use super::{Call, Function, Typed, function, temporal};
use crate::Result;
use crate::data::decimal::{Decimal, Rounding};
use crate::data::time::{self, SECOND, Zone};
use crate::data::{Column, Fault, Type, Value, text};

const STRING: Type = Type::STRING;
const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub const FUNCTIONS: &[Function] = &[
    function("DATE_FORMAT(time ANY, pattern STRING)", date_format),
    function("FROM_UNIXTIME(seconds NUMBER[, pattern STRING])", |mut call| {
        call.coerce(0, &Type::BigInt)?;
        let (pattern, zone) = (pattern_of(&mut call)?, call.zone());
        call.strict(STRING, move |args| {
            let instant = args[0].exact() * SECOND;
            pattern.of(args)?.format(zone.local(instant), instant, &zone).map(Value::from)
        })
    }),
    function("UNIX_TIMESTAMP([time STRING[, pattern STRING]])", |mut call| {
        if call.args.is_empty() {
            return call
                .volatile(Type::BigInt, |_| Ok(((temporal::clock() / SECOND) as i64).into()));
        }
        let (pattern, zone) = (pattern_of(&mut call)?, call.zone());
        call.strict(Type::BigInt, move |args| {
            let parsed = pattern.of(args)?.parse(args[0].text(), Parsing::Lenient);
            Ok(parsed.map_or(i64::MIN, |it| (it.instant(&zone) / SECOND) as i64).into())
        })
    }),
    function("TO_DATE(s STRING[, pattern STRING])", |mut call| {
        if call.args.len() == 1 {
            return call
                .strict(Type::Date, |args| or_null(text::parse_date(args[0].text()), &Type::Date));
        }
        let pattern = pattern_of(&mut call)?;
        call.strict(Type::Date, move |args| {
            or_null(
                pattern.of(args)?.parse(args[0].text(), Parsing::Lenient).map(|it| it.local),
                &Type::Date,
            )
        })
    }),
    function("TO_TIMESTAMP(s STRING[, pattern STRING])", |call| {
        let read = reader(&call)?;
        call.strict(Type::Timestamp(3), move |args| or_null(read(args)?, &Type::Timestamp(3)))
    }),
    function("TO_TIMESTAMP_LTZ(time ANY[, precision_or_pattern ANY[, zone STRING]])", to_instant),
    function("CONVERT_TZ(time STRING, from STRING, to STRING)", |call| {
        let zone = |name: &str| Zone::named(name).ok_or_else(|| unknown_zone(name));
        let (from, to) = (Prepared::new(&call, 1, zone)?, Prepared::new(&call, 2, zone)?);
        let pattern = DatePattern::new(DEFAULT_PATTERN).map_err(|fault| call.place.error(fault))?;
        call.strict(STRING, move |args| {
            let Some(parsed) = pattern.parse(args[0].text(), Parsing::Lenient) else {
                return Ok(Value::Null);
            };
            let (instant, to) = (parsed.instant(&*from.of(args)?), to.of(args)?);
            pattern.format(to.local(instant), instant, &to).map(Value::from)
        })
    }),
];

fn unknown_zone(name: &str) -> Fault {
    Fault::new(format_args!("'{name}' is no time zone; write one as 'Europe/Oslo' or 'GMT+01:00'"))
}

fn or_null(nanos: Option<i128>, ty: &Type) -> Result<Value<'static>, Fault> {
    nanos.map_or(Ok(Value::Null), |nanos| time::value_of(nanos, ty))
}

/// The second argument, which it adds if it is left out.
fn pattern_of(call: &mut Call<'_>) -> Result<Prepared<DatePattern>> {
    if call.args.len() == 1 {
        call.args.push(Typed::literal(DEFAULT_PATTERN, STRING));
    }
    Prepared::new(call, 1, DatePattern::new)
}

/// Reads the first argument by the pattern in the second, or else as a cast would.
fn reader(call: &Call<'_>) -> Result<impl Fn(&[Value<'_>]) -> Result<Option<i128>, Fault> + use<>> {
    let pattern =
        (call.args.len() > 1).then(|| Prepared::new(call, 1, DatePattern::new)).transpose()?;
    Ok(move |args: &[Value<'_>]| {
        let pattern = pattern.as_ref().map(|pattern| pattern.of(args)).transpose()?;
        let parsed = pattern.and_then(|pattern| pattern.parse(args[0].text(), Parsing::Strict));
        Ok(parsed.map(|it| it.local).or_else(|| text::parse_timestamp(args[0].text().trim())))
    })
}

fn date_format(mut call: Call<'_>) -> Result<Typed> {
    let (ty, zone) = (call.ty(0).clone(), call.zone_of_instants());
    if !ty.is_timestamp() && !ty.is_text() {
        return Err(call.mismatch().help("CAST the first argument to TIMESTAMP"));
    }
    let constant =
        call.args[1].constant().and_then(|pattern| DatePattern::new(pattern.text()).ok());
    let by_second = constant.filter(|pattern| ty.is_timestamp() && !pattern.shows_fractions());
    let (pattern, column_type, column_zone) = (pattern_of(&mut call)?, ty.clone(), zone.clone());
    let kernel = call.kernel(STRING, move |args| {
        let (local, instant) = match &args[0] {
            Value::Text(text) => {
                let parsed = text::parse_timestamp(text).filter(|_| text.contains(' '));
                let Some(local) = parsed else { return Ok(Value::Null) };
                (local - local.rem_euclid(SECOND), local)
            }
            value => (zone.reading(value, &ty), value.exact() * time::tick(&ty)),
        };
        pattern.of(args)?.format(local, instant, &zone).map(Value::from)
    });
    let kernel = kernel.vectorised(move |args| {
        let ColumnarValue::Array(times) = &args.args[0] else { return None };
        format_by_second(times, &column_type, by_second.as_ref()?, &column_zone)
    });
    call.finish(kernel.strict())
}

/// The rows of a stream mostly have the second of the row before, and so its text.
fn format_by_second(
    times: &ArrayRef,
    ty: &Type,
    pattern: &DatePattern,
    zone: &Zone,
) -> Option<ArrayRef> {
    let (column, tick) = (Column::new(times), time::tick(ty));
    let (ticks, mut second, mut texts) = ((SECOND / tick) as i64, 0..0, Vec::new());
    let mut places = vec![0; times.len()];
    for (row, place) in places.iter_mut().enumerate() {
        if let Some(time) = column.int(row).filter(|time| !second.contains(time)) {
            let start = time.checked_sub(time.rem_euclid(ticks))?;
            second = start..start.checked_add(ticks)?;
            texts.push(
                pattern
                    .format(zone.reading(&time.into(), ty), i128::from(time) * tick, zone)
                    .ok()?,
            );
        }
        *place = texts.len().saturating_sub(1) as u32;
    }
    let texts = Some(StringViewArray::from_iter_values(texts)).filter(|texts| !texts.is_empty())?;
    arrow::compute::take(&texts, &UInt32Array::new(places.into(), times.nulls().cloned()), None)
        .ok()
}

fn to_instant(mut call: Call<'_>) -> Result<Typed> {
    const INSTANT: Type = Type::TimestampLtz(3);
    let types = Vec::from_iter(call.args.iter().map(|arg| arg.ty.clone()));
    if types.iter().all(Type::is_text) {
        let (read, session) = (reader(&call)?, call.zone());
        return call.strict(INSTANT, move |args| {
            let named =
                args.get(2).map(|it| Zone::named(it.text()).ok_or_else(|| unknown_zone(it.text())));
            let zone = named.transpose()?;
            or_null(
                read(args)?.map(|local| zone.as_ref().unwrap_or(&session).instant(local)),
                &INSTANT,
            )
        });
    }
    if !types[0].is_numeric() || types.len() > 2 || !types[1..].iter().all(Type::is_integer) {
        return Err(call.mismatch().help("write TO_TIMESTAMP_LTZ(milliseconds, 3)"));
    }
    let (scale, stated) =
        (types[0].scale(), call.args.get(1).and_then(Typed::constant).map(|it| it.int()));
    let ty = Type::TimestampLtz(stated.unwrap_or(3).clamp(3, 9) as u8);
    call.strict(ty.clone(), move |args| {
        let count = match &args[0] {
            Value::Float(number) => Decimal::of_f64(*number),
            // Flink drops the fraction of a decimal.
            exact => Decimal::new(exact.exact(), scale)
                .rescale(0, Rounding::Down)
                .map(|it| Decimal::new(it, 0)),
        };
        let nanos = match args.get(1).map_or(3, Value::int) {
            digits @ 0..=9 => {
                count.and_then(|count| count.rescale(9 - digits as i32, Rounding::Down))
            }
            _ => {
                return Err(Fault::new(
                    "the precision must be from 0 for seconds to 9 for nanoseconds",
                ));
            }
        };
        let years_0_to_9999 = -62_167_219_200 * SECOND..253_402_300_800 * SECOND;
        or_null(nanos.filter(|it| years_0_to_9999.contains(it)), &ty)
    })
}
