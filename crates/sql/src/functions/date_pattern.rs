//! Java's patterns for dates, such as `yyyy-MM-dd HH:mm`, with the names and weeks of the US.

use jiff::civil::{Date, DateTime};

use crate::data::Fault;
use crate::data::time::{self, DAY, SECOND, Zone};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const LETTERS: &str = "GyYuQMLwWdDEeaHkKhmsSnXxZzV";

/// A compiled pattern.
pub struct DatePattern(Vec<Piece>);

enum Piece {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

/// Flink uses two of Java's parsers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parsing {
    /// `DateTimeFormatter`: the text must fit the whole pattern.
    Strict,
    /// `SimpleDateFormat`: more text may follow, and the 32nd day is the first of the next month.
    Lenient,
}

/// What a text says.
#[derive(Clone, Copy)]
pub struct Parsed {
    pub local: i128,
    offset: Option<i128>,
}

impl Parsed {
    /// The zone counts only if the text has no offset.
    pub fn instant(self, zone: &Zone) -> i128 {
        self.offset.map_or_else(|| zone.later_instant(self.local), |offset| self.local - offset)
    }
}

fn push_number(out: &mut String, number: i64, width: usize) {
    let (mut digits, mut rest, mut first) = ([b'0'; 20], number.unsigned_abs(), 20);
    while rest > 0 {
        first -= 1;
        digits[first] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    out.push_str(if number < 0 { "-" } else { "" });
    out.extend(digits[first.min(20 - width.min(20))..].iter().map(|digit| char::from(*digit)));
}

/// The year of a date's week and its number there. Weeks start on Sunday, and 1 January is in the first.
fn week_of(date: Date) -> (i64, i64) {
    let days_to_saturday = 6 - i64::from(date.weekday().to_sunday_zero_offset());
    let saturday = date.saturating_add(jiff::Span::new().days(days_to_saturday));
    (saturday.year().into(), (i64::from(saturday.day_of_year()) + 6) / 7)
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self, Fault> {
        let (mut pieces, mut marks, mut is_quoted) =
            (Vec::new(), pattern.chars().peekable(), false);
        while let Some(mark) = marks.next() {
            match mark {
                '\'' if marks.next_if_eq(&'\'').is_some() => pieces.push(Piece::Literal('\'')),
                '\'' => is_quoted = !is_quoted,
                _ if is_quoted || !(mark.is_ascii_alphabetic() || mark == '[') => {
                    pieces.push(Piece::Literal(mark))
                }
                _ if LETTERS.contains(mark) => {
                    let repeats = std::iter::from_fn(|| marks.next_if_eq(&mark)).count();
                    pieces.push(Piece::Field(mark, repeats + 1));
                }
                _ => {
                    return Err(Fault::new(format_args!(
                        "`{mark}` is not supported in a date pattern; quote text, as in 'yyyy-MM-dd''T''HH:mm'"
                    )));
                }
            }
        }
        Ok(Self(pieces))
    }

    pub fn shows_fractions(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Field('S' | 'n', _)))
    }

    pub fn format(&self, local: i128, instant: i128, zone: &Zone) -> Result<String, Fault> {
        let (time, mut out) = (time::on_calendar(local)?, String::with_capacity(24));
        for piece in &self.0 {
            let name = |name: &'static str, width| if width > 3 { name } else { &name[..3] };
            match *piece {
                Piece::Literal(mark) => out.push(mark),
                Piece::Field('M' | 'L', width @ 3..) => {
                    out.push_str(name(MONTHS[time.month() as usize - 1], width))
                }
                Piece::Field('E', width) | Piece::Field('e', width @ 3..) => {
                    out.push_str(name(
                        WEEKDAYS[time.weekday().to_sunday_zero_offset() as usize],
                        width,
                    ));
                }
                Piece::Field('a', _) => out.push_str(if time.hour() < 12 { "AM" } else { "PM" }),
                Piece::Field('G', _) => out.push_str(if time.year() > 0 { "AD" } else { "BC" }),
                Piece::Field('Q', 3..) => {
                    out.extend(['Q', char::from(b'0' + (time.month() as u8).div_ceil(3))])
                }
                Piece::Field('V', _) => out.push_str(zone.name()),
                Piece::Field('z', _) => out.push_str(&zone.abbreviation(instant)),
                Piece::Field(letter @ ('X' | 'x' | 'Z'), width) => {
                    push_offset(
                        &mut out,
                        ((zone.local(instant) - instant) / (60 * SECOND)) as i64,
                        letter,
                        width,
                    );
                }
                Piece::Field(letter, width) => {
                    push_number(&mut out, number(time, letter, width), width)
                }
            }
        }
        Ok(out)
    }

    pub fn parse(&self, mut text: &str, parsing: Parsing) -> Option<Parsed> {
        let ([mut year, mut month, mut day], mut clock, mut offset) = ([1970, 1, 1], 0, None);
        for (index, piece) in self.0.iter().enumerate() {
            let (letter, width) = match *piece {
                Piece::Literal(mark) => {
                    text = text.strip_prefix(mark)?;
                    continue;
                }
                Piece::Field(letter, width) => (letter, width),
            };
            match (letter, width) {
                ('M' | 'L', 3..) => month = take_name(&mut text, &MONTHS)? + 1,
                ('E', _) => _ = take_name(&mut text, &WEEKDAYS)?,
                ('a', _) => clock += i128::from(take_name(&mut text, &["AM", "PM"])?) * DAY / 2,
                ('X' | 'x' | 'Z' | 'z', _) => offset = Some(take_offset(&mut text)?),
                _ => {
                    let abuts = matches!(self.0.get(index + 1), Some(Piece::Field(next, _)) if "yuMdDHhmsS".contains(*next));
                    let is_fixed = abuts || parsing == Parsing::Strict && width > 1;
                    let digits = text
                        .bytes()
                        .take(if is_fixed { width } else { 9 })
                        .take_while(u8::is_ascii_digit)
                        .count();
                    let number: i64 =
                        text[..digits].parse().ok().filter(|_| !is_fixed || digits == width)?;
                    text = &text[digits..];
                    let below = |limit| {
                        Some(i128::from(number))
                            .filter(|_| number < limit || parsing == Parsing::Lenient)
                    };
                    match letter {
                        'y' | 'Y' | 'u' if width <= 2 && digits == 2 => year = 2000 + number,
                        'y' | 'Y' | 'u' => year = number,
                        'M' | 'L' => month = below(13)? as i64,
                        'd' => day = below(32)? as i64,
                        'D' => clock += (below(367)? - 1) * DAY,
                        'H' | 'K' => clock += below(25)? * 3_600 * SECOND,
                        'k' => clock += below(25)? % 24 * 3_600 * SECOND,
                        'h' => clock += below(13)? % 12 * 3_600 * SECOND,
                        'm' => clock += below(60)? * 60 * SECOND,
                        's' => clock += below(60)? * SECOND,
                        'S' if parsing == Parsing::Lenient => {
                            clock += i128::from(number) * time::MILLI
                        }
                        'S' => clock += i128::from(number) * SECOND / 10_i128.pow(digits as u32),
                        'n' => clock += i128::from(number),
                        _ => return None,
                    }
                }
            }
        }
        let first = time::add_months(0, (year - 1970) * 12 + month - 1).ok()?;
        if parsing == Parsing::Strict {
            let last = time::on_calendar(first).ok()?.days_in_month();
            day = Some(day.min(last.into())).filter(|_| text.is_empty() && month > 0 && day > 0)?;
        }
        Some(Parsed { local: first + i128::from(day - 1) * DAY + clock, offset })
    }
}

fn number(time: DateTime, letter: char, width: usize) -> i64 {
    let hour = i64::from(time.hour());
    match letter {
        'y' | 'u' if width == 2 => i64::from(time.year()) % 100,
        'y' | 'u' => time.year().into(),
        'Y' if width == 2 => week_of(time.date()).0 % 100,
        'Y' => week_of(time.date()).0,
        'w' => week_of(time.date()).1,
        'W' => {
            (i64::from(time.day() + time.first_of_month().weekday().to_sunday_zero_offset()) + 6)
                / 7
        }
        'Q' => (i64::from(time.month()) + 2) / 3,
        'M' | 'L' => time.month().into(),
        'd' => time.day().into(),
        'D' => time.day_of_year().into(),
        'e' => time.weekday().to_sunday_one_offset().into(),
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time.minute().into(),
        's' => time.second().into(),
        'S' => i64::from(time.subsec_nanosecond()) / 10_i64.pow(9 - width.min(9) as u32),
        _ => time.subsec_nanosecond().into(),
    }
}

fn push_offset(out: &mut String, minutes: i64, letter: char, width: usize) {
    if letter == 'X' && minutes == 0 {
        return out.push('Z');
    }
    out.push(if minutes < 0 { '-' } else { '+' });
    push_number(out, minutes.abs() / 60, 2);
    if letter == 'Z' || width > 1 || minutes % 60 != 0 {
        out.push_str(if letter != 'Z' && width == 3 || width == 5 { ":" } else { "" });
        push_number(out, minutes.abs() % 60, 2);
    }
}

/// The index of the name, whole or shortened, that the text starts with.
fn take_name(text: &mut &str, names: &[&str]) -> Option<i64> {
    let spellings = names
        .iter()
        .zip(0..)
        .flat_map(|(name, at)| [(*name, at), (name.get(..3).unwrap_or(name), at)]);
    let starts = |(name, _): &(&str, i64)| {
        text.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name))
    };
    let (name, index) = { spellings }.find(starts)?;
    *text = &text[name.len()..];
    Some(index)
}

fn take_offset(text: &mut &str) -> Option<i128> {
    let unnamed = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name));
    let rest = unnamed.unwrap_or(text);
    let (offset, after) =
        rest.split_at(rest.find(|it: char| !"+-:0123456789".contains(it)).unwrap_or(rest.len()));
    *text = after;
    match offset {
        "" => unnamed.map(|_| 0),
        _ => Some(i128::from(time::offset_of(offset)?.seconds()) * SECOND),
    }
}
