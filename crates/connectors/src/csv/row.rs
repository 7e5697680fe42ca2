//! Finds the cells of one row.
//!
//! The `csv` crate's parser does not tell whether a cell was quoted, and accepts any quoting. That
//! would trim spaces that were meant, and let one stray quote silently swallow the rows after it.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr2_iter, memchr3};

use super::Quoting;
use crate::read::Rest;

/// Those that a file is searched for, in order of preference.
pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";

/// It bounds the memory that a line of nothing but delimiters takes.
const MOST_CELLS: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub keep_spaces: bool,
    pub quoting: Quoting,
}

/// Where a cell is in its row, without quotes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    pub quoted: bool,
    /// The quoting whose escapes it has, if it has any.
    escapes: Option<Quoting>,
}

impl Span {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    pub fn has_escapes(&self) -> bool {
        self.escapes.is_some()
    }

    #[inline(always)]
    pub fn text<'a>(&self, row: &'a str) -> Cow<'a, str> {
        self.unescape(&row[self.start..self.end])
    }

    pub fn lossy_text(&self, row: &[u8]) -> String {
        self.unescape(&String::from_utf8_lossy(&row[self.start..self.end])).into_owned()
    }

    #[inline(always)]
    fn unescape<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.escapes {
            None => text.into(),
            Some(quoting) => unescape(text, quoting).into(),
        }
    }
}

fn unescape(text: &str, quoting: Quoting) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = next_mark(rest.as_bytes(), quoting) {
        let escaped = at + usize::from(is_escape(&rest.as_bytes()[at..]));
        plain.extend([&rest[..at], &rest[escaped..=escaped]]);
        rest = &rest[escaped + 1..];
    }
    plain + rest
}

/// The next byte in a quoted cell that may end it or begin an escape.
#[inline]
fn next_mark(text: &[u8], quoting: Quoting) -> Option<usize> {
    if quoting == Quoting::Backslash { memchr2(b'"', b'\\', text) } else { memchr(b'"', text) }
}

/// Any other backslash is itself, as in `C:\temp`.
#[inline]
fn is_escape(from_mark: &[u8]) -> bool {
    matches!(from_mark, [b'"', b'"', ..] | [b'\\', b'"' | b'\\', ..])
}

pub(super) struct Row {
    pub bytes: usize,
    pub lines: u64,
    /// After a syntax error, the row is only its first line, since the next line may be a good row.
    pub flaw: Option<RowSyntaxError>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum RowSyntaxError {
    #[error("a quote is not closed; if quotes are plain text here, set the reader's `quoting`")]
    Unclosed,
    #[error(
        "a quote is not closed, or a quote inside it is not doubled; if quotes are plain text \
         here or are escaped with a backslash, set the reader's `quoting`"
    )]
    AfterQuote,
    #[error(
        "a quote is closed only on a later line, and the lines between look like rows; set the \
         reader's `quoting` to `None` if they are, and to `Rfc` if they are one value"
    )]
    Stray,
    #[error("the row has more than {MOST_CELLS} fields")]
    TooWide,
}

/// Fills `cells` from the row at the front of `text`. `None` if `text` may not hold all of it.
#[inline]
pub(super) fn split(
    text: &[u8],
    rest: Rest,
    dialect: Dialect,
    cells: &mut Vec<Span>,
) -> Option<Row> {
    let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != dialect.delimiter;
    let skip_padding = |at: usize| at + text[at..].iter().take_while(is_padding).count();
    let flawed = |flaw| Some(Row { bytes: line_length(text, rest)?, lines: 1, flaw: Some(flaw) });
    let (mut at, mut lines) = (0, 1);
    cells.clear();
    loop {
        let first = skip_padding(at);
        let after = if text.get(first) == Some(&b'"') && dialect.quoting != Quoting::None {
            let Some(span) = quoted(text, first + 1, dialect.quoting) else {
                return if rest == Rest::Ended { flawed(RowSyntaxError::Unclosed) } else { None };
            };
            lines += count_line_ends(&text[span.start..span.end]);
            cells.push(span);
            skip_padding(span.end + 1)
        } else {
            let length = memchr3(dialect.delimiter, b'\n', b'\r', &text[first..]);
            let after = length.map_or(text.len(), |length| first + length);
            let (start, end) = match dialect.keep_spaces {
                true => (at, after),
                false => {
                    (first, after - text[first..after].iter().rev().take_while(is_padding).count())
                }
            };
            cells.push(Span { start, end, ..Span::default() });
            after
        };
        match text.get(after) {
            Some(&byte) if byte == dialect.delimiter && cells.len() < MOST_CELLS => at = after + 1,
            Some(&byte) if byte == dialect.delimiter => return flawed(RowSyntaxError::TooWide),
            Some(b'\n' | b'\r') | None => {
                let bytes = after + line_length(&text[after..], rest)?;
                return Some(Row { bytes, lines, flaw: None });
            }
            Some(_) => return flawed(RowSyntaxError::AfterQuote),
        }
    }
}

/// Whether a row has no values. A lone `""` is how a one-column file writes an empty one.
#[inline]
pub(super) fn is_blank(row: &[u8], cells: &[Span]) -> bool {
    match cells {
        [only] => !only.quoted && row[only.start..only.end].trim_ascii().is_empty(),
        _ => cells.iter().all(Span::is_empty),
    }
}

/// Whether it is `""` and then nothing, which is how a row is written whose fields are all `None`.
#[inline]
pub(super) fn spells_no_values(cells: &[Span]) -> bool {
    cells.split_first().is_some_and(|(first, others)| {
        first.quoted && first.is_empty() && others.iter().all(|it| it.is_empty() && !it.quoted)
    })
}

/// Whether a reader would take `text` for something else, if it stood in a cell without quotes.
pub(super) fn needs_quotes(text: &str, delimiter: u8) -> bool {
    // Control characters include line ends, and are in the first bytes of any compressed file.
    let is_special =
        |byte| byte == delimiter || byte == b'"' || byte < b' ' || DELIMITERS.contains(&byte);
    text.is_empty()
        || text.starts_with([' ', '\u{feff}'])
        || text.ends_with(' ')
        || text.starts_with("sep=")
        || text.bytes().any(is_special)
}

/// A line ends in `\n`, `\r\n` or `\r`.
#[inline]
pub(super) fn line_length(text: &[u8], rest: Rest) -> Option<usize> {
    match memchr2(b'\n', b'\r', text).map(|at| (at, &text[at..])) {
        Some((at, [b'\r', b'\n', ..])) => Some(at + 2),
        Some((at, [b'\n', ..] | [b'\r', _, ..])) => Some(at + 1),
        _ => (rest == Rest::Ended).then_some(text.len()),
    }
}

/// The cell whose opening quote is just before `start`.
fn quoted(text: &[u8], start: usize, quoting: Quoting) -> Option<Span> {
    let mut span = Span { start, end: start, quoted: true, escapes: None };
    loop {
        span.end += next_mark(&text[span.end..], quoting)?;
        if is_escape(&text[span.end..]) {
            span.escapes = Some(quoting);
            span.end += 2;
        } else if text[span.end] == b'"' {
            return Some(span);
        } else {
            span.end += 1;
        }
    }
}

fn count_line_ends(text: &[u8]) -> u64 {
    let ends = memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n"));
    ends.count() as u64
}
