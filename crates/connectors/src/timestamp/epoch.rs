//! Times that are written as a bare number.
//!
//! A number does not say what it counts. A reader that was not told takes it for milliseconds, but
//! only if that gives a plausible time: seconds would all land in January 1970. Outside a reader
//! every number is milliseconds, so that state and records on the wire always come back.

use std::ops::Range;

use super::ParseError;
use crate::notation::{self, Context, EpochUnit, Mode, Notation, OpenChoice};

/// Milliseconds on either side of 1970, from March 1973 to the end of 9999.
const PLAUSIBLE: Range<u64> = 100_000_000_000..253_402_300_800_000;

#[inline]
pub(super) fn from_count(count: i64) -> Result<i64, ParseError> {
    match notation::current().epoch_unit {
        Some(unit) => to_millis(count, unit).ok_or(ParseError::OutOfRange),
        None if is_plausible(count) => {
            notation::saw_time();
            Ok(count)
        }
        // It is the same in every unit.
        None if count == 0 => Ok(0),
        None if counts_from_zero(count) => Ok(count),
        None => Err(implausible(count)),
    }
}

pub(super) fn from_fraction(count: f64) -> Result<i64, ParseError> {
    if count.is_nan() || count.abs() >= i64::MAX as f64 {
        return Err(ParseError::OutOfRange);
    } else if count.fract() == 0.0 || count.abs() >= PLAUSIBLE.start as f64 {
        return from_count(count.floor() as i64);
    }
    match notation::current().epoch_unit {
        // By way of microseconds, since the nearest float to 0.007 may lie just below it.
        Some(EpochUnit::Seconds) => Ok(((count * 1e6).round() as i64).div_euclid(1000)),
        None if let flaw @ ParseError::OtherUnit(_) = implausible(count as i64) => Err(flaw),
        _ => Err(ParseError::Fraction),
    }
}

/// Excel saves a long number as it shows it, with six digits: `1.71724E+12`.
pub(super) fn is_rounded(text: &str) -> bool {
    text.split_once("E+").is_some_and(|(digits, _)| digits.len() <= "1.71724".len())
        && text.parse::<f64>().is_ok()
}

fn to_millis(count: i64, unit: EpochUnit) -> Option<i64> {
    match unit {
        EpochUnit::Seconds => count.checked_mul(1000),
        EpochUnit::Millis => Some(count),
        EpochUnit::Micros => Some(count.div_euclid(1000)),
        EpochUnit::Nanos => Some(count.div_euclid(1_000_000)),
    }
}

#[inline]
fn is_plausible(millis: i64) -> bool {
    PLAUSIBLE.contains(&millis.unsigned_abs()) && !is_date_without_marks(millis)
}

/// Such as `20190323202109` or `201903232021`. As milliseconds, these fall in 2572 to 2635 and 1976.
#[inline]
fn is_date_without_marks(number: i64) -> bool {
    let to_the_minute = match number {
        190_000_000_000..210_000_000_000 => number,
        19_000_000_000_000..21_000_000_000_000 => number / 100,
        _ => return false,
    };
    let [minute, hour, day, month] = [0, 1, 2, 3].map(|at| to_the_minute / 100_i64.pow(at) % 100);
    minute < 60 && hour < 24 && (1..=31).contains(&day) && (1..=12).contains(&month)
}

/// Whether a small number is a time in a file whose clock starts at 0. The first small number that
/// cannot be a date decides that, unless the file has already had real times.
fn counts_from_zero(count: i64) -> bool {
    let Context { mode, notation, .. } = notation::current();
    // Kafka messages are read one by one, so there is no earlier value to learn from.
    if mode == Mode::Alone || !(1..100_000_000).contains(&count) {
        return false;
    }
    let is_first = !notation.has_times && !notation.counts_from_zero && !may_be_a_day(count);
    if is_first {
        notation::learn(Notation { counts_from_zero: true, ..Notation::default() });
    }
    is_first || notation.counts_from_zero
}

/// A year, a spreadsheet's number of a day, or digits such as `202406`, `240601` or `20240601`.
fn may_be_a_day(number: i64) -> bool {
    let ends_like_a_date = |at: i64| (1..=12).contains(&(number / at % 100));
    matches!(number, 1900..2100 | 15_000..60_000)
        || (190_000..210_000).contains(&number) && ends_like_a_date(1)
        || number >= 100_000 && ends_like_a_date(100) && (1..=31).contains(&(number % 100))
}

#[cold]
fn implausible(count: i64) -> ParseError {
    if is_date_without_marks(count) {
        return ParseError::Implausible;
    }
    let fits = |&unit: &EpochUnit| to_millis(count, unit).is_some_and(is_plausible);
    let Some(unit) =
        [EpochUnit::Seconds, EpochUnit::Micros, EpochUnit::Nanos].into_iter().find(fits)
    else {
        return ParseError::Implausible;
    };
    // Among good times it is one bad record. If there are none, the whole file has that unit.
    notation::resolve(OpenChoice::EpochUnit, Notation::default());
    ParseError::OtherUnit(unit)
}
