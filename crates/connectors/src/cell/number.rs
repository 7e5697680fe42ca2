//! Numbers as spreadsheets write them: `1,234.5`, `1.234,5`, `1 234`, `12.0` for 12, `(5)` for -5.

use std::str::FromStr;

use smallvec::SmallVec;

use crate::notation::{self, DecimalMark, Notation, OpenChoice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NumberError {
    #[error("is not a number")]
    NotNumber,
    #[error("is not a whole number")]
    NotWhole,
    #[error("does not fit in `{0}`")]
    OutOfRange(&'static str),
    #[error(
        "is ambiguous: the mark could set off thousands or a fraction; set the reader's \
         `decimal_mark` to `Point` or `Comma`"
    )]
    Ambiguous,
    #[error("is not a number with a decimal {0}, which is the `decimal_mark` of this input")]
    OtherMark(&'static str),
}

/// A number as Rust spells it.
type Plain = SmallVec<[u8; 32]>;

/// `point` is the choice that a number like `1.234` depends on.
#[inline]
pub(super) fn float<F: FromStr>(text: &str, point: OpenChoice) -> Result<F, NumberError> {
    let is_plain = notation::current().notation.decimal_mark == Some(DecimalMark::Point)
        || !text.contains('.');
    match text.parse() {
        Ok(number) if is_plain => Ok(number),
        _ => parse(&plain(text, point)?).ok_or(NumberError::NotNumber),
    }
}

/// Parses a `text` that `str::parse` has refused. If `point` is `None`, the text is a JSON number.
pub(super) fn integer<I: TryFrom<i128>>(
    text: &str,
    point: Option<OpenChoice>,
) -> Result<I, NumberError> {
    /// Up to here, a float holds every whole number.
    const EXACT: f64 = (1u64 << 53) as f64;
    let too_large = NumberError::OutOfRange(std::any::type_name::<I>());
    let plain = point.map_or_else(|| Ok(text.as_bytes().into()), |point| plain(text, point))?;
    let point = plain.iter().position(|&byte| byte == b'.').unwrap_or(plain.len());
    let (whole, fraction) = plain.split_at(point);
    let number = match parse::<i128>(whole) {
        Some(number) if fraction.iter().skip(1).all(|&digit| digit == b'0') => number,
        _ => match parse::<f64>(&plain).ok_or(NumberError::NotNumber)? {
            number if number.fract() != 0.0 => return Err(NumberError::NotWhole),
            number if number.abs() > EXACT => return Err(too_large),
            number => number as i128,
        },
    };
    number.try_into().map_err(|_| too_large)
}

fn parse<N: FromStr>(plain: &[u8]) -> Option<N> {
    str::from_utf8(plain).ok()?.parse().ok()
}

fn plain(text: &str, choice_for_point: OpenChoice) -> Result<Plain, NumberError> {
    let (point, comma) = (respell(text, '.', ','), respell(text, ',', '.'));
    let decimal_mark = match (&point, &comma) {
        (None, None) => return Err(NumberError::NotNumber),
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        (Some(point), Some(comma)) if point == comma => return Ok(point.clone()),
        (Some(_), Some(_)) => None,
    };
    let choice = if text.contains(',') { OpenChoice::DecimalMark } else { choice_for_point };
    match notation::resolve(choice, Notation { decimal_mark, ..Notation::default() }).decimal_mark {
        Some(DecimalMark::Point) => point.ok_or(NumberError::OtherMark("point")),
        Some(DecimalMark::Comma) => comma.ok_or(NumberError::OtherMark("comma")),
        None => Err(NumberError::Ambiguous),
    }
}

/// `text` as Rust spells it, if it is a number with these marks.
fn respell(text: &str, decimal: char, thousands: char) -> Option<Plain> {
    let mut plain = Plain::new();
    let text = text.trim();
    let in_accounts = || {
        let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        in_brackets.or_else(|| text.strip_suffix('-'))
    };
    let unsigned = match text.strip_prefix(['-', '\u{2212}']).or_else(in_accounts) {
        Some(unsigned) => {
            plain.push(b'-');
            unsigned
        }
        None => text.strip_prefix('+').unwrap_or(text),
    };
    let (whole, fraction) = unsigned.split_once(decimal).unzip();
    let whole = whole.unwrap_or(unsigned);

    let marks = [thousands, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
    let last = whole.matches(marks).count();
    for (index, group) in whole.split(marks).enumerate() {
        let is_digits = group.bytes().all(|byte| byte.is_ascii_digit());
        let fits = match index {
            _ if last == 0 => true,
            _ if !is_digits => false,
            0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            _ if index == last => group.len() == 3,
            // India groups by two.
            _ => (2..=3).contains(&group.len()),
        };
        if !fits {
            return None;
        }
        plain.extend_from_slice(group.as_bytes());
    }
    if let Some(fraction) = fraction {
        plain.push(b'.');
        plain.extend_from_slice(fraction.as_bytes());
    }
    parse::<f64>(&plain).map(|_| plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_floats_that_have_one_meaning() {
        for (text, expected) in [
            ("12.5", Ok(12.5)),
            ("12,5", Ok(12.5)),
            ("0,125", Ok(0.125)),
            ("1,5e3", Ok(1500.0)),
            ("1,234.5", Ok(1234.5)),
            ("\u{2212}1.234,5", Ok(-1234.5)),
            ("1\u{a0}234,5", Ok(1234.5)),
            ("1'234'567", Ok(1_234_567.0)),
            ("12,34,567", Ok(1_234_567.0)),
            ("(1,234.5)", Ok(-1234.5)),
            ("17,5-", Ok(-17.5)),
            ("(-1)", Err(NumberError::NotNumber)),
            ("-1-", Err(NumberError::NotNumber)),
            ("1,234", Err(NumberError::Ambiguous)),
            ("1,2,3", Err(NumberError::NotNumber)),
            ("12 5", Err(NumberError::NotNumber)),
            ("23.03.2019", Err(NumberError::NotNumber)),
            ("--1", Err(NumberError::NotNumber)),
            ("$5", Err(NumberError::NotNumber)),
        ] {
            assert_eq!(float::<f64>(text, OpenChoice::Point), expected, "{text}");
        }
    }

    #[test]
    fn reads_integers_only_if_nothing_is_lost() {
        for (text, expected) in [
            ("12.0", Ok(12)),
            ("1.5e3", Ok(1500)),
            ("1,234,567", Ok(1_234_567)),
            ("9007199254740993.00", Ok(9_007_199_254_740_993)),
            ("12.5", Err(NumberError::NotWhole)),
            ("NaN", Err(NumberError::NotWhole)),
            ("-1", Err(NumberError::OutOfRange("u64"))),
            ("1e30", Err(NumberError::OutOfRange("u64"))),
        ] {
            assert_eq!(integer::<u64>(text, Some(OpenChoice::Point)), expected, "{text}");
        }
    }
}
