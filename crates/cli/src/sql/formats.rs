//! The ways to print a query's rows.

use std::io::{self, IsTerminal, Write};

use chainring_sql::{Chunk, Column, Ending, RowText};
use clap::ValueEnum;

use super::live::LiveTable;
use super::table::Table;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    /// Columns for people
    #[default]
    Table,
    /// An object on each line
    Json,
    /// With a header
    Csv,
    /// Every change, as an array that starts with +I, -U, +U or -D
    ChangelogJson,
}

/// Writes to standard output.
pub trait Printer: Send {
    fn print(&mut self, chunk: &Chunk) -> io::Result<()>;

    /// Called once there are no more rows.
    fn finish(&mut self) -> io::Result<()>;
}

impl Format {
    pub fn ending(self) -> Ending {
        if self == Self::ChangelogJson { Ending::Changelog } else { Ending::FinalTable }
    }

    /// Rows that update come with their kind.
    pub fn printer(self, text: RowText, updates: bool, is_bounded: bool) -> Box<dyn Printer> {
        match self {
            Self::Table if !is_bounded && io::stdout().is_terminal() => {
                Box::new(LiveTable::new(text, updates))
            }
            Self::Table => Box::new(Table::new(text, updates, is_bounded)),
            Self::Csv => Box::new(Csv { text, updates, has_header: false }),
            Self::Json | Self::ChangelogJson => {
                let keys = text
                    .fields()
                    .iter()
                    .map(|field| format!("{}:", serde_json::Value::from(&*field.name)));
                Box::new(Json { keys: (self == Self::Json).then(|| keys.collect()), text, updates })
            }
        }
    }
}

struct Json {
    text: RowText,
    /// None for arrays.
    keys: Option<Vec<String>>,
    updates: bool,
}

impl Printer for Json {
    fn print(&mut self, chunk: &Chunk) -> io::Result<()> {
        let (columns, mut lines) = (Column::all(chunk.columns()), String::new());
        for row in 0..chunk.rows() {
            let kind = chunk.kind(row).as_str();
            let (start, end) = match self.keys {
                None => (["[\"", kind, "\","], "]\n"),
                Some(_) if self.updates => (["{\"op\":\"", kind, "\",\"row\":{"], "}}\n"),
                Some(_) => (["{", "", ""], "}\n"),
            };
            lines.extend(start);
            for (index, column) in columns.iter().enumerate() {
                lines.extend([
                    if index > 0 { "," } else { "" },
                    self.keys.as_ref().map_or("", |keys| &keys[index]),
                ]);
                self.text.json(index, &column.get(row), self.keys.is_none(), &mut lines);
            }
            lines.push_str(end);
        }
        io::stdout().write_all(lines.as_bytes())
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Csv {
    text: RowText,
    updates: bool,
    has_header: bool,
}

impl Csv {
    fn write(&mut self, rows: impl Iterator<Item = (&'static str, Vec<String>)>) -> io::Result<()> {
        let names = self.text.fields().iter().map(|field| field.name.clone());
        let header =
            (!std::mem::replace(&mut self.has_header, true)).then(|| ("op", names.collect()));
        let mut lines = csv::Writer::from_writer(Vec::new());
        for (kind, cells) in header.into_iter().chain(rows) {
            lines.write_record(
                self.updates.then_some(kind).into_iter().chain(cells.iter().map(String::as_str)),
            )?;
        }
        io::stdout().write_all(&lines.into_inner().map_err(|error| error.into_error())?)
    }
}

impl Printer for Csv {
    fn print(&mut self, chunk: &Chunk) -> io::Result<()> {
        let text = self.text.clone();
        self.write(text.rows(chunk, "").map(|(kind, cells)| (kind.as_str(), cells)))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.write(std::iter::empty())
    }
}
