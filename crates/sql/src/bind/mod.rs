//! From the syntax of a query to a logical plan: names get their columns, and expressions their types.
//!
//! DataFusion has a binder too, but its rules are PostgreSQL's at each step: the types of literals,
//! of `CASE`, `VALUES` and `UNION`, the names of columns, and the multiplicities of `EXCEPT ALL`.
//! This one has Flink's, and knows the place in the script of all that it makes.

mod aggregates;
mod calls;
mod expr;
mod from;
mod grouping;
mod insert;
mod join;
mod literal;
mod matching;
mod over;
mod query;
mod relation;
mod select;
mod set_operation;
mod subquery;
mod table;
mod temporal_join;
mod window;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

pub use aggregates::AGGREGATES;
use datafusion_common::Column;
use datafusion_expr::Expr;
pub use relation::Relation;
use sqlparser::ast::{self, Ident, Spanned};
use sqlparser::tokenizer::Span;

use crate::Result;
use crate::catalog::{Catalog, Table};
use crate::data::{Field, Type};
use crate::error::{Place, Script};
use crate::functions::{Context, Typed};

/// How deeply expressions, and queries with their views, may nest.
const MAX_DEPTH: usize = 200;

/// The most tables, subqueries and uses of views in one statement.
const MAX_RELATIONS: usize = 1_000;

/// The most operations in an expression, with those of the columns that it refers to.
const MAX_WEIGHT: usize = 50_000;

/// Binds the statements of one job.
pub struct Binder<'a> {
    pub catalog: &'a Catalog,
    context: &'a Context,
    /// Of the statement or view at hand.
    statement: Place,
    /// The `WITH` queries in scope, the innermost last.
    with: Vec<Arc<ast::Cte>>,
    pub origins: Origins,
    /// The columns that are a processing-time attribute.
    proctimes: HashSet<String>,
    /// How many operations each computed column stands for, should the optimiser inline it.
    weights: HashMap<String, usize>,
    /// The tables that stand for files in quotes, by path.
    files: HashMap<String, Arc<Table>>,
    depth: usize,
    relations: usize,
}

/// Where in the script the parts of a plan come from, as DataFusion's nodes have no room for that.
#[derive(Default)]
pub struct Origins {
    /// By the number in a column's name.
    columns: Vec<Place>,
    types: HashMap<String, Type>,
    /// The numbers of the columns on each join's right side. Those on its left are lower.
    joins: Vec<(Range<usize>, Place)>,
}

fn number_of(column: &str) -> Option<usize> {
    column.rsplit_once('#')?.1.parse().ok()
}

impl Origins {
    pub fn column(&self, name: &str) -> Option<&Place> {
        self.columns.get(number_of(name)?)
    }

    pub fn type_of(&self, column: &str) -> Option<&Type> {
        self.types.get(column)
    }

    /// That of the join or subquery which brings these two columns together.
    pub fn join(&self, left: &str, right: &str) -> Option<&Place> {
        let (left, right) = (number_of(left)?, number_of(right)?);
        let separates =
            |side: &Range<usize>| side.contains(&left.max(right)) && left.min(right) < side.start;
        self.joins.iter().rfind(|(side, _)| separates(side)).map(|(_, place)| place)
    }
}

/// The column with exactly this name.
pub fn column(name: &str) -> Expr {
    Expr::Column(Column::from_name(name))
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, context: &'a Context, statement: &Place) -> Self {
        Self {
            catalog,
            context,
            statement: statement.clone(),
            with: Vec::new(),
            origins: Origins::default(),
            proctimes: HashSet::new(),
            weights: HashMap::new(),
            files: HashMap::new(),
            depth: 0,
            relations: 0,
        }
    }

    fn script(&self) -> &Arc<Script> {
        self.statement.script()
    }

    fn place(&self, span: Span) -> Place {
        if span == Span::empty() {
            self.statement.clone()
        } else {
            self.script().place(span).balanced()
        }
    }

    fn place_of(&self, syntax: &impl Spanned) -> Place {
        self.place(syntax.span())
    }

    /// Binds something that was written in another statement.
    fn within<R>(
        &mut self,
        statement: &Place,
        bind: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let outer = (
            std::mem::replace(&mut self.statement, statement.clone()),
            std::mem::take(&mut self.with),
        );
        let bound = bind(self);
        (self.statement, self.with) = outer;
        bound
    }

    fn deeper(&mut self, place: impl FnOnce(&Self) -> Place) -> Result {
        self.depth += 1;
        match self.depth {
            ..=MAX_DEPTH => Ok(()),
            _ => Err(place(self)
                .error(format_args!("expressions, joins and views may nest {MAX_DEPTH} deep"))),
        }
    }

    /// A column that no other is named like.
    fn fresh(&mut self, name: &str, ty: Type, place: &Place) -> Field {
        self.origins.columns.push(place.clone());
        let name = format!("{name}#{}", self.origins.columns.len() - 1);
        self.origins.types.insert(name.clone(), ty.clone());
        Field::new(name, ty)
    }

    /// Notes that the columns made since `first` are the right side of a join.
    fn note_join(&mut self, first: usize, place: &Place) {
        self.origins.joins.push((first..self.origins.columns.len(), place.clone()));
    }

    /// A name that is being declared.
    fn declared<'n>(&self, name: &'n Ident) -> Result<&'n str> {
        match (crate::syntax::reserved(name), name.quote_style) {
            (Some(_), _) => {
                let error = self.place(name.span).error(format_args!("{name} is a reserved word"));
                Err(error.help(format_args!("write it in backticks, as `{name}`")))
            }
            (_, Some('\'')) => {
                Err(self.place(name.span).error("a name goes in backticks, not in quotes"))
            }
            _ => Ok(&name.value),
        }
    }
}

impl Typed {
    fn of(field: &Field) -> Self {
        Self { expr: column(&field.name), ty: field.ty.clone() }
    }

    /// Its column's name, if it is no more than a column.
    fn column_name(&self) -> Option<&str> {
        if let Expr::Column(column) = &self.expr { Some(&column.name) } else { None }
    }
}
