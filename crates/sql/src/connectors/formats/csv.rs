//! CSV as Flink has it: no header, and columns by position.

use csv_core::{ReadRecordResult, ReaderBuilder};
use parking_lot::Mutex;

use super::scalar;
use crate::connectors::Options;
use crate::data::search::positions;
use crate::data::text::json::{self, Style};
use crate::data::{Fault, Field, RowKind, Type, Value, pack};
use crate::error::shortened;
use crate::functions::Context;
use crate::{Error, Result};

/// A dialect.
#[derive(Clone)]
pub struct Csv {
    pub delimiter: Option<u8>,
    quote: Option<u8>,
    escape: Option<u8>,
    has_comments: bool,
    between_items: String,
    null: Option<String>,
    pub has_header: bool,
}

/// Splits rows into their cells.
pub struct Splitter {
    parser: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
    /// The delimiter, and the quote if there is one.
    marks: [u8; 2],
    /// How many bytes of `text` lie between two cells.
    gap: usize,
}

pub(super) fn check_types<'a>(mut fields: impl Iterator<Item = &'a Field>) -> Result {
    let is_too_deep = |field: &&Field| match &field.ty {
        Type::Array(element) => element.is_nested(),
        Type::Row(fields) => fields.iter().any(|field| field.ty.is_nested()),
        other => other.is_nested(),
    };
    fields.find(is_too_deep).map_or(Ok(()), |it| {
        Err(Error::new(format_args!("CSV cannot hold the column `{}` of {}", it.name, it.ty)))
    })
}

impl Csv {
    pub fn new(options: &Options, prefix: &str) -> Result<Self> {
        let key = |option| format!("{prefix}{option}");
        Ok(Self {
            delimiter: options.mark(&key("field-delimiter"))?,
            quote: options
                .mark(&key("quote-character"))?
                .or(Some(b'"'))
                .filter(|_| !options.is_set(&key("disable-quote-character")).unwrap_or(false)),
            escape: options.mark(&key("escape-character"))?,
            has_comments: options.is_set(&key("allow-comments"))?,
            between_items: options
                .read(&key("array-element-delimiter"), "some text", |it| {
                    Some(it.to_owned()).filter(|it| !it.is_empty())
                })?
                .unwrap_or(";".into()),
            null: options.get(&key("null-literal"))?,
            has_header: options.is_set(&key("header"))?,
        })
    }

    pub fn splitter(&self) -> Splitter {
        let mut parser = ReaderBuilder::new();
        parser
            .delimiter(self.delimiter.unwrap_or(b','))
            .quoting(self.quote.is_some())
            .quote(self.quote.unwrap_or(b'"'));
        parser.escape(self.escape).comment(self.has_comments.then_some(b'#'));
        let marks = [self.delimiter.unwrap_or(b','), self.quote.unwrap_or(0)];
        let (text, ends) = (vec![0; 256], vec![0; 16]);
        Splitter { parser: parser.build(), text, ends, cells: 0, marks, gap: 0 }
    }

    /// Each field comes with whether it is wanted.
    pub fn reader(
        &self,
        fields: impl Iterator<Item = (Field, bool)>,
        ignores_errors: bool,
        context: &Context,
    ) -> Result<CsvReader> {
        let fields = Vec::from_iter(fields);
        check_types(fields.iter().map(|(field, _)| field))?;
        Ok(CsvReader {
            dialect: self.clone(),
            fields,
            ignores_errors,
            context: context.clone(),
            splitters: Mutex::default(),
        })
    }

    /// Appends a row without its line end.
    pub fn write(&self, out: &mut String, values: &[Value<'_>], fields: &[Field]) {
        let (delimiter, quote) =
            (char::from(self.delimiter.unwrap_or(b',')), self.quote.map(char::from));
        for (index, (value, field)) in values.iter().zip(fields).enumerate() {
            out.extend((index > 0).then_some(delimiter));
            let text = self.text_of(value, &field.ty);
            let is_plain = !text.contains([delimiter, quote.unwrap_or('\n'), '\n', '\r', ' ', '#'])
                && !text.is_empty();
            // A row that is one empty value would be a blank line.
            match quote.filter(|_| !is_plain && (!value.is_null() || values.len() == 1)) {
                Some(quote) => out.push_str(&format!(
                    "{quote}{}{quote}",
                    text.replace(quote, &format!("{quote}{quote}"))
                )),
                None => out.push_str(&text),
            }
        }
    }

    fn text_of(&self, value: &Value<'_>, ty: &Type) -> String {
        match (value, ty) {
            (Value::Null, _) => self.null.clone().unwrap_or_default(),
            (Value::Text(text), _) => text.to_string(),
            (Value::List(items), Type::Array(element)) => {
                Vec::from_iter(items.iter().map(|it| self.text_of(it, element)))
                    .join(&self.between_items)
            }
            (Value::List(items), Type::Row(fields)) => Vec::from_iter(
                items.iter().zip(&**fields).map(|(it, field)| self.text_of(it, &field.ty)),
            )
            .join(&self.between_items),
            _ => {
                let mut text = String::new();
                json::write(&mut text, value, ty, Style::default());
                text.trim_matches('"').to_owned()
            }
        }
    }
}

impl Splitter {
    /// Reads the first row of `input`, and says how many bytes that took. None if more must come first.
    pub fn split(&mut self, input: &[u8], has_ended: bool) -> Option<usize> {
        self.split_plain(input).or_else(|| self.split_any(input, has_ended))
    }

    /// For a whole line without quotes, which need not be read byte by byte.
    fn split_plain(&mut self, input: &[u8]) -> Option<usize> {
        let [delimiter, quote] = self.marks;
        let end = memchr::memchr3(b'\n', b'\r', quote, input).filter(|end| input[*end] != quote)?;
        // It may be blank, a comment, or begin with a byte order mark.
        if end == 0 || matches!(input[0], b'#' | 0xEF) || matches!(delimiter, b'\n' | b'\r') {
            return None;
        }
        self.text.resize(self.text.len().max(end), 0);
        self.text[..end].copy_from_slice(&input[..end]);
        self.ends.clear();
        self.ends.extend(positions(delimiter, &input[..end]));
        self.ends.push(end);
        (self.cells, self.gap) = (self.ends.len(), 1);
        Some(end + 1)
    }

    fn split_any(&mut self, input: &[u8], has_ended: bool) -> Option<usize> {
        let (mut read, mut written) = (0, 0);
        self.parser.reset();
        (self.cells, self.gap) = (0, 0);
        loop {
            if read == input.len() && !has_ended {
                return None;
            }
            let (result, bytes, text, cells) = self.parser.read_record(
                &input[read..],
                &mut self.text[written..],
                &mut self.ends[self.cells..],
            );
            (read, written, self.cells) = (read + bytes, written + text, self.cells + cells);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record | ReadRecordResult::End => return Some(read),
            }
        }
    }

    /// Those of the last row. A blank line has none.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.cells).map(|cell| {
            &self.text[cell.checked_sub(1).map_or(0, |before| self.ends[before] + self.gap)
                ..self.ends[cell]]
        })
    }
}

pub struct CsvReader {
    dialect: Csv,
    fields: Vec<(Field, bool)>,
    ignores_errors: bool,
    context: Context,
    /// One takes long to make, so messages share them.
    splitters: Mutex<Vec<Splitter>>,
}

impl CsvReader {
    /// Reads a message.
    pub fn read(&self, bytes: &[u8], each: &mut dyn FnMut(RowKind, &[u8])) -> Result<(), String> {
        let (spare, mut row) = (self.splitters.lock().pop(), Vec::new());
        let mut splitter = spare.unwrap_or_else(|| self.dialect.splitter());
        splitter.split(bytes, true);
        let packed = (splitter.cells > 0)
            .then(|| self.pack_row(&splitter, &mut row).map(|()| each(RowKind::Insert, &row)));
        self.splitters.lock().push(splitter);
        packed.unwrap_or(Ok(()))
    }

    /// Whether this line would be read as a row, even at the top of a file.
    pub fn takes_first(&self, line: &[u8]) -> bool {
        let mut splitter = self.dialect.splitter();
        splitter.split(line, true);
        self.is_header(&splitter) == Ok(false)
    }

    /// Whether a row names the columns, as a header does. It is an error if it has them in another order.
    pub fn is_header(&self, row: &Splitter) -> Result<bool, String> {
        let is_name = |cell: &[u8], field: &Field| {
            cell.trim_ascii().eq_ignore_ascii_case(field.name.as_bytes())
        };
        let has_all =
            self.fields.iter().all(|(field, _)| row.cells().any(|cell| is_name(cell, field)));
        let is_in_order = row.cells == self.fields.len()
            && row.cells().zip(&self.fields).all(|(cell, (field, _))| is_name(cell, field));
        match (has_all, is_in_order) {
            // Flink makes a row of it then, and its scripts count on that.
            _ if self.ignores_errors => Ok(false),
            (true, false) => Err("its header has other columns than the table; to go by their names, set 'csv.header' = 'true'".to_owned()),
            _ => Ok(is_in_order),
        }
    }

    /// Appends the wanted fields.
    pub fn pack_row(&self, row: &Splitter, out: &mut Vec<u8>) -> Result<(), String> {
        if row.cells != self.fields.len() && !self.ignores_errors {
            return Err(format!(
                "it has {} values, and the table has {} columns",
                row.cells,
                self.fields.len()
            ));
        }
        let cells = row.cells().map(Some).chain(std::iter::repeat(None));
        for ((field, _), cell) in
            self.fields.iter().zip(cells).filter(|((_, is_wanted), _)| *is_wanted)
        {
            let text =
                cell.map(|cell| str::from_utf8(cell).map_err(|_| Fault::new("it is not UTF-8")));
            match text.map_or(Ok(Value::Null), |text| self.value(text?, &field.ty)) {
                Ok(value) => pack(&value, out),
                Err(_) if self.ignores_errors => pack(&Value::Null, out),
                Err(fault) => {
                    let text = shortened(&String::from_utf8_lossy(cell.unwrap_or_default()), 40);
                    return Err(format!(
                        "column `{}`: '{text}' is refused, as {fault}",
                        field.name
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn value<'a>(&self, text: &'a str, ty: &Type) -> Result<Value<'a>, Fault> {
        let items = || text.split(&self.dialect.between_items);
        match ty {
            Type::Array(_) if text.is_empty() && self.dialect.null.as_deref() != Some("") => {
                Ok(Value::List(Vec::new()))
            }
            _ if self.dialect.null.as_deref() == Some(text) || text.is_empty() && !ty.is_text() => {
                Ok(Value::Null)
            }
            Type::Array(element) => items().map(|item| self.value(item, element)).collect(),
            Type::Row(fields) if items().count() == fields.len() => {
                items().zip(&**fields).map(|(item, field)| self.value(item, &field.ty)).collect()
            }
            _ => scalar(text, ty, &self.context),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_is_split_as_any_other() {
        let (mut random, mut plain) = (fastrand::Rng::with_seed(1), 0);
        for quote in [Some(b'"'), None] {
            let (escape, between_items) = (Some(b'\\'), ";".to_owned());
            let dialect = Csv {
                delimiter: None,
                quote,
                escape,
                has_comments: true,
                between_items,
                null: None,
                has_header: false,
            };
            let mut splitter = dialect.splitter();
            let cells = |it: &Splitter| Vec::from_iter(it.cells().map(<[u8]>::to_vec));
            for _ in 0..5000 {
                let pieces =
                    ["a", "bcd", ",", ",", " ", "\"", "\\", "#", "\u{feff}", "\0", "\r", "\n"];
                let line =
                    String::from_iter((0..random.usize(..30)).map(|_| pieces[random.usize(..12)]));
                if let Some(bytes) = splitter.split_plain(line.as_bytes()) {
                    let quickly = cells(&splitter);
                    assert_eq!(splitter.split_any(line.as_bytes(), false), Some(bytes), "{line:?}");
                    assert_eq!(cells(&splitter), quickly, "{line:?}");
                    plain += 1;
                }
            }
        }
        assert!(plain > 2000, "{plain}");
    }
}
