//! What `CAST` makes of text.

use jiff::civil::{Date, Time};

use crate::data::decimal::{self, Decimal, Rounding};
use crate::data::time::{self, Zone};
use crate::data::{Fault, Type, Value};

/// Reads a value of a type that is neither text nor nested. Spaces around it are ignored, but
/// for a `BOOLEAN`.
pub fn parse(text: &str, ty: &Type, zone: &Zone) -> Result<Value<'static>, Fault> {
    let text = if *ty == Type::Boolean { text } else { text.trim_matches(|it| it <= ' ') };
    let invalid = || Fault::new(format_args!("it is not a valid {ty}"));
    match ty {
        Type::Boolean => match &*text.to_ascii_lowercase() {
            "true" | "t" | "yes" | "y" | "1" => Ok(true.into()),
            "false" | "f" | "no" | "n" | "0" => Ok(false.into()),
            _ => Err(invalid()),
        },
        _ if let Some(bits) = ty.bits() => {
            let number = parse_integer(text).ok_or_else(invalid)?;
            let fits = matches!(number >> (bits - 1), 0 | -1);
            fits.then_some(Value::Int(number)).ok_or_else(invalid)
        }
        Type::Float => Ok(f64::from(parse_float::<f32>(text).ok_or_else(invalid)?).into()),
        Type::Double => Ok(parse_float::<f64>(text).ok_or_else(invalid)?.into()),
        Type::Decimal(precision, scale) => {
            let number = Decimal::parse(text, (*scale).into()).ok_or_else(invalid)?;
            let digits = number.rescale((*scale).into(), Rounding::HalfUp);
            digits
                .filter(|it| decimal::fits(*it, *precision))
                .map(Value::Decimal)
                .ok_or(Fault::Overflow)
        }
        Type::Date => time::value_of(parse_date(text).ok_or_else(invalid)?, ty),
        Type::Time(_) => time::value_of(parse_time(text).ok_or_else(invalid)?, ty),
        Type::Timestamp(_) | Type::TimestampLtz(_) => {
            zone.value(parse_timestamp(text).ok_or_else(invalid)?, ty)
        }
        _ => Err(invalid()),
    }
}

/// A fraction is cut off.
fn parse_integer(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match whole {
        _ if !fraction.bytes().all(|it| it.is_ascii_digit()) => None,
        "" | "-" | "+" if !fraction.is_empty() => Some(0),
        _ => whole.parse().ok(),
    }
}

/// As Java reads it, which takes a suffix such as `f` and has one spelling of infinity.
fn parse_float<F: std::str::FromStr>(text: &str) -> Option<F> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    match unsigned {
        "NaN" | "Infinity" => text.parse().ok(),
        _ if unsigned.starts_with(char::is_alphabetic) => None,
        _ => text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok(),
    }
}

/// Up to three numbers between separators. Those that are left out are `missing`.
fn numbers(text: &str, separator: char, missing: i16) -> Option<[i16; 3]> {
    let (mut numbers, mut parts) = ([missing; 3], text.split(separator));
    for (number, part) in numbers.iter_mut().zip(&mut parts) {
        *number = part.parse().ok().filter(|_| part.bytes().all(|it| it.is_ascii_digit()))?;
    }
    parts.next().is_none().then_some(numbers)
}

/// Reads `2024-3-5`, `2024-03` or `2024`. A time after a space is ignored.
pub fn parse_date(text: &str) -> Option<i128> {
    let [year, month, day] = numbers(text.split(' ').next()?, '-', 1)?;
    let date = Date::new(year, month.try_into().ok()?, day.try_into().ok()?);
    Some(time::nanos_of(date.ok()?.into()))
}

fn parse_time(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let [hour, minute, second] = numbers(whole, ':', 0)?.map(|it| it.try_into().unwrap_or(-1));
    let nanos = fraction.bytes().chain([b'0'; 9]).take(9).try_fold(0, |nanos, digit| {
        digit.is_ascii_digit().then(|| nanos * 10 + i32::from(digit - b'0'))
    });
    let time = Time::new(hour, minute, second, nanos.filter(|_| fraction.len() <= 9)?).ok()?;
    Some(Time::midnight().duration_until(time).as_nanos())
}

/// Reads a whole date, and optionally a time with its seconds. As in Java, a day up to the 31st
/// that its month lacks is the month's last.
pub fn parse_timestamp(text: &str) -> Option<i128> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let is_whole = date.matches('-').count() == 2 && time.matches(':').count() == 2;
    let [year, month, day] = numbers(date, '-', 1).filter(|it| is_whole && it[2] <= 31)?;
    let month = Date::new(year, month.try_into().ok()?, 1).ok()?;
    let date = month.with().day(month.days_in_month().min(day as i8)).build().ok()?;
    Some(time::nanos_of(date.into()) + parse_time(time)?)
}

/// Reads `2024-03-05 07:08:09` on a real date, with a `T` or a fraction or neither, and nothing else.
/// It is many times quicker than [`parse_timestamp`].
#[inline]
pub fn parse_usual_timestamp(text: &str) -> Option<i128> {
    let (whole, fraction) = text.as_bytes().split_first_chunk::<19>()?;
    let number = |digits: &[u8]| {
        let next = |high: i32, digit: &u8| {
            digit.is_ascii_digit().then(|| high * 10 + i32::from(digit - b'0'))
        };
        digits.iter().try_fold(0, next)
    };
    let nanos = match fraction {
        [] => 0,
        [b'.', digits @ ..] if digits.len() <= 9 => {
            number(digits)? * 10_i32.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let [b'-', b'-', b' ' | b'T', b':', b':'] = [4, 7, 10, 13, 16].map(|at| whole[at]) else {
        return None;
    };
    let pair = |at: usize| number(&whole[at..at + 2]).map(|it| it as i8);
    let date = Date::new(number(&whole[..4])? as i16, pair(5)?, pair(8)?).ok()?;
    Some(time::nanos_of(date.to_datetime(Time::new(pair(11)?, pair(14)?, pair(17)?, nanos).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_usual_timestamp_is_read_as_any_other() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut text = b"2024-02-29 23:59:59.1234567890"[..random.usize(17..31)].to_vec();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..text.len());
                text[at] = random.choice(*b"0123456789-: T.+Z").unwrap();
            }
            let text = String::from_utf8(text).unwrap();
            if let Some(time) = parse_usual_timestamp(&text) {
                let spaced = text.replace('T', " ");
                assert!(parse_date(&spaced).is_some(), "{text}");
                assert_eq!(Some(time), parse_timestamp(&spaced), "{text}");
                read += 1;
            }
        }
        assert!(read > 5000, "{read}");
    }
}
