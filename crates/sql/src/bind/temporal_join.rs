//! `JOIN … FOR SYSTEM_TIME AS OF`: a lookup in processing time, and a versioned table in event time.

use std::collections::HashSet;

use datafusion_common::JoinType;
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{Expr, Operator, ScalarUDFImpl};
use sqlparser::ast::{self, JoinConstraint, TableAlias};

use super::expr::Clause;
use super::join::Joined;
use super::relation::Relation;
use super::{Binder, column};
use crate::Result;
use crate::catalog::{Role, TableColumn, TableRef};
use crate::data::Type;
use crate::error::Place;
use crate::functions::{Cast, Kernel, Typed};
use crate::logical::{JoinClause, Node, Op};

impl Binder<'_> {
    pub(super) fn temporal_join(
        &mut self,
        mut left: Relation,
        (name, alias): (&ast::ObjectName, Option<&TableAlias>),
        time: &ast::Expr,
        on: (JoinType, &JoinConstraint),
        place: &Place,
    ) -> Result<Relation> {
        if !matches!(on.0, JoinType::Inner | JoinType::Left) {
            return Err(place.error("FOR SYSTEM_TIME AS OF takes only JOIN and LEFT JOIN"));
        }
        let (name, time) = (
            self.object_name(name)?,
            self.exprs(left.scope(None), Clause::Plain("AS OF")).bind(time)?,
        );
        let (right, lookup) = if self.is_proctime(&time) {
            let table = self.hinted_table(&name)?;
            let fields = Vec::from_iter(
                table
                    .fields(&table.physical())
                    .into_iter()
                    .map(|it| (it.name.clone(), self.fresh(&it.name, it.ty, place))),
            );
            if table.columns.iter().any(|it| matches!(it.role, Role::Metadata { .. })) {
                return Err(place.unsupported("a lookup in a table with metadata columns"));
            }
            let stored = |it: &TableColumn| {
                fields
                    .iter()
                    .find(|(name, _)| *name == it.field.name)
                    .map(|(_, field)| column(&field.name))
                    .unwrap_or_default()
            };
            let columns = self.column_values(&table, stored)?;
            let added = Vec::from_iter(fields.into_iter().map(|(_, field)| field));
            let plan = Node::plan(Op::Values(Vec::new()), Vec::new(), added.clone(), place)?;
            (Relation { plan, columns }.qualified(&name.value), Some((TableRef(table), added)))
        } else {
            (self.named_relation(&name)?, None)
        };
        let right = self.aliased(right, alias)?;
        let Joined { columns, condition } =
            self.joined(&left.columns, &right.columns, on, None, place)?;
        let join = self.join_clause(&mut left, &right, condition, on.0 == JoinType::Left, place)?;
        let plan = match (lookup, time.column_name()) {
            (Some((table, added)), _) => {
                Node::plan(Op::Lookup { table, join }, vec![left.plan], added, place)?
            }
            (None, Some(time)) => Node::plan(
                Op::TemporalJoin { time: time.to_owned(), join },
                vec![left.plan, right.plan],
                Vec::new(),
                place,
            )?,
            (None, None) => {
                return Err(
                    place.error("FOR SYSTEM_TIME AS OF takes a time attribute of the left table")
                );
            }
        };
        self.with_columns(plan, columns, place)
    }

    /// Finds the right columns that the condition equates with something on the left.
    fn join_clause(
        &mut self,
        left: &mut Relation,
        right: &Relation,
        condition: Option<Expr>,
        is_outer: bool,
        place: &Place,
    ) -> Result<JoinClause> {
        let on_right = HashSet::<&String>::from_iter(
            right.plan.schema().fields().iter().map(|field| field.name()),
        );
        let is_on_left =
            |expr: &Expr| expr.column_refs().iter().all(|column| !on_right.contains(&column.name));
        let (mut values, mut keys, mut rest) = (Vec::new(), Vec::<String>::new(), Vec::new());
        for conjunct in condition.map(split_conjunction_owned).unwrap_or_default() {
            let sides = match &conjunct {
                Expr::BinaryExpr(it) if it.op == Operator::Eq => {
                    vec![(&*it.left, &*it.right), (&*it.right, &*it.left)]
                }
                _ => Vec::new(),
            };
            let key = sides.into_iter().filter(|(value, _)| is_on_left(value)).find_map(
                |(value, key)| {
                    let (name, is_widened) = key_column(key)
                        .filter(|(name, _)| on_right.contains(name) && !keys.contains(name))?;
                    Some((value, name.clone(), is_widened))
                },
            );
            let Some((value, key, widened)) = key else {
                rest.push(conjunct);
                continue;
            };
            let ty = self.origins.types[&key].clone();
            values.push(match widened {
                None => Typed { expr: value.clone(), ty },
                // A value that the key's type cannot hold finds nothing, or fails the comparison.
                Some(wide) => Cast::Try.bind(
                    Typed { expr: value.clone(), ty: wide.clone() },
                    &ty,
                    self.context,
                    place,
                )?,
            });
            rest.extend(widened.map(|_| conjunct.clone()));
            keys.push(key);
        }
        if keys.is_empty() {
            return Err(place.error("this join needs an equality with a column of its right table"));
        }
        let keys = self.compute(left, &values, place)?.into_iter().zip(keys).collect();
        Ok(JoinClause { keys, condition: rest.into_iter().reduce(Expr::and), is_outer })
    }
}

/// The column that an expression is, and the wider number that it may have been cast to.
fn key_column(expr: &Expr) -> Option<(&String, Option<&Type>)> {
    match (expr, Kernel::of(expr)) {
        (Expr::Column(column), _) => Some((&column.name, None)),
        (_, Some((cast, [Expr::Column(column)]))) if cast.name() == "CAST" && cast.widens() => {
            Some((&column.name, Some(cast.result())))
        }
        _ => None,
    }
}
