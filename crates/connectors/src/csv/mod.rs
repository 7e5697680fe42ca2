//! Comma-separated values.

mod decoder;
mod encoder;
mod flat;
mod header;
mod layout;
mod row;
mod stray;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::Sink;
use serde::Serialize;

use crate::encoding::{Recoder, encoding_option};
use crate::endpoint::{
    Endpoint, field_options, file_options, select_option, text_options, text_source, time_options,
};
use crate::notation::DecimalMark;
use crate::read::FileSourceShared;
use crate::write::{ByFields, FileWriter, RowFormat};
pub use decoder::CsvDecoder;
use encoder::CsvEncoder;
use row::Dialect;

/// CSV files: a source when a job reads them, a sink when it writes them.
///
/// # Reading
///
/// `T` is a struct whose fields name columns, a map from column names to values, or a tuple.
/// A file may be as people save it:
///
/// - UTF-8, UTF-16 with a byte order mark, or the given [`encoding`](Self::encoding); any line
///   ends.
/// - The delimiter is `,`, `;`, tab or `|`, or is given by a `sep=` line.
/// - Titles above the header, blank rows and repeats of the header are passed over.
/// - Column names match fields in any order, whatever their case, spaces and punctuation.
/// - Spaces around an unquoted value are dropped.
/// - Numbers may have a decimal comma and grouped thousands; see
///   [`decimal_mark`](Self::decimal_mark).
/// - An empty value is `None` in an `Option`. So are `NA`, `N/A`, `NaN`, `null` and `-`, unless
///   the type takes them as they are, as `String` does. `""` is `Some("")`, unless the file quotes
///   its header too.
///
/// A row that does not fit is rejected with its file, line and field. A missing column fails the
/// job. Several files are read in parallel, each by one subtask.
///
/// # Writing
///
/// `T` is a struct or tuple of plain values. A struct's field names head each part file. A
/// value is quoted wherever reading would change it otherwise. Writing fails for a record that
/// would not come back, such as one with a list in a field.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct Csv<T> {
    endpoint: Endpoint<FileSourceShared<Recoder<CsvDecoder<T>>>>,
    format: CsvOptions,
}

#[derive(Clone, Debug, Default)]
struct CsvOptions {
    delimiter: Option<char>,
    encoding: Option<String>,
    headerless: bool,
    keep_spaces: bool,
    quoting: Option<Quoting>,
    selected: Option<Vec<String>>,
}

impl CsvOptions {
    fn dialect(&self, delimiter: u8) -> Dialect {
        let quoting = self.quoting.unwrap_or(Quoting::Rfc);
        Dialect { delimiter, keep_spaces: self.keep_spaces, quoting }
    }
}

/// Gives the cells of the columns with these names. Without a `delimiter`, the header shows it.
pub fn csv_decoder(names: Vec<String>, delimiter: Option<u8>) -> CsvDecoder<Vec<Option<String>>> {
    let (delimiter, selected) = (delimiter.map(char::from), Some(names));
    CsvDecoder::new(CsvOptions { delimiter, selected, ..CsvOptions::default() }, Default::default())
}

/// What a `"` means in a CSV file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quoting {
    /// It encloses a value, in which it is doubled: `"12"" pan"`. This is RFC 4180.
    Rfc,
    /// It encloses a value, in which a backslash escapes it or a backslash: `"12\" pan"`. Spark
    /// writes this.
    Backslash,
    /// It is a character like any other, and every line is a row. Much TSV is like this.
    None,
}

file_options!(Csv<T>);
text_options!(Csv<T>);
text_source!(Csv<T>, "csv", Recoder<CsvDecoder<T>>, T);
encoding_option!(Csv<T>);
field_options!(Csv<T>);
select_option!(Csv<T>);
time_options!(Csv<T>);

impl<T> Csv<T> {
    /// Separates fields with this ASCII character. Unset, reading finds it and writing uses `,`.
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.format.delimiter = Some(delimiter);
        self
    }

    /// Reads or writes no header. Columns fill a record in order, and are named `1`, `2` and so on.
    pub fn without_header(mut self) -> Self {
        self.format.headerless = true;
        self
    }

    /// Reading: keeps spaces around unquoted values.
    pub fn keep_spaces(mut self) -> Self {
        self.endpoint.reading("keep_spaces");
        self.format.keep_spaces = true;
        self
    }

    /// Reading: says what a `"` means.
    ///
    /// Unset, it is [`Quoting::Rfc`], except that a quoted value whose lines look like rows is
    /// rejected, as the work of two stray quotes.
    pub fn quoting(mut self, quoting: Quoting) -> Self {
        self.endpoint.reading("quoting");
        self.format.quoting = Some(quoting);
        self
    }

    /// Reading: says what `1,234` and `1.234` mean.
    ///
    /// Unset, each file's first number that has one meaning decides, such as `12,5`. If there is
    /// none, `1,234` fails the job. So does `1.234` if the delimiter is `;`, and otherwise it has a
    /// fraction.
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.endpoint.reading("decimal_mark").notation.decimal_mark = Some(mark);
        self
    }

    fn checked_delimiter(&self) -> Fallible<Option<u8>> {
        match self.format.delimiter {
            Some(mark) if !mark.is_ascii() || matches!(mark, '"' | '\n' | '\r') => {
                Err(format!("{mark:?} cannot be a delimiter: use an ASCII mark such as ';'").into())
            }
            mark => Ok(mark.map(|mark| mark as u8)),
        }
    }
}

impl<T: Data> Csv<T> {
    fn decoder(&self) -> Fallible<Recoder<CsvDecoder<T>>> {
        self.checked_delimiter()?;
        let decoder = CsvDecoder::new(self.format.clone(), self.endpoint.folder_roots());
        Recoder::new(decoder, self.format.encoding.as_deref())
    }
}

impl<T: Serialize + 'static> Sink<T> for Csv<T> {
    type Writer = FileWriter<RowFormat<ByFields<CsvEncoder>>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let delimiter = self.checked_delimiter()?.unwrap_or(b',');
        let fields = &self.endpoint.write_options().fields;
        if self.format.headerless && !fields.is_empty() {
            return Err(
                "`folders_by_fields` needs a header, or the other columns would have no names"
                    .into(),
            );
        }
        let encoder = ByFields::new(CsvEncoder::new(delimiter, !self.format.headerless), fields);
        self.endpoint.writer::<T, _>(self.endpoint.text(encoder)?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-csv"
    }
}
