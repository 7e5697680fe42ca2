//! Checks a `CREATE TABLE`, and makes its table.

use std::sync::Arc;

use datafusion_expr::{Expr, ScalarUDFImpl};
use sqlparser::ast::Ident;

use super::{Role, Table, TableColumn, Watermark};
use crate::Result;
use crate::bind::Binder;
use crate::data::{Field, Type};
use crate::error::Script;
use crate::functions::{Kernel, PROCTIME, constant};
use crate::syntax::{ColumnDefinition, ColumnKind, Like, TableDefinition};

/// `table` has the columns of a query, if the definition has one.
pub fn define_table(
    definition: &TableDefinition,
    mut table: Table,
    binder: &mut Binder<'_>,
) -> Result<Table> {
    let script = table.place.script().clone();
    let overwritten =
        definition.like.as_ref().map(|like| inherit(like, &mut table, binder)).transpose()?;
    let may_overwrite =
        |feature| overwritten.as_ref().is_some_and(|it: &Vec<_>| it.contains(&feature));
    let clash = |name: &Ident, what: &str| {
        script.place(name.span).error(format_args!("the table has {what} already"))
    };

    for definition in &definition.columns {
        let (column, name) = (column(definition, &script), &definition.name);
        match table.position(&name.value).map(|index| &mut table.columns[index]) {
            None => table.columns.push(column),
            Some(old) => match (&old.role, &column.role) {
                (Role::Computed(..), Role::Computed(..)) if may_overwrite("GENERATED") => {
                    *old = column
                }
                (Role::Metadata { .. }, Role::Metadata { .. }) if may_overwrite("METADATA") => {
                    *old = column
                }
                _ => return Err(clash(name, &format!("a column `{}`", name.value))),
            },
        }
    }
    for (index, value) in binder.columns_by_name(&table)?.into_iter().enumerate() {
        table.columns[index].field.ty = value.ty;
    }
    for (names, is_primary) in
        [(&definition.primary_key, true), (&definition.partition_keys, false)]
    {
        let keys =
            names.iter().map(|name| physical(&table, name, &script)).collect::<Result<Vec<_>>>()?;
        let held = if is_primary { &mut table.primary_key } else { &mut table.partition_keys };
        match names.first() {
            Some(name) if !held.is_empty() => return Err(clash(name, "such a key")),
            _ => held.extend(keys),
        }
    }
    for key in table.primary_key.clone() {
        table.columns[key].not_null = true;
    }
    if let Some(declared) = &definition.watermark {
        if table.watermark.is_some() && !may_overwrite("WATERMARKS") {
            return Err(clash(&declared.column, "a watermark"));
        }
        let place = script.place(declared.span);
        let delay = delay(&table, &declared.column, &declared.expr, binder)
            .map_err(|error| error.at(&place))?;
        table.watermark = Some(Watermark { column: declared.column.value.clone(), delay, place });
    }
    if let Some(watermark) = table.watermark.as_ref().filter(|_| table.rowtime().is_none()) {
        return Err(table
            .place
            .error(format_args!("the watermark's column `{}` is left out", watermark.column)));
    }
    for option in &definition.options {
        let place = script.place(option.span);
        if table.options.has(&option.key) && !may_overwrite("OPTIONS") {
            return Err(place.error(format_args!("the option '{}' is given twice", option.key)));
        }
        table.options.set(&option.key, &option.value, place);
    }
    match table.columns.is_empty() {
        true => Err(table.place.error("a table needs columns")),
        false => Ok(table),
    }
}

fn column(definition: &ColumnDefinition, script: &Arc<Script>) -> TableColumn {
    let (ty, role, not_null) = match definition.kind.clone() {
        ColumnKind::Physical { ty, not_null } => (ty, Role::Physical, not_null),
        ColumnKind::Metadata { ty, key, is_virtual } => {
            (ty, Role::Metadata { key, is_virtual }, false)
        }
        ColumnKind::Computed(expr, span) => {
            (Type::Null, Role::Computed(expr.into(), script.place(span)), false)
        }
    };
    TableColumn {
        field: Field::new(&definition.name.value, ty),
        role,
        not_null,
        comment: definition.comment.clone(),
    }
}

fn position(table: &Table, name: &Ident, script: &Arc<Script>) -> Result<usize> {
    table.position(&name.value).ok_or_else(|| {
        let error =
            script.place(name.span).error(format_args!("the table has no column `{}`", name.value));
        error.suggest(&name.value, table.names())
    })
}

fn physical(table: &Table, name: &Ident, script: &Arc<Script>) -> Result<usize> {
    let index =
        Some(position(table, name, script)?).filter(|index| table.physical().contains(index));
    index.ok_or_else(|| {
        script.place(name.span).error("a key cannot have a computed or metadata column")
    })
}

/// Copies what `LIKE` includes, and gives the features that may be overwritten.
fn inherit(like: &Like, table: &mut Table, binder: &Binder<'_>) -> Result<Vec<&'static str>> {
    let place = table.place.script().place(like.table.span);
    let base = binder.catalog.table(&like.table.value).map_err(|error| error.at(&place))?;
    let strategy = |feature| {
        let stated = |wanted| like.strategies.iter().rfind(|it| it.1 == wanted).map(|it| it.0);
        stated(feature).or(stated("ALL")).unwrap_or(if feature == "OPTIONS" {
            "OVERWRITING"
        } else {
            "INCLUDING"
        })
    };
    let includes = |feature| strategy(feature) != "EXCLUDING";
    let is_kept = |column: &&TableColumn| match column.role {
        Role::Physical => true,
        Role::Metadata { .. } => includes("METADATA"),
        Role::Computed(..) => includes("GENERATED"),
    };
    table.columns = base.columns.iter().filter(is_kept).cloned().collect();
    let keys = |keys: &[usize], feature| {
        Vec::from_iter(
            base.fields(keys)
                .iter()
                .filter_map(|key| table.position(&key.name))
                .filter(|_| includes(feature)),
        )
    };
    (table.primary_key, table.partition_keys) =
        (keys(&base.primary_key, "CONSTRAINTS"), keys(&base.partition_keys, "PARTITIONS"));
    table.watermark = base.watermark.clone().filter(|_| includes("WATERMARKS"));
    if includes("OPTIONS") {
        table.options = base.options.clone();
    }
    Ok(["GENERATED", "METADATA", "OPTIONS", "WATERMARKS"]
        .into_iter()
        .filter(|it| strategy(it) == "OVERWRITING")
        .collect())
}

/// How far the watermark's expression lies behind its column.
fn delay(
    table: &Table,
    name: &Ident,
    expr: &sqlparser::ast::Expr,
    binder: &mut Binder<'_>,
) -> Result<i64> {
    let script = table.place.script();
    let time = binder.columns_by_name(table)?.remove(position(table, name, script)?);
    if !matches!(time.ty, Type::Timestamp(..=3) | Type::TimestampLtz(..=3)) {
        let error = script.place(name.span).error(format_args!(
            "a watermark needs a time in milliseconds, and this is {}",
            time.ty
        ));
        return Err(error.help("declare it as TIMESTAMP(3), or add a column such as `ts AS TO_TIMESTAMP_LTZ(millis, 3)`"));
    }
    if Kernel::of(&time.expr).is_some_and(|(kernel, _)| kernel.name() == PROCTIME) {
        return Err(script.place(name.span).error("processing time needs no watermark"));
    }
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(column) if column.name == name.value);
    let bound = binder.over_table(table, expr)?.expr;
    let delay = match Kernel::of(&bound) {
        None if is_column(&bound) => Some(0),
        Some((kernel, [time, interval])) if kernel.name() == "-" && is_column(time) => {
            let is_millis = matches!(interval, Expr::Literal(value, _) if value.data_type() == Type::IntervalDayTime.arrow());
            constant(interval).map(|it| it.int()).filter(|delay| is_millis && *delay >= 0)
        }
        _ => None,
    };
    delay.ok_or_else(|| {
        crate::Error::new("this kind of watermark is not supported")
            .help(format_args!("write {name} - INTERVAL '5' SECOND"))
    })
}
