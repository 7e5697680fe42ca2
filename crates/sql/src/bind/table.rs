//! Tables, views and `WITH` queries by name.

use std::sync::Arc;

use datafusion_common::{Column, TableReference};
use datafusion_expr::{Expr, LogicalPlanBuilder};
use sqlparser::ast::{self, Ident};

use super::expr::Clause;
use super::relation::{Attribute, Relation, Scope};
use super::{Binder, column};
use crate::Result;
use crate::catalog::{Entry, Role, Table, TableColumn};
use crate::connectors;
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::TableReading;
use crate::syntax::{ViewDefinition, hinted_options, table_name};

impl Binder<'_> {
    /// The value of each column, given that of each which is not computed.
    pub(super) fn column_values(
        &mut self,
        table: &Table,
        stored: impl Fn(&TableColumn) -> Expr,
    ) -> Result<Vec<Attribute>> {
        let attribute = |it: &TableColumn| {
            Attribute::new(&it.field.name, Typed { expr: stored(it), ty: it.field.ty.clone() })
        };
        let columns = Vec::from_iter(
            table.columns.iter().filter(|it| !matches!(it.role, Role::Computed(..))).map(attribute),
        );
        let value = |column: &TableColumn| {
            let Role::Computed(expr, place) = &column.role else { return Ok(attribute(column)) };
            let scope = Scope { columns: &columns, outer: None };
            let value = self.within(place, |binder| {
                binder.exprs(scope, Clause::Plain("a computed column")).bind(expr)
            })?;
            Ok(Attribute::new(&column.field.name, value))
        };
        table.columns.iter().map(value).collect()
    }

    /// The same, with stored columns under their own names.
    pub fn columns_by_name(&mut self, table: &Table) -> Result<Vec<Typed>> {
        Ok(self
            .column_values(table, |it| column(&it.field.name))?
            .into_iter()
            .map(|it| it.value)
            .collect())
    }

    /// Binds an expression over all columns of a table, under their own names.
    pub fn over_table(&mut self, table: &Table, expr: &ast::Expr) -> Result<Typed> {
        let columns = Vec::from_iter(
            table.columns.iter().map(|it| Attribute::new(&it.field.name, Typed::of(&it.field))),
        );
        self.exprs(Scope { columns: &columns, outer: None }, Clause::Plain("a watermark"))
            .bind(expr)
    }

    pub(super) fn object_name(&self, name: &ast::ObjectName) -> Result<Ident> {
        let path = Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident().cloned()));
        table_name(&path).map_err(|why| self.place_of(name).error(why))
    }

    /// The table with the options of any hint after its name.
    pub fn hinted_table(&self, name: &Ident) -> Result<Arc<Table>> {
        let place = self.place(name.span);
        let table = self.catalog.table(&name.value).map_err(|error| error.at(&place))?;
        let (mut hinted, options) = (Table::clone(table), hinted_options(&place)?);
        if options.is_empty() {
            return Ok(table.clone());
        }
        for (key, value) in options {
            hinted.identity +=
                &format!(" {:x}", xxhash_rust::xxh3::xxh3_64(format!("{key}={value}").as_bytes()));
            hinted.options.set(&key, &value, place.clone());
        }
        Ok(hinted.into())
    }

    pub(super) fn named_relation(&mut self, name: &Ident) -> Result<Relation> {
        let place = &self.place(name.span);
        self.count_relation(place)?;
        let relation = if name.quote_style == Some('\'') {
            let table = self.file_table(&name.value, place)?;
            self.scan(table, place)?
        } else if let Some(index) =
            self.with.iter().rposition(|cte| cte.alias.name.value == name.value)
        {
            // It sees only those before it.
            let later = self.with.split_off(index);
            let relation = self
                .query(&later[0].query, None)
                .and_then(|it| self.aliased(it, Some(&later[0].alias)));
            self.with.extend(later);
            relation?
        } else {
            match self.catalog.get(&name.value).map_err(|error| error.at(place))? {
                (Entry::View(_), _) if !hinted_options(place)?.is_empty() => {
                    return Err(place.error("a view takes no options"));
                }
                (Entry::View(view), statement) => self.view(view, statement)?,
                (Entry::Table(_), _) => self.scan(self.hinted_table(name)?, place)?,
            }
        };
        Ok(relation.qualified(&name.value))
    }

    pub fn view(&mut self, view: &ViewDefinition, statement: &Place) -> Result<Relation> {
        self.within(statement, |binder| {
            binder.query(&view.query, None).and_then(|it| binder.renamed(it, &view.columns))
        })
    }

    pub fn file_table(&mut self, path: &str, place: &Place) -> Result<Arc<Table>> {
        if !self.files.contains_key(path) {
            self.files.insert(
                path.to_owned(),
                connectors::table_of_file(path, place).map_err(|error| error.at(place))?.into(),
            );
        }
        Ok(self.files[path].clone())
    }

    fn scan(&mut self, table: Arc<Table>, place: &Place) -> Result<Relation> {
        let reference =
            TableReference::bare(self.fresh(&table.name, crate::data::Type::Null, place).name);
        let read =
            |it: &TableColumn| Expr::Column(Column::new(Some(reference.clone()), &it.field.name));
        let mut columns = self.column_values(&table, read)?;
        let rowtime = table.rowtime().map(|index| {
            columns[index].value.expr = read(&table.columns[index]);
            self.columns_by_name(&table).map(|mut values| values.remove(index).expr)
        });
        let reading =
            Arc::new(TableReading { rowtime: rowtime.transpose()?, table: table.clone() });
        let plan = LogicalPlanBuilder::scan(reference.clone(), reading, None)?.build()?;
        self.project(plan, columns, place)
    }
}
