//! Finds a file's delimiter, and its header among whatever stands above the data.

use std::cmp::Reverse;

use super::CsvOptions;
use super::row::{self, DELIMITERS, Dialect, Span, needs_quotes};
use crate::message::simplify;
use crate::read::{HEADER_SAMPLE, Rest};

/// The header must be among this many rows.
const SAMPLE_ROWS: usize = 64;

/// A row near the top of a file, as one delimiter divides it.
#[derive(Clone, Debug, Default)]
pub(super) struct Header {
    pub delimiter: u8,
    /// Empty if the row's quoting is broken.
    pub names: Vec<String>,
    /// The bytes and lines from the top of the file to the end of this row.
    pub bytes: usize,
    pub lines: u64,
    /// Whether it has quotes that it does not need, as from a writer that quotes everything.
    pub quotes_freely: bool,
    /// Whether a cell without quotes has one inside, as when the delimiter is the wrong one.
    pub has_loose_quote: bool,
}

impl Header {
    fn with_cells(mut self, row: &[u8], cells: &[Span]) -> Self {
        for cell in cells {
            let text = cell.lossy_text(row);
            self.quotes_freely |= cell.quoted && !needs_quotes(&text, self.delimiter);
            self.has_loose_quote |= !cell.quoted && text.contains('"');
            self.names.push(text.trim().to_owned());
        }
        self
    }

    fn named(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !name.is_empty())
    }
}

/// The top of a file.
pub(super) struct Top<'a> {
    text: &'a [u8],
    rest: Rest,
    options: &'a CsvOptions,
    delimiters: Vec<u8>,
    /// The length of Excel's `sep=;` line.
    directive: usize,
}

impl<'a> Top<'a> {
    pub fn new(text: &'a [u8], rest: Rest, options: &'a CsvOptions) -> Option<Self> {
        let length = row::line_length(text, rest)?;
        let declared = match crate::read::without_line_end(&text[..length]) {
            [b's', b'e', b'p', b'=', mark] => Some(*mark),
            // In a file without a header, a quoted `sep=` is data: our writer quotes such a value.
            [b'"', b's', b'e', b'p', b'=', mark, b'"'] if !options.headerless => Some(*mark),
            _ => None,
        };
        let declared = declared.filter(|&mark| mark.is_ascii() && mark != b'"');
        let given = options.delimiter.map(|mark| mark as u8);
        let delimiters = given.or(declared).map_or(DELIMITERS.to_vec(), |only| vec![only]);
        Some(Self { text, rest, options, delimiters, directive: declared.map_or(0, |_| length) })
    }

    /// The row that has most of the `wanted` names, or else the row that looks like a header.
    /// `None` asks for more text. A file without rows has a header without names.
    pub fn header(&self, wanted: &[&str]) -> Option<Result<Header, String>> {
        let wanted: Vec<_> = wanted.iter().map(|name| simplify(name)).collect();
        match self.by_names(&wanted) {
            Some((score, row)) if 2 * score > wanted.len() && self.rest == Rest::Awaited => {
                Some(Ok(row))
            }
            Some((score, row)) if score == wanted.len() || self.is_enough() => Some(Ok(row)),
            best => {
                let by_shape = self.by_shape(if wanted.is_empty() { 2 } else { 8 })?;
                Some(best.map_or(by_shape, |(_, row)| Ok(row)))
            }
        }
    }

    /// For a file without a header: the first row's width, with nothing but `sep=` consumed.
    pub fn first_row(&self) -> Option<Result<Header, String>> {
        let (bytes, lines) = (self.directive, u64::from(self.directive > 0));
        Some(self.by_shape(1)?.map(|row| Header { bytes, lines, ..row }))
    }

    /// Whether more text would not be looked at.
    fn is_enough(&self) -> bool {
        self.rest == Rest::Ended
            || self.text.len() >= HEADER_SAMPLE
            || self.rows(self.delimiters[0]).count() == SAMPLE_ROWS
    }

    /// The first of the rows that match the most wanted names, and how many it matches.
    fn by_names(&self, wanted: &[String]) -> Option<(usize, Header)> {
        let mut best: Option<(usize, Header)> = None;
        for &delimiter in self.delimiters.iter().filter(|_| !wanted.is_empty()) {
            for row in self.rows(delimiter) {
                let to_beat = best.as_ref().map_or((0, 0), |(score, row)| (*score, row.bytes));
                if to_beat.0 == wanted.len() && to_beat.1 <= row.bytes {
                    break;
                }
                let names: Vec<_> = row.named().map(|name| simplify(name)).collect();
                let score = wanted.iter().filter(|name| names.contains(name)).count();
                if score > to_beat.0 || score == to_beat.0 && row.bytes < to_beat.1 {
                    best = Some((score, row));
                }
            }
        }
        best
    }

    /// The delimiter is the one that gives most rows one width. A pipe is not kept waiting for a
    /// full sample once `rows_to_tell` rows agree.
    fn by_shape(&self, rows_to_tell: usize) -> Option<Result<Header, String>> {
        let tables = self.delimiters.iter().map(|&delimiter| Table::new(self.rows(delimiter)));
        let table = tables.min_by_key(|table| match table.is_plausible() {
            true => Reverse((table.is_flawless(), table.agreeing, table.width)),
            false => Reverse((false, 0, 0)),
        })?;
        let has_begun = table.agreeing >= rows_to_tell + usize::from(table.width == 1);
        if !(self.is_enough() || self.rest == Rest::Awaited && has_begun) {
            return None;
        }
        match table.header() {
            Some(row) if row.names.is_empty() => {
                Some(Err(format!("line {} has a quote that is not closed properly", row.lines)))
            }
            Some(row) => Some(Ok(row.clone())),
            None => (self.rest == Rest::Ended).then(|| {
                Ok(Header { delimiter: b',', bytes: self.text.len(), ..Header::default() })
            }),
        }
    }

    /// The first rows that are not blank.
    fn rows(&self, delimiter: u8) -> impl Iterator<Item = Header> {
        let dialect = Dialect { keep_spaces: false, ..self.options.dialect(delimiter) };
        let (mut bytes, mut lines) = (self.directive, u64::from(self.directive > 0));
        let mut cells = Vec::new();
        let next = move || loop {
            let text = Some(&self.text[bytes..]).filter(|text| !text.is_empty())?;
            let found = row::split(text, self.rest, dialect, &mut cells)?;
            bytes += found.bytes;
            lines += found.lines;
            let row = Header { delimiter, bytes, lines, ..Header::default() };
            let has_empty_text = self.options.headerless && cells.iter().any(|cell| cell.quoted);
            match found.flaw {
                Some(_) => return Some(row),
                None if row::is_blank(text, &cells) && !has_empty_text => {}
                None => return Some(row.with_cells(text, &cells)),
            }
        };
        std::iter::from_fn(next).take(SAMPLE_ROWS)
    }
}

struct Table {
    rows: Vec<Header>,
    /// The commonest width, and how many rows have it.
    width: usize,
    agreeing: usize,
}

impl Table {
    fn new(rows: impl Iterator<Item = Header>) -> Self {
        let rows: Vec<_> = rows.collect();
        let widths = || rows.iter().map(|row| row.names.len()).filter(|&width| width > 0);
        let counted =
            widths().map(|width| (widths().filter(|&other| other == width).count(), width));
        let (agreeing, width) = counted.max().unwrap_or_default();
        Self { rows, width, agreeing }
    }

    fn is_plausible(&self) -> bool {
        self.width > 1
    }

    /// Whether all rows agree and no quotes are cut. Such a delimiter wins over one that gives more
    /// cells by splitting quoted values.
    fn is_flawless(&self) -> bool {
        self.agreeing == self.rows.len() && !self.rows.iter().any(|row| row.has_loose_quote)
    }

    /// The first row that is no title, which is a short row or one with only its first cell filled.
    fn header(&self) -> Option<&Header> {
        let is_title = |row: &&Header| match &row.names[..] {
            [] => false,
            [_, others @ ..] if row.names.len() == self.width && self.width > 1 => {
                others.iter().all(String::is_empty)
            }
            _ => 2 * row.named().count() <= self.width && self.width > 1,
        };
        // If the row below the titles is all numbers, the first row was the header after all. That
        // happens with one column of numbers with decimal commas.
        let is_data = |row: &&Header| {
            !row.names.is_empty() && row.named().all(|name| name.parse::<f64>().is_ok())
        };
        // Headings over groups of columns, as merged cells are saved.
        let heads = |upper: &Header, lower: &Header| {
            2 * upper.named().count() < lower.named().count()
                && lower.named().all(|name| name.starts_with(char::is_alphabetic))
        };
        let mut rows = self.rows.iter().skip_while(is_title);
        let below_titles = rows.next().map(|row| {
            rows.next().filter(|next| !row.names.is_empty() && heads(row, next)).unwrap_or(row)
        });
        below_titles.filter(|row| !is_data(row)).or(self.rows.first())
    }
}
