//! The table for `FROM 'trips.csv'`, whose columns come from the file itself.

use std::task::Waker;

use chainring_chain::{Fallible, Subtask};
use chainring_connectors::{Csv, ParquetBatches, TextLines};
use chainring_operators::source::{Discovery, Poll, Source, SourceOutput, SourceReader, SplitId};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::filesystem::lenient;
use super::formats::members;
use crate::catalog::Table;
use crate::data::time::Zone;
use crate::data::{Fault, Field, Type};
use crate::error::Place;
use crate::functions::{Context, Overflow, common_type};
use crate::{Error, Result};

/// How many rows decide the types.
const SAMPLED_ROWS: usize = 10_000;

/// What is nested deeper stays JSON text.
const MAX_DEPTH: usize = 16;

pub fn table_of_file(path: &str, place: &Place) -> Result<Table> {
    let name = path.to_lowercase();
    let (format, fields) = match name
        .trim_end_matches(".gz")
        .trim_end_matches(".zst")
        .rsplit('.')
        .next()
    {
        Some("csv" | "tsv") => ("csv", csv_fields(path)),
        Some("json" | "jsonl" | "ndjson") => ("json", json_fields(path)),
        Some("parquet") => ("parquet", parquet_fields(path)),
        _ => {
            let error =
                Error::new("a file's name must end in .csv, .tsv, .jsonl, .json or .parquet");
            return Err(error.help("for a folder, write a pattern such as 'trips/*.csv'; a table's name takes no quotes"));
        }
    };
    let fields = fields.map_err(Error::of_input)?;
    if fields.is_empty() {
        return Err(Error::new(format_args!("{path} has no rows to tell its columns by"))
            .help("declare them with CREATE TABLE"));
    }
    let mut table = Table { is_inferred: true, ..Table::plain(path, fields, place.clone()) };
    for (key, value) in [("connector", "filesystem"), ("path", path), ("format", format)]
        .into_iter()
        .chain((format == "csv").then_some(("csv.header", "true")))
    {
        table.options.set(key, value, place.clone());
    }
    Ok(table)
}

/// Its first records.
fn sample<S: Source>(source: S, most: usize) -> Fallible<Vec<S::Record>> {
    if !source.replays() {
        return Err("a pipe can be read only once, so declare its columns with CREATE TABLE".into());
    }
    let (mut found, mut records) = (Discovery::new(1), Vec::new());
    source.discover(&mut Default::default(), &mut found)?;
    let mut reader = source.reader(&Subtask::new(0, 1))?;
    for (number, mut split) in found.into_splits().into_iter().enumerate() {
        let mut has_more = true;
        while has_more && records.len() < most {
            let mut out = SourceOutput::new(most - records.len(), Waker::noop().clone());
            has_more = !matches!(
                reader.poll(SplitId(number), &mut split, &mut out)?,
                Poll::Done | Poll::DoneForNow | Poll::Dormant
            );
            let (read, rejected) = out.take();
            rejected.into_iter().next().map_or(Ok(()), Err)?;
            records.extend(read);
        }
    }
    Ok(records)
}

fn parquet_fields(path: &str) -> Fallible<Vec<Field>> {
    let field = |field: &arrow::datatypes::FieldRef| {
        let unfit = || {
            format!(
                "SQL has no type for the column `{}`; leave it out with CREATE TABLE",
                field.name()
            )
        };
        Ok(Field::new(field.name(), Type::of_arrow(field.data_type()).ok_or_else(unfit)?))
    };
    sample(ParquetBatches::new(path), 1)?
        .iter()
        .take(1)
        .flat_map(|batch| batch.schema_ref().fields())
        .map(field)
        .collect()
}

/// The first of these types that takes the text, or else `STRING`.
fn first_fitting(text: &str, types: &[Type]) -> Type {
    let context = Context { zone: Zone::utc(), overflow: Overflow::Error };
    let fitting = types.iter().find_map(|ty| {
        lenient(text, ty, &context)
            .ok()
            .map(|value| if value.is_null() { Type::Null } else { ty.clone() })
    });
    let precision = 3 * fraction_digits(text).div_ceil(3).clamp(1, 3) as u8;
    match fitting.unwrap_or(Type::STRING) {
        Type::Timestamp(_) => Type::Timestamp(precision),
        Type::TimestampLtz(_) => Type::TimestampLtz(precision),
        other => other,
    }
}

fn time_or_text(text: &str) -> Type {
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => first_fitting(text, &[Type::Date]),
        [_, _, _, _, b'-', _, _, b'-', ..] => {
            first_fitting(text, &[Type::Timestamp(6), Type::TimestampLtz(6)])
        }
        _ => Type::STRING,
    }
}

/// Refuses text that a type would take only by changing it, as `007` or `1.5` for an integer. A
/// type that nobody has chosen must not do that.
pub(super) fn check_kept(text: &str, ty: &Type) -> Result<(), Fault> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_code = || matches!(digits.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]);
    let is_changed = match ty {
        Type::BigInt => is_code() || digits.contains('.'),
        Type::Double => {
            let is_long = digits.len() > 15 && digits.bytes().all(|it| it.is_ascii_digit());
            let overflows =
                || digits.contains(['e', 'E']) && digits.parse().is_ok_and(f64::is_infinite);
            is_code() || is_long || digits.ends_with(['d', 'D', 'f', 'F']) || overflows()
        }
        Type::Timestamp(precision) | Type::TimestampLtz(precision) => {
            fraction_digits(text) > usize::from(*precision)
        }
        _ => false,
    };
    if is_changed {
        Err(Fault::new(format_args!("the first rows are {ty}, which would change it")))
    } else {
        Ok(())
    }
}

fn fraction_digits(text: &str) -> usize {
    text.rsplit_once('.')
        .map_or(0, |(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count())
}

fn type_of_cell(text: &str) -> Type {
    match first_fitting(text, &[Type::BigInt, Type::Double]) {
        _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Type::Boolean,
        Type::STRING => time_or_text(text),
        number if check_kept(text, &number).is_err() => Type::STRING,
        number => number,
    }
}

/// The type for values of both. All can be read as text.
fn widen(a: Type, b: Type) -> Type {
    match (a, b) {
        (Type::Row(a), Type::Row(b)) => {
            Type::Row(merged(a.iter().chain(&*b).map(|it| (it.name.clone(), it.ty.clone()))).into())
        }
        (Type::Array(a), Type::Array(b)) => widen(Type::clone(&a), Type::clone(&b)).array(),
        (Type::TimestampLtz(_), Type::Timestamp(_) | Type::Date)
        | (Type::Timestamp(_) | Type::Date, Type::TimestampLtz(_)) => Type::STRING,
        (a, b) => common_type([&a, &b]).unwrap_or(Type::STRING),
    }
}

/// A field for each name, in the order in which they first come.
fn merged(values: impl Iterator<Item = (String, Type)>) -> Vec<Field> {
    let mut types = IndexMap::<String, Type>::new();
    for (name, ty) in values {
        let known = types.entry(name).or_insert(Type::Null);
        *known = widen(known.clone(), ty);
    }
    types.into_iter().map(|(name, ty)| Field::new(name, ty)).collect()
}

/// What has only been `NULL`, or an empty object, becomes text.
fn settled(ty: &Type) -> Type {
    match ty {
        Type::Array(element) => settled(element).array(),
        Type::Row(fields) if !fields.is_empty() => Type::Row(settled_fields(fields).into()),
        Type::Null | Type::Row(_) => Type::STRING,
        other => other.clone(),
    }
}

fn settled_fields(fields: &[Field]) -> Vec<Field> {
    fields.iter().map(|field| Field::new(&field.name, settled(&field.ty))).collect()
}

fn csv_fields(path: &str) -> Fallible<Vec<Field>> {
    let rows = sample(Csv::<IndexMap<String, Option<String>>>::new(path), SAMPLED_ROWS)?;
    Ok(settled_fields(&merged(
        rows.into_iter()
            .flatten()
            .map(|(name, text)| (name, text.as_deref().map_or(Type::Null, type_of_cell))),
    )))
}

fn json_fields(path: &str) -> Fallible<Vec<Field>> {
    let lines = sample(TextLines::new(path), SAMPLED_ROWS)?;
    let of_line = |(index, line): (usize, &String)| match serde_json::from_str(line)
        .map(|json| type_of_json(json, 0))
    {
        _ if line.trim().is_empty() => Ok(Type::Null),
        Ok(row @ Type::Row(_)) => Ok(row),
        Ok(Type::Array(row)) if matches!(*row, Type::Row(_)) => Ok(Type::clone(&row)),
        _ => Err(format!(
            "{path}: line {} is no JSON object; a file needs a record a line (`jq -c` converts)",
            index + 1
        )),
    };
    Ok(
        match lines
            .iter()
            .enumerate()
            .map(of_line)
            .try_fold(Type::Null, |all, row| row.map(|row| widen(all, row)))?
        {
            Type::Row(fields) => settled_fields(&fields),
            _ => Vec::new(),
        },
    )
}

fn type_of_json(json: &RawValue, depth: usize) -> Type {
    let (json, inner) = (json.get(), |json| type_of_json(json, depth + 1));
    match json.as_bytes()[0] {
        _ if depth > MAX_DEPTH => Type::STRING,
        b'n' => Type::Null,
        b't' | b'f' => Type::Boolean,
        b'"' => time_or_text(json.trim_matches('"')),
        b'[' => serde_json::from_str::<Vec<_>>(json)
            .unwrap_or_default()
            .into_iter()
            .map(inner)
            .fold(Type::Null, widen)
            .array(),
        b'{' => Type::Row(
            members(json)
                .unwrap_or_default()
                .into_iter()
                .map(|(name, json)| Field::new(name, inner(json)))
                .collect(),
        ),
        _ => type_of_cell(json),
    }
}
