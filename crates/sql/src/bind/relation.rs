//! A plan with the names that a script has for its columns, and the basic steps from one to the next.

use std::collections::HashSet;

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, ScalarUDFImpl};
use sqlparser::ast::{Ident, TableAlias};

use super::{Binder, MAX_WEIGHT, column};
use crate::Result;
use crate::data::Field;
use crate::error::Place;
use crate::functions::{Kernel, PROCTIME, Typed};
use crate::logical::{Node, Op};

/// A bound query, or a part of one.
#[derive(Clone)]
pub struct Relation {
    pub plan: LogicalPlan,
    /// Each is a column of the plan.
    pub(super) columns: Vec<Attribute>,
}

#[derive(Clone)]
pub(super) struct Attribute {
    /// The name or alias that qualifies it.
    pub table: Option<String>,
    pub name: String,
    pub value: Typed,
    /// Whether it has given way to the common column of a `USING`, and needs its qualifier.
    pub is_shadowed: bool,
}

impl Attribute {
    pub fn new(name: impl Into<String>, value: Typed) -> Self {
        Self { table: None, name: name.into(), value, is_shadowed: false }
    }
}

/// The columns that an expression can refer to, and those of the queries around it.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub columns: &'a [Attribute],
    pub outer: Option<&'a Scope<'a>>,
}

impl Relation {
    /// What a `SELECT` without `FROM` reads.
    pub(super) fn one_row(place: &Place) -> Result<Self> {
        Ok(Self {
            plan: Node::plan(Op::Values(vec![Vec::new()]), Vec::new(), Vec::new(), place)?,
            columns: Vec::new(),
        })
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|it| Field::new(&it.name, it.value.ty.clone())).collect()
    }

    pub(super) fn scope<'a>(&'a self, outer: Option<&'a Scope<'a>>) -> Scope<'a> {
        Scope { columns: &self.columns, outer }
    }

    pub(super) fn filter(self, condition: Expr) -> Result<Self> {
        Ok(Self {
            plan: LogicalPlan::Filter(Filter::try_new(condition, self.plan.into())?),
            ..self
        })
    }

    /// Puts one of our own operations on top.
    pub(super) fn then(self, op: Op, added: Vec<Field>, place: &Place) -> Result<Self> {
        Ok(Self { plan: Node::plan(op, vec![self.plan], added, place)?, ..self })
    }

    pub(super) fn is_correlated(&self) -> bool {
        !self.plan.all_out_ref_exprs().is_empty()
    }

    /// See [`Op::Barrier`]. A correlated subquery must stay open to the optimiser.
    pub(super) fn sealed(self, keeps_columns: bool, place: &Place) -> Result<Self> {
        if self.is_correlated() {
            Ok(self)
        } else {
            self.then(Op::Barrier { keeps_columns }, Vec::new(), place)
        }
    }

    pub(super) fn qualified(mut self, table: &str) -> Self {
        self.columns.iter_mut().for_each(|column| column.table = Some(table.to_owned()));
        self
    }

    /// A second `id` becomes `id0`.
    pub(super) fn with_distinct_names(mut self) -> Self {
        let mut taken = HashSet::new();
        for Attribute { name, .. } in &mut self.columns {
            let mut suffixed = (0..).map(|suffix| format!("{name}{suffix}"));
            let free =
                if taken.contains(name) { suffixed.find(|it| !taken.contains(it)) } else { None };
            *name = free.unwrap_or(name.clone());
            taken.insert(name.clone());
        }
        self
    }
}

impl Binder<'_> {
    /// Refuses an expression that would grow beyond reason, as one does that doubles at each level.
    pub(super) fn weigh(&self, expr: &Expr, place: &Place) -> Result<usize> {
        let mut weight = 0;
        expr.apply(|part| {
            weight += if let Expr::Column(it) = part {
                self.weights.get(&it.name).map_or(1, |it| *it)
            } else {
                1
            };
            Ok(if weight > MAX_WEIGHT {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
        match weight {
            ..=MAX_WEIGHT => Ok(weight),
            _ => Err(place.error(format_args!(
                "with all that it refers to, an expression may have {MAX_WEIGHT} parts"
            ))),
        }
    }

    pub(super) fn is_proctime(&self, value: &Typed) -> bool {
        value.column_name().is_some_and(|name| self.proctimes.contains(name))
            || Kernel::of(&value.expr).is_some_and(|(kernel, _)| kernel.name() == PROCTIME)
    }

    /// A new column for a value, and the expression that makes it.
    fn named(&mut self, name: &str, value: Typed, place: &Place) -> Result<(Field, Expr)> {
        let field = self.fresh(name, value.ty.clone(), place);
        self.weights.insert(field.name.clone(), self.weigh(&value.expr, place)?);
        if self.is_proctime(&value) {
            self.proctimes.insert(field.name.clone());
        }
        Ok((field.clone(), value.expr.alias(field.name)))
    }

    /// Exactly these columns. One that is passed on stays the column that it is.
    pub(super) fn project(
        &mut self,
        plan: LogicalPlan,
        mut columns: Vec<Attribute>,
        place: &Place,
    ) -> Result<Relation> {
        let (mut exprs, mut passed) = (Vec::new(), HashSet::new());
        for Attribute { name, value, .. } in &mut columns {
            if value.column_name().is_some_and(|name| {
                self.origins.types.contains_key(name) && passed.insert(name.to_owned())
            }) {
                exprs.push(value.expr.clone());
            } else {
                let (field, expr) = self.named(name, value.clone(), place)?;
                *value = Typed::of(&field);
                exprs.push(expr);
            }
        }
        Ok(Relation {
            plan: LogicalPlan::Projection(Projection::try_new(exprs, plan.into())?),
            columns,
        })
    }

    /// The names of columns with these values, which it adds to the plan where they are missing.
    pub(super) fn compute(
        &mut self,
        relation: &mut Relation,
        values: &[Typed],
        place: &Place,
    ) -> Result<Vec<String>> {
        let (mut names, mut added) = (Vec::<String>::new(), Vec::new());
        for (index, value) in values.iter().enumerate() {
            let earlier =
                values[..index].iter().position(|it| it == value && !it.expr.is_volatile());
            names.push(match (value.column_name(), earlier) {
                (Some(name), _) => name.to_owned(),
                (_, Some(earlier)) => names[earlier].clone(),
                _ => {
                    let (field, expr) = self.named("", value.clone(), place)?;
                    added.push(expr);
                    field.name
                }
            });
        }
        if !added.is_empty() {
            let kept = relation.plan.schema().fields().iter().map(|field| column(field.name()));
            let exprs = Vec::from_iter(kept.chain(added));
            let input =
                std::mem::replace(&mut relation.plan, LogicalPlanBuilder::empty(false).build()?);
            relation.plan = LogicalPlan::Projection(Projection::try_new(exprs, input.into())?);
        }
        Ok(names)
    }

    pub(super) fn aliased(
        &self,
        relation: Relation,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let Some(alias) = alias else { return Ok(relation) };
        let names = Vec::from_iter(alias.columns.iter().map(|column| column.name.clone()));
        let mut relation = self.renamed(relation, &names)?;
        relation.columns.retain(|column| !column.is_shadowed);
        Ok(relation.with_distinct_names().qualified(self.declared(&alias.name)?))
    }

    /// With no names, it keeps its own.
    pub(super) fn renamed(&self, mut relation: Relation, names: &[Ident]) -> Result<Relation> {
        if let Some(first) = names.first().filter(|_| names.len() != relation.columns.len()) {
            let (named, had) = (names.len(), relation.columns.len());
            return Err(self
                .place(first.span)
                .error(format_args!("there are {named} names for {had} columns")));
        }
        for (column, name) in relation.columns.iter_mut().zip(names) {
            column.name = self.declared(name)?.to_owned();
        }
        Ok(relation)
    }
}
