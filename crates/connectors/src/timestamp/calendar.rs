//! Reads a date and time of day in one pass, whichever of the usual spellings it has.

use jiff::civil::{self, DateTime};

use super::{ParseError, zone};
use crate::notation::{self, DateOrder, Notation, OpenChoice};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const FILLERS: [&str; 7] = ["t", "at", "of", "st", "nd", "rd", "th"];

/// Epoch milliseconds.
pub(super) fn parse(text: &str) -> Result<i64, ParseError> {
    match Scanner(text).date_and_time() {
        // What is left of ISO 8601, such as 20190323T202109Z.
        Err(ParseError::Unknown) if text.contains('T') => match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(time.as_millisecond()),
            Err(_) if text.contains('[') => Err(ParseError::Zone),
            Err(_) => {
                text.parse().map(epoch_millis).map(zone::instant).map_err(|_| ParseError::Unknown)
            }
        },
        scanned => scanned,
    }
}

fn epoch_millis(utc: DateTime) -> i64 {
    const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    utc.duration_since(EPOCH).as_millis() as i64
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    /// One or two digits.
    Short(i8),
    /// Four digits.
    Year(i16),
    /// A month's name.
    Month(i8),
}

/// The text that is left to read.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn date_and_time(mut self) -> Result<i64, ParseError> {
        let mut parts = [Part::Short(0); 3];
        let mut found = 0;
        let (mut time, mut offset) = (None, None);
        loop {
            self.take(|byte| matches!(byte, b' ' | b'-' | b'/' | b'.' | b',' | b':'));
            self.skip_spaces();
            if self.0.is_empty() {
                break;
            }
            let digits = self.digits();
            let part = match digits.len() {
                0 => match self.word() {
                    word if FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(word)) => {
                        continue;
                    }
                    word if word.eq_ignore_ascii_case("utc") => {
                        offset.get_or_insert(0);
                        continue;
                    }
                    word if position(WEEKDAYS, word).is_some() => continue,
                    word => match position(MONTHS, word) {
                        Some(index) => Part::Month(index as i8 + 1),
                        None if time.is_some() && !word.is_empty() => return Err(ParseError::Zone),
                        None => return Err(ParseError::Unknown),
                    },
                },
                1 | 2 if time.is_none() && self.eat(':') => {
                    time = Some(self.time_of_day(value(digits))?);
                    offset = self.offset()?.or(offset);
                    continue;
                }
                1 | 2 => Part::Short(value(digits) as i8),
                4 => Part::Year(value(digits) as i16),
                _ => return Err(ParseError::Unknown),
            };
            *parts.get_mut(found).ok_or(ParseError::Unknown)? = part;
            found += 1;
        }
        if found < 3 {
            return Err(ParseError::Unknown);
        }
        let reading = epoch_millis(date(parts)?.into()) + time.unwrap_or(0);
        Ok(offset.map_or_else(|| zone::instant(reading), |offset| reading - offset))
    }

    /// Milliseconds since midnight, from what follows the hour and its colon.
    fn time_of_day(&mut self, mut hour: i64) -> Result<i64, ParseError> {
        let minute = self.two_digits()?;
        let (mut second, mut millis) = (0, 0);
        if self.eat(':') {
            second = self.two_digits()?;
            if self.eat('.') || self.eat(',') {
                let fraction = self.digits().bytes().map(|digit| i64::from(digit - b'0'));
                millis = fraction.zip([100, 10, 1]).map(|(digit, worth)| digit * worth).sum();
            }
        }
        self.skip_spaces();
        for (spellings, noon) in [(["am", "a.m."], 0), (["pm", "p.m."], 12)] {
            if self.eat_any(&spellings) {
                if !(1..=12).contains(&hour) {
                    return Err(ParseError::OutOfRange);
                }
                hour = hour % 12 + noon;
                break;
            }
        }
        if hour > 23 || minute > 59 || second > 60 {
            return Err(ParseError::OutOfRange);
        }
        // Epoch time has no leap seconds.
        Ok(((hour * 60 + minute) * 60 + second.min(59)) * 1000 + millis)
    }

    /// Milliseconds ahead of UTC, if it says.
    fn offset(&mut self) -> Result<Option<i64>, ParseError> {
        self.skip_spaces();
        let is_utc = self.eat_any(&["z", "utc", "gmt"]);
        if !is_utc {
            self.skip_name_before_offset();
        }
        let sign = match () {
            () if self.eat('+') => 1,
            () if self.eat('-') => -1,
            () => {
                if is_utc && self.0.trim_start().starts_with(['(', '[']) {
                    self.skip_name_after_offset();
                }
                return Ok(is_utc.then_some(0));
            }
        };
        let digits = self.digits();
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.eat(':') => (value(digits), self.two_digits()?),
            1 | 2 => (value(digits), 0),
            4 => (value(digits) / 100, value(digits) % 100),
            _ => return Err(ParseError::Unknown),
        };
        if hours > 23 || minutes > 59 {
            return Err(ParseError::OutOfRange);
        }
        self.skip_name_after_offset();
        Ok(Some(sign * (hours * 60 + minutes) * 60_000))
    }

    /// As in `CEST +0200`.
    fn skip_name_before_offset(&mut self) {
        let mut ahead = Scanner(self.0);
        if (3..=5).contains(&ahead.word().len())
            && ahead.eat(' ')
            && ahead.0.starts_with(['+', '-'])
        {
            self.0 = ahead.0;
        }
    }

    fn skip_name_after_offset(&mut self) {
        if self.0.starts_with([' ', '[', '(']) && is_zone_name(self.0.trim_start()) {
            self.0 = "";
        }
    }

    /// `wanted` must hold for ASCII only.
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().take_while(|&byte| wanted(byte)).count());
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(|byte| byte.is_ascii_digit())
    }

    fn two_digits(&mut self) -> Result<i64, ParseError> {
        Some(self.digits()).filter(|digits| digits.len() == 2).map(value).ok_or(ParseError::Unknown)
    }

    fn word(&mut self) -> &'a str {
        self.take(|byte| byte.is_ascii_alphabetic())
    }

    fn skip_spaces(&mut self) {
        self.0 = self.0.trim_start();
    }

    fn eat(&mut self, mark: char) -> bool {
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn eat_any(&mut self, words: &[&str]) -> bool {
        let rest = words.iter().find_map(|word| {
            let (start, rest) = self.0.split_at_checked(word.len())?;
            start.eq_ignore_ascii_case(word).then_some(rest)
        });
        rest.map(|rest| self.0 = rest).is_some()
    }
}

/// Whether all that follows an offset is the zone's name, which adds nothing to it.
fn is_zone_name(text: &str) -> bool {
    // Go writes `CEST`, or `-03` for a zone that has no letters, and then its monotonic clock.
    let name = text.split_once(" m=").map_or(text, |(name, _)| name);
    match name.as_bytes() {
        [b'[' | b'(', .., b']' | b')'] => true,
        [b'+' | b'-', digits @ ..] => {
            matches!(digits.len(), 2 | 4) && digits.iter().all(u8::is_ascii_digit)
        }
        // Such as `Europe/Berlin`.
        [b'A'..=b'Z', ..] if name.contains('/') && !name.contains(' ') => true,
        letters => (3..=5).contains(&letters.len()) && letters.iter().all(u8::is_ascii_alphabetic),
    }
}

fn value(digits: &str) -> i64 {
    digits.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

/// Which of `names` has `word` as its first three or more letters.
fn position(names: &str, word: &str) -> Option<usize> {
    let begins = |name: &str| name.get(..word.len()).is_some_and(|n| n.eq_ignore_ascii_case(word));
    names.split(' ').position(|name| word.len() >= 3 && begins(name))
}

fn date(parts: [Part; 3]) -> Result<civil::Date, ParseError> {
    use Part::{Month, Short, Year};
    // As POSIX has it.
    let full = |year: i8| i16::from(year) + if year < 69 { 2000 } else { 1900 };
    let (year, month, day) = match parts {
        [Year(y), Short(m) | Month(m), Short(d)]
        | [Short(d), Month(m), Year(y)]
        | [Month(m), Short(d), Year(y)] => (y, m, d),
        [Short(d), Month(m), Short(y)] | [Month(m), Short(d), Short(y)] => (full(y), m, d),
        [Short(a), Short(b), Year(y)] if a == b => (y, a, b),
        [Short(a), Short(b), Year(y)] => return year_last(a, b, y, a > 12),
        // 23/03/19 does not prove that the day is first: it might be the year.
        [Short(a), Short(b), Short(y)] => return year_last(a, b, full(y), false),
        _ => return Err(ParseError::Unknown),
    };
    civil::Date::new(year, month, day).map_err(|_| ParseError::OutOfRange)
}

fn year_last(
    first: i8,
    second: i8,
    year: i16,
    proves_day: bool,
) -> Result<civil::Date, ParseError> {
    let day_first = civil::Date::new(year, second, first);
    let month_first = civil::Date::new(year, first, second);
    let date_order = match (&day_first, &month_first) {
        (Err(_), Err(_)) => return Err(ParseError::OutOfRange),
        (Err(_), Ok(_)) => Some(DateOrder::MonthFirst),
        _ => proves_day.then_some(DateOrder::DayFirst),
    };
    match notation::resolve(OpenChoice::DateOrder, Notation { date_order, ..Notation::default() })
        .date_order
    {
        Some(DateOrder::DayFirst) => day_first.map_err(|_| ParseError::OtherOrder("day")),
        Some(DateOrder::MonthFirst) => month_first.map_err(|_| ParseError::OtherOrder("month")),
        None => Err(ParseError::Ambiguous),
    }
}
