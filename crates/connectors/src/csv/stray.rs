//! Distinguishes a quoted value with line breaks from rows that lie between two stray quotes.
//!
//! A writer that does not quote can start one value with `"` and end a later one with `"`, as in
//! `3/4"`. By RFC 4180, everything between the two is one value. This module detects that case by
//! checking whether the value's lines look like rows of the table.

use std::ops::RangeInclusive;

use super::Quoting;
use super::row::{self, Dialect, Span};
use crate::read::Rest;

/// Whether the lines of `row`, which has these `cells`, look like rows of `width` cells each.
#[cold]
pub(super) fn swallows_rows(
    row: &[u8],
    cells: &[Span],
    delimiter: u8,
    width: RangeInclusive<usize>,
) -> bool {
    // A second quoted value shows a writer that quotes, and so does a doubled quote.
    let is_quoted_well =
        cells.iter().filter(|cell| cell.quoted).count() > 1 || cells.iter().any(Span::has_escapes);
    if *width.start() < 2 || is_quoted_well {
        return false;
    }
    let dialect = Dialect { delimiter, keep_spaces: false, quoting: Quoting::None };
    let (mut text, mut cells) = (row, Vec::new());
    let (mut fitting, mut others) = (0, 0);
    let mut is_numeric = vec![true; *width.start()];
    let mut shapes = Vec::new();
    while !text.is_empty()
        && let Some(line) = row::split(text, Rest::Ended, dialect, &mut cells)
    {
        if width.contains(&cells.len()) {
            fitting += 1;
            if fitting <= 2 {
                shapes.push(Vec::from_iter(cells.iter().map(|cell| Shape::of(text, cell))));
            }
            for (so_far, cell) in is_numeric.iter_mut().zip(&cells) {
                *so_far &= is_number_or_time(&text[cell.start..cell.end]);
            }
        } else if fitting == 0 || line.bytes == text.len() {
            // The first and the last line hold the stray quotes, so both would have to be whole
            // rows.
            return false;
        } else if !row::is_blank(text, &cells) {
            others += 1;
        }
        text = &text[line.bytes..];
    }
    // A postal address also has a comma or two in each line, so a few narrow lines prove nothing.
    let is_table = is_numeric.contains(&true) || fitting >= 3 && *width.start() >= 3;
    let are_alike = || shapes[0].iter().zip(&shapes[1]).all(|(one, other)| one.fits(other));
    fitting > others && is_table && (fitting > 2 || fitting == 2 && are_alike())
}

/// What the cells of one column have in common.
struct Shape {
    /// In prose a space follows a comma.
    is_spaced: bool,
    /// `None` for a cell that may be of any kind.
    kind: Option<Kind>,
}

#[derive(PartialEq)]
enum Kind {
    Text,
    Number,
    Time,
}

impl Shape {
    fn of(line: &[u8], span: &Span) -> Self {
        /// As a date has, or a count of seconds since 1970.
        const DIGITS_OF_A_TIME: usize = 8;
        let cell = &line[span.start..span.end];
        let whole_part = cell.split(|byte| b".,".contains(byte)).next().unwrap_or_default();
        let digits = whole_part.iter().filter(|byte| byte.is_ascii_digit()).count();
        let kind = match cell {
            [] | [b'"', ..] | [.., b'"'] => None,
            _ if !is_number_or_time(cell) => Some(Kind::Text),
            _ if digits >= DIGITS_OF_A_TIME => Some(Kind::Time),
            _ => Some(Kind::Number),
        };
        Self { is_spaced: cell.starts_with(b" ") || line[..span.start].ends_with(b" "), kind }
    }

    fn fits(&self, other: &Self) -> bool {
        let kinds = self.kind.as_ref().zip(other.kind.as_ref());
        self.is_spaced == other.is_spaced && kinds.is_none_or(|(one, other)| one == other)
    }
}

fn is_number_or_time(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit)
        && cell.iter().all(|byte| byte.is_ascii_digit() || b" +,-./:TZ".contains(byte))
}
