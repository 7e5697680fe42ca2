//! Literals, with Flink's types.

use sqlparser::ast::{self, DataType, DateTimeField, Interval, TimezoneInfo};

use crate::data::decimal::{Decimal, MAX_PRECISION};
use crate::data::time::Zone;
use crate::data::{Type, Value, text};
use crate::functions::Typed;
use crate::{Error, Result};

pub(super) fn value(value: &ast::Value) -> Result<Typed> {
    use ast::Value as V;
    Ok(match value {
        V::Null => Typed::literal(Value::Null, Type::Null),
        V::Boolean(truth) => Typed::literal(*truth, Type::Boolean),
        V::Number(digits, false) => number(digits)?,
        V::SingleQuotedString(text)
        | V::UnicodeStringLiteral(text)
        | V::NationalStringLiteral(text) => {
            Typed::literal(&**text, Type::Char(text.chars().count() as u32))
        }
        V::HexStringLiteral(digits) => {
            let bytes = hex::decode(digits)
                .map_err(|_| Error::new("bytes are pairs of hexadecimal digits"))?;
            Typed::literal(&bytes[..], Type::Binary(bytes.len() as u32))
        }
        _ => return Err(Error::new("this kind of literal is not supported")),
    })
}

/// `1` is an `INT`, `1.0` a `DECIMAL(2, 1)` and `1e0` a `DOUBLE`.
pub(super) fn number(digits: &str) -> Result<Typed> {
    let too_large =
        || Error::new("the number is out of range").help("write it with an exponent, as a DOUBLE");
    if digits.contains(['e', 'E']) {
        let number = digits.parse::<f64>().ok().filter(|it| it.is_finite());
        return Ok(Typed::literal(number.ok_or_else(too_large)?, Type::Double));
    } else if let Ok(number) = digits.parse::<i64>() {
        return Ok(Typed::literal(
            number,
            if i32::try_from(number).is_ok() { Type::Int } else { Type::BigInt },
        ));
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.trim_start_matches(['-', '0']).len().max(1) + fraction.len();
    let number = Decimal::parse(digits, i32::MAX)
        .filter(|_| precision <= MAX_PRECISION.into())
        .ok_or_else(too_large)?;
    Ok(Typed::literal(
        Value::Decimal(number.digits),
        Type::Decimal(precision as u8, fraction.len() as u8),
    ))
}

/// `DATE '2024-02-29'` and the like.
pub(super) fn typed_string(data_type: &DataType, text: &str, zone: &Zone) -> Result<Typed> {
    let digits = text.rsplit_once('.').map_or(0, |(_, fraction)| fraction.len().min(9) as u8);
    let (ty, form) = match data_type {
        DataType::Date => (Type::Date, "2024-02-29"),
        DataType::Time(None, TimezoneInfo::None) => (Type::Time(digits.min(3)), "23:59:59"),
        DataType::Timestamp(None, TimezoneInfo::None) => {
            (Type::Timestamp(digits), "2024-02-29 23:59:59")
        }
        _ => {
            return Err(Error::new("this kind of literal is not supported")
                .help("write CAST('text' AS type)"));
        }
    };
    let value = text::parse(text, &ty, zone)
        .ok()
        .filter(|_| ty != Type::Date || text.matches('-').count() == 2);
    let value = value.ok_or_else(|| {
        Error::new(format_args!("this is no {data_type}"))
            .help(format_args!("write one as '{form}'"))
    })?;
    Ok(Typed::literal(value, ty))
}

/// The units that an interval can span, each with its length and the mark before it.
const MONTH_UNITS: &[(&str, i64, char)] = &[("YEAR", 12, ' '), ("MONTH", 1, '-')];
const MILLI_UNITS: &[(&str, i64, char)] = &[
    ("DAY", 86_400_000, ' '),
    ("HOUR", 3_600_000, ' '),
    ("MINUTE", 60_000, ':'),
    ("SECOND", 1_000, ':'),
];

pub(super) fn interval(interval: &Interval, text: &str) -> Result<Typed> {
    let name = |field: &DateTimeField| field.to_string().trim_end_matches('S').to_owned();
    let first = interval.leading_field.as_ref().map(name).unwrap_or_default();
    let last = interval.last_field.as_ref().map_or(first.clone(), name);
    let span = |units: &'static [(&str, i64, char)]| {
        let at = |name: &str| units.iter().position(|unit| unit.0 == name);
        units.get(at(&first)?..=at(&last)?).filter(|units| !units.is_empty())
    };
    let (units, ty) = match (span(MONTH_UNITS), span(MILLI_UNITS), &*first) {
        (Some(units), ..) => (units, Type::IntervalYearMonth),
        (_, Some(units), _) => (units, Type::IntervalDayTime),
        (.., "QUARTER") => (&[("QUARTER", 3, ' ')][..], Type::IntervalYearMonth),
        (.., "WEEK") => (&[("WEEK", 7 * 86_400_000, ' ')][..], Type::IntervalDayTime),
        _ => {
            return Err(Error::new(format_args!("an interval cannot count in {first}"))
                .help("write INTERVAL '0.001' SECOND"));
        }
    };
    // About 3,000 years, or all months that a column holds, so that sums of times cannot overflow.
    let longest = if ty == Type::IntervalDayTime { 100_000_000_000_000 } else { i32::MAX.into() };
    let count = count(text.trim(), units).filter(|count| count.abs() <= longest);
    let invalid = || {
        Error::new("this is no such interval")
            .help("write INTERVAL '90' MINUTE or INTERVAL '1 02:30' DAY TO MINUTE")
    };
    Ok(Typed::literal(count.ok_or_else(invalid)?, ty))
}

fn count(text: &str, units: &[(&str, i64, char)]) -> Option<i64> {
    let (mut rest, mut total) = (text.strip_prefix(['-', '+']).unwrap_or(text), 0_i64);
    for (index, (name, length, _)) in units.iter().enumerate() {
        let (field, after) =
            units.get(index + 1).map_or(Some((rest, "")), |next| rest.split_once(next.2))?;
        let (whole, fraction) =
            field.split_once('.').filter(|_| *name == "SECOND").unwrap_or((field, ""));
        let millis = format!("{fraction:0<3}").get(..3)?.parse::<u16>().ok()?;
        total = total.checked_add(i64::from(whole.parse::<u32>().ok()?).checked_mul(*length)?)?
            + i64::from(millis);
        rest = after;
    }
    Some(if text.starts_with('-') { -total } else { total })
}
