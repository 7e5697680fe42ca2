//! Records to rows that the decoder reads back unchanged.
//!
//! The decoder forgives much in a file that a person has saved: it trims spaces, passes over blank
//! rows and repeated headers, and looks for the delimiter. Quotes turn each of these off, so a value
//! gets them wherever one would touch it. A record that no quoting protects is refused.

use chainring_chain::Fallible;
use serde::Serialize;

use super::flat::{Flat, FlatCell, FlattenError};
use super::layout::is_name;
use super::row::{self, Dialect, needs_quotes};
use super::{Quoting, stray};
use crate::message::permanent;
use crate::read::Rest;
use crate::write::Encoder;

/// In the name of a part file, it tells the decoder that the first row is data.
pub(super) const NO_HEADER: &str = ".noheader.";

pub struct CsvEncoder {
    record: Flat,
    /// The first record's names, or `None`s if it is a tuple. Every other must have the same.
    columns: Option<Vec<Option<&'static str>>>,
    has_header: bool,
}

impl CsvEncoder {
    pub(super) fn new(delimiter: u8, has_header: bool) -> Self {
        Self { record: Flat::new(delimiter), columns: None, has_header }
    }

    fn take(&mut self, record: &impl Serialize) -> Result<(), FlattenError> {
        self.record.read(record)?;
        let names = self.record.cells.iter().map(|cell| cell.name);
        let columns = self.columns.get_or_insert_with(|| names.clone().collect());
        self.has_header &= matches!(columns[..], [Some(_), ..]);
        if !names.eq(columns.iter().copied()) {
            return refuse("it has other fields than the first record");
        }
        Ok(())
    }

    fn append_row(&mut self, out: &mut Vec<u8>) -> Result<(), FlattenError> {
        self.set_apart_from_blank()?;
        self.set_apart_from_header()?;
        let start = out.len();
        self.append_cells(out);
        if self.looks_like_several(&out[start..]) {
            let mut bare = self.record.cells.iter_mut().filter(|it| !it.quoted && !it.is_none());
            let Some(cell) = bare.next() else {
                return refuse("the lines of its only value would be taken for rows");
            };
            cell.quoted = true;
            out.truncate(start);
            self.append_cells(out);
        }
        Ok(())
    }

    fn append_cells(&self, out: &mut Vec<u8>) {
        let cells = self.record.cells.iter().map(|cell| (self.record.text(cell), cell.quoted));
        append(cells, self.record.delimiter, out);
    }

    /// Quotes the first cell of a row with no values, which a reader would otherwise skip as blank.
    fn set_apart_from_blank(&mut self) -> Result<(), FlattenError> {
        let Some((first, others)) = self.record.cells.split_first() else {
            return refuse("it has no fields");
        };
        if self.record.text(first).is_empty() && others.iter().all(FlatCell::is_none) {
            if first.is_some {
                return refuse("`Some(\"\")` first and no other value would come back as `None`");
            }
            self.record.cells[0].quoted = true;
        }
        Ok(())
    }

    /// Quotes the first cell of a row that equals the header, which a reader would otherwise skip.
    /// That works only if some other cell stays unquoted.
    fn set_apart_from_header(&mut self) -> Result<(), FlattenError> {
        let record = &mut self.record;
        let repeats = |cell: &FlatCell| {
            cell.name.is_some_and(|name| is_name(record.text(cell).as_bytes(), name))
        };
        if self.has_header && record.cells.len() > 1 && record.cells.iter().all(repeats) {
            record.cells[0].quoted = true;
            if record.cells.iter().all(|cell| cell.quoted)
                || record.cells[0].name.is_some_and(|name| needs_quotes(name, record.delimiter))
            {
                return refuse("it would be taken for a repeat of the header");
            }
        }
        Ok(())
    }

    fn looks_like_several(&self, row: &[u8]) -> bool {
        let (delimiter, width) = (self.record.delimiter, self.record.cells.len());
        let dialect = Dialect { delimiter, keep_spaces: false, quoting: Quoting::Rfc };
        let mut cells = Vec::new();
        row::line_length(row, Rest::Ended) != Some(row.len())
            && row::split(row, Rest::Ended, dialect, &mut cells).is_some()
            && stray::swallows_rows(row, &cells, delimiter, width..=width)
    }
}

impl<T: Serialize> Encoder<T> for CsvEncoder {
    fn header(&mut self, first: &T, out: &mut Vec<u8>) -> Fallible {
        self.take(first).map_err(explain)?;
        if self.has_header {
            let delimiter = self.record.delimiter;
            let names = self.record.cells.iter().filter_map(|cell| cell.name);
            append(names.map(|name| (name, needs_quotes(name, delimiter))), delimiter, out);
        }
        Ok(())
    }

    fn extension(&self) -> String {
        let format = if self.record.delimiter == b'\t' { "tsv" } else { "csv" };
        format!("{}{format}", if self.has_header { "." } else { NO_HEADER })
    }

    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        self.take(record).and_then(|()| self.append_row(out)).map_err(explain)
    }
}

/// Appends a row of cells, each with whether it is quoted.
fn append<'a>(cells: impl Iterator<Item = (&'a str, bool)>, delimiter: u8, out: &mut Vec<u8>) {
    for (index, (text, quoted)) in cells.enumerate() {
        if index > 0 {
            out.push(delimiter);
        }
        if quoted {
            // Each piece gets its own pair of quotes, which doubles those between them.
            for piece in text.split('"') {
                out.push(b'"');
                out.extend_from_slice(piece.as_bytes());
                out.push(b'"');
            }
        } else {
            out.extend_from_slice(text.as_bytes());
        }
    }
    out.push(b'\n');
}

fn refuse(why: &str) -> Result<(), FlattenError> {
    Err(FlattenError(why.to_owned()))
}

fn explain(why: FlattenError) -> chainring_chain::BoxError {
    permanent(format!("a record cannot be written as CSV: {why}; change it before the sink"))
}
