//! Which column of a file goes to which field of a record.

use std::collections::HashSet;

use super::CsvOptions;
use super::header::Header;
use super::row::{self, Dialect, Span, needs_quotes};
use super::stray;
use crate::cell::{Column, Columns, Shape, Syntax};
use crate::hive::FolderFields;
use crate::message::{Excerpt, no_such, simplify};
use crate::notation::OpenChoice;

/// The places from this on are of the fields that folders give, and not in any row.
pub(super) const FIRST_FOLDER: usize = usize::MAX / 2;

#[derive(Clone)]
pub(super) struct Layout {
    pub folders: FolderFields,
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub columns: Columns,
    /// The places of the columns whose values the record's type takes.
    pub used: Vec<usize>,
    /// The header's width without nameless columns at its end, which rows may leave out.
    least_width: usize,
    has_header: bool,
    /// Whether quotes mean something, as they do not in a file that has them everywhere.
    quotes_mark_text: bool,
    /// The choice that a number like `1.234` depends on.
    point: OpenChoice,
}

impl Layout {
    pub fn new(
        header: Header,
        shape: Shape,
        options: &CsvOptions,
        folders: FolderFields,
    ) -> Result<Self, String> {
        let Header { delimiter, mut names, quotes_freely, .. } = header;
        let has_header = !options.headerless;
        if !has_header {
            names = (1..=names.len()).map(|number| number.to_string()).collect();
        } else if names.iter().any(|name| name.contains('\0')) {
            // The names would match all the same, and every value would have zeros in it.
            return Err("the header has zero bytes; if it is UTF-16 without a byte order mark, \
                        set the reader's `encoding`"
                .to_owned());
        }
        let least_width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);

        let folders = folders.without(|name| find(&names, name) != Ok(None));
        let mut list = match (&options.selected, shape) {
            _ if names.is_empty() => Vec::new(),
            (Some(selected), _) => selected_columns(&names, selected, &folders)?,
            (None, Shape::Struct(fields)) if has_header => struct_columns(&names, fields)?,
            (None, Shape::Positional) if has_header => positional_columns(&names[..least_width])?,
            (None, _) => map_columns(&names[..least_width])?,
        };
        let by_position = options.selected.is_some() || !has_header;
        if !by_position && !list.is_empty() {
            let names = folders.texts().map(|(name, _)| name);
            list.extend((FIRST_FOLDER..).zip(names).map(|(place, name)| Column::new(place, name)));
        }
        let is_used = |column: &&Column| match shape {
            Shape::Struct(fields) if !by_position => fields.contains(&column.name.as_str()),
            _ => true,
        };
        Ok(Self {
            dialect: options.dialect(delimiter),
            used: list.iter().filter(is_used).map(|column| column.index).collect(),
            columns: Columns { list, by_position },
            folders,
            names,
            least_width,
            has_header,
            quotes_mark_text: !(has_header && quotes_freely),
            // Spreadsheets use `;` where the comma is taken for decimals.
            point: if delimiter == b';' { OpenChoice::DecimalMark } else { OpenChoice::Point },
        })
    }

    #[inline]
    pub fn syntax(&self, is_quoted: bool) -> Syntax {
        Syntax::Csv { is_literal: is_quoted && self.quotes_mark_text, point: self.point }
    }

    #[inline]
    pub fn is_blank(&self, row: &[u8], cells: &[Span]) -> bool {
        row::is_blank(row, cells) && !(self.quotes_mark_text && cells.iter().any(|it| it.quoted))
    }

    /// Files joined with `cat` repeat their header. One column is too little to tell it from data.
    #[inline]
    pub fn is_header_again(&self, row: &[u8], cells: &[Span]) -> bool {
        let repeats = |(cell, name): (&Span, &String)| is_name(&row[cell.start..cell.end], name);
        let is_marked_as_data = || {
            self.quotes_mark_text
                && cells[0].quoted
                && !needs_quotes(&self.names[0], self.dialect.delimiter)
                && cells.iter().any(|cell| !cell.quoted)
        };
        self.has_header
            && self.least_width > 1
            && cells.len() >= self.least_width
            && cells.iter().zip(&self.names).all(repeats)
            && !is_marked_as_data()
    }

    pub fn swallows_rows(&self, row: &[u8], cells: &[Span]) -> bool {
        let width = self.least_width..=self.names.len();
        self.quotes_mark_text && stray::swallows_rows(row, cells, self.dialect.delimiter, width)
    }

    /// Why the row's cells do not line up with the header's columns, if they do not.
    #[inline]
    pub fn misfit(&self, cells: &[Span]) -> Option<String> {
        let beyond = cells.get(self.names.len()..).unwrap_or_default();
        if cells.len() >= self.least_width && beyond.iter().all(Span::is_empty) {
            return None;
        }
        let (found, expected) = (cells.len(), self.least_width);
        let model = if self.has_header { "the header" } else { "the first row" };
        let plural = if found == 1 { "" } else { "s" };
        let counts = format!("the row has {found} field{plural} and {model} has {expected}");
        Some(match self.names.get(found) {
            Some(name) => format!("{counts}, so it ends before {}", Excerpt(name)),
            None => format!("{counts}; a value with {:?} in it needs quotes", self.delimiter()),
        })
    }

    fn delimiter(&self) -> char {
        self.dialect.delimiter.into()
    }
}

#[inline]
pub(super) fn is_name(cell: &[u8], name: &str) -> bool {
    cell.trim_ascii().eq_ignore_ascii_case(name.as_bytes())
}

/// The column with exactly this name, or else the one that differs in case and punctuation only.
fn find(names: &[String], wanted: &str) -> Result<Option<usize>, String> {
    let simple = simplify(wanted);
    let places = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| matches(&names[index])).collect()
    };
    let mut found = places(&|name| name == wanted);
    if found.is_empty() {
        found = places(&|name| simplify(name) == simple);
    }
    match found[..] {
        [first, second, ..] => Err(named_twice(first, second, wanted)),
        _ => Ok(found.pop()),
    }
}

fn named_twice(first: usize, second: usize, name: &str) -> String {
    let (first, second, name) = (first + 1, second + 1, Excerpt(name));
    format!("columns {first} and {second} are both named {name}; rename one")
}

fn selected_columns(
    names: &[String],
    selected: &[String],
    folders: &FolderFields,
) -> Result<Vec<Column>, String> {
    let of_folder = |wanted: &str| folders.position(wanted).map(|place| FIRST_FOLDER + place);
    let unnamed = |wanted: &str| {
        (0..names.len()).find(|index| names[*index].is_empty() && (index + 1).to_string() == wanted)
    };
    let column =
        |wanted: &String| match find(names, wanted)?.or(of_folder(wanted)).or(unnamed(wanted)) {
            Some(index) => Ok(Column::new(index, wanted)),
            None => Err(no_such("column", wanted, names)),
        };
    selected.iter().map(column).collect()
}

fn struct_columns(names: &[String], fields: &[&str]) -> Result<Vec<Column>, String> {
    let mut claimed = vec![None; names.len()];
    for &field in fields {
        if let Some(index) = find(names, field)?
            && (claimed[index].is_none() || names[index] == field)
        {
            claimed[index] = Some(field);
        }
    }
    if let [first, ..] = fields
        && claimed.iter().all(Option::is_none)
    {
        return Err(no_such("column", first, names));
    }
    // The others are offered too, for a struct that denies unknown fields.
    let offered = names.iter().zip(claimed).map(|(name, field)| field.unwrap_or(name));
    let named = offered.enumerate().filter(|(_, name)| !name.is_empty());
    Ok(named.map(|(index, name)| Column::new(index, name)).collect())
}

/// No name is checked against the type here, so a first row of data would be lost unnoticed.
fn positional_columns(names: &[String]) -> Result<Vec<Column>, String> {
    match names.iter().find(|name| name.parse::<f64>().is_ok()) {
        Some(number) => Err(format!(
            "the first row has the number {}, so it does not look like a header; if it is none, \
             use `without_header`, and otherwise `select` the columns",
            Excerpt(number)
        )),
        None => Ok(names.iter().enumerate().map(|(at, name)| Column::new(at, name)).collect()),
    }
}

/// A column without a name is known by its number.
fn map_columns(names: &[String]) -> Result<Vec<Column>, String> {
    let mut taken = HashSet::new();
    let column = |(index, name): (usize, &String)| {
        let key = if name.is_empty() { (index + 1).to_string() } else { name.clone() };
        if taken.insert(key.clone()) {
            return Ok(Column::new(index, key));
        }
        Err(named_twice(names.iter().position(|name| *name == key).unwrap_or(0), index, &key))
    };
    names.iter().enumerate().map(column).collect()
}
