//! Files of lines or of CSV.

use std::sync::Arc;

use chainring_chain::Fallible;
use chainring_connectors::text_files::{
    Decoder, Encoder, TextFiles, append_folder_text, csv_decoder,
};
use serde::{Deserialize, Serialize};

use super::decoders::{ByName, ByPosition, FileColumns, Lines};
use super::{reading, writing};
use crate::Result;
use crate::catalog::Table;
use crate::connectors::formats::{CsvReader, Decoded, Format, gatherer, metadata, refuse_metadata};
use crate::connectors::{Changelog, Scan, TableSink, TableSource};
use crate::data::time::Zone;
use crate::data::{Column, Type, Value, text};
use crate::functions::Context;

/// The columns that the files hold, as opposed to the names of their folders.
fn stored(table: &Table) -> Vec<usize> {
    table.physical().into_iter().filter(|column| !table.partition_keys.contains(column)).collect()
}

pub(super) fn source(path: &str, format: &Format, scan: &Scan<'_>) -> Result<TableSource> {
    let (Scan { table, columns, .. }, context) = (scan, &scan.settings.context);
    let offered =
        [("file.path", Type::STRING), ("file.name", Type::STRING), ("file.size", Type::BigInt)];
    refuse_metadata(
        table,
        columns,
        &Vec::from_iter(offered.iter().map(|it| it.0).chain(format.metadata_keys())),
    )?;
    let fields = Vec::from_iter(
        stored(table).into_iter().map(|column| (column, table.columns[column].field.clone())),
    );
    let (read_rows, mut packed) = format.reader(table, &fields, columns, "", context)?;
    let wanted = table.fields(&packed);
    let folders =
        Vec::from_iter(table.partition_keys.iter().copied().filter(|key| columns.contains(key)));
    let (of_file, metadata): (Vec<_>, Vec<_>) =
        metadata(table, columns, "", &offered, context)?.into_iter().unzip();
    let file = FileColumns::new(table.fields(&folders), metadata, context);
    packed.extend(folders.into_iter().chain(of_file));

    let source = match format.csv() {
        None => files(path, Lines { read_rows, file }, format, scan, &packed),
        Some(csv) if csv.has_header => {
            // A row is counted by some column, even if none is wanted.
            let names = wanted
                .iter()
                .chain(fields.first().map(|(_, field)| field).filter(|_| wanted.is_empty()))
                .map(|it| it.name.clone());
            let nested = csv
                .reader(wanted.iter().map(|field| (field.clone(), true)), false, context)?
                .into();
            let cells = csv_decoder(names.collect(), csv.delimiter);
            files(
                path,
                ByName {
                    cells,
                    fields: wanted.into(),
                    ignores_errors: format.ignores_errors,
                    is_inferred: table.is_inferred,
                    nested,
                    file,
                },
                format,
                scan,
                &packed,
            )
        }
        Some(csv) => {
            let reader = csv.reader(
                fields.into_iter().map(|(column, field)| (field, columns.contains(&column))),
                format.ignores_errors,
                context,
            )?;
            files(path, ByPosition::new(csv.clone(), reader, file), format, scan, &packed)
        }
    }?;
    let changelog = if format.has_changes() { Changelog::Retract } else { Changelog::Append };
    Ok(TableSource {
        changelog,
        is_parallel: !format.has_changes(),
        skips_errors: format.ignores_errors,
        ..source
    })
}

fn files(
    path: &str,
    decoder: impl Decoder<Record = Decoded>,
    format: &Format,
    scan: &Scan<'_>,
    packed: &[usize],
) -> Result<TableSource> {
    let mut files = reading!(TextFiles::reading(path, decoder), scan.table);
    if format.has_changes() {
        files = files.split_size(u64::MAX);
    }
    Ok(TableSource::new(
        "filesystem",
        files,
        usize::MAX,
        gatherer(scan.table, packed, &scan.columns),
    ))
}

/// A row as it is written, and its folders.
#[derive(Clone, Serialize, Deserialize)]
struct Line(Vec<u8>, String);

#[derive(Clone)]
struct LineEncoder {
    extension: &'static str,
    header: Arc<[u8]>,
    /// For CSV without a header. A file gets one all the same if its first row would be taken for it.
    reader: Option<Arc<CsvReader>>,
}

impl Encoder<Line> for LineEncoder {
    fn header(&mut self, first: &Line, out: &mut Vec<u8>) -> Fallible {
        if self.reader.as_ref().is_none_or(|reader| !reader.takes_first(&first.0)) {
            out.extend_from_slice(&self.header);
        }
        Ok(())
    }

    fn extension(&self) -> String {
        self.extension.to_owned()
    }

    fn encode(&mut self, line: &Line, out: &mut Vec<u8>) -> Fallible {
        out.extend(line.0.iter().chain(b"\n"));
        Ok(())
    }

    fn folders(&mut self, line: &Line, path: &mut String) -> Fallible {
        path.push_str(&line.1);
        Ok(())
    }
}

pub(super) fn sink(path: &str, name: &str, table: &Table, context: &Context) -> Result<TableSink> {
    let (format, fields, physical) =
        (Format::new(name, &table.options, "")?, table.fields(&stored(table)), table.physical());
    let (mut header, mut reader) = (String::new(), None);
    if let Some(csv) = format.csv() {
        let all = fields.iter().map(|field| (field.clone(), true));
        reader = (!csv.has_header)
            .then(|| csv.reader(all, format.ignores_errors, context))
            .transpose()?
            .map(Arc::new);
        csv.write(
            &mut header,
            &Vec::from_iter(fields.iter().map(|field| Value::from(&*field.name))),
            &fields,
        );
        header.push('\n');
    }
    let extension = [("csv", ".csv"), ("raw", ".txt")]
        .into_iter()
        .find(|it| it.0 == name)
        .map_or(".jsonl", |it| it.1);
    let files = writing!(
        TextFiles::writing(
            path,
            LineEncoder { extension, header: header.into_bytes().into(), reader }
        ),
        table
    );
    let among_written = |columns: &[usize]| {
        Vec::from_iter(
            columns.iter().filter_map(|it| physical.iter().position(|other| other == it)),
        )
    };
    let (in_file, write) = (among_written(&stored(table)), format.writer(fields)?);
    let folders = Vec::from_iter(
        among_written(&table.partition_keys).into_iter().zip(table.fields(&table.partition_keys)),
    );
    Ok(TableSink::new("filesystem-sink", files, move |chunk, lines| {
        let columns = Column::all(&chunk.columns);
        for row in 0..chunk.rows() {
            let mut path = String::new();
            for (column, field) in &folders {
                let mut name = String::new();
                match columns[*column].get(row) {
                    Value::Bool(truth) => name = truth.to_string(),
                    value @ Value::Int(_) if field.ty.is_temporal() => {
                        text::json::write_time(&mut name, &value, &field.ty, Default::default())
                    }
                    value => text::print(&value, &field.ty, &Zone::utc(), &mut name),
                }
                append_folder_text(
                    &field.name,
                    (!columns[*column].is_null(row)).then_some(&*name),
                    &mut path,
                )?;
            }
            lines.push(Line(
                write(
                    chunk.kind(row),
                    &Vec::from_iter(in_file.iter().map(|it| columns[*it].get(row))),
                ),
                path,
            ));
        }
        Ok(())
    }))
}
