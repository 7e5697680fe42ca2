//! Fits a query to the table that it is inserted into.

use sqlparser::ast::{self, Ident};

use super::Binder;
use super::expr::{Clause, null};
use super::relation::{Attribute, Relation, Scope};
use crate::Result;
use crate::catalog::Table;
use crate::functions::assignable;
use crate::syntax::Insert;

impl Binder<'_> {
    /// The query's rows, with the [written](Table::written) columns of the table.
    pub fn insert(&mut self, insert: &Insert, table: &Table) -> Result<Relation> {
        let (place, written) = (&self.place(insert.table.span), table.written());
        let position = |name: &Ident| {
            table.position(&name.value).filter(|index| written.contains(index)).ok_or_else(|| {
                let error = self.place(name.span).error(format_args!(
                    "`{}` has no column `{}` to write",
                    table.name, name.value
                ));
                error.suggest(&name.value, table.names())
            })
        };
        let fixed =
            insert.partition.iter().map(|(name, _)| position(name)).collect::<Result<Vec<_>>>()?;
        let mut targets = insert.columns.iter().map(position).collect::<Result<Vec<_>>>()?;
        if targets.is_empty() {
            targets = written.iter().copied().filter(|index| !fixed.contains(index)).collect();
        }
        let query = self.statement(&insert.query)?;
        if query.columns.len() != targets.len() {
            let names = Vec::from_iter(table.fields(&targets).into_iter().map(|field| field.name))
                .join(", ");
            let error = place.error(format_args!(
                "the query has {} columns, and `{}` takes {}",
                query.columns.len(),
                table.name,
                targets.len()
            ));
            return Err(error.help(format_args!("it takes {names}, by position")));
        }
        let exprs = insert.partition.iter().map(|(_, value): &(_, ast::Expr)| value);
        let constants = self
            .exprs(Scope { columns: &[], outer: None }, Clause::Plain("PARTITION"))
            .all(exprs)?;
        let given = Vec::from_iter(
            targets
                .into_iter()
                .zip(query.columns.into_iter().map(|it| it.value))
                .chain(fixed.iter().copied().zip(constants)),
        );
        let column = |index: usize| {
            let field = &table.columns[index].field;
            let mut values =
                given.iter().filter(|(target, _)| *target == index).map(|(_, value)| value.clone());
            let value = values.next().unwrap_or(null());
            if values.next().is_some() {
                return Err(place.error(format_args!("the column `{}` is given twice", field.name)));
            } else if !assignable(&value.ty, &field.ty) && !fixed.contains(&index) {
                let error = place.error(format_args!(
                    "the column `{}` is {}, and the query gives it {}",
                    field.name, field.ty, value.ty
                ));
                return Err(error.help(format_args!(
                    "columns go by position; if that is right, write CAST(… AS {})",
                    field.ty
                )));
            }
            Ok(Attribute::new(&field.name, self.cast(value, &field.ty, place)?))
        };
        let columns = written.iter().copied().map(column).collect::<Result<_>>()?;
        self.project(query.plan, columns, place)
    }
}
