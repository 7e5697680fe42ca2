//! The connectors `print` and `blackhole`.

use std::io::{self, Write};
use std::sync::Arc;

use chainring_chain::OutputClosed;

use super::{Connector, TableSink, Writing, specs};
use crate::Result;
use crate::catalog::Table;
use crate::data::{Chunk, Column, Value, text};

pub struct Print;

impl Connector for Print {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[("", specs::PRINT)])
    }

    fn sink(&self, Writing { table, settings, .. }: &Writing<'_>) -> Result<TableSink> {
        let prefix =
            table.options.get("print-identifier")?.map_or(String::new(), |name| name + "> ");
        let (fields, zone, is_for_errors) = (
            table.fields(&table.written()),
            settings.context.zone.clone(),
            table.options.is_set("standard-error")?,
        );
        let print = move |chunk: &Chunk| {
            let (columns, mut lines) = (Column::all(&chunk.columns), String::new());
            for row in 0..chunk.rows() {
                lines.extend([&*prefix, chunk.kind(row).as_str(), "["]);
                for (index, (column, field)) in columns.iter().zip(&fields).enumerate() {
                    lines.push_str(if index > 0 { ", " } else { "" });
                    match column.get(row) {
                        Value::Null => lines.push_str("null"),
                        Value::Bool(truth) => lines.push_str(&truth.to_string()),
                        value => text::print(&value, &field.ty, &zone, &mut lines),
                    }
                }
                lines.push_str("]\n");
            }
            let written = if is_for_errors {
                io::stderr().write_all(lines.as_bytes())
            } else {
                io::stdout().write_all(lines.as_bytes())
            };
            written.map_err(|error| {
                if error.kind() == io::ErrorKind::BrokenPipe {
                    OutputClosed.into()
                } else {
                    error.into()
                }
            })
        };
        Ok(TableSink::of_chunks("print", Arc::new(print)))
    }
}

pub struct Blackhole;

impl Connector for Blackhole {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[("", specs::BLACKHOLE)])
    }

    fn sink(&self, _: &Writing<'_>) -> Result<TableSink> {
        Ok(TableSink::of_chunks("blackhole", Arc::new(|_| Ok(()))))
    }
}
