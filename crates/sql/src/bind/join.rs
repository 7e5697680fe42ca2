//! Joins in `FROM`.

use datafusion_common::tree_node::TreeNode;
use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::{Expr, Join, LogicalPlan};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor, TableVersion};

use super::Binder;
use super::expr::Clause;
use super::from::TableCall;
use super::relation::{Attribute, Relation, Scope};
use crate::Result;
use crate::data::Type;
use crate::error::Place;
use crate::functions::Typed;

/// The columns of both sides together, and what a pair must meet.
pub(super) struct Joined {
    /// The common columns of `USING` come first, and are expressions.
    pub columns: Vec<Attribute>,
    pub condition: Option<Expr>,
}

impl Binder<'_> {
    pub(super) fn join(
        &mut self,
        left: Relation,
        factor: &TableFactor,
        operator: &JoinOperator,
        outer: Option<&Scope<'_>>,
    ) -> Result<Relation> {
        use JoinOperator as J;
        let place = &self.place_of(factor);
        let (kind, constraint) = match operator {
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
            J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
            J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
            J::FullOuter(on) => (JoinType::Full, on),
            _ => return Err(place.unsupported("this kind of join")),
        };
        if *constraint == JoinConstraint::None && !matches!(operator, J::CrossJoin(_)) {
            return Err(place
                .error("a JOIN needs ON or USING")
                .help("for all pairs, write CROSS JOIN"));
        }
        if let Some(call) = TableCall::of(factor).filter(TableCall::is_lateral) {
            return self.lateral_join(left, &call, (kind, constraint), outer, place);
        } else if let TableFactor::Table {
            version: Some(TableVersion::ForSystemTimeAsOf(time)),
            name,
            alias,
            ..
        } = factor
        {
            return self.temporal_join(
                left,
                (name, alias.as_ref()),
                time,
                (kind, constraint),
                place,
            );
        }
        let first = self.origins.columns.len();
        let right = self.factor(factor, outer)?;
        self.note_join(first, place);
        let Joined { columns, condition } =
            self.joined(&left.columns, &right.columns, (kind, constraint), outer, place)?;
        let has_subquery = |it: &Expr| {
            it.exists(|it| Ok(matches!(it, Expr::Exists(_) | Expr::ScalarSubquery(_))))
                .unwrap_or(false)
        };
        let (after, on) = match condition {
            Some(it) if kind == JoinType::Inner && (has_subquery(&it) || it.contains_outer()) => {
                (Some(it), None)
            }
            Some(it) if has_subquery(&it) => {
                return Err(place.unsupported("a subquery in the ON of an outer join"));
            }
            condition => (None, condition),
        };
        let constraint = datafusion_expr::JoinConstraint::On;
        let join = Join::try_new(
            left.plan.into(),
            right.plan.into(),
            Vec::new(),
            on,
            kind,
            constraint,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        let relation = self.with_columns(LogicalPlan::Join(join), columns, place)?;
        after.into_iter().try_fold(relation, Relation::filter)
    }

    /// It projects only if an attribute is more than a column.
    pub(super) fn with_columns(
        &mut self,
        plan: LogicalPlan,
        columns: Vec<Attribute>,
        place: &Place,
    ) -> Result<Relation> {
        let mut relation = Relation { plan, columns };
        let values = Vec::from_iter(relation.columns.iter().map(|column| column.value.clone()));
        let names = self.compute(&mut relation, &values, place)?;
        relation
            .columns
            .iter_mut()
            .zip(names)
            .for_each(|(column, name)| column.value.expr = super::column(&name));
        Ok(relation)
    }

    fn lateral_join(
        &mut self,
        left: Relation,
        call: &TableCall<'_>,
        (kind, constraint): (JoinType, &JoinConstraint),
        outer: Option<&Scope<'_>>,
        place: &Place,
    ) -> Result<Relation> {
        let relation = self.correlate(left, call, kind == JoinType::Left, outer, place)?;
        let condition = match constraint {
            JoinConstraint::On(on) => {
                self.exprs(relation.scope(outer), Clause::Plain("ON")).condition(on)?
            }
            JoinConstraint::None => Typed::literal(true, Type::Boolean),
            _ => return Err(place.unsupported("USING with a table function")),
        };
        match kind {
            JoinType::Inner | JoinType::Left
                if condition.constant().is_some_and(|it| it.is_true()) =>
            {
                Ok(relation)
            }
            JoinType::Inner => relation.filter(condition.expr),
            _ => Err(place.unsupported(
                "an outer join with a table function, other than LEFT JOIN … ON TRUE,",
            )),
        }
    }

    pub(super) fn joined(
        &mut self,
        left: &[Attribute],
        right: &[Attribute],
        (kind, constraint): (JoinType, &JoinConstraint),
        outer: Option<&Scope<'_>>,
        place: &Place,
    ) -> Result<Joined> {
        let is_on_left =
            |table: &&String| left.iter().any(|column| column.table.as_ref() == Some(table));
        if let Some(table) =
            right.iter().filter_map(|column| column.table.as_ref()).find(is_on_left)
        {
            return Err(place
                .error(format_args!("two tables are called `{table}`"))
                .help("give one an alias"));
        }
        let mut columns = [left, right].concat();
        let names = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(on) => {
                let condition = self
                    .exprs(Scope { columns: &columns, outer }, Clause::Plain("ON"))
                    .condition(on)?;
                return Ok(Joined { columns, condition: Some(condition.expr) });
            }
            JoinConstraint::Using(names) => {
                names.iter().map(|name| self.object_name(name)).collect::<Result<_>>()?
            }
            JoinConstraint::Natural => {
                let common = left.iter().filter(|it| {
                    !it.is_shadowed && right.iter().any(|other| other.name == it.name)
                });
                common.map(|column| ast::Ident::new(&column.name)).collect()
            }
        };
        let (mut common, mut equal) = (Vec::new(), Vec::new());
        for name in names {
            let mut side = |columns| {
                self.exprs(Scope { columns, outer: None }, Clause::Plain("USING"))
                    .bind(&ast::Expr::Identifier(name.clone()))
            };
            let pair = [side(left)?, side(right)?];
            equal.push(self.call("=", pair.clone(), place)?.expr);
            let is_plain = kind != JoinType::Full && pair[0].ty == pair[1].ty;
            let value = if is_plain {
                pair[usize::from(kind == JoinType::Right)].clone()
            } else {
                self.call("COALESCE", pair, place)?
            };
            columns.iter_mut().for_each(|column| column.is_shadowed |= column.name == name.value);
            common.push(Attribute::new(name.value, value));
        }
        Ok(Joined {
            columns: [common, columns].concat(),
            condition: equal.into_iter().reduce(Expr::and),
        })
    }
}
