//! The connector `filesystem`.

mod avro;
mod decoders;
mod parquet;
mod text;

pub use decoders::lenient;

use super::formats::{Format, specs_of};
use super::{Accepts, Connector, Scan, TableSink, TableSource, Writing, specs};
use crate::catalog::Table;
use crate::{Error, Result};

pub struct Filesystem;

/// Applies the options for reading to one of the file sources, which share methods but no trait.
macro_rules! reading {
    ($files:expr, $table:expr) => {
        match $table.options.duration("source.monitor-interval")? {
            Some(interval) => $files.follow(interval),
            None => $files,
        }
    };
}

/// The same for writing.
macro_rules! writing {
    ($files:expr, $table:expr) => {{
        let mut files = $files;
        if let Some(size) = $table.options.size("sink.rolling-policy.file-size")? {
            files = files.roll_size(size);
        }
        if let Some(age) = $table.options.duration("sink.rolling-policy.rollover-interval")? {
            files = files.roll_after(age);
        }
        match $table.fields(&$table.partition_keys) {
            keys if keys.is_empty() => files,
            keys => files.folders_by_fields(keys.into_iter().map(|key| key.name)),
        }
    }};
}

use {reading, writing};

fn format_name(table: &Table) -> Result<String> {
    table.options.required("format")
}

impl Connector for Filesystem {
    fn check(&self, table: &Table) -> Result {
        let name = table.options.get("format")?;
        let of_format = name
            .as_deref()
            .map(specs_of)
            .transpose()
            .map_err(|error| table.options.locate("format", error))?;
        table.options.allow(&[
            ("", specs::FILESYSTEM),
            (&format!("{}.", name.unwrap_or_default()), &of_format.unwrap_or_default()),
        ])
    }

    fn source(&self, scan: &Scan<'_>) -> Result<TableSource> {
        let path = scan.table.options.required("path")?;
        let source = match &*format_name(scan.table)? {
            "parquet" => parquet::source(&path, scan),
            "avro" => avro::source(&path, scan),
            name => text::source(&path, &Format::new(name, &scan.table.options, "")?, scan),
        };
        Ok(TableSource {
            is_bounded: !scan.table.options.has("source.monitor-interval"),
            ..source?
        })
    }

    fn accepts(&self, table: &Table) -> Result<Accepts> {
        Ok(if format_name(table)? == "debezium-json" { Accepts::Changes } else { Accepts::Inserts })
    }

    fn sink(&self, Writing { table, settings, .. }: &Writing<'_>) -> Result<TableSink> {
        let path = table.options.required("path")?;
        if table.written() != table.physical() {
            return Err(Error::new("the metadata of a file cannot be written")
                .help("add VIRTUAL to its column"));
        }
        match &*format_name(table)? {
            "parquet" => parquet::sink(&path, table),
            "avro" => avro::sink(&path, table),
            name => text::sink(&path, name, table, &settings.context),
        }
    }
}
