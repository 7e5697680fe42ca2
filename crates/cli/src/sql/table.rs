//! Rows in columns, printed as they come.

use std::io::{self, Write};

use chainring_plan::{counted, printable};
use chainring_sql::{Chunk, RowText};
use console::{Alignment, measure_text_width, pad_str};

use super::formats::Printer;

/// So many rows of a result that ends are held back, to size the columns by.
const SAMPLE: usize = 1000;

/// A longer value pushes its own line out of the columns, not every line.
const WIDEST_COLUMN: usize = 60;

pub const NULL: &str = "NULL";

/// The name, the width and the alignment of each column.
pub struct Layout(Vec<(String, usize, Alignment)>);

impl Layout {
    /// With `has_kinds`, each row starts with its kind.
    pub fn new(text: &RowText, has_kinds: bool) -> Self {
        let columns = text
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| (&*field.name, text.is_numeric(index)));
        let column = |(name, is_numeric): (&str, bool)| {
            (
                name.to_owned(),
                measure_text_width(name),
                if is_numeric { Alignment::Right } else { Alignment::Left },
            )
        };
        Self(has_kinds.then_some(("op", false)).into_iter().chain(columns).map(column).collect())
    }

    pub fn widen(&mut self, row: &[String]) {
        for ((_, width, _), cell) in self.0.iter_mut().zip(row) {
            *width = measure_text_width(&printable(cell)).min(WIDEST_COLUMN).max(*width);
        }
    }

    pub fn line(&self, row: &[String]) -> String {
        let cells = self.0.iter().zip(row).map(|((_, width, side), cell)| {
            pad_str(&printable(cell), *width, *side, None).into_owned()
        });
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    }

    pub fn heading(&self) -> [String; 2] {
        let (names, rules): (Vec<_>, Vec<_>) =
            self.0.iter().map(|(name, width, _)| (name.clone(), "─".repeat(*width))).unzip();
        [self.line(&names), self.line(&rules)]
    }
}

pub struct Table {
    text: RowText,
    layout: Layout,
    updates: bool,
    is_bounded: bool,
    held: Vec<Vec<String>>,
    /// None before the heading.
    printed: Option<usize>,
}

impl Table {
    pub fn new(text: RowText, updates: bool, is_bounded: bool) -> Self {
        Self {
            layout: Layout::new(&text, updates),
            text,
            updates,
            is_bounded,
            held: Vec::new(),
            printed: None,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.held.iter().for_each(|row| self.layout.widen(row));
        let heading = self.printed.is_none().then(|| self.layout.heading());
        *self.printed.get_or_insert(0) += self.held.len();
        let lines = heading
            .into_iter()
            .flatten()
            .chain(self.held.drain(..).map(|row| self.layout.line(&row)));
        io::stdout().write_all(String::from_iter(lines.map(|line| line + "\n")).as_bytes())
    }
}

impl Printer for Table {
    fn print(&mut self, chunk: &Chunk) -> io::Result<()> {
        for (kind, cells) in self.text.rows(chunk, NULL) {
            self.held.push(
                self.updates.then(|| kind.as_str().to_owned()).into_iter().chain(cells).collect(),
            );
        }
        if self.is_bounded && self.held.len() < SAMPLE { Ok(()) } else { self.flush() }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        writeln!(
            io::stdout(),
            "({})",
            counted(self.printed.unwrap_or(0), if self.updates { "change" } else { "row" })
        )
    }
}
