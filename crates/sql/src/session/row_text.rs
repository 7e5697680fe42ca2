//! The rows of a result, for people and for other programs.

use crate::data::text::json::{self, Style};
use crate::data::time::Zone;
use crate::data::{Chunk, Column, Field, RowKind, Value, text};

/// Spells rows with certain columns.
#[derive(Clone)]
pub struct RowText {
    fields: Vec<Field>,
    zone: Zone,
}

impl RowText {
    pub(super) fn new(fields: Vec<Field>, zone: Zone) -> Self {
        Self { fields, zone }
    }

    /// The columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Whether a column holds numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        self.fields[column].ty.is_numeric()
    }

    /// Each row's kind and its values as text, with `null` for `NULL`.
    pub fn rows(&self, chunk: &Chunk, null: &str) -> impl Iterator<Item = (RowKind, Vec<String>)> {
        let columns = Column::all(chunk.columns());
        (0..chunk.rows()).map(move |row| {
            let cell = |(index, column): (usize, &Column)| {
                self.plain(index, &column.get(row)).unwrap_or_else(|| null.to_owned())
            };
            (chunk.kind(row), columns.iter().enumerate().map(cell).collect())
        })
    }

    /// A value of a column as `CAST` spells it, and bytes in hexadecimal. `NULL` has no text.
    fn plain(&self, column: usize, value: &Value<'_>) -> Option<String> {
        let mut printed = String::new();
        match value {
            Value::Null => return None,
            Value::Bytes(bytes) => printed = format!("x'{}'", hex::encode(bytes)),
            _ => text::print(value, &self.fields[column].ty, &self.zone, &mut printed),
        }
        Some(printed)
    }

    /// Appends a value of a column as Flink's `json` format spells it, or with decimals as strings.
    pub fn json(&self, column: usize, value: &Value<'_>, quotes_decimals: bool, out: &mut String) {
        json::write(
            out,
            value,
            &self.fields[column].ty,
            Style { quotes_decimals, ..Style::default() },
        );
    }
}
