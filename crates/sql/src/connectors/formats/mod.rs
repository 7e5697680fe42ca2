//! The formats in which a row is some text or bytes, as in a line of a file or a message.

mod csv;
mod debezium;
mod json;

use std::sync::Arc;

use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use csv::{Csv, CsvReader, Splitter};
pub use json::{JsonReader, members};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{OptionSpec, Options, specs};
use crate::catalog::{Role, Table};
use crate::data::text::json::{Style, write_row};
use crate::data::time::{self, SECOND, Zone};
use crate::data::{Chunk, Fault, Field, Packed, PackedRows, RowKind, Type, Value, pack, text};
use crate::functions::{Context, assignable, converter};
use crate::{Error, Result};

/// The rows that one line or message holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Decoded(pub SmallVec<[(RowKind, Packed); 1]>);

/// Makes chunks of decoded rows, whose values are of the table's columns in the order `packed`.
pub fn gatherer(
    table: &Table,
    packed: &[usize],
    wanted: &[usize],
) -> impl Fn(Vec<Decoded>) -> chainring_chain::Fallible<Chunk> + use<> {
    let types: Vec<DataType> = table.fields(packed).iter().map(|field| field.ty.arrow()).collect();
    let order = Vec::from_iter(
        wanted.iter().filter_map(|column| packed.iter().rposition(|it| it == column)),
    );
    move |records| {
        let changes = || records.iter().flat_map(|it| &it.0);
        let columns = PackedRows::from_iter(changes().map(|(_, row)| &row[..])).columns(&types);
        let ordered = order.iter().map(|index| columns[*index].clone()).collect();
        Ok(Chunk::of_changes(ordered, &Vec::from_iter(changes().map(|(kind, _)| *kind))))
    }
}

/// A value as all formats read it from text. Times may be in ISO 8601, and bytes are in Base64.
pub fn scalar<'a>(
    text: &'a str,
    ty: &Type,
    context: &Context,
) -> std::result::Result<Value<'a>, Fault> {
    let invalid = || Fault::new(format_args!("it is not a valid {ty}"));
    match ty {
        _ if ty.is_text() => Ok(text.into()),
        _ if ty.is_binary() => BASE64_STANDARD.decode(text).map(Value::from).map_err(|_| invalid()),
        Type::Timestamp(_) if let Some(local) = text::parse_usual_timestamp(text) => {
            time::value_of(local, ty)
        }
        _ if ty.is_timestamp() => {
            let text = text.trim().replacen('T', " ", 1);
            let (local, offset) = text.split_at(
                text.get(10..)
                    .and_then(|it| it.find(['Z', '+', '-']))
                    .map_or(text.len(), |at| at + 10),
            );
            let local = text::parse_timestamp(local.trim_end())
                .or_else(|| text::parse_timestamp(&format!("{local}:00")))
                // A cast would take the 30th of February for the last day of the month.
                .filter(|_| text::parse_date(local).is_some())
                .ok_or_else(invalid)?;
            let offset = match (offset, ty) {
                ("", Type::Timestamp(_)) | ("Z", Type::TimestampLtz(_)) => 0,
                ("", _) => {
                    return Err(Fault::new("it has no Z or offset, so declare it as TIMESTAMP"));
                }
                (_, Type::Timestamp(_)) => {
                    return Err(Fault::new(
                        "it has a Z or an offset, so declare it as TIMESTAMP_LTZ",
                    ));
                }
                _ => time::offset_of(offset).ok_or_else(invalid)?.seconds(),
            };
            time::value_of(local - i128::from(offset) * SECOND, ty)
        }
        Type::Date if text.matches('-').count() != 2 || text.trim().contains(' ') => Err(invalid()),
        _ => text::parse(text.trim(), ty, &Zone::utc()).or_else(|fault| match fault {
            Fault::Overflow => context.overflow.decimal(None, 0),
            other => Err(other),
        }),
    }
}

/// A column that comes from a connector or a format, and not from the row's own data.
pub struct Metadata {
    /// Its place in the list of what is on offer.
    pub which: usize,
    convert: crate::functions::Converter,
}

impl Metadata {
    /// Appends the value, as the table has declared its type.
    pub fn pack(&self, value: &Value<'_>, out: &mut Vec<u8>) -> std::result::Result<(), String> {
        pack(
            &if value.is_null() {
                Value::Null
            } else {
                (self.convert)(value).map_err(|fault| fault.to_string())?
            },
            out,
        );
        Ok(())
    }
}

fn metadata_key(table: &Table, column: usize) -> Option<&str> {
    if let Role::Metadata { key, .. } = &table.columns[column].role { Some(key) } else { None }
}

/// Refuses any of these columns that is metadata and not on offer.
pub fn refuse_metadata(table: &Table, columns: &[usize], offered: &[&str]) -> Result {
    match columns
        .iter()
        .filter_map(|column| metadata_key(table, *column))
        .find(|key| !offered.contains(key))
    {
        Some(key) => Err(Error::new(format_args!("this table has no metadata '{key}'"))
            .suggest(key, offered.iter().copied())),
        None => Ok(()),
    }
}

/// Those of these columns that are among the metadata on offer, whose keys follow a prefix.
pub fn metadata(
    table: &Table,
    columns: &[usize],
    prefix: &str,
    offered: &[(&str, Type)],
    context: &Context,
) -> Result<Vec<(usize, Metadata)>> {
    let find = |column: &usize| {
        let key = metadata_key(table, *column)?.strip_prefix(prefix)?;
        let (which, to) =
            (offered.iter().position(|it| it.0 == key)?, &table.columns[*column].field.ty);
        let from = if offered[which].1.is_timestamp() && to.is_integer() {
            &Type::BigInt
        } else {
            &offered[which].1
        };
        let convert =
            converter(from, to, context).filter(|_| assignable(from, to) || !to.is_nested());
        let unfit = || {
            Error::new(format_args!("the metadata '{key}' is {from}, which cannot be cast to {to}"))
        };
        Some(convert.ok_or_else(unfit).map(|convert| (*column, Metadata { which, convert })))
    };
    columns.iter().filter_map(find).collect()
}

/// A format with its options.
#[derive(Clone)]
pub struct Format {
    kind: Kind,
    pub ignores_errors: bool,
}

#[derive(Clone)]
enum Kind {
    Json { style: Style, needs_fields: bool },
    Debezium(Style),
    Csv(Csv),
    Raw,
}

/// Appends the packed values of a row in some bytes, or of several, and tells `each` of its kind.
pub type ReadRows = Arc<
    dyn Fn(&[u8], &mut dyn FnMut(RowKind, &[u8])) -> std::result::Result<(), String> + Send + Sync,
>;

/// The options of the format with this name.
pub fn specs_of(name: &str) -> Result<Vec<OptionSpec>> {
    let unknown = || {
        Error::new(format_args!("the format '{name}' is not supported"))
            .suggest(name, specs::FORMATS.iter().map(|it| it.0))
    };
    Ok(specs::FORMATS.iter().find(|it| it.0 == name).ok_or_else(unknown)?.1.concat())
}

impl Format {
    /// Its options start with `prefix`, and then its name.
    pub fn new(name: &str, options: &Options, prefix: &str) -> Result<Self> {
        let key = |option: &str| format!("{prefix}{name}.{option}");
        let style = Style {
            iso_timestamps: options
                .choice(&key("timestamp-format.standard"), &["SQL", "ISO-8601"])?
                == Some("ISO-8601"),
            omits_nulls: options.is_set(&key("encode.ignore-null-fields"))?,
            ..Style::default()
        };
        let kind = match name {
            "json" => {
                Kind::Json { style, needs_fields: options.is_set(&key("fail-on-missing-field"))? }
            }
            "debezium-json" => Kind::Debezium(style),
            "csv" => Kind::Csv(Csv::new(options, &key(""))?),
            "raw" => Kind::Raw,
            _ => {
                return Err(Error::new(format_args!(
                    "the format '{name}' is not supported with this connector"
                )));
            }
        };
        Ok(Self { kind, ignores_errors: options.is_set(&key("ignore-parse-errors"))? })
    }

    pub fn has_changes(&self) -> bool {
        matches!(self.kind, Kind::Debezium(_))
    }

    pub fn csv(&self) -> Option<&Csv> {
        if let Kind::Csv(csv) = &self.kind { Some(csv) } else { None }
    }

    /// The keys of the metadata that it offers.
    pub fn metadata_keys(&self) -> impl Iterator<Item = &'static str> {
        debezium::metadata().into_iter().map(|(key, _)| key).filter(|_| self.has_changes())
    }

    /// Reads what is `wanted` of the `fields`, all of which are columns of the table, and then any wanted
    /// metadata of its own. It also gives the columns that it reads, in order.
    pub fn reader(
        &self,
        table: &Table,
        fields: &[(usize, Field)],
        wanted: &[usize],
        prefix: &str,
        context: &Context,
    ) -> Result<(ReadRows, Vec<usize>)> {
        let (mut columns, read): (Vec<_>, Vec<_>) =
            fields.iter().filter(|(column, _)| wanted.contains(column)).cloned().unzip();
        let json = |needs_fields| JsonReader {
            fields: read.clone(),
            context: context.clone(),
            ignores_errors: self.ignores_errors,
            needs_fields,
            is_inferred: table.is_inferred,
        };
        let reader: ReadRows = match &self.kind {
            Kind::Json { needs_fields, .. } => {
                let json = json(*needs_fields);
                Arc::new(move |bytes, each| json.read(bytes, each))
            }
            Kind::Debezium(_) => {
                let (extra, metadata): (Vec<_>, Vec<_>) =
                    metadata(table, wanted, prefix, &debezium::metadata(), context)?
                        .into_iter()
                        .unzip();
                let json = json(false);
                columns.extend(extra);
                Arc::new(move |bytes, each| debezium::read(bytes, &json, &metadata, each))
            }
            Kind::Csv(csv) => {
                let reader = csv.reader(
                    fields.iter().map(|(column, field)| (field.clone(), wanted.contains(column))),
                    self.ignores_errors,
                    context,
                )?;
                Arc::new(move |bytes, each| reader.read(bytes, each))
            }
            Kind::Raw => {
                let (is_text, is_wanted) =
                    (raw_field(fields.iter().map(|it| &it.1))?, !read.is_empty());
                Arc::new(move |bytes, each| {
                    let value = if is_text {
                        str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.into()
                    } else {
                        Value::from(bytes)
                    };
                    each(RowKind::Insert, &Packed::of(is_wanted.then_some(value)));
                    Ok(())
                })
            }
        };
        Ok((reader, columns))
    }

    /// Gives the bytes of a row with these fields.
    pub fn writer(
        &self,
        fields: Vec<Field>,
    ) -> Result<impl Fn(RowKind, &[Value<'_>]) -> Vec<u8> + Send + Sync + use<>> {
        match &self.kind {
            Kind::Raw => raw_field(fields.iter()).map(drop),
            Kind::Csv(_) => csv::check_types(fields.iter()),
            _ => Ok(()),
        }?;
        let format = self.kind.clone();
        Ok(move |kind: RowKind, values: &[Value<'_>]| {
            let mut text = String::new();
            match &format {
                Kind::Json { style, .. } => write_row(&mut text, values, &fields, *style),
                Kind::Debezium(style) => {
                    debezium::write(&mut text, kind, |out| write_row(out, values, &fields, *style))
                }
                Kind::Csv(csv) => csv.write(&mut text, values, &fields),
                Kind::Raw => return values[0].bytes().to_vec(),
            }
            text.into_bytes()
        })
    }
}

/// Whether the one column of the format `raw` is text.
fn raw_field<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<bool> {
    match &Vec::from_iter(fields)[..] {
        [only] if only.ty.is_text() || only.ty.is_binary() => Ok(only.ty.is_text()),
        _ => Err(Error::new("the format 'raw' takes one column, of STRING or BYTES")),
    }
}
