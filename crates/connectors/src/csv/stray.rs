//! Tells a value with line breaks in it from rows that lie between two stray quotes.
//!
//! A writer that does not quote can start one value with `"` and end a later one with `"`, as in
//! `3/4"`. By RFC 4180 all between them is one value. The sign of that is that its lines are rows.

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
    while !text.is_empty()
        && let Some(line) = row::split(text, Rest::Ended, dialect, &mut cells)
    {
        if width.contains(&cells.len()) {
            fitting += 1;
            for (so_far, cell) in is_numeric.iter_mut().zip(&cells) {
                *so_far &= is_number_or_time(&text[cell.start..cell.end]);
            }
        } else if fitting == 0 || line.bytes == text.len() {
            // Each stray quote would be in a whole row.
            return false;
        } else if !row::is_blank(text, &cells) {
            others += 1;
        }
        text = &text[line.bytes..];
    }
    // An address has a comma or two in a line as well, so a few narrow lines prove nothing.
    let is_table = is_numeric.contains(&true) || fitting >= 3 && *width.start() >= 3;
    fitting >= 2 && fitting > others && is_table
}

fn is_number_or_time(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit)
        && cell.iter().all(|byte| byte.is_ascii_digit() || b" +,-./:TZ".contains(byte))
}
