//! What `SHOW`, `DESCRIBE` and a bare `SET` answer.

use std::collections::BTreeSet;

use chainring_plan::{Origin, Settings};
use sqlparser::ast::Ident;

use super::RowText;
use crate::bind::{AGGREGATES, Binder};
use crate::catalog::{Catalog, Entry, Role, Table};
use crate::data::time::Zone;
use crate::data::{Chunk, ChunkBuilder, Field, RowKind, Type, Value, quoted};
use crate::error::Place;
use crate::functions::{self, Context};
use crate::{Result, secrets};

/// A small table of text.
pub struct Listing {
    /// Its columns.
    pub text: RowText,
    /// Its rows.
    pub rows: Chunk,
}

fn listing<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Listing {
    let mut chunk = ChunkBuilder::new(&names.map(|_| Type::STRING.arrow()), 0);
    rows.into_iter().for_each(|row| chunk.push(RowKind::Insert, row.map(Value::from)));
    Listing {
        text: RowText::new(names.map(|name| Field::new(name, Type::STRING)).into(), Zone::utc()),
        rows: chunk.finish(),
    }
}

pub(super) fn settings(settings: &Settings) -> Listing {
    let stated =
        settings.effective().into_iter().filter(|it| it.origin != Origin::Default.to_string());
    listing(["key", "value"], stated.map(|setting| [setting.key, setting.value]))
}

pub(super) fn statement((_, statement): &(Entry, Place)) -> Listing {
    listing(["result"], [[secrets::masked(statement.text()).into_owned()]])
}

pub(super) fn names(catalog: &Catalog, what: &str, pattern: Option<&str>) -> Listing {
    let users = catalog.functions.keys().map(String::as_str);
    let entries = catalog
        .entries
        .iter()
        .filter(|(_, (entry, _))| what == "TABLES" || matches!(entry, Entry::View(_)));
    let (heading, names): (_, BTreeSet<_>) = match what {
        "TABLES" => ("table name", entries.map(|(name, _)| &**name).collect()),
        "VIEWS" => ("view name", entries.map(|(name, _)| &**name).collect()),
        "USER FUNCTIONS" => ("function name", users.collect()),
        "FUNCTIONS" => {
            let aggregates = AGGREGATES.iter().filter_map(|usage| usage.split('(').next());
            let scalars = functions::all()
                .map(|it| it.name().trim_start_matches('$'))
                .filter(|it| it.starts_with(char::is_alphabetic));
            ("function name", scalars.chain(aggregates).chain(users).collect())
        }
        _ if what.contains("CATALOG") => ("catalog name", ["default_catalog"].into()),
        _ => ("database name", ["default_database"].into()),
    };
    let fits = |name: &&str| {
        pattern.is_none_or(|pattern| {
            let [name, pattern] = [*name, pattern].map(arrow::array::StringArray::new_scalar);
            arrow::compute::like(&name, &pattern).is_ok_and(|fits| fits.value(0))
        })
    };
    listing([heading], names.into_iter().filter(fits).map(|name| [name.to_owned()]))
}

/// The name may be a file's, in quotes.
pub(super) fn describe(
    catalog: &Catalog,
    name: &Ident,
    context: &Context,
    place: &Place,
) -> Result<Listing> {
    let (mut binder, at) = (Binder::new(catalog, context, place), place.script().place(name.span));
    let table = match name.quote_style {
        Some('\'') => binder.file_table(&name.value, &at)?,
        _ => match catalog.get(&name.value).map_err(|error| error.at(&at))? {
            (Entry::Table(table), _) => table.clone(),
            (Entry::View(view), statement) => {
                Table::plain(&name.value, binder.view(view, statement)?.fields(), at).into()
            }
        },
    };
    let key =
        Vec::from_iter(table.fields(&table.primary_key).iter().map(|field| quoted(&field.name)))
            .join(", ");
    let row = |index: usize| {
        let column = &table.columns[index];
        let watermark = table.watermark.as_ref().filter(|it| it.column == column.field.name);
        let extras = match &column.role {
            Role::Physical => String::new(),
            Role::Metadata { key, is_virtual } => {
                format!("METADATA FROM '{key}'{}", if *is_virtual { " VIRTUAL" } else { "" })
            }
            Role::Computed(_, expr) => format!("AS {}", expr.excerpt()),
        };
        [
            column.field.name.clone(),
            format!("{}{}", column.field.ty, if watermark.is_some() { " *ROWTIME*" } else { "" }),
            (!column.not_null).to_string().to_uppercase(),
            if table.primary_key.contains(&index) { format!("PRI({key})") } else { String::new() },
            extras,
            watermark.map(|it| it.place.excerpt()).unwrap_or_default(),
            column.comment.clone().unwrap_or_default(),
        ]
    };
    Ok(listing(
        ["name", "type", "null", "key", "extras", "watermark", "comment"],
        (0..table.columns.len()).map(row),
    ))
}
