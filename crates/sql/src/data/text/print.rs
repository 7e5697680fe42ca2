//! What `CAST(… AS STRING)` gives.

use std::fmt::{LowerExp, Write};

use crate::data::decimal::Decimal;
use crate::data::time::{self, Zone};
use crate::data::{Type, Value};

/// Appends a value. Within a collection, `NULL` is spelt out.
pub fn print(value: &Value<'_>, ty: &Type, zone: &Zone, out: &mut String) {
    let mut list = |[open, close]: [char; 2], item: &dyn Fn(usize, &Value<'_>, &mut String)| {
        out.push(open);
        for (index, value) in value.items().iter().enumerate() {
            out.push_str(if index > 0 { ", " } else { "" });
            item(index, value, out);
        }
        out.push(close);
    };
    match (value, ty) {
        (Value::Null, _) => out.push_str("NULL"),
        (_, Type::Array(element)) => list(['[', ']'], &|_, it, out| print(it, element, zone, out)),
        (_, Type::Row(fields)) => {
            list(['(', ')'], &|at, it, out| print(it, &fields[at].ty, zone, out))
        }
        (_, _) if let Some((key, value)) = ty.entry() => list(['{', '}'], &|_, pair, out| {
            print(&pair.items()[0], key, zone, out);
            out.push('=');
            print(&pair.items()[1], value, zone, out);
        }),
        (Value::Bool(truth), _) => out.push_str(if *truth { "TRUE" } else { "FALSE" }),
        (Value::Float(number), Type::Float) => java_float(*number as f32, out),
        (Value::Float(number), _) => java_float(*number, out),
        (Value::Decimal(digits), _) => _ = write!(out, "{}", Decimal::new(*digits, ty.scale())),
        (Value::Text(_) | Value::Bytes(_), _) => {
            out.push_str(&String::from_utf8_lossy(value.bytes()))
        }
        (_, Type::IntervalYearMonth) => {
            let (sign, months) = signed(value.int());
            _ = write!(out, "{sign}{}-{:02}", months / 12, months % 12);
        }
        (_, Type::IntervalDayTime) => {
            let (sign, millis) = signed(value.int());
            _ = write!(out, "{sign}{} ", millis / 86_400_000);
            print_time(i128::from(millis) * time::MILLI, &Type::Time(3), Fraction::Fixed, out);
        }
        (_, _) if ty.is_temporal() => print_time(zone.reading(value, ty), ty, Fraction::Fixed, out),
        (_, _) => _ = write!(out, "{}", value.int()),
    }
}

fn signed(count: i64) -> (char, u64) {
    (if count < 0 { '-' } else { '+' }, count.unsigned_abs())
}

/// How the digits after the second are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fraction {
    /// All that the type has.
    Fixed,
    /// Without zeros at the end.
    Trimmed,
}

/// Appends the date, the time or both, as the type has them.
pub fn print_time(nanos: i128, ty: &Type, fraction: Fraction, out: &mut String) {
    let has_date = !matches!(ty, Type::Time(_));
    // The calendar repeats after 400 years, so even a time beyond it can be shown.
    let era = 146_097 * time::DAY;
    let time = time::on_calendar(nanos.rem_euclid(era)).unwrap_or_default();
    if has_date {
        let year = i128::from(time.year()) + 400 * nanos.div_euclid(era);
        _ = write!(out, "{year:04}-{:02}-{:02}", time.month(), time.day());
    }
    if *ty == Type::Date {
        return;
    }
    let gap = if has_date { " " } else { "" };
    _ = write!(out, "{gap}{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second());
    let digits = format!("{:09}", time.subsec_nanosecond());
    let digits = match fraction {
        Fraction::Fixed => &digits[..time::precision(ty).into()],
        Fraction::Trimmed => digits.trim_end_matches('0'),
    };
    if !digits.is_empty() {
        _ = write!(out, ".{digits}");
    }
}

/// Appends a float as Java does: `1.0`, `1.5E7`, `Infinity`.
pub fn java_float(number: impl LowerExp, out: &mut String) {
    let text = format!("{number:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return out.push_str(&text.replace("inf", "Infinity"));
    };
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let (digits, exponent) = (mantissa.replace('.', ""), exponent.parse::<i32>().unwrap_or(0));
    _ = match exponent {
        -3..0 => write!(out, "{sign}0.{}{digits}", "0".repeat((-1 - exponent) as usize)),
        0..7 => {
            let digits = format!("{digits:0<width$}", width = exponent as usize + 2);
            let (whole, fraction) = digits.split_at(exponent as usize + 1);
            write!(out, "{sign}{whole}.{fraction}")
        }
        _ => write!(out, "{sign}{}.{:0<1}E{exponent}", &digits[..1], &digits[1..]),
    };
}
