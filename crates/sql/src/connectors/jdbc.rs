//! The connector `jdbc`, for PostgreSQL: a sink, and a table for lookups.

use chainring_chain::{Fallible, Permanent};
use chainring_connectors::{Change, Postgres, PostgresLookup};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::formats::{JsonReader, refuse_metadata};
use super::loose::Loose;
use super::sink::upserts;
use super::{Accepts, Connector, Scan, TableLookup, TableSink, TableSource, Writing, specs};
use crate::catalog::Table;
use crate::data::text::json::{Style, write_row};
use crate::data::time::Zone;
use crate::data::{Column, Field, Packed};
use crate::functions::{Context, Overflow};
use crate::operators::join::Lookup;
use crate::{Error, Result};

pub struct Jdbc;

/// Flink does not quote names for PostgreSQL, which therefore takes them in lower case.
fn folded(name: &str) -> String {
    if name.contains('"') { name.replace('"', "") } else { name.to_lowercase() }
}

fn fields(table: &Table, columns: &[usize]) -> Vec<Field> {
    table
        .fields(columns)
        .into_iter()
        .map(|field| Field::new(folded(&field.name), field.ty))
        .collect()
}

fn names(fields: &[Field]) -> Vec<String> {
    fields.iter().map(|field| field.name.clone()).collect()
}

fn postgres(table: &Table) -> Result<Postgres> {
    let options = &table.options;
    let url = options.required("url")?;
    let Some(mut url) =
        url.strip_prefix("jdbc:").filter(|it| it.starts_with("postgresql://")).map(str::to_owned)
    else {
        let error = Error::new("only PostgreSQL is supported")
            .help("write 'jdbc:postgresql://HOST:PORT/DATABASE'");
        return Err(options.locate("url", error));
    };
    for (option, parameter) in [("username", "user"), ("password", "password")] {
        if let Some(value) = options.get(option)? {
            url = format!(
                "{url}{}{parameter}={}",
                if url.contains('?') { '&' } else { '?' },
                utf8_percent_encode(&value, NON_ALPHANUMERIC)
            );
        }
    }
    let postgres = Postgres::new(url, folded(&options.required("table-name")?));
    Ok(options
        .duration("connection.max-retry-timeout")?
        .into_iter()
        .fold(postgres, Postgres::retry_for))
}

impl Connector for Jdbc {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[("", specs::JDBC), ("", specs::LOOKUP)])?;
        refuse_metadata(table, &Vec::from_iter(0..table.columns.len()), &[])
    }

    fn source(&self, _: &Scan<'_>) -> Result<TableSource> {
        let error = Error::new("reading all of a jdbc table is not supported");
        Err(error.help("look its rows up, with JOIN … FOR SYSTEM_TIME AS OF a PROCTIME() column"))
    }

    fn accepts(&self, table: &Table) -> Result<Accepts> {
        Ok(if table.primary_key.is_empty() { Accepts::Inserts } else { Accepts::Upserts })
    }

    fn sink(&self, Writing { table, is_paired, .. }: &Writing<'_>) -> Result<TableSink> {
        let (written, is_paired) = (table.written(), *is_paired);
        let (all, of_key) = (fields(table, &written), fields(table, &table.primary_key));
        if of_key.is_empty() {
            return Ok(TableSink::new("jdbc-sink", postgres(table)?, move |chunk, rows| {
                let columns = Column::all(&chunk.columns);
                rows.extend(
                    (0..chunk.rows())
                        .map(|row| Loose::row(&all, columns.iter().map(|column| column.get(row)))),
                );
                Ok(())
            }));
        }
        let key = Vec::from_iter(
            table.primary_key.iter().filter_map(|key| written.iter().position(|it| it == key)),
        );
        Ok(TableSink::new(
            "jdbc-sink",
            postgres(table)?.upsert(names(&of_key)).changes(),
            move |chunk, changes| {
                let columns = Column::all(&chunk.columns);
                changes.extend(upserts(chunk, &columns, &key, is_paired).into_iter().map(|row| {
                    match chunk.kind(row).adds() {
                        true => Change::Insert(Loose::row(
                            &all,
                            columns.iter().map(|column| column.get(row)),
                        )),
                        false => Change::Delete(Loose::row(
                            &of_key,
                            key.iter().map(|column| columns[*column].get(row)),
                        )),
                    }
                }));
                Ok(())
            },
        ))
    }

    fn lookup(&self, table: &Table, keys: &[usize]) -> Result<TableLookup> {
        let (postgres, keys, fields) =
            (postgres(table)?, fields(table, keys), fields(table, &table.physical()));
        if let Some(field) = fields.iter().find(|field| field.ty.is_binary()) {
            return Err(Error::new(format_args!(
                "looking up the bytes of `{}` is not supported",
                field.name
            )));
        }
        let context = Context { zone: Zone::utc(), overflow: Overflow::Error };
        let rows = JsonReader {
            fields,
            context,
            ignores_errors: false,
            needs_fields: true,
            is_inferred: false,
        };
        TableLookup::new(table, move |subtask| {
            let table =
                PostgresLookup::open(&postgres, &names(&keys), &names(&rows.fields), subtask)?;
            Ok(Box::new(JdbcLookup { table, keys: keys.clone(), rows: rows.clone() }))
        })
    }
}

struct JdbcLookup {
    table: PostgresLookup,
    keys: Vec<Field>,
    rows: JsonReader,
}

impl Lookup for JdbcLookup {
    fn find(&mut self, keys: &[Packed]) -> Fallible<Vec<Vec<Packed>>> {
        let json = |key: &Packed| {
            let mut json = String::new();
            write_row(&mut json, &Vec::from_iter(key.values()), &self.keys, Style::default());
            json
        };
        let (mut found, mut row) = (vec![Vec::new(); keys.len()], Vec::new());
        for (key, json) in
            self.table.find(&format!("[{}]", Vec::from_iter(keys.iter().map(json)).join(",")))?
        {
            row.clear();
            self.rows.pack_row(&json, &mut row).map_err(|why| {
                Permanent::new(format!("a row that was looked up does not fit: {why}"))
            })?;
            found[key].push(row[..].into());
        }
        Ok(found)
    }
}
